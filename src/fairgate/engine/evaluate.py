"""Run the trials that a job needs, and decide: for the command line, the Action and the API."""

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from fairgate.engine.run_log import RunLog, Saved
from fairgate.evals.project import Project
from fairgate.gate import conclude, next_trials
from fairgate.model.cancellation import Cancellation
from fairgate.model.record import Baseline
from fairgate.model.report import Report
from fairgate.model.results import Trial
from fairgate.resources import Resources
from fairgate.runner.schedule import Runner
from fairgate.runner.side import Side
from fairgate.runner.work import TrackedCase, Work, plan, track
from fairgate.storable import without_details

T = TypeVar("T")


class Observer:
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
        self.observers: list[Observer] = []
        self.log: RunLog | None = None
        self.head = Side("head", resources)
        self.graders = replace(resources)
        """Scorers and judges outlive a restart of the agent."""
        self._is_shared = is_shared
        self._started = time.monotonic()
        for suite in project.suites:
            for name in suite.agent.secrets:
                resources.redactor.add(resources.environment.get(name, ""))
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

    def first_round(self) -> list[Work]:
        """Each case's planned trials that are not graded yet. A session runs whole."""
        wanted = [(case, index) for case in self.cases for index in range(self._planned(case))]
        lacking = {(case.result.session, index) for case, index in wanted if case.lacks(index)}
        return plan(
            (case, index)
            for case, index in wanted
            if case.lacks(index)
            or (case.result.session is not None and (case.result.session, index) in lacking)
        )

    async def evaluate(self, first_round: list[Work]) -> Report:
        """The first round, then whatever the gate asks for, and then its verdict."""
        cancellation, timer = self.cancellation, None
        if limit := self.project.max_time:
            reason = f"the run's `max_time` of {limit:g} s passed"
            timer = asyncio.get_running_loop().call_later(limit, cancellation.cancel, reason)
        try:
            await self._run(first_round)
            while not cancellation.reason and (work := self._further_round()):
                await self._run(work)
        finally:
            if timer:
                timer.cancel()
            await self.head.stop()
            await self.graders.aclose()
        return self.decide()

    def decide(self) -> Report:
        seconds = self.header.duration_s + time.monotonic() - self._started
        interrupted = self.header.interrupted or self.cancellation.reason is not None
        header = replace(self.header, duration_s=round(seconds, 3), interrupted=interrupted)
        return conclude(header, self.suites, self.baseline)

    async def _run(self, work: list[Work]) -> None:
        for each in work:
            for case in each.cases:
                case.reserve(each.index)
        for observer in self.observers:
            observer.planned(sum(len(each.cases) for each in work))
        await Runner(self.head, self.graders, self.cancellation, self._finished).run(work)

    def _finished(self, case: TrackedCase, trial: Trial, tape: bytes | None) -> None:
        self.add(case, trial)
        for observer in self.observers:
            observer.finished(case, trial)

    def _further_round(self) -> list[Work]:
        if self.header.job == "record" or self.header.shard:
            return []
        record = self.baseline.record if self.baseline else None
        requests = next_trials(self.suites, record, self.project.false_alarm)
        asked = Counter((request.suite, request.case) for request in requests)
        wanted = []
        for case in self.cases if asked else ():
            trials = case.result.trials
            indexes = range(len(trials), len(trials) + asked[case.position])
            if trials[0].cause == "shard":
                trials += [replace(trials[0], index=index) for index in indexes]
            else:
                wanted += [(case, index) for index in indexes]
        return plan(wanted) or (self._further_round() if asked else [])

    def _planned(self, case: TrackedCase) -> int:
        rules = case.suite.rules
        recording = self.header.job == "record" and rules.policy == "regression"
        return max(rules.baseline_trials, rules.trials) if recording else rules.trials

    def _is_private(self, case: TrackedCase) -> bool:
        return self._is_shared and case.suite.rules.details == "none"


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
