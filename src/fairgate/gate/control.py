"""What fresh pairs of runs show, one of the base commit and one of the pull request.

Blame takes winnings from the pairs that disagree. An excuse takes a base that is shown to work,
and that fails in the same way.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from fairgate.gate.aligning import (
    AlignedCase,
    AlignedSuite,
    assertion_before,
    failed_assertions,
    on_tape,
    outcome_by,
    raised,
)
from fairgate.gate.budget import TRIES, RunKind
from fairgate.gate.statistics import winnings
from fairgate.model.results import COMPLETED, Outcome, Pair, Trial
from fairgate.model.run import model_was_replaced
from fairgate.model.values import as_text

# What a bet expects affects how soon it is won, and never its false alarms.
BROKEN = {1.0: 0.75, 0.85: 0.25}

BASE_FAILURES = 6
"""How often the base must fail a case that it used to pass, before that is put down to it."""
_STEADY_CASES = 3
_WITNESS_PAIRS = 8
"""Fewer would too often call a base broken by chance, where cases pass half the time."""


class PairCounts(NamedTuple):
    """Pairs, by which side passed."""

    base_only: int = 0
    head_only: int = 0
    both: int = 0
    neither: int = 0
    ungraded: int = 0

    @property
    def pairs(self) -> int:
        return self.base_only + self.head_only + self.both + self.neither

    @property
    def base_passes(self) -> int:
        return self.base_only + self.both

    @property
    def head_passes(self) -> int:
        return self.head_only + self.both

    @property
    def is_outage(self) -> bool:
        return self.ungraded >= TRIES + self.pairs

    def pairs_to_blame(self, risk: float) -> int:
        """How many more it takes, if only the base passes them."""
        more = 0
        while winnings(self.base_only + more, self.head_only, BROKEN) * risk < 1:
            more += 1
        return more


_KINDS = {("pass", "fail"): 0, ("fail", "pass"): 1, ("pass", "pass"): 2, ("fail", "fail"): 3}


def count_pairs(pairs: Iterable[Pair], outcome: Callable[[Trial], Outcome]) -> PairCounts:
    counts = [0] * len(PairCounts._fields)
    for each in pairs:
        counts[_KINDS.get((outcome(each.base), outcome(each.head)), -1)] += 1
    return PairCounts(*counts)


def count_pairs_by(
    pairs: Iterable[Pair], fingerprints: Collection[str] | None = None
) -> PairCounts:
    if fingerprints is None:
        return count_pairs(pairs, attrgetter("outcome"))
    return count_pairs(pairs, lambda trial: outcome_by(trial, fingerprints))


def total(all_counts: Iterable[PairCounts]) -> PairCounts:
    return PairCounts(*map(sum, zip(*all_counts, strict=True)))


def live_pairs(each: AlignedCase) -> list[Pair]:
    return [one for one in each.pairs if not on_tape(one)]


def tape_pairs(each: AlignedCase) -> tuple[list[Pair], bool]:
    """Those in which both sides replayed whole, and whether all did."""
    whole = [
        one
        for one in each.pairs
        if all(side.run.replay and side.run.replay.whole for side in (one.base, one.head))
    ]
    # A pair in which neither side called a model shows no sign of the tape, and looks live.
    return whole, len(whole) == len(each.pairs)


@dataclass(slots=True)
class ControlState:
    """What a suite's control can do, by the runs so far."""

    runs: bool
    excuses: bool
    reason: str | None
    steady_cases: Sequence[AlignedCase] = ()
    """Cases that pass here and in the baseline. A base that fails them is itself broken."""
    wanted: list[tuple[AlignedCase, RunKind, int]] = field(default_factory=list)
    """The pairs of those to run before anything is excused."""


def control_state_of(suite: AlignedSuite, suites: Sequence[AlignedSuite]) -> ControlState:
    control = suite.suite.control
    control_state = ControlState(control.runs, control.runs and control.excuses, control.reason)
    pairs = [one for each in suite.cases if each.pairs for one in each.pairs]
    if not control.runs or not pairs:
        return control_state
    alone = [one.base for one in pairs if one.head.outcome != "ungraded"]
    if len(alone) >= TRIES and all(one.base.outcome == "ungraded" for one in pairs):
        said = (alone[0].message or "").partition("\n")[0]
        return ControlState(False, False, f"the base commit gave no answer ({said})")
    if not control_state.excuses:
        return control_state
    if reason := _why_base_seems_broken(pairs):
        return ControlState(True, False, reason)
    others = [other for other in suites if other.suite.control.runs]
    control_state.steady_cases = _steady_cases([suite]) or _steady_cases(others)
    passed, doubted = False, None
    for each in control_state.steady_cases:
        if any(one.base.outcome == "pass" for one in each.pairs):
            passed = True
        elif len(each.pairs) < _WITNESS_PAIRS:
            times = min(len(each.pairs) + 1, _WITNESS_PAIRS - len(each.pairs))
            control_state.wanted.append((each, "tape" if each.replayed else "pair", times))
        else:
            here = Counter([one.head.outcome for one in each.pairs])
            if here["pass"] >= len(each.pairs) - 1:
                return _broken_on(each)
            if here["fail"] < len(each.pairs) - 1:
                doubted = each
    return (
        _broken_on(doubted)
        if doubted and not passed and not control_state.wanted
        else control_state
    )


def _why_base_seems_broken(pairs: Sequence[Pair]) -> str | None:
    """Signs of a broken base that no single case gives."""
    seen = count_pairs_by(pairs)
    if seen.head_only >= _WITNESS_PAIRS and not seen.base_passes:
        return "the base commit passes nothing that passes here"
    errors = sum([raised(one.base) for one in pairs])
    if errors >= max(BASE_FAILURES, (seen.neither + seen.head_only) / 2) and not any(
        raised(one.head) for one in pairs
    ):
        return "the base commit raises errors that the pull request does not"
    return None


def _broken_on(each: AlignedCase) -> ControlState:
    reason = (
        f"the base commit does not pass `{each.case.id}`, which passes here and in the baseline"
    )
    return ControlState(True, False, reason)


def _steady_cases(suites: Sequence[AlignedSuite]) -> list[AlignedCase]:
    """The steadiest, from across the suite, since a missing file may break only some cases."""
    passing = [
        each
        for suite in suites
        for each in suite.cases
        if each.base.passes and not each.stopped and each.case.trials[0].outcome == "pass"
        if not each.edited
    ]
    best = sorted([each.base.passes / each.base.trials for each in passing])[-_STEADY_CASES:]
    steadiest = [each for each in passing if each.base.passes / each.base.trials >= best[0]]
    if len(steadiest) <= _STEADY_CASES:
        return steadiest
    last = len(steadiest) - 1
    return [steadiest[step * last // (_STEADY_CASES - 1)] for step in range(_STEADY_CASES)]


def _way_of_failing(trial: Trial, each: AlignedCase) -> tuple[frozenset[str], str]:
    """The failed assertions that the baseline knows, and the error without its folders, or any
    number but an HTTP status."""
    known = [one for one in failed_assertions(trial) if assertion_before(each.recorded, one).trials]
    said = [one.feedback for one in trial.assertions if one.fingerprint == COMPLETED]
    lines = said[0].strip().splitlines() if raised(trial) else []
    ends = "\n".join(line[:300] for line in lines[:1] + lines[-1:])
    return frozenset(known), re.sub(r"[^\s'\"]*/|0x[0-9a-f]+|(?<!\d)(?![45]\d\d\b)\d+", "", ends)


def fails_alike(each: AlignedCase, control_state: ControlState) -> bool:
    """Whether the base fails a case in the same way as the pull request.

    Two wrong answers need not be equal where a model wrote them. But an agent may also answer
    wrongly for lack of a file, so then the base must have passed another case.
    """
    base = [one.base for one in each.pairs if one.base.outcome == "fail"]
    here = [
        one for one in (*each.trials, *(pair.head for pair in each.pairs)) if one.outcome == "fail"
    ]
    ways, ways_here = ({_way_of_failing(trial, each) for trial in side} for side in (base, here))
    if not ways & ways_here:
        return False
    said, said_here = ({as_text(trial.run.output) for trial in side} for side in (base, here))
    if said & said_here or changed_models([each])[1]:
        return True
    return bool(control_state.steady_cases) and (len(said) > 1 or bool(base[0].run.model_calls))


def changed_models(cases: Iterable[AlignedCase]) -> tuple[Sequence[str], Sequence[str]]:
    """The models that answered in the baseline and on the base now, where one of those is new."""
    for each in cases:
        if each.recorded and each.recorded.models and (pairs := live_pairs(each)):
            now = pairs[0].base.run.models
            if model_was_replaced(each.recorded.models, now):
                return each.recorded.models, now
    return (), ()
