"""Run the trials that a job needs, and decide: for the command line, the Action and the API."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from fairgate.engine.control_runner import ControlRunner, expected_control, with_free_port
from fairgate.engine.job_tapes import Tapes, to_replay
from fairgate.engine.run_log import RunLog, Saved
from fairgate.engine.spend_limit import SpendLimit
from fairgate.evals.project import Project
from fairgate.gate import RunRequest, conclude, is_unchanged, next_trials
from fairgate.gate.budget import keeps_window
from fairgate.model.cancellation import Cancellation
from fairgate.model.record import Baseline, ReadTape, Record
from fairgate.model.report import Report
from fairgate.model.results import Pair, Trial
from fairgate.resources import Resources
from fairgate.runner.schedule import Runner
from fairgate.runner.side import Side
from fairgate.runner.work import OfferedTape, TrackedCase, Work, plan, session_of, track
from fairgate.storable import without_details

T = TypeVar("T")


class ProgressObserver:
    """Is told of a run's progress."""

    def planned(self, trials: int) -> None:
        """This many more trials are to come."""

    def finished(self, case: TrackedCase, trial: Trial) -> None:
        pass


class Evaluation:
    """One job's cases, and their trials so far."""

    def __init__(
        self,
        header: Report,
        project: Project,
        resources: Resources,
        baseline: Baseline | None,
        cancellation: Cancellation,
        *,
        is_shared: bool = False,
    ) -> None:
        """`is_shared` says that the report may leave this machine, so `details: none` applies."""
        self.header = header
        self.project = project
        self.baseline = baseline
        self.cancellation = cancellation
        self.log: RunLog | None = None
        self.tapes = Tapes()
        self.control: ControlRunner | None = None
        self._spending = SpendLimit(project.max_spend, cancellation)
        self.observers: list[ProgressObserver] = []
        self._recovered: set[int] = set()
        agents = [suite.agent for suite in project.suites]
        resources.environment = with_free_port(resources.environment, agents)
        resources.replay, resources.prices = project.replay, project.prices
        self.head = Side("head", resources)
        self.graders = replace(resources)
        """Scorers and judges outlive a restart of the agent."""
        self._is_shared = is_shared
        self._started = time.monotonic()
        redact = resources.redactor.text
        self._accepted = [replace(each, reason=redact(each.reason)) for each in project.accepted]
        self.suites, self.cases = track(project.suites, resources.redactor, header.commit)
        for case in filter(self._is_private, self.cases):
            case.result.input = None

    def restore(self, saved: Iterable[Saved]) -> None:
        """Take over an earlier job's trials of the same cases."""
        cases = {(each.suite.name, each.result.id): each for each in self.cases}
        for each in saved:
            case = cases.get((each.suite, each.case))
            if case and case.result.fingerprint == each.fingerprint and not each.paired:
                self.add(case, each.trial)

    def add(self, case: TrackedCase, trial: Trial) -> None:
        if case.accepts(trial):
            case.put(self.save(case, trial))

    def save(self, case: TrackedCase, trial: Trial, *, paired: bool = False) -> Trial:
        if self._is_private(case):
            trial = without_details(trial)
        if not self.log:
            return trial
        result = case.result
        return self.log.add(Saved(case.suite.name, result.id, result.fingerprint, paired, trial))

    def offer_tapes(self, record: Record, fetch: Callable[[list[str]], ReadTape]) -> None:
        """Let each case's first trial replay its tape in `record`. `fetch` gets their ids."""
        if self.project.replay is None:
            return
        now = self.header.started_at if self.header.job == "record" else None
        offers = list(to_replay(self.cases, record, now))
        needed = (tape.id for case, tape in offers if case.lacks(0))
        if wanted := [id for id in needed if not self.tapes.read_own(id)]:
            self.tapes.others.append(fetch(wanted))
        for case, tape in offers:
            case.tape = OfferedTape(tape.id, tape.outcome, partial(self.tapes.read, tape.id))

    async def evaluate(self, *, planned: bool = True) -> Report:
        """Run the `planned` trials that are lacking, then what the gate asks for, and decide."""
        cancellation, timer = self.cancellation, None
        if limit := self.project.max_time:
            reason = f"the run's `max_time` of {limit:g} s passed"
            timer = asyncio.get_running_loop().call_later(limit, cancellation.cancel, reason)
        try:
            if planned:
                await self._run_planned(self.cases)
            await self._expect_control()
            while not cancellation.reason and (requests := self._requests()):
                await self._run_requested(requests)
        finally:
            if timer:
                timer.cancel()
            async with AsyncExitStack() as closing:
                closing.push_async_callback(self.graders.aclose)
                closing.push_async_callback(self.head.stop)
                if self.control:
                    closing.push_async_callback(self.control.aclose)
        return self.decide()

    def decide(self) -> Report:
        seconds = self.header.duration_s + time.monotonic() - self._started
        notes = [*self.header.warnings, *self.head.notes, *self._spending.warnings]
        notes += self.control.side.notes if self.control and self.control.side else ()
        header = replace(
            self.header,
            duration_s=round(seconds, 3),
            interrupted=self.cancellation.reason is not None,
            max_spend_reached=self._spending.reached,
            warnings=list(dict.fromkeys(map(self.graders.redactor.text, notes))),
        )
        return conclude(header, self.suites, self.baseline, accepted=self._accepted)

    async def _run_planned(self, cases: Sequence[TrackedCase]) -> None:
        if not any(case.tape for case in cases):
            return await self._run(_lacking(cases, lambda case: range(case.suite.rules.trials)))
        await self._run([replace(each, replays=True) for each in _lacking(cases, lambda _: [0])])
        # Further trials of what has not changed would only repeat what the baseline shows.
        baseline_tapes = {
            case.tape.id
            for suite in (self.baseline.record.suites if self.baseline else ())
            for case in suite.cases
            if case.tape
        }

        def repeats_the_baseline(trial: Trial) -> bool:
            replay = trial.run.replay
            return bool(replay and replay.tape in baseline_tapes) and is_unchanged(trial)

        changed = {
            session_of(case) for case in cases if not repeats_the_baseline(case.result.trials[0])
        }
        rest = [case for case in cases if session_of(case) in changed]
        return await self._run(_lacking(rest, lambda case: range(1, case.suite.rules.trials)))

    def _requests(self) -> list[RunRequest]:
        header = self.header
        if header.shard and header.job == "run":  # `merge` runs the rest, with all the cases.
            return []
        return next_trials(
            self.suites,
            self.baseline.record if self.baseline else None,
            self.project.false_alarm,
            job=header.job,
            accepted=self._accepted,
            today=header.started_at.date(),
        )

    async def _run_requested(self, requests: Sequence[RunRequest]) -> None:
        asked = Counter((request.kind, request.suite, request.case) for request in requests)
        trials = []
        for case in self.cases:
            first, made = case.result.trials[0], len(case.result.trials)
            for index in range(made, made + asked["trial", *case.position]):
                if first.cause == "shard":
                    case.put(replace(first, index=index))
                else:
                    trials.append((case, index))
        await self._run(plan(trials))
        for kind in ("tape", "pair"):
            counts = [(case, asked[kind, *case.position]) for case in self.cases]
            wanted = [(case, count) for case, count in counts if count]
            if wanted and not self.cancellation.reason:
                await self._run_pairs(wanted, on_tape=kind == "tape")

    async def _run(self, work: list[Work]) -> None:
        def finished(case: TrackedCase, trial: Trial, tape: bytes | None) -> None:
            if case.suite.rules.details == "none":
                trial = replace(trial, tape=None)
            elif trial.tape and tape:
                self.tapes.add(trial.tape, tape)
            self.add(case, trial)
            self._tell(case, trial)

        for each in work:
            for case in each.cases:
                case.reserve(each.index)
        self._announce(work, sides=1)
        await Runner(self.head, self.graders, self.cancellation, finished).run(work)

    async def _run_pairs(self, wanted: list[tuple[TrackedCase, int]], *, on_tape: bool) -> None:
        def finished(case: TrackedCase, base: Trial, head: Trial) -> None:
            pair = Pair(self.save(case, base, paired=True), self.save(case, head, paired=True))
            case.result.pairs = [*case.result.pairs, pair]
            self._tell(case, base)
            self._tell(case, head)

        control = self.control
        assert control
        await control.open(self.project.suites, self.head, self.graders, self.cancellation)
        if self.cancellation.reason:  # A checkout that was cut short says nothing of the base.
            return
        for case, _ in wanted if on_tape else ():  # After shards, none has been offered here.
            case.tape = case.tape or self.tapes.replayed_in(case.result.trials[0])
        work = control.plan(wanted, on_tape=on_tape)
        self._announce(work, sides=2)
        await control.run(work, finished)
        for position in {case.position[0] for case, _ in wanted}:
            trials = self.suites[position]
            trials.control = await control.state(self.project.suites[position], trials)
        await self._run_recovered(case for case, _ in wanted)

    async def _run_recovered(self, paired: Iterable[TrackedCase]) -> None:
        """An agent that could not start at first, and now does, has its cases still to run."""
        agents = {
            id(case.suite.agent)
            for case in paired
            if not case.result.trials[0].ran and any(pair.head.ran for pair in case.result.pairs)
        } - self._recovered
        self._recovered |= agents
        sessions = {session_of(case) for case in self.cases if id(case.suite.agent) in agents}
        if cases := [case for case in self.cases if session_of(case) in sessions]:
            for case in cases:
                case.result.pairs = ()
            await self._run_planned(cases)

    async def _expect_control(self) -> None:
        if not (control := self.control):
            return
        suites = self.project.suites
        # An editable install or a link would stop every pull request's control from excusing, so
        # a recording must not count on it. A base with a `build` installs for itself.
        looks = self.header.job == "record" and not any(suite.agent.build for suite in suites)
        for suite, trials in zip(suites, self.suites, strict=True):
            ran = (case.trials[0] for case in trials.cases)
            trials.control = expected_control(suite.agent, ran)
            if looks and keeps_window(suite.rules, trials.control) and not self.cancellation.reason:
                await control.open(suites, self.head, self.graders, self.cancellation)
                trials.control = await control.state(suite, trials)

    def _announce(self, work: Sequence[Work], sides: int) -> None:
        trials = sides * sum(len(each.cases) for each in work)
        self._spending.expect(trials)
        for observer in self.observers:
            observer.planned(trials)

    def _tell(self, case: TrackedCase, trial: Trial) -> None:
        self._spending.add(trial)
        for observer in self.observers:
            observer.finished(case, trial)

    def _is_private(self, case: TrackedCase) -> bool:
        return self._is_shared and case.suite.rules.details == "none"


def _lacking(
    cases: Sequence[TrackedCase], indexes: Callable[[TrackedCase], Iterable[int]]
) -> list[Work]:
    """Work for those trials that are not graded yet. A session runs whole or not at all."""
    wanted = [(case, index) for case in cases for index in indexes(case)]
    lacking = {(session_of(case), index) for case, index in wanted if case.lacks(index)}
    return plan((case, index) for case, index in wanted if (session_of(case), index) in lacking)


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but it does not wait for a task that ignores its cancellation."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    try:
        return loop.run_until_complete(task)
    finally:
        if not task.done():
            task.cancel()
            loop.run_until_complete(asyncio.wait([task]))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
