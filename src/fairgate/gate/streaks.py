"""Whether one case broke: it used to pass, and now fails time after time."""

from collections.abc import Sequence
from functools import cache

from fairgate.gate.chance import streak_chance
from fairgate.gate.evidence import CaseState, Evidence

LONGEST_STREAK = 40
TRIES = 3
"""For a case with nothing to compare against. As many ungraded trials in a row are an outage."""


@cache
def streak_needed(base_passes: int, base_trials: int, allowance: float) -> int | None:
    """How many failures, with no pass, show that a case broke. None if no streak would.

    Only cases that passed three times in four are watched. Those baselines share the allowance.
    """
    tolerated = base_trials // 4
    if not base_passes or base_trials - base_passes > tolerated:
        return None
    for streak in range(1, LONGEST_STREAK + 1):
        if streak_chance(base_passes, base_trials, streak) <= allowance / (tolerated + 1):
            return streak
    return None


def find_suspects(cases: Sequence[Evidence], allowance: float) -> dict[int, CaseState]:
    return {
        index: state
        for index, case in enumerate(cases)
        if (case.fresh or "p" not in case.here) and (state := _state(case, allowance)) != "clear"
    }


def _state(case: Evidence, allowance: float) -> CaseState:
    if "f" in case.here and "p" not in case.here and case.base_passes:
        failures = case.here.count("f")
        if needed := streak_needed(case.base_passes, case.base_trials, allowance):
            return "broken" if failures >= needed else "open"
        if case.base_passes == case.base_trials:
            return "unproven" if failures >= TRIES else "open"
    if "f" in case.fresh and "p" not in case.fresh:
        return "unproven" if case.fresh.count("f") >= TRIES else "open"
    return "clear"
