"""From the policies' decisions to each suite's result, and the verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from typing import Literal

from fairgate.gate.accepting import entry_states, in_force
from fairgate.gate.aligning import (
    align,
)
from fairgate.gate.budget import Risk, RunRequest
from fairgate.gate.drops import can_show_drop
from fairgate.gate.explaining import case_results, drop_evidence
from fairgate.gate.measures import measured, tabulate, total_counts
from fairgate.gate.paid import paid, replay_counts
from fairgate.gate.policies import Decision, decide
from fairgate.gate.recording import top_ups
from fairgate.gate.statistics import (
    Tally,
    mean,
    rate_change,
    streak_needed,
)
from fairgate.model.errors import Cause
from fairgate.model.evals import Accepted
from fairgate.model.record import Baseline, Record
from fairgate.model.report import (
    BaselineInfo,
    Report,
    Requirement,
    SuiteResult,
    Verdict,
)
from fairgate.model.results import Control, SuiteTrials


def next_trials(
    suites: Sequence[SuiteTrials],
    record: Record | None,
    false_alarm: float,
    *,
    job: Literal["run", "record"] = "run",
    accepted: Sequence[Accepted] = (),
    today: date | None = None,
) -> list[RunRequest]:
    """What to run now. Empty once the verdict is settled, or a recording has its trials."""
    varies = any(suite.rules.policy == "regression" for suite in suites)
    if job == "record":
        return top_ups(align(suites, record)) if varies else []
    # Most runs end here, before their cases are aligned.
    all_passed = all(
        trial.outcome == "pass" for suite in suites for case in suite.cases for trial in case.trials
    )
    if all_passed or not ((record and varies) or any(suite.control.runs for suite in suites)):
        return []
    return decide(align(suites, record, in_force(accepted, today)), false_alarm)[1]


def conclude(
    report: Report,
    suites: Sequence[SuiteTrials],
    baseline: Baseline | None,
    *,
    accepted: Sequence[Accepted] = (),
) -> Report:
    """A copy of the report that holds the results of these suites, and the verdict."""
    record = baseline.record if baseline else None
    recording = report.job == "record"
    aligned = align(suites, record, in_force(accepted, report.started_at.date()))
    decisions, _ = decide(aligned, report.false_alarm, recording=recording)
    results = [_suite_result(each, record is not None, recording) for each in decisions]
    verdicts = [suite.verdict for suite in results]
    if report.interrupted or not results:
        verdicts.append("ungraded")
    return replace(
        report,
        suites=results,
        verdict=_worst(verdicts),
        counts=total_counts([suite.counts for suite in results]),
        graded_score=mean([case.score for suite in results for case in suite.cases]),
        baseline=BaselineInfo(record.commit, baseline.distance, record.recorded_at)
        if baseline and record
        else None,
        trend=record.trend if record else (),
        paid=paid(suites, regraded=report.regraded),
        replay=replay_counts(results),
        accepted=entry_states(accepted, report, aligned, results),
    )


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return "fail" if "fail" in found else "ungraded" if "ungraded" in found else "pass"


def _suite_result(decision: Decision, has_baseline: bool, recording: bool) -> SuiteResult:
    suite, control_state = decision.suite, decision.control_state
    known = [each.base for each in suite.cases if each.base.trials]
    aligned, cases = case_results(decision, has_baseline, recording)
    depth = decision.planned and (decision.depth if decision.risk else decision.planned)
    result = measured(replace(suite, cases=aligned), cases, decision.planned, depth)
    blocked = any(case.blocking for case in cases)
    lower = not blocked and _lower_unconfirmed(decision, result, depth)
    requirements, caveats = decision.requirements, list[str]()
    if decision.risk and (known or decision.sample):
        caveats = (
            [] if control_state.excuses or not known else _caveats(decision, decision.risk, known)
        )
        requirements = requirements + _no_drop(decision, caveats, blocked, lower)
    unsettled = not cases or any(case.outcome == "ungraded" or case.unsettled for case in cases)
    if not recording and any(one.state == "already_failed" for one in decision.suspects):
        unsettled = True
    verdicts: list[Verdict] = [each.outcome for each in requirements if not each.accepted]
    verdicts.append("fail" if blocked else "ungraded" if unsettled else "pass")
    return replace(
        result,
        # A recording is what settles a case, so it tells nobody to record.
        cases=[replace(case, unsettled=None) if case.unsettled else case for case in cases]
        if recording
        else cases,
        verdict=_worst(verdicts),
        requirements=requirements,
        caveats=caveats,
        lower_unconfirmed=lower,
        side_by_side=drop_evidence(decision),
        control=suite.suite.control
        if recording
        else Control(control_state.runs, control_state.excuses, control_state.reason),
    )


def _lower_unconfirmed(decision: Decision, result: SuiteResult, depth: int | None) -> bool:
    change = result.pass_rate_change
    if not decision.risk or decision.accepted or decision.drop in ("dropped", "environment"):
        return False
    if change and change.high < 0 and any(each.accepted for each in decision.suite.cases):
        change = rate_change(tabulate(decision.suite.cases, depth))
    return bool(change and change.high < 0)


_MAY_HAVE_FALLEN = "the pass rate{scope} may have fallen, and "
_DROP_FEEDBACK = {
    "clear": "no drop in the pass rate beyond what noise explains",
    "cleared": "side by side with the base commit, no drop in the pass rate beyond noise",
    "dropped": "the pass rate{scope} fell by more than noise explains",
    "environment": "the pass rate{scope} fell, and the base commit's has fallen with it",
    "accepted": "the pass rate is lower, and within noise of the accepted one",
    "open": _MAY_HAVE_FALLEN + "the run ended before that was settled",
    "suspected": _MAY_HAVE_FALLEN + "the run ended before that was settled",
    "outage": _MAY_HAVE_FALLEN + "too few re-runs were graded to tell",
    "max_runs": _MAY_HAVE_FALLEN + "`max_runs` leaves too few runs to tell",
    "already_failed": "a possible drop was not followed up, since the check fails anyway",
}
_TOO_THIN = "The baseline has too few trials or cases to show any regression."


def _no_drop(
    decision: Decision, caveats: Sequence[str], blocked: bool, lower: bool
) -> list[Requirement]:
    """The policy's own requirement. A blocking case says enough without it."""
    drop, scope = decision.drop, " of all the suites together" if decision.pooled else ""
    feedback = _DROP_FEEDBACK[drop].format(scope=scope)
    if drop == "dropped":
        return [Requirement("no_drop", "fail", feedback)]
    if drop == "accepted":
        return [Requirement("no_drop", "fail", feedback, decision.accepted)]
    if blocked:
        return []
    if drop not in ("clear", "cleared"):
        cause: Cause | None = "environment" if drop == "environment" else None
        return [Requirement("no_drop", "ungraded", feedback, cause=cause)]
    if _TOO_THIN in caveats and any(
        one.base.passes and "fail" in one.shared for one in decision.suite.cases
    ):
        return [Requirement("no_drop", "ungraded", "the baseline is too thin to tell")]
    if lower:
        return [Requirement("no_drop", "ungraded", "the pass rate is lower, but not confirmed")]
    return [Requirement("no_drop", "pass", feedback)]


def _caveats(decision: Decision, risk: Risk, known: Sequence[Tally]) -> list[str]:
    """What this baseline could not have shown."""
    unwatched = [each for each in known if not streak_needed(each, risk.per_case)]
    # What replays is compared exactly, and needs no power.
    sees_drop = (
        decision.drop == "dropped"
        or decision.live < len(decision.suite.cases)
        or can_show_drop(decision.sample, decision.suite.rules.trials, risk.for_look(decision.live))
    )
    if decision.control_state.runs:
        unwatched = [each for each in unwatched if not each.reliable]
    if not sees_drop and len(unwatched) == len(known):
        return [_TOO_THIN]
    if thin := sum(each.always_passed for each in unwatched):
        return [
            f"For {thin} of {len(known)} cases, the baseline has too few trials "
            "to show that one of them alone broke."
        ]
    return [] if sees_drop else ["The baseline has too few cases to show a drop across this suite."]
