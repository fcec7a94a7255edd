"""The control: run the base commit beside the pull request, and say how far it can be trusted."""

import socket
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

import anyio

from fairgate.agents.base import Agent
from fairgate.agents.chat import ChatAgent
from fairgate.deadline import Deadline
from fairgate.engine.base_commit import counterparts
from fairgate.evals.prepared import PreparedSuite
from fairgate.git.repository import Repository
from fairgate.manifest import LocalFiles, load
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import JobError, UsageError
from fairgate.model.results import Control, Trial
from fairgate.resources import Resources
from fairgate.runner.schedule import Runner
from fairgate.runner.side import Side, agent_breaker
from fairgate.runner.work import TrackedCase, Work

Finished = Callable[[TrackedCase, Trial, Trial], None]
"""Takes a case, its trial on the base, and its trial here."""

PORT = "FAIRGATE_PORT"
_OFF = "the agent has `control: off`"
_NOT_SHOWN = (
    "the agent is not shown to run from the base's own code; give it a `gateway`, or set "
    "`control: trusted`"
)
_NO_MODEL_CALL = "the gateway saw none of the agent's model calls"


def expected_control(agent: Agent, trials: Iterable[Trial] = ()) -> Control:
    """By the agent's settings, and by its runs, if there are any yet."""
    if agent.control == "off":
        return Control(reason=_OFF)
    if agent.control == "trusted" or isinstance(agent, ChatAgent) or _is_served(agent):
        return Control(runs=True, excuses=True)
    if not agent.gateway:
        return Control(runs=True, reason=_NOT_SHOWN)
    # A run that failed without a model call may have been answered by a deployed service.
    ended = [trial for trial in trials if trial.run.ran and trial.outcome != "ungraded"]
    decisive = [trial for trial in ended if trial.outcome == "fail"]
    seen = all(trial.run.model_calls for trial in decisive) and (
        not ended or any(trial.run.model_calls for trial in ended)
    )
    return Control(runs=True, excuses=seen, reason=None if seen else _NO_MODEL_CALL)


def _is_served(agent: Agent) -> bool:
    """A `serve` may also start a helper, such as a database, beside an agent that is elsewhere."""
    host = urlsplit(agent.address() or "").hostname
    return bool(agent.serve) and host in ("localhost", "127.0.0.1", "0.0.0.0", "::1")


class ControlRunner:
    """Nothing is checked out or built until `open` is called."""

    def __init__(self, repository: Repository, commit: str, manifest: str) -> None:
        self.side: Side | None = None
        self._repository = repository
        self._commit = commit
        self._manifest = manifest
        self._opened = ExitStack()
        self._agents: dict[str, Agent] = {}
        self._problem: str | None = None
        self._doubts: dict[int, str | None] = {}

    async def open(self, suites: Sequence[PreparedSuite], head: Resources) -> None:
        """`head` is the checkout's, without a gateway's variables."""
        if self.side or self._problem:
            return
        try:
            resources = await anyio.to_thread.run_sync(self._check_out, suites, head)
        except JobError as error:
            self._problem = f"the base could not be checked out ({str(error).rstrip('.')})"
        except UsageError as error:
            self._problem = f"the base's manifest does not load ({str(error).splitlines()[0]})"
        else:
            self.side = Side("base", resources, self._agents)

    def _check_out(self, suites: Sequence[PreparedSuite], head: Resources) -> Resources:
        from fairgate.control import BaseFolder

        base = self._folder = self._opened.enter_context(
            BaseFolder(self._repository, self._commit, head)
        )
        if not (base.root / self._manifest).exists():
            raise UsageError(f"it has no {self._manifest}")
        theirs = load(self._manifest, LocalFiles(base.root)).suites
        self._agents = counterparts(suites, theirs)
        for agent in self._agents.values():
            for name in agent.secrets:
                head.redactor.add(head.environment.get(name, ""))
        agents = list(self._agents.values())
        environment = with_free_port(base.environment(agents), agents)
        return replace(head, folder=base.folder, root=base.root, environment=environment)

    def can_run(self, suite: PreparedSuite) -> bool:
        return self.side is not None and suite.name in self._agents

    async def state(self, suite: PreparedSuite, trials: Iterable[Trial]) -> Control:
        """After the base's runs of a suite, and so after its build."""
        if not self.can_run(suite):
            return Control(reason=self._problem or "the base has no agent for this suite")
        ours, theirs = suite.agent, self._agents[suite.name]
        if id(theirs) not in self._doubts:
            doubt = await anyio.to_thread.run_sync(self._folder.doubt, theirs, ours)
            self._doubts[id(theirs)] = doubt
        if doubt := self._doubts[id(theirs)]:
            return Control(runs=True, reason=doubt)
        return expected_control(theirs, trials)

    async def run(
        self,
        work: Sequence[Work],
        head: Side,
        graders: Resources,
        cancellation: Cancellation,
        finished: Finished,
    ) -> None:
        """Each piece of work once on each side, as close in time as they allow."""
        assert self.side
        sides, queue = (self.side, head), deque(work)
        while queue and not cancellation.reason:
            suite = queue[0].cases[0].suite
            agents = [side.agent_of(suite) for side in sides]
            failed = [side for side in sides if side.state(side.agent_of(suite)).failed_start]
            for side in failed:  # Each pair is a new attempt, since a registry may fail once.
                await side.stop()
            share_a_port = all(agent.serve and not _has_own_port(agent) for agent in agents)
            size = 1 if failed else len(queue) if share_a_port else max(1, suite.concurrency // 2)
            batch: list[Work] = []
            while queue and len(batch) < size and queue[0].cases[0].suite is suite:
                batch.append(queue.popleft())

            ended: defaultdict[tuple[int, int], dict[str, Trial]] = defaultdict(dict)
            runs = [partial(_run, side, batch, graders, cancellation, ended) for side in sides]
            if share_a_port or failed or suite.concurrency == 1:
                for run, other in zip(runs, reversed(sides), strict=True):
                    if share_a_port:
                        await other.stop()
                    await run()
            else:
                with Deadline(cancellation):
                    await self.side.start(agents[0])
                async with anyio.create_task_group() as tasks:
                    for run in runs:
                        tasks.start_soon(run)
            for each in batch:
                for case in each.cases:
                    pair = ended[id(case), each.index]
                    finished(case, pair["base"], pair["head"])

    async def aclose(self) -> None:
        try:
            if self.side:
                await self.side.stop()
        finally:
            self._opened.close()


async def _run(
    side: Side,
    batch: Sequence[Work],
    graders: Resources,
    cancellation: Cancellation,
    ended: Mapping[tuple[int, int], dict[str, Trial]],
) -> None:
    def finished(case: TrackedCase, trial: Trial, tape: bytes | None) -> None:
        ended[id(case), trial.index][side.name] = replace(trial, tape=None)

    # Earlier timeouts must not have a pair passed over: they are what it is there to test.
    side.state(side.agent_of(batch[0].cases[0].suite)).breaker = agent_breaker()
    work = [replace(each, session_suffix=f"-{side.name}") for each in batch]
    await Runner(side, graders, cancellation, finished).run(work)


def _has_own_port(agent: Agent) -> bool:
    return PORT in (agent.ready or agent.address() or "")


def with_free_port(environment: Mapping[str, str], agents: Iterable[Agent]) -> Mapping[str, str]:
    """Each side has its own `FAIRGATE_PORT`, so that both can serve at once."""
    if not any(agent.serve for agent in agents):
        return environment
    with socket.create_server(("127.0.0.1", 0)) as free:
        return {**environment, PORT: str(free.getsockname()[1])}
