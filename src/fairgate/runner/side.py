"""Head or base: a folder and an environment, and the builds, servers and slots started there."""

import signal
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import anyio

from fairgate.agents.base import Agent, LoadFailure, Slot
from fairgate.evals.prepared import PreparedSuite
from fairgate.faults.breaker import Breaker
from fairgate.model.errors import Ungraded
from fairgate.model.results import SideName
from fairgate.model.run import Run
from fairgate.process.children import Child, describe_exit, last_words, not_runnable
from fairgate.resources import Resources

_SECONDS_TO_STOP = 2.0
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


class Side:
    """Each build and each server is started once, however many agents name it."""

    def __init__(
        self, name: SideName, resources: Resources, agents: Mapping[str, Agent] | None = None
    ) -> None:
        """`agents` stand in for the suites' own, by the suites' names."""
        self.name: SideName = name
        self.resources = resources
        self._agents = agents or {}
        self._states: defaultdict[int, AgentState] = defaultdict(AgentState)
        self._built: set[str] = set()
        self._servers: dict[str, Child] = {}
        self._failures: dict[str, Ungraded] = {}

    def agent_of(self, suite: PreparedSuite) -> Agent:
        return self._agents.get(suite.name, suite.agent)

    def state(self, agent: Agent) -> AgentState:
        return self._states[id(agent)]

    async def start(self, agent: Agent) -> None:
        """The first slot starts alone, so that its failure can only be the agent's."""
        state = self.state(agent)
        if state.idle or state.failed_start:
            return
        try:
            for name in agent.secrets:
                self.resources.require(name)
            await self.build(agent)
            await self._serve(agent)
            slot = agent.open_slot(self.resources)
            await slot.prepare()
            state.idle.append(slot)
        except Ungraded as error:
            state.failed_start = Run(fault=error.fault, ran=False)
        except LoadFailure as failure:
            state.failed_start = Run(status="error", error=str(failure), ran=False)

    def take_slot(self, agent: Agent) -> Slot:
        idle = self.state(agent).idle
        return idle.pop(0) if idle else agent.open_slot(self.resources)

    def give_back(self, agent_id: int, slot: Slot) -> None:
        self._states[agent_id].idle.append(slot)

    async def stop(self) -> None:
        """End all that runs. A later `start` tries again, and repeats no build that worked."""
        await self.resources.aclose()
        self._states.clear()
        self._servers.clear()
        self._failures.clear()

    def server_trouble(self, agent: Agent) -> str:
        """What to add to a fault of an agent whose server has died."""
        server = self._servers.get(str(agent.serve))
        if not server or not server.exit_code:
            return ""
        said = last_words(server.log.peek(), self.resources)
        return f"\n`serve` {describe_exit(server.exit_code)}{said}"

    async def build(self, agent: Agent) -> None:
        """Raises `Ungraded`."""
        if not agent.build or not self._is_new(agent.build, self._built):
            return
        child = self._start(agent.build)
        try:
            with anyio.move_on_after(agent.build_timeout):
                await child.wait()
        finally:
            child.signal(signal.SIGKILL)
        if child.exit_code != 0:
            too_slow = f"took more than {agent.build_timeout:g} s"
            raise self._failure("build", agent.build, child, too_slow)
        self._built.add(str(agent.build))

    async def _serve(self, agent: Agent) -> None:
        if not agent.serve or not self._is_new(agent.serve, self._servers):
            return
        from fairgate.net import is_up

        url = self.resources.expand(agent.ready or agent.address())
        if await is_up(url, self.resources):
            # Its answers would be graded as this side's.
            raise Ungraded(f"something already answers at {url}, before `serve` ran", "build")
        child = self._servers[str(agent.serve)] = self._start(agent.serve)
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

    def _start(self, command: str | list[str]) -> Child:
        if isinstance(command, str):
            # The shell reads `${NAME}` itself, so that no value is ever parsed as a command.
            self.resources.expand(command)
            child = Child(["sh", "-ec", command.replace("$${", "${")], self.resources)
        else:
            child = Child(self.resources.expand(command), self.resources)
        child.keeps_group = True
        return child

    def _failure(self, step: str, command: object, child: Child, otherwise: str) -> Ungraded:
        ending = describe_exit(child.exit_code) if child.exit_code else otherwise
        message = f"`{step}` {ending}{last_words(child.log.peek(), self.resources)}"
        not_found = child.exit_code == _NOT_FOUND
        failure = not_runnable(message, self.resources) if not_found else Ungraded(message, "build")
        self._failures[str(command)] = failure
        return failure


class _Server:
    def __init__(self, child: Child) -> None:
        self._child = child

    async def aclose(self) -> None:
        self._child.keeps_group = False
        self._child.signal(signal.SIGTERM)
        await self._child.stop(_SECONDS_TO_STOP)
