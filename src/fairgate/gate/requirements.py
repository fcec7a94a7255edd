"""The suite-wide required assertions under `require`."""

from collections.abc import Sequence

from fairgate.gate.comparison import ComparedSuite, Comparison
from fairgate.gate.outcomes import (
    base_crashes,
    crashed,
    graded_count,
    mean,
    outcome_of,
    required_here,
)
from fairgate.model.record import RecordedCase
from fairgate.model.report import Paired, Requirement
from fairgate.model.results import COMPLETED, Trial

_ROUNDING = 1e-9


def check_requirements(suite: ComparedSuite, planned: int | None) -> list[Requirement]:
    """Only the `planned` first graded trials of a case count, since the rest were run because of
    how those ended."""
    rules = suite.result.rules
    requirements = []
    if rules.min_pass_rate is not None:
        requirements.append(_min_pass_rate(suite, planned, rules.min_pass_rate))
    if rules.max_score_drop is not None:
        requirements.append(_max_score_drop(suite, planned, rules.max_score_drop))
    return requirements


def _graded(suite: ComparedSuite) -> list[Comparison]:
    policy = suite.result.rules.policy
    return [each for each in suite.cases if outcome_of(each.trials, policy) != "ungraded"]


def _half_graded(trial: Trial) -> bool:
    """The agent finished and nothing failed, but a grader gave no answer.

    A grader's outage removes only such trials and leaves the failures, so what is left is no
    fair sample. A requirement fails only if it would with these trials at their best.
    """
    return trial.outcome == "ungraded" and required_here([trial]) is not None


def _min_pass_rate(suite: ComparedSuite, planned: int | None, least: float) -> Requirement:
    def pass_rate(cases: Sequence[str]) -> float | None:
        policy = suite.result.rules.policy
        graded = [each for each in cases if outcome_of(each, policy) != "ungraded"]
        if policy == "strict":
            return mean(["f" not in each for each in graded])
        samples = [each.replace("u", "")[:planned] for each in graded]
        return mean([sample.count("p") / len(sample) for sample in samples])

    rate = pass_rate([each.trials for each in suite.cases])
    if rate is None:
        return Requirement("min_pass_rate", "ungraded", "no case was graded")
    feedback = f"the pass rate is {100 * rate:.4g}%; at least {100 * least:.4g}% is required"
    if rate >= least - _ROUNDING:
        return Requirement("min_pass_rate", "pass", feedback)
    at_best = [
        "".join(["p" if _half_graded(trial) else trial.outcome[0] for trial in each.case.trials])
        for each in suite.cases
    ]
    if (pass_rate(at_best) or 0) >= least - _ROUNDING:
        feedback += ", but the runs that a judge or scorer left ungraded could make that up"
        return Requirement("min_pass_rate", "ungraded", feedback)
    return Requirement("min_pass_rate", "fail", feedback)


def _max_score_drop(suite: ComparedSuite, planned: int | None, most: float) -> Requirement:
    scores, missing = _paired_scores(suite, planned)
    if not (change := _means(scores)):
        feedback = "no case has scores both here and in a baseline"
        return Requirement("max_score_drop", "ungraded", feedback)
    feedback = (
        f"the mean score went from {change.base:.3f} to {change.head:.3f}; "
        f"it may drop by {most:g} at most"
    )
    drop = change.base - change.head
    policy = suite.result.rules.policy
    unscored = missing + sum(
        outcome_of(each.trials, policy) == "ungraded" and any(map(_half_graded, each.case.trials))
        for each in suite.cases
    )
    if drop * len(scores) / (len(scores) + unscored) > most + _ROUNDING:
        return Requirement("max_score_drop", "fail", feedback)
    if missing or drop > most + _ROUNDING:
        feedback += f", but scores are missing for {unscored} of the cases"
        return Requirement("max_score_drop", "ungraded", feedback)
    return Requirement("max_score_drop", "pass", feedback)


def score_change(suite: ComparedSuite, planned: int | None) -> Paired | None:
    return _means(_paired_scores(suite, planned)[0])


def _means(scores: Sequence[tuple[float, float]]) -> Paired | None:
    sides = zip(*scores, strict=True)
    return Paired(*(sum(side) / len(scores) for side in sides)) if scores else None


def _paired_scores(
    suite: ComparedSuite, planned: int | None
) -> tuple[list[tuple[float, float]], int]:
    """Also gives how many graded cases lack a score that the baseline has."""
    scores, missing = [], 0
    for each in _graded(suite):
        if each.recorded and each.evidence.base_trials:
            trials = each.case.trials
            if len(trials) > 1:
                trials = [trial for trial in trials if trial.outcome != "ungraded"][:planned]
            before, after = _scores(each.recorded, trials)
            if after is None:
                missing += 1
            elif before is not None:
                scores.append((before, after))
    return scores, missing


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
