"""What a case's trials add up to."""

from collections.abc import Iterable, Sequence

from fairgate.model.evals import Policy
from fairgate.model.record import RecordedCase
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


def base_crashes(recorded: RecordedCase) -> str:
    """The letters of `completed`, which is stored only where it failed."""
    for old in recorded.assertions:
        if old.fingerprint == COMPLETED:
            return old.outcomes
    return ""


def required_here(trials: Sequence[Trial]) -> set[str] | None:
    """The fingerprints of a case's required assertions. Only a run that the agent finished lists
    them all, so without one they are unknown."""
    for trial in trials:
        found = {each.fingerprint: each.outcome for each in trial.assertions if each.required}
        if found.pop(COMPLETED, None) == "pass":
            return set(found)
    return None


def required_before(recorded: RecordedCase) -> set[str] | None:
    """The same, for a recorded case."""
    found = {old.fingerprint: old.outcomes for old in recorded.assertions if old.required}
    crashes = found.pop(COMPLETED, None)
    finished = "p" in crashes if crashes else found or "p" in recorded.outcomes
    return set(found) if finished else None


def trial_score(trial: Trial) -> float:
    """The mean of a graded trial's scores. Finishing counts only if nothing else is asked."""
    if crashed(trial):
        return 0.0
    scores = [
        each.score
        for each in trial.assertions
        if each.score is not None and each.fingerprint != COMPLETED
    ]
    return sum(scores) / len(scores) if scores else float(trial.outcome == "pass")


def mean(values: Iterable[float | None]) -> float | None:
    """Of the values that are known. Null, never zero, when none is."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
