"""Run the trials that a job needs: its first round, and then those that the gate asks for."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from fairgate.evals.project import Project
from fairgate.gate import next_trials
from fairgate.model.cancellation import Cancellation
from fairgate.model.record import Record
from fairgate.model.report import SuiteResult
from fairgate.model.results import Trial
from fairgate.resources import Resources
from fairgate.runner import Entry, Runner, Work, blank_results, plan

T = TypeVar("T")


class Observer:
    """Is told of a run's progress."""

    def planned(self, trials: int) -> None:
        """This many more trials are to come."""

    def finished(self, entry: Entry, index: int, trial: Trial) -> None:
        pass


@dataclass
class Trials:
    project: Project
    resources: Resources
    results: list[SuiteResult]
    entries: list[Entry]

    @classmethod
    def blank(cls, project: Project, resources: Resources, commit: str | None) -> "Trials":
        for suite in project.suites:
            for name in suite.agent.secrets:
                resources.redactor.add(resources.environment.get(name, ""))
        return cls(project, resources, *blank_results(project.suites, resources.redactor, commit))

    def first_round(self, job: Literal["run", "record"]) -> list[Work]:
        """Each case's trials that are not graded yet. A session runs whole or not at all."""
        lacking = {
            (entry.result.session, index)
            for entry in self.entries
            if entry.result.session is not None
            for index in range(_wanted(entry, job))
            if entry.lacks(index)
        }
        return plan(
            (entry, index)
            for entry in self.entries
            for index in range(_wanted(entry, job))
            if entry.lacks(index) or (entry.result.session, index) in lacking
        )

    def first_round_again(self) -> list[Work]:
        """For a resumed run. The gate asks anew for any later trial that it still lacks."""
        for entry in self.entries:
            trials, first = entry.result.trials, entry.suite.rules.trials
            trials[first:] = [trial for trial in trials[first:] if trial.outcome != "ungraded"]
        return self.first_round("run")

    def further_round(self, record: Record | None) -> list[Work]:
        requests = next_trials(self.results, record, self.project.false_alarm)
        asked = Counter((each.suite, each.case) for each in requests)
        wanted = []
        for entry in self.entries if asked else ():
            trials = entry.result.trials
            indexes = range(len(trials), len(trials) + asked[entry.position])
            if trials[0].cause == "shard":
                trials += [trials[0] for _ in indexes]
            else:
                wanted += [(entry, index) for index in indexes]
        return plan(wanted) or (self.further_round(record) if asked else [])

    async def run(
        self,
        first: list[Work],
        further: Callable[[], list[Work]] | None,
        cancellation: Cancellation,
        observers: Sequence[Observer],
    ) -> None:
        def finished(entry: Entry, index: int, trial: Trial) -> None:
            for observer in observers:
                observer.finished(entry, index, trial)

        timer = None
        if limit := self.project.max_time:
            reason = f"the run's `max_time` of {limit:g} s passed"
            timer = asyncio.get_running_loop().call_later(limit, cancellation.cancel, reason)
        runner = Runner(self.resources, cancellation, finished)
        try:
            for work in _rounds(first, further, cancellation):
                for observer in observers:
                    observer.planned(sum(len(each.entries) for each in work))
                await runner.run(work)
        finally:
            if timer:
                timer.cancel()
            await self.resources.aclose()


def _rounds(
    first: list[Work], further: Callable[[], list[Work]] | None, cancellation: Cancellation
) -> Iterable[list[Work]]:
    yield first
    while further and not cancellation.reason and (work := further()):
        yield work


def _wanted(entry: Entry, job: str) -> int:
    rules = entry.suite.rules
    recording = job == "record" and rules.policy == "regression"
    return max(rules.baseline_trials, rules.trials) if recording else rules.trials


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
