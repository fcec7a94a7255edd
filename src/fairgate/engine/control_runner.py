"""The control: run the base commit beside the pull request, and say how far it can be trusted."""

import socket
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import anyio

from fairgate.agents.agent import Agent
from fairgate.agents.chat import ChatAgent
from fairgate.engine.base_commit import counterparts
from fairgate.evals.prepared import PreparedSuite
from fairgate.git.repository import Repository
from fairgate.manifest import ACCEPTED, LocalFiles, load
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import JobError, UsageError
from fairgate.model.results import Control, SuiteTrials, Trial
from fairgate.resources import Resources
from fairgate.runner.side import Side
from fairgate.runner.work import TrackedCase, Work, plan, session_of

if TYPE_CHECKING:
    from fairgate.engine.pairs import OnPair

PORT = "FAIRGATE_PORT"
_ANY_PORT = ("127.0.0.1", 0)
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
        self._unfair: dict[str, str] = {}
        """Why a suite's two sides cannot be compared."""
        self._doubts: dict[tuple[int, bool], str | None] = {}

    async def open(
        self,
        suites: Sequence[PreparedSuite],
        head: Side,
        graders: Resources,
        cancellation: Cancellation,
    ) -> None:
        """`graders` is the checkout's, without a gateway's variables."""
        from fairgate.engine.pairs import PairRunner

        if self.side or self._problem:
            return
        self._redact = graders.redactor.text
        try:
            resources = await anyio.to_thread.run_sync(self._check_out, suites, graders)
        except JobError as error:
            self._problem = f"the base could not be checked out ({str(error).rstrip('.')})"
        except UsageError as error:
            self._problem = f"the base's manifest does not load ({str(error).splitlines()[0]})"
        else:
            self.side = Side("base", resources, self._agents)
            self._pairs = PairRunner(self.side, head, suites, graders, cancellation)

    def _check_out(self, suites: Sequence[PreparedSuite], head: Resources) -> Resources:
        from fairgate.control import BaseFolder

        base = self._folder = self._opened.enter_context(
            BaseFolder(self._repository, self._commit, head)
        )
        if not (base.root / self._manifest).exists():
            raise UsageError(f"it has no {self._manifest}")
        files = _BaseFiles(LocalFiles(base.root), LocalFiles(self._repository.checkout.root))
        theirs = load(self._manifest, files).suites
        self._agents = counterparts(suites, theirs)
        for agent in self._agents.values():
            for name in agent.secrets:
                head.redactor.add(head.environment.get(name, ""))
        for suite in suites:
            known = self._agents.get(suite.name, suite.agent).secrets
            for name in suite.agent.secrets:
                if name not in known and not head.environment.get(name):
                    self._unfair[suite.name] = (
                        f"only this pull request needs {name}, which is unset"
                    )
        agents = list(self._agents.values())
        environment = with_free_port(base.environment(agents), agents)
        return replace(head, folder=base.folder, root=base.root, environment=environment)

    def _can_run(self, suite: PreparedSuite) -> bool:
        name = suite.name
        return self.side is not None and name in self._agents and name not in self._unfair

    def plan(self, wanted: Sequence[tuple[TrackedCase, int]], *, on_tape: bool) -> list[Work]:
        """Work for so many pairs of each case. They are numbered on from a case's trials, so
        that an agent sees no number twice."""
        runnable = [(case, count) for case, count in wanted if self._can_run(case.suite)]
        first: dict[object, int] = {}
        for case, _ in runnable:
            made = len(case.result.trials) + len(case.result.pairs)
            first[session_of(case)] = max(made, first.get(session_of(case), 0))
        numbered = [
            (case, first[session_of(case)] + step)
            for case, count in runnable
            for step in range(count)
        ]
        # A tape shows for nothing, and with no key, that the base builds and starts.
        return [
            replace(each, replays=on_tape or all(map(_was_not_built, each.cases)))
            for each in plan(numbered)
        ]

    async def run(self, work: Sequence[Work], finished: "OnPair") -> None:
        if work:
            await self._pairs.run(work, finished)

    async def state(self, suite: PreparedSuite, trials: SuiteTrials) -> Control:
        """After the base's runs of a suite, and so after its build."""
        if not self._can_run(suite):
            problem = self._problem or self._unfair.get(
                suite.name, "the base has no agent for this suite"
            )
            return Control(reason=self._redact(problem))
        ours, theirs = suite.agent, self._agents[suite.name]
        on_base = [pair.base for case in trials.cases for pair in case.pairs]
        # A build that works only at a later try may bring in the checkout then.
        key = id(theirs), any(trial.run.ran for trial in on_base)
        if key not in self._doubts:
            self._doubts[key] = await anyio.to_thread.run_sync(self._folder.doubt, theirs, ours)
        if doubt := self._doubts[key]:
            return Control(runs=True, reason=self._redact(doubt))
        return expected_control(theirs, on_base)

    async def aclose(self) -> None:
        try:
            if self.side:
                await self.side.stop()
        finally:
            self._opened.close()


@dataclass(frozen=True, slots=True)
class _BaseFiles:
    """Only the base's agents are wanted, so a dataset that git ignores may be the checkout's."""

    base: LocalFiles
    checkout: LocalFiles

    def read(self, path: str, limit: int) -> bytes:
        try:
            return self.base.read(path, limit)
        except FileNotFoundError:
            if path.endswith(ACCEPTED):
                raise
            return self.checkout.read(path, limit)

    def glob(self, pattern: str) -> list[str]:
        return self.base.glob(pattern) or self.checkout.glob(pattern)


def _was_not_built(case: TrackedCase) -> bool:
    run = case.result.trials[0].run
    return not run.ran and run.fault is not None and run.fault.cause == "build"


def with_free_port(environment: Mapping[str, str], agents: Iterable[Agent]) -> Mapping[str, str]:
    """Each side has its own `FAIRGATE_PORT`, so that both can serve at once."""
    if not any(agent.serve for agent in agents):
        return environment
    # The head's port is free while its server is down, so one of two is taken.
    with socket.create_server(_ANY_PORT) as first, socket.create_server(_ANY_PORT) as second:
        ports = {str(each.getsockname()[1]) for each in (first, second)}
    return {**environment, PORT: min(ports - {environment.get(PORT)})}
