"""The Python API's reporters, which are told of each outcome as it comes."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import anyio

from fairgate.engine.evaluate import Evaluation, ProgressObserver
from fairgate.evals.case import Case
from fairgate.model.cancellation import Cancellation
from fairgate.model.report import Report, SuiteResult
from fairgate.model.results import COMPLETED, AssertionResult, Trial
from fairgate.runner.work import TrackedCase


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


async def evaluate_with(
    reporters: Sequence[Reporter], evaluation: Evaluation, *, raise_errors: bool
) -> Report:
    delivery = _Delivery(reporters, evaluation.cancellation if raise_errors else None)
    evaluation.observers += [delivery] if reporters else []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(delivery.deliver_outcomes)
        with delivery.send:
            report = await evaluation.evaluate()
    for suite in report.suites:
        await delivery.deliver("on_suite", suite)
    if raise_errors and delivery.errors:
        raise delivery.errors[0][1]
    errors = [
        evaluation.graders.quote(f"{where} raised {type(error).__name__}: {error}", 1000)
        for where, error in delivery.errors
    ]
    return replace(report, reporter_errors=errors)


class _Delivery(ProgressObserver):
    def __init__(self, reporters: Sequence[Reporter], stop: Cancellation | None) -> None:
        """With `stop`, the first error cancels the run."""
        self.errors: list[tuple[str, Exception]] = []
        self._reporters = reporters
        self._stop = stop
        self.send, self._receive = anyio.create_memory_object_stream[Graded](math.inf)

    def finished(self, case: TrackedCase, trial: Trial) -> None:
        results = trial.assertions or [
            AssertionResult(
                COMPLETED, True, "ungraded", None, trial.message or "", COMPLETED, trial.cause
            )
        ]
        for result in results:
            self.send.send_nowait(Graded(case.suite.name, case.prepared.case, trial, result))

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
