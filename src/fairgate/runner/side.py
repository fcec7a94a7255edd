"""Head or base: a folder and an environment, and the builds, servers and slots started there."""

import signal
import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import anyio

from fairgate.agents.agent import Agent, LoadFailure, Slot
from fairgate.agents.chat import ChatAgent
from fairgate.evals.prepared import PreparedSuite
from fairgate.faults.breaker import Breaker
from fairgate.faults.builds import from_build
from fairgate.model.errors import Fault, Ungraded
from fairgate.model.results import SideName
from fairgate.model.run import Run
from fairgate.process.children import Child, describe_exit, end_of_log, pip_log, with_container_hint
from fairgate.resources import Resources

if TYPE_CHECKING:
    from fairgate.gateway.service import Gateway

_SECONDS_TO_STOP = 2.0
_SECONDS_TO_PRINT = 0.1
_NOT_FOUND = 127


def agent_breaker() -> Breaker:
    """Notices that an agent is plainly down, so that its other cases need not wait for it."""
    return Breaker(10, lasting=3, timeouts=25)


@dataclass(slots=True)
class AgentState:
    idle: list[Slot] = field(default_factory=list)
    breaker: Breaker = field(default_factory=agent_breaker)
    failed_start: Run | None = None
    """The run of every case, once the agent has failed to start at all."""
    gateway: "Gateway | None" = None
    missing_secrets: dict[str, Fault] = field(default_factory=dict)
    """It was started without these, to replay what it can."""
    saw_model_call: bool | None = None
    """Null until a run has made one, or has completed."""


def _without_secrets(failed: Run, missing: Collection[str]) -> Run:
    """Their lack may be the cause, so only a base that starts without them can show a break."""
    fault = failed.fault or Fault("build", failed.error or "")
    first, newline, rest = fault.message.partition("\n")
    message = f"{first.removesuffix(':')} (in a run without {', '.join(missing)}){newline}{rest}"
    return Run(fault=replace(fault, message=message), ran=False)


class Side:
    """Each build and each server is started once, however many agents name it."""

    def __init__(
        self, name: SideName, resources: Resources, agents: Mapping[str, Agent] | None = None
    ) -> None:
        """`agents` stand in for the suites' own, by the suites' names."""
        self.name: SideName = name
        self.resources = resources
        self.started = time.time()
        self.notes: list[str] = []
        """For the report."""
        self._noted: set[Hashable] = set()
        self._agents = agents or {}
        self._states: defaultdict[int, AgentState] = defaultdict(AgentState)
        self._built: set[str] = set()
        self._servers: dict[str, Child] = {}
        self._failures: dict[str, Ungraded] = {}

    def agent_of(self, suite: PreparedSuite) -> Agent:
        return self._agents.get(suite.name, suite.agent)

    def state(self, agent: Agent) -> AgentState:
        return self._states[id(agent)]

    def note(self, text: str, about: Hashable = None) -> None:
        """Each thing is said once."""
        if (about or text) not in self._noted:
            self._noted.add(about or text)
            self.notes.append(text)

    def tapes(self, agent: Agent) -> bool:
        """Whether the agent's own model calls are recorded and replayed."""
        if gateway := self.state(agent).gateway:
            return not gateway.leads_to_own_server
        return bool(agent.gateway) and not agent.serve

    async def start(self, agent: Agent, *, has_tapes: bool = False) -> None:
        """The first slot starts alone, so that its failure can only be the agent's."""
        state = self.state(agent)
        if state.idle or state.failed_start:
            return
        try:
            for name in agent.secrets:
                try:
                    self.resources.require(name)
                except Ungraded as missing:
                    if not (has_tapes and agent.gateway and self.resources.replay):
                        raise
                    state.missing_secrets[name] = missing.fault
            await self.build(agent)
            self._start_gateway(agent)
            await self._serve(agent)
            slot = self.take_slot(agent)
            await slot.prepare()
            state.idle.append(slot)
        except Ungraded as error:
            state.failed_start = Run(fault=error.fault, ran=False)
        except LoadFailure as failure:
            state.failed_start = Run(status="error", error=str(failure), ran=False)
        if state.failed_start:
            if outage := state.gateway and state.gateway.outage_while_loading:
                fault = next(iter(state.missing_secrets.values()), outage)
                state.failed_start = Run(fault=fault, ran=False)
            elif state.missing_secrets:
                state.failed_start = _without_secrets(state.failed_start, state.missing_secrets)

    def _start_gateway(self, agent: Agent) -> None:
        # A chat agent's requests are fairgate's own, and reach the tape without a server.
        if not agent.gateway or isinstance(agent, ChatAgent):
            return
        from fairgate.gateway.service import Gateway

        state = self.state(agent)
        missing = next(iter(state.missing_secrets.values()), None)
        # Agents that share a server share the gateway that it was pointed at.
        key = (Gateway, str(agent.gateway), str(agent.serve or (agent.kind, agent.secrets)))
        state.gateway = self.resources.shared(key, partial(Gateway, agent, self.resources, missing))

    def _resources_of(self, agent: Agent) -> Resources:
        gateway = self.state(agent).gateway
        return gateway.resources if gateway else self.resources

    def take_slot(self, agent: Agent) -> Slot:
        idle = self.state(agent).idle
        return idle.pop(0) if idle else agent.open_slot(self._resources_of(agent))

    def give_back(self, agent_id: int, slot: Slot) -> None:
        self._states[agent_id].idle.append(slot)

    async def stop(self) -> None:
        """End all that runs. A later `start` tries again, and repeats no build that worked."""
        await self.resources.aclose()
        self._states.clear()
        self._servers.clear()
        self._failures.clear()

    def forget_builds(self) -> None:
        """The next `start` builds again, since the other side may have overwritten the result."""
        self._built.clear()

    async def with_server_trouble(self, agent: Agent, fault: Fault) -> Fault:
        """The fault, with the end of the log of the agent's server where that is at fault."""
        server = self._servers.get(str(agent.serve))
        if not server or not (server.exit_code or fault.evidence == "own_server"):
            return fault
        if not server.exit_code:
            # Servers answer 500 first, and print the traceback after that.
            await anyio.sleep(_SECONDS_TO_PRINT)
        said = end_of_log(server.log.peek(), self.resources)
        ending = describe_exit(server.exit_code) if server.exit_code else "still runs"
        return replace(
            fault,
            message=f"{fault.message}\n`serve` {ending}{said}",
            evidence="own_server" if fault.evidence == "network" else fault.evidence,
        )

    async def build(self, agent: Agent) -> None:
        """Raises `Ungraded`."""
        if not agent.build or not self._is_new(agent.build, self._built):
            return
        with pip_log(self.resources) as (variables, read_pip_log):
            child = _start(agent.build, self.resources, variables)
            try:
                with anyio.move_on_after(agent.build_timeout):
                    await child.wait()
            finally:
                child.signal(signal.SIGKILL)
            if child.exit_code != 0:
                too_slow = f"took more than {agent.build_timeout:g} s"
                raise self._failure("build", agent.build, child, too_slow, read_pip_log())
        self._built.add(str(agent.build))

    async def _serve(self, agent: Agent) -> None:
        if not agent.serve or not self._is_new(agent.serve, self._servers):
            return
        from fairgate.net import is_up

        url = self.resources.expand(agent.ready or agent.address())
        if await is_up(url, self.resources):
            # Its answers would be graded as this side's.
            raise Ungraded(f"something already answers at {url}, before `serve` ran", "build")
        gateway = self.state(agent).gateway
        variables = gateway.server_variables if gateway else {}
        child = self._servers[str(agent.serve)] = _start(agent.serve, self.resources, variables)
        self.resources.shared((_Server, child.pid), partial(_Server, child))
        started = time.monotonic()
        with anyio.move_on_after(agent.start_timeout):
            # An exit code of 0 may be a launcher that has left its server running.
            while not child.exit_code:
                if await is_up(url, self.resources):
                    return
                await anyio.sleep(min(0.5, 0.01 + (time.monotonic() - started) / 10))
        silent = f"gave no answer at {url} in {agent.start_timeout:g} s"
        raise self._failure("serve", agent.serve, child, silent)

    def _is_new(self, command: str | list[str], done: set[str] | dict[str, Child]) -> bool:
        if failure := self._failures.get(str(command)):
            raise failure
        return str(command) not in done

    def _failure(
        self, step: str, command: object, child: Child, otherwise: str, pip_log: str = ""
    ) -> Ungraded:
        ending = describe_exit(child.exit_code) if child.exit_code else otherwise
        message = f"`{step}` {ending}{end_of_log(child.log.peek(), self.resources)}"
        if child.exit_code == _NOT_FOUND:
            message = with_container_hint(message, self.resources)
        folder = self.resources.folder
        failure = from_build(child.exit_code, child.log.peek(), message, folder, pip_log)
        self._failures[str(command)] = failure
        return failure


def _start(command: str | list[str], resources: Resources, variables: Mapping[str, str]) -> Child:
    argv = replace(resources, environment={**resources.environment, **variables}).expand(command)
    if isinstance(command, str):
        # The shell reads `${NAME}` itself, so that no value is ever parsed as a command.
        argv = ["sh", "-ec", command.replace("$${", "${")]
    child = Child(argv, resources, variables=variables)
    child.keeps_group = True
    return child


class _Server:
    def __init__(self, child: Child) -> None:
        self._child = child

    async def aclose(self) -> None:
        self._child.keeps_group = False
        self._child.signal(signal.SIGTERM)
        await self._child.stop(_SECONDS_TO_STOP)
