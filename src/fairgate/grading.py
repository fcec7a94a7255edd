"""A case and a run into a trial. Nothing that goes wrong in one assertion touches another."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from inspect import iscoroutine
from typing import Any

from pydantic import ValidationError

from fairgate.assertions.assertion import Grade, Grading
from fairgate.assertions.selecting import select
from fairgate.deadline import Deadline
from fairgate.evals.prepared import (
    GOAL_REACHED,
    Check,
    PreparedCase,
    PreparedSuite,
    case_fingerprint,
)
from fairgate.model.errors import Fault, Ungraded
from fairgate.model.results import COMPLETED, AssertionResult, Trial, deciding_assertion
from fairgate.model.run import Run, total_usage
from fairgate.model.values import MISSING, fingerprint
from fairgate.process import functions
from fairgate.storable import FEEDBACK_CHARACTERS, PART_CHARACTERS, keep, keep_run

_COMPLETED = AssertionResult(COMPLETED, True, "pass", 1.0, "the run completed", COMPLETED)
# Most results are alike, and a large job keeps hundreds of thousands of them.
_shared_result = lru_cache(256, typed=True)(AssertionResult)
_PROVEN_BY_A_CALL = ("tools_forbidden", "max_tool_calls")


async def grade(
    suite: PreparedSuite,
    case: PreparedCase,
    grading: Grading,
    deadline: Deadline,
    index: int,
    earlier: Trial | None = None,
) -> Trial:
    """`earlier` is the stored trial, where its run is being graded again."""
    if grading.run.tool_calls:
        grading = replace(grading, resources=grading.resources.for_run(grading.run))
    run, redactor = grading.run, grading.resources.redactor
    ended_as_expected = run.status == "completed" or _error_is_expected(case, run)
    if run.trace_gap == "error" and ended_as_expected and not run.fault:
        grading = replace(grading, run=replace(run, trace_gap=None))

    checks: Sequence[Check]
    if run.fault:
        # Of a run that gave no answer, only the tool calls already made can settle anything.
        checks = [check for check in case.checks if check.assertion.kind in _PROVEN_BY_A_CALL]
        shown = await _grade_all(checks if run.tool_calls else (), grading, deadline, earlier)
        results = [result for result in shown if result.outcome == "fail"]
    elif ended_as_expected:
        results = [*_completed(run), *await _grade_all(case.checks, grading, deadline, earlier)]
    else:
        checks = _checks_after_error(case, run)
        failure = _agent_error(suite, grading)
        results = [failure, *await _grade_all(checks, grading, deadline, earlier)]

    kept = run if earlier else keep_run(run, redactor)
    outcome, fault = _outcome(results, kept.fault)
    if kept.outage and outcome != "pass":
        # However the agent worded it, it had no model. A call that it made still counts.
        proof = {check.name for check in case.checks if check.assertion.kind in _PROVEN_BY_A_CALL}
        results = [each for each in results if each.name in proof and each.outcome == "fail"]
        outcome, fault = _outcome(results, kept.outage)
    answers = grading.answers
    return Trial(
        kept,
        outcome,
        results,
        fault,
        grading.side,
        index,
        total_usage(answers.spent) if answers.spent else None,
        total_usage(answers.replayed) if answers.replayed else None,
        redactor.data(answers.given) if answers.given else None,
        input_digest(suite, case),
    )


def input_digest(suite: PreparedSuite, case: PreparedCase) -> str:
    """Of what shapes a run. `tool_error_pattern` does, since it marks calls as they are read."""
    asked, pattern = case.case, suite.agent.tool_error_pattern
    if asked.options or asked.conversation or asked.history or pattern is not None:
        return fingerprint(case_fingerprint(asked, MISSING), pattern)
    return fingerprint(asked.input)


def _outcome(results: Sequence[AssertionResult], fault: Fault | None) -> tuple[Any, Fault | None]:
    decisive = deciding_assertion(results)
    if decisive and decisive.outcome == "fail":
        return "fail", None
    if decisive and decisive.cause:
        fault = Fault(decisive.cause, decisive.feedback, decisive.evidence)
    return ("ungraded", fault) if fault else ("pass", None)


def _error_is_expected(case: PreparedCase, run: Run) -> bool:
    kinds = (check.assertion for check in case.checks)
    expects = any(kind.kind == "expect_error" and kind.required for kind in kinds)
    return expects and run.ran and run.status == "error" and not run.refused


def _checks_after_error(case: PreparedCase, run: Run) -> Sequence[Check]:
    """The rest would only repeat the error, but what is never excused must still be seen."""
    return [
        check
        for check in (case.checks if run.ran else ())
        if check.assertion.kind == "expect_error"
        or (check.is_strict and check.assertion.select(run))
    ]


def _completed(run: Run) -> list[AssertionResult]:
    if run.goal_reached is None or run.status != "completed":
        return [_COMPLETED]
    reached = run.goal_reached
    feedback = f"the simulated user's goal was {'met in' if reached else 'still unmet after'} "
    feedback += "1 turn" if run.turns == 1 else f"{run.turns} turns"
    outcome: Any = "pass" if reached else "fail"
    goal = AssertionResult(GOAL_REACHED, True, outcome, float(reached), feedback, GOAL_REACHED)
    return [_COMPLETED, goal]


def _agent_error(suite: PreparedSuite, grading: Grading) -> AssertionResult:
    problem = grading.run.error or f"the run ended as `{grading.run.status}`"
    feedback = keep(problem, grading.resources.redactor, FEEDBACK_CHARACTERS)
    if suite.agent.errors == "ungraded":
        return AssertionResult(
            COMPLETED, True, "ungraded", None, feedback, COMPLETED, "agent_error"
        )
    return AssertionResult(COMPLETED, True, "fail", 0.0, feedback, COMPLETED)


async def _grade_all(
    checks: Sequence[Check], grading: Grading, deadline: Deadline, earlier: Trial | None
) -> list[AssertionResult]:
    results: list[Any] = []
    slow: list[int] = []
    for check in checks:
        try:
            answer = (earlier and _from_earlier(check, grading, earlier)) or _begin(check, grading)
        except Exception as error:
            answer = _ungraded(check, _fault_of(error), grading)
        if type(answer) is Grade:
            answer = _graded(check, answer, grading)
        elif type(answer) is not AssertionResult:
            slow.append(len(results))
        results.append(answer)
    if not slow:
        return results

    # Required ones first, so that advice cannot use up their time.
    slow.sort(key=lambda position: not checks[position].assertion.required)
    with deadline:
        for position in slow:
            check = checks[position]
            try:
                answer = await results[position]
            except Exception as error:
                results[position] = _ungraded(check, _fault_of(error), grading)
                continue
            if not grading.context.remaining:  # It blocked the event loop past the deadline.
                break
            results[position] = _graded(check, answer, grading)
    for position in slow:
        if type(pending := results[position]) is not AssertionResult:
            if iscoroutine(pending):
                pending.close()
            results[position] = _ungraded(checks[position], deadline.fault, grading)
    return results


def _from_earlier(check: Check, grading: Grading, earlier: Trial) -> AssertionResult | None:
    """The stored grade, where the stored run is not enough to grade from. Raises `Ungraded`."""
    assertion, run = check.assertion, grading.run
    if assertion.can_regrade(check.value, run):
        return None
    for old in earlier.assertions:
        if old.fingerprint == check.fingerprint and old.outcome != "ungraded":
            return replace(
                old, name=check.name, required=assertion.required, strict=check.is_strict
            )
    raise Ungraded("the saved run does not hold all that this assertion reads", "evidence")


def _begin(check: Check, grading: Grading) -> Any:
    """A `Grade`, or an awaitable of one."""
    assertion = check.assertion
    if callable(assertion.actual) or callable(assertion.from_):
        return _with_selector_functions(check, grading)
    return assertion.grade(check.value, select(assertion, grading.run), grading)


async def _with_selector_functions(check: Check, grading: Grading) -> Grade:
    def call(function: Callable[..., Any], subject: object) -> Awaitable[Any]:
        return functions.call(function, [subject], grading.context, grading.resources)

    assertion, expected = check.assertion, check.value
    if callable(assertion.from_):
        expected = assertion.parse_value(await call(assertion.from_, grading.case))
    if callable(assertion.actual):
        actual = await call(assertion.actual, grading.run)
    else:
        actual = select(assertion, grading.run)
    grade = assertion.grade(expected, actual, grading)
    return grade if isinstance(grade, Grade) else await grade


def _graded(check: Check, grade: Grade, grading: Grading) -> AssertionResult:
    redactor, feedback = grading.resources.redactor, grade.feedback
    # A pass of any other kind has fixed words, or quotes the run through the redactor.
    if not grade.passed or check.assertion.kind == "python":
        feedback = keep(feedback, redactor, FEEDBACK_CHARACTERS)
    return (_shared_result if grade.detail is None else AssertionResult)(
        check.name,
        check.assertion.required,
        "pass" if grade.passed else "fail",
        float(grade.passed) if grade.score is None else grade.score,
        feedback,
        check.fingerprint,
        None,
        check.is_strict,
        None if grade.detail is None else keep(grade.detail, redactor, 5 * PART_CHARACTERS),
        None,
        check.assertion.kind == "judge",
    )


def _ungraded(check: Check, fault: Fault, grading: Grading) -> AssertionResult:
    return AssertionResult(
        check.name,
        check.assertion.required,
        "ungraded",
        None,
        keep(fault.message, grading.resources.redactor, FEEDBACK_CHARACTERS),
        check.fingerprint,
        fault.cause,
        check.is_strict,
        evidence=fault.evidence,
    )


def _fault_of(error: Exception) -> Fault:
    if isinstance(error, Ungraded):
        return error.fault
    if isinstance(error, functions.CallError):
        return Fault("scorer", f"its selector raised {error.summary}")
    if isinstance(error, ValidationError):
        reason = error.errors()[0]["msg"]
        return Fault("scorer", f"its selector gave a value that it cannot use: {reason}")
    return Fault("scorer", f"grading raised {type(error).__name__}: {error}")
