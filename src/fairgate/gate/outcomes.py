"""What a case's trials add up to."""

from collections.abc import Iterable, Sequence

from fairgate.model.evals import Policy
from fairgate.model.results import COMPLETED, Outcome, Trial


def letters(trials: Sequence[Trial]) -> str:
    """`p`, `f` or `u` for each trial."""
    return "".join([trial.outcome[0] for trial in trials])


def outcome_of(trials: str, policy: Policy = "regression") -> Outcome:
    """One failure decides. Under `strict`, so does one ungraded trial."""
    if "f" in trials:
        return "fail"
    return "ungraded" if "p" not in trials or (policy == "strict" and "u" in trials) else "pass"


def graded_count(trials: str) -> int:
    return len(trials) - trials.count("u")


def crashed(trial: Trial) -> bool:
    """Whether the agent's own error failed it, which leaves the other assertions out."""
    return trial.outcome == "fail" and any(
        each.fingerprint == COMPLETED and each.outcome == "fail" for each in trial.assertions
    )


def trial_score(trial: Trial) -> float:
    """The mean of a graded trial's scores. Finishing counts only if nothing else is asked."""
    scores = [
        each.score
        for each in trial.assertions
        if each.score is not None and (each.fingerprint != COMPLETED or each.outcome == "fail")
    ]
    return sum(scores) / len(scores) if scores else float(trial.outcome == "pass")


def mean(values: Iterable[float | None]) -> float | None:
    """Of the values that are known. Null, never zero, when none is."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
