"""Each case's result: whether it blocks, what became of it, and the evidence."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fairgate.gate.accepting import used_entries
from fairgate.gate.aligning import (
    AlignedCase,
    align_case,
    assertion_before,
    failed_assertions,
    outcome_of,
)
from fairgate.gate.control import PairCounts, changed_models, total
from fairgate.gate.faulted import Faulted, own_fault
from fairgate.gate.measures import case_score
from fairgate.gate.policies import Decision
from fairgate.gate.statistics import (
    plainly_lower,
    tally,
)
from fairgate.gate.suspects import State, Suspect
from fairgate.model.errors import Cause
from fairgate.model.evals import Rules
from fairgate.model.record import RecordedCase
from fairgate.model.report import (
    AdvisoryChange,
    BaseResult,
    CaseResult,
    Change,
    Settled,
    SideBySide,
    Unsettled,
)
from fairgate.model.results import COMPLETED, AssertionResult, Outcome, Trial
from fairgate.model.values import as_text

_WORST_FIRST: Sequence[State] = (
    "broken",
    "environment",
    "unproven",
    "max_runs",
    "outage",
    "open",
    "already_failed",
    "clear",
)


def case_results(
    decision: Decision, has_baseline: bool, recording: bool
) -> tuple[list[AlignedCase], list[CaseResult]]:
    """Also gives the cases again, with the faults that were blamed turned into failures."""
    suite = decision.suite
    steady = suite.is_steady
    suspects = defaultdict(list)
    for one in sorted(decision.suspects, key=lambda one: _WORST_FIRST.index(one.state)):
        suspects[one.case.position].append(one)
    faults = _fault_evidence(decision.faulted)
    aligned, cases = list(suite.cases), []
    for index, each in enumerate(suite.cases):
        own, fault = suspects.get(each.position, ()), faults.get(each.position)
        if fault and fault.result == "blamed":
            each = aligned[index] = _with_faults_failed(each, suite.rules)
        case = _case_result(each, own, decision, has_baseline, recording, steady)
        cases.append(_with_fault(case, each, fault) if fault else case)
    return aligned, cases


def _case_result(
    each: AlignedCase,
    suspects: Sequence[Suspect],
    decision: Decision,
    has_baseline: bool,
    recording: bool,
    steady: bool,
) -> CaseResult:
    """`suspects` are the case's, worst first."""
    case, recorded, rules = each.case, each.recorded, decision.suite.rules
    change = _plain_change(each) if has_baseline else None
    state: State = "clear"
    blocked_by, regressed = set[str](), False
    unsettled: Unsettled | None = None
    if each.failed and each.outcome == "fail":
        state = next((one.state for one in suspects if one.source != "strict"), "clear")
        state = _state_at_merge(each, state) if recording and decision.risk else state
        blocked_by, regressed = _blocked_by(each, suspects, state, decision, change)
        if not blocked_by:
            unsettled = _why_unsettled(each, state) if decision.risk else "no_baseline"
    elif each.incomplete and each.outcome == "fail":
        unsettled = "outage"
    if regressed:
        change = "regressed"
    elif decision.risk:
        left_open = bool(unsettled) or state == "already_failed"
        change = _change_beyond_noise(each, change, steady, left_open)
    evidence = _case_evidence(suspects) if suspects else None
    cause, message = _why_ungraded(each, evidence) if each.outcome == "ungraded" else (None, None)
    return CaseResult(
        case.id,
        case.fingerprint,
        case.trials,
        case.input,
        case.source,
        case.session,
        pairs=case.pairs,
        outcome=each.outcome,
        cause=cause,
        message=message,
        blocking=bool(blocked_by),
        change=change,
        unsettled=unsettled,
        score=None if each.outcome == "ungraded" else case_score(case.trials),
        base=_base_result(recorded, case.trials, rules) if recorded else None,
        advisory_changes=_advisory_changes(recorded, case.trials, rules) if recorded else (),
        blocked_by=_names(each, blocked_by) if blocked_by else (),
        side_by_side=evidence,
        accepted=used_entries(each) if each.accepted else (),
        replay=each.replay,
        judge_varies=each.outcome == "fail" and _judge_varies(each),
    )


def _blocked_by(
    each: AlignedCase,
    suspects: Sequence[Suspect],
    state: State,
    decision: Decision,
    plain: Change | None,
) -> tuple[set[str], bool]:
    """The fingerprints of the failures that block, and whether the base is known to pass one."""
    failed = {one for trial in each.trials for one in failed_assertions(trial)}
    # Short of proof by itself, such a case is still what the proven drop is made of.
    part_of_drop = decision.drop == "dropped" and plain == "regressed" and "pass" not in each.shared
    if any(one.base.outcome == "fail" or one.head.outcome == "pass" for one in each.pairs):
        part_of_drop = False
    found, regressed = set[str](), state == "broken" or part_of_drop
    for one in suspects:
        if one.source != "strict":
            # Whatever else has never passed would block next, so it is named now.
            if regressed and one.state not in ("clear", "environment", "unproven"):
                found.update(one.fingerprints or failed)
        elif one.state in ("broken", "open") and one.fingerprints:
            found.update(one.fingerprints)
            passed = any(
                assertion_before(each.recorded, name).always_passed for name in one.fingerprints
            )
            regressed |= bool(decision.risk) and passed
    return found or (failed if regressed else set()), regressed


def _names(each: AlignedCase, fingerprints: Iterable[str]) -> list[str]:
    wanted = set(fingerprints)
    results = [one for trial in each.trials for one in trial.assertions]
    return list({one.name: None for one in results if one.required and one.fingerprint in wanted})


def _why_ungraded(
    each: AlignedCase, evidence: SideBySide | None
) -> tuple[Cause | None, str | None]:
    if evidence and evidence.result == "environment":
        message = "the base commit now fails this too, though its baseline passed"
        if evidence.models_now:
            before, now = ", ".join(evidence.models_before), ", ".join(evidence.models_now)
            message += f"; the model that answers changed from {before} to {now}"
        return "environment", message
    trial = next((one for one in each.case.trials if one.outcome == "ungraded"), None)
    return (trial.cause, trial.message) if trial else (None, None)


def _side_by_side(result: Settled, seen: PairCounts, cases: Sequence[AlignedCase]) -> SideBySide:
    before, now = changed_models(cases) if result == "environment" else ((), ())
    counts = seen.pairs, seen.base_passes, seen.head_passes
    return SideBySide(result, *counts, models_before=before, models_now=now)


def _case_evidence(suspects: Sequence[Suspect]) -> SideBySide | None:
    for one in suspects:
        if one.counts and (one.counts.pairs or one.state == "environment"):
            result: Settled = "unsettled"
            if one.state == "environment":
                result = "environment"
            elif one.state == "broken" and one.counts.base_only > one.counts.neither / 4:
                result = "blamed"
            elif one.counts.neither and not one.counts.head_passes and one.state != "open":
                result = "both_fail"
            elif one.state == "clear":
                result = "cleared"
            evidence = _side_by_side(result, one.counts, [one.case])
            return replace(
                evidence, assertions=_names(one.case, one.fingerprints or ()), on_tape=one.on_tape
            )
    return None


def drop_evidence(decision: Decision) -> SideBySide | None:
    if not decision.counts or not decision.counts.pairs:
        return None
    results: dict[str, Settled] = {
        "dropped": "blamed",
        "environment": "environment",
        "cleared": "cleared",
    }
    return _side_by_side(results.get(decision.drop, "unsettled"), decision.counts, decision.sample)


def _fault_evidence(faulted: Sequence[Faulted]) -> dict[tuple[int, int], SideBySide]:
    by_group = {
        group: total(each.counts for each in faulted if each.group == group)
        for group in {each.group for each in faulted}
    }
    found = {}
    for each in faulted:
        seen = by_group[each.group] if each.holds else each.counts
        result: Settled = "unsettled"
        if each.blamed:
            result = "blamed"
        elif seen.pairs > seen.base_only:
            result = "cleared" if seen.head_passes else "both_fail"
        if seen.pairs:
            names = _names(each.case, [each.fingerprint]) or [COMPLETED]
            evidence = _side_by_side(result, seen, ())
            found[each.case.position] = replace(evidence, assertions=names, fault=each.fault)
    return found


def _with_faults_failed(each: AlignedCase, rules: Rules) -> AlignedCase:
    """No infrastructure did that, so each such trial has failed a required assertion."""

    def failed(trial: Trial) -> Trial:
        if not (found := own_fault(trial)):
            return trial
        fault, fingerprint = found
        results = [
            replace(one, outcome="fail", score=0.0, cause=None)
            if one.fingerprint == fingerprint
            else one
            for one in trial.assertions
        ]
        if fingerprint == COMPLETED:
            results = [AssertionResult(COMPLETED, True, "fail", 0.0, fault.message, COMPLETED)]
        return replace(trial, outcome="fail", assertions=results, fault=None)

    case, trials = each.case, list(each.case.trials)
    if not any(map(own_fault, trials)):
        trials += [one.head for one in case.pairs if own_fault(one.head)][:1]
    changed = replace(case, trials=[failed(trial) for trial in trials])
    return align_case(changed, each.position, each.recorded, rules.policy, each.accepted)


def _with_fault(case: CaseResult, each: AlignedCase, evidence: SideBySide) -> CaseResult:
    if evidence.result != "blamed":
        return replace(case, side_by_side=case.side_by_side or evidence)
    names = list(dict.fromkeys([*evidence.assertions, *case.blocked_by]))
    return replace(
        case,
        blocking=True,
        blocked_by=names,
        change="regressed",
        unsettled=None,
        side_by_side=evidence,
    )


def _judge_varies(each: AlignedCase) -> bool:
    """Whether only judges failed it, and each time for an answer that they also passed."""
    trials = [*each.case.trials, *(one.head for one in each.case.pairs)]
    passed, failed = (
        [one for one in trials if one.outcome == outcome] for outcome in ("pass", "fail")
    )
    results = (one for trial in failed for one in trial.assertions)
    if not passed or not all(
        one.judged for one in results if one.required and one.outcome == "fail"
    ):
        return False

    def answer(trial: Trial) -> str:
        return as_text(
            [trial.run.output, [[one.name, one.arguments] for one in trial.run.tool_calls]]
        )

    return {*map(answer, failed)} <= {*map(answer, passed)}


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
        recorded.models,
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


def _plain_change(each: AlignedCase) -> Change | None:
    """What became of a case, if every trial is taken at face value."""
    if each.outcome == "ungraded":
        return None
    if not each.recorded:
        return "edited" if each.edited else "new"
    if not each.base.trials:
        return None
    if each.replayed and not each.edited and (not each.live or each.replay == "unchanged"):
        changes: dict[str | None, Change] = {"better": "fixed", "worse": "regressed"}
        return changes.get(each.replay, "same")
    if each.accepted and each.outcome == "fail" and each.before.reliable and not each.edited:
        return "regressed"
    if "fail" in each.shared and each.base.always_passed:
        return "regressed"
    if each.outcome == "pass" and each.base.never_passed:
        return "fixed"
    if each.edited:
        return "edited"
    if "fail" in each.added or (each.failed and "fail" not in each.shared and not each.replayed):
        return None  # What fails here was not graded on both sides.
    return "flaky" if 0 < each.base.passes < each.base.trials else "same"


def _change_beyond_noise(
    each: AlignedCase, plain: Change | None, steady: bool, unsettled: bool
) -> Change | None:
    if plain == "fixed" and (steady or plainly_lower(each.base, tally(each.shared))):
        return plain
    if plain in (None, "new", "edited") or each.edited:
        return "edited" if plain and each.edited else plain
    if unsettled:
        return None
    if (each.replayed and not each.live) or (each.outcome == "fail" and not each.failed):
        return plain
    same = not each.failed if each.base.passes else "pass" not in each.shared
    return "same" if same else "flaky"


def _why_unsettled(each: AlignedCase, state: State) -> Unsettled | None:
    if state == "already_failed":
        return None
    if state == "unproven":
        if each.edited and tally(each.added).never_passed:
            return "edited"
        return "no_baseline" if each.recorded else "new"
    if state == "max_runs":
        return state
    unseen = any(trials and not tally(trials).trials for trials in (each.shared, each.added))
    return "outage" if state != "clear" or each.incomplete or unseen else None


def _state_at_merge(each: AlignedCase, state: State) -> State:
    """A recording cannot ask for more trials, so it says what the ones in hand show."""
    if each.shared and plainly_lower(tally(each.shared), each.base):
        return "broken"
    if state in ("open", "already_failed"):
        return "unproven" if each.base.passes == each.base.trials else "clear"
    return state
