"""What a baseline keeps of a report, and what a series of baselines shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice, pairwise
from typing import Any

from fairgate.gate.aligning import SAME_CASE, named_cases, outcome_of, pair, required_before
from fairgate.gate.measures import spending
from fairgate.gate.statistics import Outcomes, mean, tally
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
    Unstable,
    to_letters,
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
        if own and not any(
            trial.run.ran or trial.cause in ("unavailable", "timeout") for trial in own
        ):
            reason = f": {own[0].message}" if own[0].message else ""
            return f"the agent of suite `{suite.name}` never loaded{reason}"
    if all(
        outcome_of(_outcomes(case), suite.rules.policy) == "ungraded"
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
            if outcome_of(own.trials, suite.rules.policy) == "ungraded":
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
    for partner in pair(
        named_cases(record.suites if record else ()), named_cases(report.suites), SAME_CASE
    ):
        yield partner[1] if partner and tally(partner[1].trials).trials else None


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
        graded.passes / graded.trials
        for case in cases
        if not case.carried_from and (graded := tally(case.trials)).trials
    ]
    return (
        [TrendPoint(commit, now, sum(rates) / len(rates), len(rates), len(cases))] if rates else []
    )


def _outcomes(case: CaseResult) -> Outcomes:
    return tuple([trial.outcome for trial in case.trials])


def _record_case(case: CaseResult, rules: Rules) -> RecordedCase:
    outcomes = _outcomes(case)
    recorded = RecordedCase(
        case.id, case.fingerprint, to_letters(outcomes), _record_assertions(case.trials)
    )
    recorded.latency_ms, recorded.tokens, recorded.cost = spending(case.trials)
    if outcome_of(outcomes, rules.policy) == "ungraded":
        recorded.cause = case.trials[outcomes.index("ungraded")].cause
    if tally(outcomes).trials:
        # A later failure is best explained beside a run that passed.
        shown = case.trials[outcomes.index("pass" if "pass" in outcomes else "fail")]
        if shown.run.output is not None:
            recorded.output = shorten(as_text(shown.run.output), OUTPUT_CHARACTERS)
        recorded.tool_calls = [_record_call(call) for call in shown.run.tool_calls[:STORED_CALLS]]
    return recorded


def _record_assertions(trials: Sequence[Trial]) -> list[RecordedAssertion]:
    results: dict[str, dict[int, AssertionResult]] = {}
    for index, trial in enumerate(trials):
        for each in trial.assertions:
            results.setdefault(each.name, {})[index] = each
    recorded = []
    for name, found in results.items():
        first = next(iter(found.values()))
        outcomes = [found[i].outcome if i in found else "ungraded" for i in range(len(trials))]
        if first.fingerprint != COMPLETED or "fail" in outcomes:
            score = mean([each.score for each in found.values()])
            recorded.append(
                RecordedAssertion(
                    name, first.fingerprint, first.required, to_letters(outcomes), score
                )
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


def instability(records: Sequence[Record]) -> list[Unstable]:
    """The newest record's cases that both passed and failed, the least stable first.

    `records` are newest first. A case is followed through renames, but not through an edit to it
    or to its required assertions. A carried result is not counted a second time.
    """
    cases = named_cases(records[0].suites) if records else []
    histories: list[list[Outcomes]] = [[] for _ in cases]
    checks: dict[int, set[str]] = {}
    for record in records:
        for index, partner in enumerate(pair(named_cases(record.suites), cases, SAME_CASE)):
            if partner and not partner[1].carried_from and tally(partner[1].trials).trials:
                required = required_before(partner[1])
                if required is None or checks.setdefault(index, required) == required:
                    histories[index].append(partner[1].trials)
    found = []
    for (suite, case), history in zip(cases, histories, strict=True):
        trials = [each for part in reversed(history) for each in part if each != "ungraded"]
        if flips := sum(earlier != later for earlier, later in pairwise(trials)):
            found.append(Unstable(suite, case.id, trials.count("pass"), len(trials), flips))
    # A case that broke once and stayed broken has one flip, however evenly its trials are split.
    return sorted(
        found, key=lambda each: (-each.flips / (each.trials + 1), each.suite, each.case_id)
    )
