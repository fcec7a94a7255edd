"""From the policies' decisions to each case's result, each suite's, and the verdict."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fairgate.gate.aligning import AlignedCase, align, outcome_of
from fairgate.gate.budget import Request, Risk
from fairgate.gate.measures import case_score, measured, total_counts
from fairgate.gate.policies import CaseState, Decision, can_show_drop, decide, strict_failures
from fairgate.gate.statistics import Table, Tally, fall_chance, mean, streak_needed, tally
from fairgate.model.evals import Rules
from fairgate.model.record import Baseline, Record, RecordedCase
from fairgate.model.report import (
    AdvisoryChange,
    BaselineInfo,
    BaseResult,
    CaseResult,
    Change,
    Report,
    Requirement,
    SuiteResult,
    Unsettled,
    Verdict,
)
from fairgate.model.results import Outcome, SuiteTrials, Trial

_BEYOND_NOISE = 0.001
"""For naming a case as changed where no verdict hangs on it: 8 of 8 against 1 of 8 is enough."""


def next_trials(
    suites: Sequence[SuiteTrials], record: Record | None, false_alarm: float
) -> list[Request]:
    """What to run now. Empty once the verdict is settled."""
    if not record or all(suite.rules.policy == "strict" for suite in suites):
        return []
    return decide(align(suites, record), false_alarm)[1]


def conclude(report: Report, suites: Sequence[SuiteTrials], baseline: Baseline | None) -> Report:
    """A copy of the report that holds the results of these suites, and the verdict."""
    record = baseline.record if baseline else None
    recording = report.job == "record"
    decisions, _ = decide(align(suites, record), report.false_alarm, recording=recording)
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
    )


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return "fail" if "fail" in found else "ungraded" if "ungraded" in found else "pass"


def _suite_result(decision: Decision, has_baseline: bool, recording: bool) -> SuiteResult:
    suite, rules = decision.suite, decision.suite.rules
    known = [each.base for each in suite.cases if each.base.trials]
    steady = all(each.trials > 1 and each.passes in (0, each.trials) for each in known)
    cases, unsettled = [], not recording and "already_failed" in decision.suspects.values()
    for index, each in enumerate(suite.cases):
        outcome = outcome_of(each.outcomes, rules.policy)
        change = _plain_change(each, outcome) if has_baseline else None
        if decision.risk:
            state = decision.suspects.get(index, "clear")
            state = _state_at_merge(each, state) if recording else state
            ruling = _under_regression(each, state, change, decision.drop == "dropped", steady)
            blocking, change, why = ruling
        else:
            failed = outcome == "fail"
            blocking = failed and (rules.policy == "strict" or bool(strict_failures(each.case)))
            why = "no_baseline" if failed and not blocking else None
        unsettled |= outcome == "ungraded" or why is not None
        # A recording is what settles a case, so it tells nobody to record.
        cases.append(_case_result(each, rules, blocking, change, None if recording else why))

    blocked = any(case.blocking for case in cases)
    requirements, caveats = decision.requirements, list[str]()
    if decision.risk and known:
        no_drop, caveats = _check_drop(decision, decision.risk, known, blocked)
        requirements = requirements + no_drop
    verdicts: list[Verdict] = [each.outcome for each in requirements]
    verdicts.append("fail" if blocked else "ungraded" if unsettled or not cases else "pass")
    depth = decision.planned and (decision.depth if decision.risk else decision.planned)
    result = measured(suite, cases, decision.planned, depth)
    return replace(result, verdict=_worst(verdicts), requirements=requirements, caveats=caveats)


def _case_result(
    each: AlignedCase,
    rules: Rules,
    blocking: bool,
    change: Change | None,
    unsettled: Unsettled | None,
) -> CaseResult:
    case, recorded, outcome = each.case, each.recorded, outcome_of(each.outcomes, rules.policy)
    ungraded = case.trials[each.outcomes.index(outcome)] if outcome == "ungraded" else None
    return CaseResult(
        case.id,
        case.fingerprint,
        case.trials,
        case.input,
        case.source,
        case.session,
        pairs=case.pairs,
        outcome=outcome,
        cause=ungraded.cause if ungraded else None,
        message=ungraded.message if ungraded else None,
        blocking=blocking,
        change=change,
        unsettled=unsettled,
        score=None if ungraded else case_score(case.trials),
        base=_base_result(recorded, case.trials, rules) if recorded else None,
        advisory_changes=_advisory_changes(recorded, case.trials, rules) if recorded else (),
    )


def _base_result(recorded: RecordedCase, trials: Sequence[Trial], rules: Rules) -> BaseResult:
    failed: Sequence[str] = ()
    if rows := [old for old in recorded.assertions if "fail" in old.trials]:
        names = {each.fingerprint: each.name for trial in trials for each in trial.assertions}
        failed = [names.get(old.fingerprint, old.name) for old in rows]
    shown = rules.details == "full"
    return BaseResult(
        recorded.id,
        outcome_of(recorded.trials),
        *tally(recorded.trials),
        recorded.cause,
        recorded.carried_from,
        failed,
        recorded.output if shown else None,
        recorded.tool_calls if shown else None,
    )


def _advisory_changes(
    recorded: RecordedCase, trials: Sequence[Trial], rules: Rules
) -> Sequence[AdvisoryChange]:
    here: dict[tuple[str, str], set[Outcome]] = defaultdict(set)
    for trial in trials:
        for each in trial.assertions:
            if not each.required and each.outcome != "ungraded":
                here[each.name, each.fingerprint].add(each.outcome)
    if not here:
        return ()
    base = {old.fingerprint: old.trials for old in recorded.assertions}
    changes = []
    for (name, fingerprint), after in here.items():
        before, now = set(base.get(fingerprint, ())) - {"ungraded"}, outcome_of(tuple(after))
        noise = len(before) > 1 or (rules.policy == "regression" and len(after) > 1)
        if before and not noise and now not in before:
            changes.append(AdvisoryChange(name, before.pop(), now))
    return changes


def _plain_change(each: AlignedCase, outcome: Outcome) -> Change | None:
    """What became of a case, if every trial is taken at face value."""
    if outcome == "ungraded":
        return None
    if not each.recorded:
        return "edited" if each.edited else "new"
    if not each.base.trials:
        return None
    if "fail" in each.shared and each.base.always_passed:
        return "regressed"
    if outcome == "pass" and each.base.never_passed:
        return "fixed"
    if each.edited:
        return "edited"
    if "fail" in each.added or (outcome == "fail" and "fail" not in each.shared):
        return None  # What fails here was not graded on both sides.
    return "flaky" if 0 < each.base.passes < each.base.trials else "same"


def _under_regression(
    each: AlignedCase, state: CaseState, plain: Change | None, dropped: bool, steady: bool
) -> tuple[bool, Change | None, Unsettled | None]:
    """Whether a case blocks, what became of it, and why it is unsettled.

    `dropped`: the suite's pass rate fell. `steady`: no case of the suite varied in the baseline.
    """
    # Each of these may be short of proof by itself, but they are what the proven drop is made of.
    part_of_drop = dropped and plain == "regressed" and "pass" not in each.shared
    failed = "fail" in each.outcomes
    strict = strict_failures(each.case) if failed else set()
    if state == "broken" or part_of_drop or (strict and strict & _always_passed(each.recorded)):
        return True, "regressed", None
    unsettled = _why_unsettled(each, state) if failed and not strict else None
    change: Change | None = None
    if plain == "fixed" and (steady or _fell(tally(each.shared), each.base)):
        change = "fixed"
    elif plain in (None, "new", "edited") or each.edited:
        change = "edited" if plain and each.edited else plain
    elif not unsettled and state != "already_failed":
        same = not failed if each.base.passes else "pass" not in each.shared
        change = "same" if same else "flaky"
    return bool(strict), change, unsettled


def _why_unsettled(each: AlignedCase, state: CaseState) -> Unsettled | None:
    if state == "already_failed":
        return None
    if state == "unproven":
        if each.edited and tally(each.added).never_passed:
            return "edited"
        return "no_baseline" if each.recorded else "new"
    if state == "max_runs":
        return state
    unseen = not tally(each.shared).trials or (each.added and not tally(each.added).trials)
    return "outage" if state != "clear" or each.incomplete or unseen else None


def _always_passed(recorded: RecordedCase | None) -> set[str]:
    rows = recorded.assertions if recorded else ()
    return {old.fingerprint for old in rows if tally(old.trials).always_passed}


def _fell(before: Tally, after: Tally) -> bool:
    return fall_chance(Table(*before, *after)) <= _BEYOND_NOISE


def _state_at_merge(each: AlignedCase, state: CaseState) -> CaseState:
    """A recording cannot ask for more trials, so it says what the ones in hand show."""
    if _fell(each.base, tally(each.shared)):
        return "broken"
    if state in ("open", "already_failed"):
        return "unproven" if each.base.passes == each.base.trials else "clear"
    return state


_DROP_FEEDBACK = {
    "clear": "no drop in the pass rate beyond what noise explains",
    "dropped": "the pass rate{scope} fell by more than noise explains",
    "open": "the pass rate{scope} may have fallen, and the run ended before that was settled",
    "outage": "the pass rate{scope} may have fallen, and too few re-runs were graded to tell",
    "max_runs": "the pass rate{scope} may have fallen, and `max_runs` leaves too few runs to tell",
    "already_failed": "a possible drop was not followed up, since the check fails anyway",
}


def _check_drop(
    decision: Decision, risk: Risk, known: Sequence[Tally], blocked: bool
) -> tuple[list[Requirement], list[str]]:
    """The policy's own requirement, and what this baseline could not have shown."""
    unwatched = [each for each in known if not streak_needed(each, risk.per_case)]
    thin = sum(each.always_passed for each in unwatched)
    sees_drop = decision.drop == "dropped" or can_show_drop(decision.suite, risk)
    blind = not sees_drop and len(unwatched) == len(known)
    caveats = []
    if blind:
        caveats.append("The baseline has too few trials or cases to show any regression.")
    elif thin:
        caveats.append(
            f"For {thin} of {len(known)} cases, the baseline has too few trials "
            "to show that one of them alone broke."
        )
    elif not sees_drop:
        caveats.append("The baseline has too few cases to show a drop across this suite.")

    scope = " of all the suites together" if decision.pooled else ""
    feedback = _DROP_FEEDBACK[decision.drop].format(scope=scope)
    outcome: Outcome = "pass" if decision.drop == "clear" else "ungraded"
    if decision.drop == "dropped":
        outcome = "fail"
    elif blocked:
        return [], caveats
    elif blind and any(each.base.passes and "fail" in each.shared for each in decision.suite.cases):
        outcome, feedback = "ungraded", "the baseline is too thin to tell"
    return [Requirement("no_drop", outcome, feedback)], caveats
