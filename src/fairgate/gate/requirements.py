"""The suite-wide required assertions under `require`."""

from collections.abc import Sequence

from fairgate.gate.comparison import ComparedSuite, Comparison, base_crashes
from fairgate.gate.outcomes import crashed, graded_count, mean, outcome_of
from fairgate.model.record import RecordedCase
from fairgate.model.report import Paired, Requirement
from fairgate.model.results import COMPLETED, Trial

_ROUNDING = 1e-9


def check_requirements(
    suite: ComparedSuite, planned: int | None
) -> tuple[list[Requirement], Paired | None]:
    """Also gives the change in score. Only the `planned` first trials of a case count, since
    the rest were run because of how those ended."""
    rules = suite.result.rules
    graded = [each for each in suite.cases if outcome_of(each.trials, rules.policy) != "ungraded"]
    requirements = []
    if rules.min_pass_rate is not None:
        samples = [each.trials.replace("u", "")[:planned] for each in graded]
        if rules.policy == "strict":
            rate = mean(["f" not in sample for sample in samples])
        else:
            rate = mean([sample.count("p") / len(sample) for sample in samples])
        requirements.append(_min_pass_rate(rate, rules.min_pass_rate))
    change, missing = _score_change(graded, planned)
    if rules.max_score_drop is not None:
        requirements.append(_max_score_drop(change, missing, rules.max_score_drop))
    return requirements, change


def _min_pass_rate(rate: float | None, least: float) -> Requirement:
    if rate is None:
        return Requirement("min_pass_rate", "ungraded", "no case was graded")
    met = rate >= least - _ROUNDING
    feedback = f"the pass rate is {100 * rate:.4g}%; at least {100 * least:.4g}% is required"
    return Requirement("min_pass_rate", "pass" if met else "fail", feedback)


def _max_score_drop(change: Paired | None, missing: int, most: float) -> Requirement:
    if not change:
        feedback = "no case has scores both here and in a baseline"
        return Requirement("max_score_drop", "ungraded", feedback)
    feedback = (
        f"the mean score went from {change.base:.3f} to {change.head:.3f}; "
        f"it may drop by {most:g} at most"
    )
    if change.base - change.head > most + _ROUNDING:
        return Requirement("max_score_drop", "fail", feedback)
    if missing:
        feedback += f", but scores are missing for {missing} of the graded cases"
    return Requirement("max_score_drop", "ungraded" if missing else "pass", feedback)


def _score_change(cases: Sequence[Comparison], planned: int | None) -> tuple[Paired | None, int]:
    """Also gives how many cases lack a score that the baseline has."""
    base = head = 0.0
    compared = missing = 0
    for each in cases:
        if each.recorded and each.evidence.base_trials:
            trials = each.case.trials
            if len(trials) > 1:
                trials = [trial for trial in trials if trial.outcome != "ungraded"][:planned]
            before, after = _scores(each.recorded, trials)
            if after is None:
                missing += 1
            elif before is not None:
                base, head, compared = base + before, head + after, compared + 1
    return Paired(base / compared, head / compared) if compared else None, missing


def _scores(recorded: RecordedCase, trials: Sequence[Trial]) -> tuple[float | None, float | None]:
    """A case's score on both sides, by the assertions that they share. A crash scores 0.

    The base's is null when they share none, and the head's when one of them is ungraded.
    """
    known = {
        old.fingerprint: old.score
        for old in recorded.assertions
        if old.score is not None and old.fingerprint != COMPLETED
    }
    crashes = base_crashes(recorded).count("f")
    base_ended = 1 - crashes / max(graded_count(recorded.outcomes), crashes, 1)
    ended = [trial for trial in trials if not crashed(trial)]
    before = after = 0.0
    shared = 0
    for trial in ended:
        for each in trial.assertions:
            if each.fingerprint in known or (not base_ended and each.fingerprint != COMPLETED):
                if each.score is None:
                    return None, None
                before += known.get(each.fingerprint, 0)
                after += each.score
                shared += 1
    head_ended = len(ended) / len(trials)
    if shared:
        return base_ended * before / shared, head_ended * after / shared
    if not known:
        return base_ended, head_ended
    return None if ended else base_ended * sum(known.values()) / len(known), 0
