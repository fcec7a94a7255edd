"""Put a run through its case's checks. Nothing that goes wrong in one touches another."""

import json
from collections.abc import Awaitable, Callable, Sequence
from inspect import iscoroutine
from typing import Any

from pydantic import ValidationError

from fairgate.assertions.base import Grade, Grading
from fairgate.evals.prepared import Check
from fairgate.model.errors import Ungraded
from fairgate.model.patterns import compile_selector
from fairgate.model.results import AssertionResult
from fairgate.process import functions
from fairgate.runner.keeping import FEEDBACK_CHARACTERS, PART_CHARACTERS, keep


class Marking:
    """Results as they come in, so that those in hand survive a deadline."""

    def __init__(self, checks: Sequence[Check], grading: Grading) -> None:
        self._checks = checks
        self._grading = grading
        self._results: dict[int, AssertionResult] = {}
        self._waiting: list[tuple[int, Awaitable[Grade]]] = []
        self._view: dict[str, Any] | None = None
        for index, check in enumerate(checks):
            try:
                grade = self._begin(check)
            except Exception as error:
                self._results[index] = self._ungraded(check, error)
                continue
            if isinstance(grade, Grade):
                self._results[index] = self._graded(check, grade)
            else:
                self._waiting.append((index, grade))

    async def finish(self) -> None:
        """Await the slow checks: required ones first, so that advice cannot use up their time."""
        self._waiting.sort(key=lambda waiting: not self._checks[waiting[0]].assertion.required)
        for index, pending in self._waiting:
            check = self._checks[index]
            try:
                grade = await pending
            except Exception as error:
                self._results[index] = self._ungraded(check, error)
                continue
            if not self._grading.context.remaining:
                return
            self._results[index] = self._graded(check, grade)

    def results(self, stopped: Callable[[], Ungraded]) -> list[AssertionResult]:
        """`stopped` says why any check is unfinished."""
        for _, pending in self._waiting:
            if iscoroutine(pending):
                pending.close()
        return [
            self._results.get(index) or self._ungraded(check, stopped())
            for index, check in enumerate(self._checks)
        ]

    def _begin(self, check: Check) -> Grade | Awaitable[Grade]:
        assertion = check.assertion
        if callable(assertion.actual) or callable(assertion.from_):
            return self._with_selector_functions(check)
        return assertion.grade(check.value, self._actual(check), self._grading)

    def _actual(self, check: Check) -> Any:
        run, selector = self._grading.run, check.assertion.actual
        if not isinstance(selector, str):
            return check.assertion.select(run)
        self._view = view = self._view or run.as_json()
        search = compile_selector(selector).search
        # Models write JSON as text, and `output.total` should reach into that too.
        if "output." in selector or "output[" in selector:
            return search(view | {"output": _parsed(run.output)})
        return search(view)

    async def _with_selector_functions(self, check: Check) -> Grade:
        assertion, grading = check.assertion, self._grading

        async def select(function: Callable[..., Any], subject: object) -> Any:
            return await functions.call(function, [subject], grading.context, grading.resources)

        expected = check.value
        if callable(assertion.from_):
            expected = assertion.parse_value(await select(assertion.from_, grading.case))
        if callable(assertion.actual):
            actual = await select(assertion.actual, grading.run)
        else:
            actual = self._actual(check)
        grade = assertion.grade(expected, actual, grading)
        return grade if isinstance(grade, Grade) else await grade

    def _graded(self, check: Check, grade: Grade) -> AssertionResult:
        redactor = self._grading.resources.redactor
        return AssertionResult(
            check.name,
            check.assertion.required,
            "pass" if grade.passed else "fail",
            float(grade.passed) if grade.score is None else grade.score,
            keep(grade.feedback, redactor, FEEDBACK_CHARACTERS),
            check.fingerprint,
            None,
            check.assertion.policy == "strict",
            None if grade.detail is None else keep(grade.detail, redactor, 5 * PART_CHARACTERS),
        )

    def _ungraded(self, check: Check, error: Exception) -> AssertionResult:
        fault = error if isinstance(error, Ungraded) else Ungraded(_explain(error), "scorer")
        feedback = keep(fault.message, self._grading.resources.redactor, FEEDBACK_CHARACTERS)
        required, strict = check.assertion.required, check.assertion.policy == "strict"
        return AssertionResult(
            check.name, required, "ungraded", None, feedback, check.fingerprint, fault.cause, strict
        )


def _explain(error: Exception) -> str:
    if isinstance(error, functions.CallError):
        return f"its selector raised {error.summary}"
    if isinstance(error, ValidationError):
        return f"its selector gave a value that it cannot use: {error.errors()[0]['msg']}"
    return f"grading raised {type(error).__name__}: {error}"


def _parsed(output: Any) -> Any:
    try:
        return json.loads(output) if isinstance(output, str) else output
    except (ValueError, RecursionError):
        return output
