"""The engine as the Python API drives it: no git, no files, and the caller's own reporters."""

import inspect
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

import anyio

from fairgate.engine.trials import Observer, Trials
from fairgate.evals.case import Case
from fairgate.evals.project import Project
from fairgate.gate import conclude, to_record
from fairgate.model.cancellation import Cancellation
from fairgate.model.record import Baseline
from fairgate.model.report import Report, SuiteResult
from fairgate.model.results import COMPLETED, AssertionResult, Trial
from fairgate.resources import Resources
from fairgate.runner import Entry


@dataclass(frozen=True, slots=True)
class Graded:
    """One assertion's outcome. A run that never ended gives one ungraded `completed`."""

    suite: str
    case: Case
    trial: Trial
    result: AssertionResult


class Reporter:
    """Override either method, with `def` or `async def`."""

    def on_outcome(self, graded: Graded) -> Any:
        """Called for each assertion, as its trial ends."""

    def on_suite(self, suite: SuiteResult) -> Any:
        """Called for each suite, once the gate has decided."""


class _Reporting(Observer):
    def __init__(self, reporters: Sequence[Reporter], stop: Cancellation | None) -> None:
        """With `stop`, the first error cancels the run."""
        self.errors: list[tuple[str, Exception]] = []
        self._reporters = reporters
        self._stop = stop
        self.send, self._receive = anyio.create_memory_object_stream[Graded](math.inf)

    def finished(self, entry: Entry, index: int, trial: Trial) -> None:
        results = trial.assertions or [
            AssertionResult(
                COMPLETED, True, "ungraded", None, trial.message or "", COMPLETED, trial.cause
            )
        ]
        for result in results if self._reporters else ():
            self.send.send_nowait(Graded(entry.suite.name, entry.prepared.case, trial, result))

    async def deliver_outcomes(self) -> None:
        with self._receive:
            async for graded in self._receive:
                await self.deliver("on_outcome", graded)

    async def deliver(self, method: str, news: object) -> None:
        for reporter in self._reporters:
            if self._stop and self.errors:
                return
            try:
                if (call := getattr(reporter, method, None)) and inspect.isawaitable(
                    pending := call(news)
                ):
                    await pending
            except Exception as error:
                self.errors.append((f"{type(reporter).__name__}.{method}", error))
                if self._stop:
                    self._stop.cancel("a reporter raised")


async def evaluate(
    project: Project,
    resources: Resources,
    *,
    job: Literal["run", "record"],
    earlier: Report | None,
    reporters: Sequence[Reporter],
    raise_reporter_errors: bool,
    callers_signal: Cancellation,
) -> Report:
    report, started = Report(started_at=datetime.now(UTC), job=job), time.monotonic()
    record = None
    if earlier:
        earlier = replace(earlier, commit=earlier.commit or "earlier")
        record = to_record(earlier, earlier.started_at, ancestor=None, previous=None)
    trials = Trials.blank(project, resources, None)
    cancellation = Cancellation()
    reporting = _Reporting(reporters, cancellation if raise_reporter_errors else None)
    further = (lambda: trials.further_round(record)) if job == "run" else None
    with callers_signal.notifying(lambda: cancellation.cancel(callers_signal.reason or "")):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(reporting.deliver_outcomes)
            with reporting.send:
                await trials.run(trials.first_round(job), further, cancellation, [reporting])
    report.warnings = project.warnings
    report.false_alarm = project.false_alarm
    report.interrupted = cancellation.reason is not None
    report.duration_s = round(time.monotonic() - started, 3)
    report = conclude(report, trials.results, Baseline(record, 0) if record else None)
    for suite in report.suites:
        await reporting.deliver("on_suite", suite)
    if raise_reporter_errors and reporting.errors:
        raise reporting.errors[0][1]
    report.reporter_errors = [
        resources.quote(f"{where} raised {type(error).__name__}: {error}", 1000)
        for where, error in reporting.errors
    ]
    return report
