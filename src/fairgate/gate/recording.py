"""The trials that a recording needs, and what its baseline keeps of them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from fairgate.gate.aligning import (
    AlignedCase,
    AlignedSuite,
    align,
    assertion_before,
    failed_assertions,
    outcome_by,
    outcome_of,
    outcomes_of,
    required_before,
)
from fairgate.gate.budget import TRIES, RunBudget, RunRequest, keeps_window, window_size
from fairgate.gate.measures import case_score, spending
from fairgate.gate.statistics import Tally, mean, tally
from fairgate.model.evals import Rules
from fairgate.model.record import (
    RECORD_FORMAT,
    STORED_ARGUMENTS,
    STORED_CALLS,
    Record,
    RecordedAssertion,
    RecordedCase,
    RecordedSuite,
    RecordedTape,
    TrendPoint,
    to_letters,
)
from fairgate.model.report import Report
from fairgate.model.results import (
    COMPLETED,
    AssertionResult,
    CaseTrials,
    Outcome,
    SuiteTrials,
    Trial,
)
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
        outcome_of(outcomes_of(case.trials), suite.rules.policy) == "ungraded"
        for suite, case in report.cases()
    ):
        return "nothing was graded"
    return None


def top_ups(suites: Sequence[AlignedSuite]) -> list[RunRequest]:
    """The trials that a recording still needs, after its first round."""
    budget = RunBudget(suites, limited=False)
    for suite in suites:
        size = window_size(suite.rules)
        for each in suite.cases if suite.rules.policy == "regression" else ():
            room, last = size - len(each.trials), each.trials[-1]
            if not _adds_to_window(each, suite.suite):
                wanted = room
            else:
                here = tally(each.shared)
                wanted = size - each.before.trials - here.trials
                if _contradicts(each):
                    # These push the older trials out, unless one of them agrees with those.
                    wanted = max(wanted, here.trials - 1, 1)
            if last.outcome == "ungraded":
                outage = outcomes_of(each.trials[-TRIES:]) == ("ungraded",) * TRIES
                wanted = 0 if outage or not last.run.ran else min(wanted, 1)
            if min(wanted, room) > 0:
                budget.ask(each, "trial", min(wanted, room))
    return budget.requests


def _adds_to_window(each: AlignedCase, suite: SuiteTrials) -> bool:
    """Whether the earlier trials still say something of the case."""
    if not each.recorded or not each.before.trials or each.edited:
        return False
    if each.replayed:
        return each.replay == "unchanged"
    return keeps_window(suite.rules, suite.control)


def _contradicts(each: AlignedCase) -> bool:
    """Whether the case or an assertion has only ended here as it seldom did in the window."""

    def opposed(before: Tally, here: Tally) -> bool:
        failed_reliably = Tally(before.trials - before.passes, before.trials).reliable
        return (before.reliable and here.never_passed) or (failed_reliably and here.always_passed)

    required = {one.fingerprint for trial in each.live for one in trial.assertions if one.required}
    return opposed(each.base, tally(each.shared)) or any(
        opposed(
            assertion_before(each.recorded, fingerprint),
            tally(tuple([outcome_by(trial, [fingerprint]) for trial in each.live])),
        )
        for fingerprint in required
    )


def to_record(
    report: Report, now: datetime, *, ancestor: Record | None, previous: Record | None
) -> Record:
    """`ancestor` is the nearest recorded one, and `previous` an earlier record of this commit."""
    if not report.commit:
        raise ValueError("only the report of a commit can be recorded")
    suites = []
    aligned = zip(align(report.suites, previous), align(report.suites, ancestor), strict=True)
    for again, inherited in aligned:
        cases = [
            _record_case(inherited.suite, *each, ancestor, now)
            for each in zip(again.cases, inherited.cases, strict=True)
        ]
        if inherited.rules.details == "none":
            cases = [replace(each, output=None, tool_calls=None, tape=None) for each in cases]
        suites.append(RecordedSuite(inherited.suite.name, cases))
    history = ancestor or previous
    trend = [point for point in history.trend if point.commit != report.commit] if history else []
    trend += _trend_point(report.commit, now, suites)
    return Record(RECORD_FORMAT, report.commit, now, suites, trend[-TREND_POINTS:])


def _record_case(
    suite: SuiteTrials,
    again: AlignedCase,
    inherited: AlignedCase,
    ancestor: Record | None,
    now: datetime,
) -> RecordedCase:
    earlier = [each.recorded if each.before.trials else None for each in (again, inherited)]
    own = _record_trials(again.case, suite.rules, now)
    if again.outcome == "ungraded":
        return _stand_in(own, earlier[0], _carried(earlier[1], ancestor), now)
    for each in (again, inherited):
        # Replaying the agent's replies makes them no newer, even if a judge's were added.
        if (
            own.tape
            and each.recorded
            and each.recorded.tape
            and each.replay not in (None, "partly")
        ):
            own.tape = replace(own.tape, recorded_at=each.recorded.tape.recorded_at)
            break
    replayed = again.replayed or inherited.replayed
    if earlier[0] and not earlier[0].carried_from and _adds_to_window(again, suite):
        return _in_window(own, earlier[0], replayed, suite.rules, earlier[0].inherited)
    if earlier[1] and _adds_to_window(inherited, suite):
        return _in_window(own, earlier[1], replayed, suite.rules, len(earlier[1].trials))
    return own


def _in_window(
    own: RecordedCase, old: RecordedCase, replayed: bool, rules: Rules, inherited: int
) -> RecordedCase:
    """The last graded trials of both. A replayed trial is one of the old ones already."""
    graded = [
        (case, index)
        for case in (old, own)
        for index, outcome in enumerate(case.trials)
        if outcome != "ungraded" and not (replayed and case is own and index == 0)
    ]
    # Trials that were run because of how the first ended are no fair sample, unless they are many.
    planned = max(rules.trials, window_size(rules) - tally(old.trials).trials)
    if len(own.trials) < window_size(rules):
        graded = graded[: tally(old.trials).trials + planned]
    kept = graded[-window_size(rules) :]

    def merged(row: RecordedAssertion) -> RecordedAssertion:
        rows = {
            id(case): each
            for case in (old, own)
            for each in case.assertions
            if each.fingerprint == row.fingerprint
        }
        before = rows.get(id(old))
        if replayed and not row.required and not (before and {*row.trials} <= {*before.trials}):
            # An advisory assertion ends otherwise on the same replies, so its old trials are stale.
            padding: list[Outcome] = ["ungraded"] * (len(kept) - 1)
            return replace(row, outcomes=to_letters([*padding, row.trials[0]]))
        absent: Outcome = "pass" if row.fingerprint == COMPLETED else "ungraded"
        found = [(rows.get(id(case)), index) for case, index in kept]
        outcomes = [
            each.trials[i] if each and i < len(each.trials) else absent for each, i in found
        ]
        score = mean([each.score for each, _ in found if each])
        return replace(row, outcomes=to_letters(outcomes), score=score)

    # A run that raised lists no other assertion, so it cannot show that one was removed.
    listed, finished = (
        {each.fingerprint for each in own.assertions},
        required_before(own) is not None,
    )
    unlisted = [
        each
        for each in old.assertions
        if each.fingerprint not in listed and (each.fingerprint == COMPLETED or not finished)
    ]
    rows = map(merged, [*own.assertions, *unlisted])
    shown = old if "pass" in old.trials and "pass" not in own.trials else own
    return replace(
        own,
        outcomes=to_letters([case.trials[index] for case, index in kept]),
        assertions=[
            each for each in rows if each.fingerprint != COMPLETED or "fail" in each.trials
        ],
        inherited=sum(case is old and index < inherited for case, index in kept),
        output=shown.output,
        tool_calls=shown.tool_calls,
    )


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


def _record_trials(case: CaseTrials, rules: Rules, now: datetime) -> RecordedCase:
    outcomes = outcomes_of(case.trials)
    assertions = _record_assertions(case.trials)
    recorded = RecordedCase(case.id, case.fingerprint, to_letters(outcomes), assertions)
    recorded.latency_ms, recorded.tokens, recorded.cost = spending(case.trials)
    if outcome_of(outcomes, rules.policy) == "ungraded":
        recorded.cause = case.trials[outcomes.index("ungraded")].cause
    # The first that was graded, whatever its outcome: a later run may go on live from it.
    if first := next((trial for trial in case.trials if trial.outcome != "ungraded"), None):
        if first.tape:
            failed, score = sorted(failed_assertions(first)), case_score([first])
            recorded.tape = RecordedTape(first.tape, now, first.outcome, failed, score)
        # A later failure is best explained beside a run that passed.
        run = (case.trials[outcomes.index("pass")] if "pass" in outcomes else first).run
        if (output := run.output) is not None:
            recorded.output = shorten(as_text(output), OUTPUT_CHARACTERS)
        recorded.tool_calls = [_record_call(call) for call in run.tool_calls[:STORED_CALLS]]
        recorded.models = run.models or ()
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
