"""A case's outcome, and what became of it since the baseline."""

from collections.abc import Sequence

from fairgate.gate.chance import Table, fall_chance
from fairgate.gate.comparison import Comparison
from fairgate.gate.evidence import CaseState, Evidence
from fairgate.gate.outcomes import graded_count, mean, outcome_of, trial_score
from fairgate.model.evals import Rules
from fairgate.model.record import RecordedCase
from fairgate.model.report import AdvisoryChange, BaseResult, CaseResult, Change
from fairgate.model.results import CaseTrials

_BEYOND_NOISE = 0.001
"""For naming a case as changed where no verdict hangs on it: 8 of 8 against 1 of 8 is enough."""


def conclude_case(compared: Comparison, rules: Rules) -> CaseResult:
    """The gate's fields that no policy decides."""
    old, trials = compared.case, compared.case.trials
    case = CaseResult(old.id, old.fingerprint, trials, old.input, old.source, old.session)
    case.outcome = outcome_of(compared.trials, rules.policy)
    if case.outcome == "ungraded":
        first = trials[compared.trials.index("u")]
        case.cause, case.message = first.cause, first.message
    elif len(trials) == 1:
        case.score = trial_score(trials[0])
    else:
        case.score = mean([trial_score(each) for each in trials if each.outcome != "ungraded"])
    if compared.recorded:
        case.base = _base_result(compared, compared.recorded, rules)
        case.advisory_changes = _advisory_changes(case, compared.recorded, rules)
    return case


def _base_result(compared: Comparison, recorded: RecordedCase, rules: Rules) -> BaseResult:
    outcomes = recorded.outcomes
    base = BaseResult(
        recorded.id,
        outcome_of(outcomes),
        outcomes.count("p"),
        graded_count(outcomes),
        recorded.cause,
        recorded.carried_from,
    )
    if rules.details == "full":
        base.output, base.tool_calls = recorded.output, recorded.tool_calls
    if failed := [old for old in recorded.assertions if "f" in old.outcomes]:
        trials = compared.case.trials
        names = {each.fingerprint: each.name for trial in trials for each in trial.assertions}
        base.failed_assertions = [names.get(old.fingerprint, old.name) for old in failed]
    return base


def _advisory_changes(
    case: CaseResult, recorded: RecordedCase, rules: Rules
) -> Sequence[AdvisoryChange]:
    here: dict[tuple[str, str], str] = {}
    for trial in case.trials:
        for each in trial.assertions:
            if not each.required and each.outcome != "ungraded":
                key = (each.name, each.fingerprint)
                here[key] = here.get(key, "") + each.outcome[0]
    if not here:
        return ()
    base = {old.fingerprint: old.outcomes.replace("u", "") for old in recorded.assertions}
    changes = []
    for (name, fingerprint), after in here.items():
        before = base.get(fingerprint, "")
        noise = len(set(before)) > 1 or (rules.policy == "regression" and len(set(after)) > 1)
        if before and not noise and outcome_of(before) != outcome_of(after):
            changes.append(AdvisoryChange(name, outcome_of(before), outcome_of(after)))
    return changes


def strict_failures(case: CaseTrials) -> set[str]:
    """The fingerprints of failed assertions that are never excused as noise."""
    return {
        each.fingerprint
        for trial in case.trials
        if trial.outcome == "fail"
        for each in trial.assertions
        if each.strict and each.required and each.outcome == "fail"
    }


def strict_change(case: CaseResult, compared: Comparison) -> Change | None:
    evidence = compared.evidence
    if case.outcome == "ungraded":
        return None
    if not compared.recorded:
        return "edited" if compared.edited else "new"
    if not evidence.base_trials:
        return None
    if "f" in evidence.here and evidence.base_passes == evidence.base_trials:
        return "regressed"
    if case.outcome == "pass" and not evidence.base_passes:
        return "fixed"
    if compared.edited:
        return "edited"
    if "f" in evidence.fresh or (case.outcome == "fail" and "f" not in evidence.here):
        return None  # What fails here was not graded on both sides.
    return "flaky" if 0 < evidence.base_passes < evidence.base_trials else "same"


def judge_under_regression(
    case: CaseResult, compared: Comparison, state: CaseState, *, dropped: bool, steady: bool
) -> None:
    """Fill in `blocking`, `unsettled` and `change`.

    `dropped`: the suite's pass rate fell. `steady`: no case of the suite varied in the baseline.
    """
    evidence = compared.evidence
    plain = strict_change(case, compared)
    # Each of these may be short of proof by itself, but they are what the proven drop is made of.
    swept = dropped and plain == "regressed" and "p" not in evidence.here
    regressed = state == "broken" or swept
    sighted = strict_failures(case)
    case.blocking = regressed or bool(sighted)
    if not case.blocking and case.outcome == "fail" and state != "already_failed":
        _mark_unsettled(case, compared, state)
    if regressed or (compared.recorded and sighted & _never_failed(compared.recorded)):
        case.change = "regressed"
    elif plain == "fixed" and (steady or _rose(evidence)):
        case.change = "fixed"
    elif plain in (None, "new", "edited") or compared.edited:
        case.change = "edited" if plain and compared.edited else plain
    elif not case.unsettled and state != "already_failed":
        failing = not evidence.base_passes and "p" not in evidence.here
        passing = evidence.base_passes and case.outcome == "pass"
        case.change = "same" if failing or passing else "flaky"


def _mark_unsettled(case: CaseResult, compared: Comparison, state: CaseState) -> None:
    if state == "unproven":
        fresh = "f" in compared.evidence.fresh and "p" not in compared.evidence.fresh
        if compared.edited and fresh:
            case.unsettled = "edited"
        else:
            case.unsettled = "no_baseline" if compared.recorded else "new"
    elif state == "max_runs":
        case.unsettled = state
    elif state != "clear" or compared.incomplete or _unseen(compared.evidence):
        case.unsettled = "outage"


def _unseen(evidence: Evidence) -> bool:
    return not evidence.here.strip("u") or (bool(evidence.fresh) and not evidence.fresh.strip("u"))


def _never_failed(recorded: RecordedCase) -> set[str]:
    return {old.fingerprint for old in recorded.assertions if outcome_of(old.outcomes) == "pass"}


def _rose(evidence: Evidence) -> bool:
    passes, trials = evidence.here.count("p"), graded_count(evidence.here)
    table = Table(passes, trials, evidence.base_passes, evidence.base_trials)
    return fall_chance(table) <= _BEYOND_NOISE


def state_at_merge(evidence: Evidence, state: CaseState) -> CaseState:
    """A recording cannot ask for more trials, so it says what the ones in hand show."""
    passes, trials = evidence.here.count("p"), graded_count(evidence.here)
    if (
        fall_chance(Table(evidence.base_passes, evidence.base_trials, passes, trials))
        <= _BEYOND_NOISE
    ):
        return "broken"
    if state in ("open", "already_failed"):
        return "unproven" if evidence.base_passes == evidence.base_trials else "clear"
    return state
