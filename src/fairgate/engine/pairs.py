"""Run work on the base and on the pull request, so that neither disturbs the other."""

import os
import re
import shutil
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import anyio

from fairgate.agents.agent import Agent
from fairgate.control.checkout_paths import text_of
from fairgate.control.doubts import commands
from fairgate.deadline import Deadline
from fairgate.evals.prepared import PreparedSuite
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import Ungraded
from fairgate.model.results import Trial
from fairgate.resources import Resources
from fairgate.runner.schedule import Runner
from fairgate.runner.side import Side, agent_breaker
from fairgate.runner.work import TrackedCase, Work

OnPair = Callable[[TrackedCase, Trial, Trial], None]
"""Takes a case, its trial on the base, and its trial here."""
_Trials = dict[tuple[int, int], Trial]
"""By the identity of a case, and the trial's index."""

_BUILDS_AN_IMAGE = re.compile(r"\b(docker|podman|nerdctl)[ -](image )?(buildx?|compose)\b")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?|~(?=/)")
_WORD = re.compile(r"""[^\s;&|()='"]+""")


class PairRunner:
    def __init__(
        self,
        base: Side,
        head: Side,
        suites: Sequence[PreparedSuite],
        graders: Resources,
        cancellation: Cancellation,
    ) -> None:
        self._base, self._head = base, head
        self._graders = graders
        self._cancellation = cancellation
        agents = {id(suite.agent): suite.agent for suite in suites}.values()
        self._on_fixed_ports = [each for each in agents if each.serve and not _has_own_port(each)]
        self._share_a_build = any(_builds_an_image(each, head.resources) for each in agents)
        """Whether both builds write to one place, such as an image's tag or a program in /tmp."""
        self._programs = list(_outside_files(agents, head.resources))
        self._needs_restart: set[Side] = set()

    async def run(self, work: Sequence[Work], finished: OnPair) -> None:
        """Each piece of work once on each side, as close in time as they allow."""
        head, queue = self._head, deque(work)
        for case in (case for each in work for case in each.cases):
            latest = case.result.pairs[-1].head if case.result.pairs else case.result.trials[-1]
            if _may_last(head, case, latest):
                self._needs_restart.add(head)
        while queue and not self._cancellation.reason:
            suite = queue[0].cases[0].suite
            size = len(queue) if self._take_turns else max(1, suite.concurrency // 2)
            batch: list[Work] = []
            while queue and len(batch) < size and queue[0].cases[0].suite is suite:
                batch.append(queue.popleft())
            trials = await self._run_both(batch)
            for each in batch:
                for case in each.cases:
                    key = id(case), each.index
                    finished(case, trials[self._base][key], trials[head][key])

    @property
    def _take_turns(self) -> bool:
        """The base must not reach a server of the pull request's, whichever agent started it."""
        return bool(self._on_fixed_ports) or self._share_a_build

    async def _run_both(self, batch: Sequence[Work]) -> Mapping[Side, _Trials]:
        base, head = self._base, self._head
        trials: defaultdict[Side, _Trials] = defaultdict(dict)
        agents = _agents_of(base, batch)
        await self._build_base(agents)
        if not self._take_turns:
            # The head's runs would otherwise be over before the base is up.
            await self._start(base, agents, batch)
        has_failed = self._needs_restart or any(base.state(each).failed_start for each in agents)
        if self._take_turns or has_failed:
            # The head comes last, since its own trials may follow.
            for side, other in ((base, head), (head, base)):
                if self._take_turns:
                    await other.stop()
                if self._share_a_build:
                    await side.stop()
                    side.forget_builds()
                await self._run_side(side, batch, trials[side])
        elif batch[0].cases[0].suite.concurrency == 1:
            # Going second may cost a side something, such as its share of a rate limit.
            for side in (head, base) if batch[0].index % 2 else (base, head):
                await self._run_side(side, batch, trials[side])
        else:
            async with anyio.create_task_group() as tasks:
                for side in (base, head):
                    tasks.start_soon(self._run_side, side, batch, trials[side])
        return trials

    async def _build_base(self, agents: Iterable[Agent]) -> None:
        """A failure is raised again when the base is started."""
        if self._share_a_build:
            return
        before = _changed_at(self._programs)
        for agent in agents:
            with Deadline(self._cancellation), suppress(Ungraded):
                await self._base.build(agent)
        self._share_a_build = _changed_at(self._programs) != before

    async def _start(self, side: Side, agents: Iterable[Agent], batch: Sequence[Work]) -> None:
        with Deadline(self._cancellation):
            for agent in agents:
                await side.start(agent, has_tapes=any(each.has_tapes for each in batch))

    async def _run_side(self, side: Side, batch: Sequence[Work], trials: _Trials) -> None:
        """One failed start or dead server is one event, and must not count in several pairs."""

        def finished(case: TrackedCase, trial: Trial, tape: bytes | None) -> None:
            trials[id(case), trial.index] = replace(trial, tape=None)

        left = [replace(each, session_suffix=f"-{side.name}") for each in batch]
        while left:
            size = len(left)
            if side in self._needs_restart:
                self._needs_restart.remove(side)
                await side.stop()
                size = 1
            work, left = left[:size], left[size:]
            if side is self._base:
                await self._build_base(_agents_of(side, work))
            else:  # One agent may use another's server.
                await self._start(side, self._on_fixed_ports, work)
            # Earlier timeouts must not have a pair passed over: they are what it is there to test.
            for agent in _agents_of(side, work):
                side.state(agent).breaker = agent_breaker()
            await Runner(side, self._graders, self._cancellation, finished).run(work)
            if spoilt := [
                replace(each, session_suffix=f"{each.session_suffix}-again")
                for each in work
                if any(_may_last(side, case, trials[id(case), each.index]) for case in each.cases)
            ]:
                self._needs_restart.add(side)
                left = spoilt + left if size > 1 else left


def _agents_of(side: Side, work: Iterable[Work]) -> list[Agent]:
    agents = (side.agent_of(case.suite) for each in work for case in each.cases)
    return list({id(agent): agent for agent in agents}.values())


def _may_last(side: Side, case: TrackedCase, trial: Trial) -> bool:
    """Whether what went wrong may also spoil the side's next runs."""
    agent, fault = side.agent_of(case.suite), trial.run.fault
    if side.state(agent).failed_start:
        return True
    return bool(agent.serve and fault and not fault.is_external and fault.cause != "cancelled")


def _has_own_port(agent: Agent) -> bool:
    ports = (re.search(r":(\d+|\$\{\w+\})", url or "") for url in (agent.ready, agent.address()))
    return {port[1] for port in ports if port} == {"${FAIRGATE_PORT}"}


def _words(agent: Agent, keys: Iterable[str], resources: Resources) -> Iterator[str]:
    def value(variable: re.Match[str]) -> str:
        return resources.environment.get(variable[1] or "HOME", "")

    for command in (command for key in keys for command in commands(agent, key)):
        yield from _WORD.findall(_VARIABLE.sub(value, command))


def _builds_an_image(agent: Agent, resources: Resources) -> bool:
    """By its commands, and by the scripts that its `build` names."""
    named = [*_words(agent, ["build"], resources)]
    scripts = [name for name in named if name.endswith(".sh")] + ["Makefile"] * ("make" in named)
    texts = [" ".join(commands(agent, key)) for key in ("build", "serve", "command")]
    texts += [text_of(resources.folder / name) for name in scripts]
    return any(map(_BUILDS_AN_IMAGE.search, texts))


def _outside_files(agents: Iterable[Agent], resources: Resources) -> Iterator[Path]:
    """Those that the built agents' commands name by an absolute path, or find on the `PATH`."""
    path = resources.environment.get("PATH", os.defpath)
    for agent in agents:
        for word in _words(agent, ["serve", "command"], resources) if agent.build else ():
            found = word if "/" in word else shutil.which(word, path=path)
            if found and os.path.isabs(found) and os.path.isfile(found):
                yield Path(found)


def _changed_at(files: Iterable[Path]) -> dict[Path, int | None]:
    return {file: file.stat().st_ctime_ns if file.exists() else None for file in files}
