"""Whether the pull request is to blame for cases that gave no answer, such as by a crash."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fairgate.gate.aligning import (
    AlignedCase,
    on_tape,
    outcome_by,
    raised,
)
from fairgate.gate.budget import RunBudget
from fairgate.gate.control import PairCounts, count_pairs, total
from fairgate.model.errors import Fault
from fairgate.model.results import COMPLETED, Outcome, Trial

_OWN_CAUSES = ("build", "timeout", "crash", "scorer")
_FAULTS_TRIED = 10
"""Cases that give no answer on both sides, before the rest are taken to be alike."""


def own_fault(trial: Trial) -> tuple[Fault, str] | None:
    """A fault that a commit could have caused, and the assertion that would then have failed."""
    if trial.outcome != "ungraded":
        return None
    if fault := trial.run.fault:
        # An agent that is `unavailable` for no known reason was not reached.
        known = fault.cause in _OWN_CAUSES or (fault.cause == "unavailable" and fault.evidence)
        return (fault, COMPLETED) if known and not fault.is_external else None
    for each in trial.assertions:
        fault = Fault("scorer", each.feedback, each.evidence)
        if each.required and each.cause == "scorer" and not fault.is_external:
            return fault, each.fingerprint
    return None


@dataclass(slots=True)
class Faulted:
    """A case for which the pull request gave no answer, or none that a scorer could take."""

    case: AlignedCase
    fault: Fault
    fingerprint: str
    counts: PairCounts
    """A pass is a run without such a fault."""
    blamed: bool = False

    @classmethod
    def of(cls, each: AlignedCase) -> "Faulted | None":
        trials = [*each.trials, *(one.head for one in each.pairs)]
        found = next(filter(None, map(own_fault, trials)), None)
        if not found or any(entry.assertion == found[1] for entry in each.accepted):
            return None
        fault, fingerprint = found

        def works(trial: Trial) -> Outcome:
            if trial.run.ran and not each.case.trials[0].run.ran:
                return "pass"  # It started, whatever became of this one case.
            if own_fault(trial) or raised(trial):
                return "fail"
            return "ungraded" if outcome_by(trial, [fingerprint]) == "ungraded" else "pass"

        # A pair that showed the fault is why the case is here, so it is no evidence.
        first = next(index for index, trial in enumerate(trials) if own_fault(trial))
        later = each.pairs[max(first - len(each.trials) + 1, 0) :]
        # A replay says nothing of a hang or a crash, but does show that a side starts.
        counted = [one for one in later if not on_tape(one) or not each.case.trials[0].run.ran]
        return cls(each, fault, fingerprint, count_pairs(counted, works))

    @property
    def group(self) -> tuple[int, str]:
        return self.case.position[0], self.fault.cause

    @property
    def holds(self) -> bool:
        """Whether its own pairs still point at the pull request."""
        others = self.counts.pairs - self.counts.base_only
        return 2 * others <= self.counts.base_only and not self.counts.is_outage


def settle_faults(faulted: Sequence[Faulted], risk: float, budget: RunBudget) -> None:
    """Mark the cases to blame, or ask for pairs.

    All the faults make one bet, so that a hang in many cases costs a few timeouts side by side.
    """
    groups: dict[tuple[int, str], list[Faulted]] = {}
    for each in faulted:
        groups.setdefault(each.group, []).append(each)
    events = {key: _one_per_event(group) for key, group in groups.items()}
    needed = total(each.counts for group in events.values() for each in group).pairs_to_blame(risk)
    queues = []
    for key, group in events.items():
        seen, open_ = total(each.counts for each in group), [each for each in group if each.holds]
        if not needed and seen.base_only and open_:
            for each in groups[key]:
                each.blamed = each.holds and (each.counts.base_only > 0 or _answered_before(each))
        elif open_ and not seen.is_outage and (seen.base_only or seen.neither < _FAULTS_TRIED):
            queues.append((seen, open_))
    for seen, open_ in queues:
        # One pair comes first, since most faults are on both sides or on neither.
        times = -(-needed // len(queues)) if seen.base_only else min(seen.pairs + 1, len(open_))
        open_.sort(key=lambda each: (not _answered_before(each), each.counts.pairs))
        for index, count in Counter(step % len(open_) for step in range(max(times, 1))).items():
            budget.ask(open_[index].case, "pair", count)


def _one_per_event(group: Sequence[Faulted]) -> list[Faulted]:
    """One case for each separate event: a failed start is one, and so is a session."""
    events: dict[object, Faulted] = {}
    for each in sorted(group, key=lambda each: each.case.case.session is not None):
        case = each.case.case
        started = case.trials[0].run.ran
        events.setdefault(started and (case.session or each.case.position), each)
    return list(events.values())


def _answered_before(each: Faulted) -> bool:
    recorded = each.case.recorded
    return not recorded or recorded.cause != each.fault.cause
