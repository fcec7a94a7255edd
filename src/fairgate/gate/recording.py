"""What a baseline keeps of a report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from fairgate.gate.figures import spending
from fairgate.gate.outcomes import graded_count, letters, mean, outcome_of
from fairgate.gate.pairing import SAME_CASE, pair, placed
from fairgate.model.evals import Rules
from fairgate.model.record import (
    RECORD_FORMAT,
    STORED_ARGUMENTS,
    STORED_CALLS,
    Record,
    RecordedAssertion,
    RecordedCase,
    RecordedSuite,
    TrendPoint,
)
from fairgate.model.report import CaseResult, Report
from fairgate.model.results import COMPLETED, AssertionResult, Trial
from fairgate.model.run import ToolCall
from fairgate.model.values import as_text, shorten

CARRIED_FOR = timedelta(days=14)
TREND_POINTS = 30
OUTPUT_CHARACTERS = 2000
ARGUMENT_CHARACTERS = 500


def why_not_recordable(report: Report) -> str | None:
    """Why this run would mislead as a baseline, or null if it can be stored."""
    trials = [trial for _, case in report.cases() for trial in case.trials]
    if report.interrupted or any(trial.cause == "cancelled" for trial in trials):
        return "the run was cancelled before it finished"
    for suite in report.suites:
        own = [trial for case in suite.cases for trial in case.trials if trial.cause != "shard"]
        # A suite that was passed over in an outage keeps its earlier results, like any case.
        if own and not any(trial.ran or trial.cause in ("unavailable", "timeout") for trial in own):
            reason = f": {own[0].message}" if own[0].message else ""
            return f"the agent of suite `{suite.name}` never loaded{reason}"
    if all(
        outcome_of(letters(case.trials), suite.rules.policy) == "ungraded"
        for suite, case in report.cases()
    ):
        return "nothing was graded"
    return None


def to_record(
    report: Report, now: datetime, *, ancestor: Record | None, previous: Record | None
) -> Record:
    """`ancestor` is the nearest recorded one, and `previous` an earlier record of this commit."""
    if not report.commit:
        raise ValueError("only the report of a commit can be recorded")
    earlier = zip(_partners(report, previous), _partners(report, ancestor), strict=True)
    suites = []
    for suite in report.suites:
        cases = []
        for case, (again, inherited) in zip(suite.cases, earlier, strict=False):
            own = _record_case(case, suite.rules)
            if outcome_of(own.outcomes, suite.rules.policy) == "ungraded":
                own = _stand_in(own, again, _carried(inherited, ancestor), now)
            if suite.rules.details == "none":
                own = replace(own, output=None, tool_calls=None)
            cases.append(own)
        suites.append(RecordedSuite(suite.name, cases))
    history = ancestor or previous
    trend = [point for point in history.trend if point.commit != report.commit] if history else []
    trend += _trend_point(report.commit, now, suites)
    return Record(RECORD_FORMAT, report.commit, now, suites, trend[-TREND_POINTS:])


def _partners(report: Report, record: Record | None) -> Iterator[RecordedCase | None]:
    for partner in pair(placed(record.suites if record else ()), placed(report.suites), SAME_CASE):
        yield partner[1] if partner and graded_count(partner[1].outcomes) else None


def _carried(case: RecordedCase | None, ancestor: Record | None) -> RecordedCase | None:
    if not case or not ancestor or case.carried_from:
        return case
    return replace(case, carried_from=ancestor.commit, carried_since=ancestor.recorded_at)


def _stand_in(
    own: RecordedCase, again: RecordedCase | None, inherited: RecordedCase | None, now: datetime
) -> RecordedCase:
    """The best result for an ungraded case: this commit's own, else a recent ancestor's."""
    if again and not again.carried_from:
        return replace(again, id=own.id)
    for case in (inherited, again):
        if case and case.carried_since and now - case.carried_since <= CARRIED_FOR:
            return replace(case, id=own.id, cause=own.cause)
    return own


def _trend_point(commit: str, now: datetime, suites: Sequence[RecordedSuite]) -> list[TrendPoint]:
    cases = [case for suite in suites for case in suite.cases]
    rates = [
        case.outcomes.count("p") / graded
        for case in cases
        if not case.carried_from and (graded := graded_count(case.outcomes))
    ]
    return (
        [TrendPoint(commit, now, sum(rates) / len(rates), len(rates), len(cases))] if rates else []
    )


def _record_case(case: CaseResult, rules: Rules) -> RecordedCase:
    outcomes = letters(case.trials)
    recorded = RecordedCase(case.id, case.fingerprint, outcomes, _record_assertions(case.trials))
    recorded.latency_ms, recorded.tokens, recorded.cost = spending(case.trials)
    if outcome_of(outcomes, rules.policy) == "ungraded":
        recorded.cause = case.trials[outcomes.index("u")].cause
    if graded_count(outcomes):
        # A later failure is best explained beside a run that passed.
        shown = case.trials[outcomes.index("p" if "p" in outcomes else "f")]
        if shown.output is not None:
            recorded.output = shorten(as_text(shown.output), OUTPUT_CHARACTERS)
        recorded.tool_calls = [_record_call(call) for call in shown.tool_calls[:STORED_CALLS]]
    return recorded


def _record_assertions(trials: Sequence[Trial]) -> list[RecordedAssertion]:
    results: dict[str, dict[int, AssertionResult]] = {}
    for index, trial in enumerate(trials):
        for each in trial.assertions:
            results.setdefault(each.name, {})[index] = each
    recorded = []
    for name, found in results.items():
        first = next(iter(found.values()))
        outcomes = "".join([found[i].outcome[0] if i in found else "u" for i in range(len(trials))])
        if first.fingerprint != COMPLETED or "f" in outcomes:
            score = mean([each.score for each in found.values()])
            recorded.append(
                RecordedAssertion(name, first.fingerprint, first.required, outcomes, score)
            )
    return recorded


def _record_call(call: ToolCall) -> ToolCall:
    arguments = call.arguments
    if isinstance(arguments, dict):
        arguments = {
            shorten(str(name), ARGUMENT_CHARACTERS): _excerpt(value)
            for name, value in islice(arguments.items(), STORED_ARGUMENTS)
        }
    else:
        arguments = _excerpt(arguments)
    name, error = _excerpt(call.name), _excerpt(call.error)
    return ToolCall(name, arguments, error=error, denied=call.denied, failed=call.failed)


def _excerpt(value: Any) -> Any:
    """A short value keeps its type."""
    text = as_text(value)
    return value if len(text) <= ARGUMENT_CHARACTERS else shorten(text, ARGUMENT_CHARACTERS)
