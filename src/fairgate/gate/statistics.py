"""How likely results are to come from an agent that has not changed.

Nothing here assumes a pass rate, or a spread of pass rates among the cases.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from math import comb, erfc, exp, inf, log, sqrt
from typing import NamedTuple

from fairgate.model.report import RateChange
from fairgate.model.results import Outcome

LONGEST_STREAK = 40

# The suite's test is sharpest against a change that spoils this share of the passing runs.
# Its false alarms do not depend on the figure.
_SPOILED = 0.2


Outcomes = tuple[Outcome, ...]
"""One for each trial, in order."""


class Tally(NamedTuple):
    """Graded trials, and how many of them passed."""

    passes: int
    trials: int

    @property
    def always_passed(self) -> bool:
        return self.passes == self.trials > 0

    @property
    def reliable(self) -> bool:
        """It passed three times in four."""
        return 4 * self.passes >= 3 * self.trials > 0

    @property
    def never_passed(self) -> bool:
        return self.trials > 0 == self.passes


NO_TRIALS = Tally(0, 0)


@lru_cache(4096)
def tally(outcomes: Outcomes) -> Tally:
    return Tally(outcomes.count("pass"), len(outcomes) - outcomes.count("ungraded"))


def mean(values: Iterable[float | None]) -> float | None:
    """Of the values that are known. Null, never zero, when none is."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


class Table(NamedTuple):
    """One case's graded trials on both sides."""

    base_passes: int
    base_trials: int
    passes: int
    trials: int


Tables = Mapping[Table, int]
"""How many cases have each table."""


def streak_chance(base_passes: int, base_trials: int, failures: int) -> float:
    """The chance of this baseline and then only failures, at the pass rate that makes it most."""
    misses = base_trials - base_passes + failures
    rate = base_passes / (base_passes + misses)
    return exp(
        log(comb(base_trials, base_passes)) + base_passes * log(rate) + misses * log(1 - rate)
    )


@cache
def streak_needed(base: Tally, risk: float) -> int | None:
    """How many failures, with no pass, show that a case broke. None if no streak would.

    Only cases that passed three times in four are watched. Those baselines share the risk.
    """
    for streak in range(1, LONGEST_STREAK + 1) if base.reliable else ():
        if streak_chance(*base, streak) <= risk / (base.trials // 4 + 1):
            return streak
    return None


@cache
def _splits(passes: int, base_trials: int, trials: int) -> dict[int, float]:
    """The chance of each number of passes here, if a case's passes fell on its trials at random."""
    ways = comb(base_trials + trials, passes)
    possible = range(max(0, passes - base_trials), min(passes, trials) + 1)
    return {here: comb(trials, here) * comb(base_trials, passes - here) / ways for here in possible}


def fall_chance(table: Table) -> float:
    """The chance of so few passes here: Fisher's exact test, one-sided."""
    splits = _splits(table.base_passes + table.passes, table.base_trials, table.trials)
    return sum(chance for here, chance in splits.items() if here <= table.passes)


def plainly_lower(lower: Tally, higher: Tally) -> bool:
    """For naming a case as changed where no verdict hangs on it: 1 of 8 against 8 of 8 will do."""
    return fall_chance(Table(*higher, *lower)) <= 0.001


class _Term(NamedTuple):
    """What some cases with one table add to the suite's shortfall of passes."""

    cases: int
    weight: float
    spread: Sequence[tuple[float, float]]
    """Each shortfall that chance could give, the greatest first, with its probability."""


def drop_chance(tables: Tables) -> float:
    """The chance of so great a shortfall of passes here, over all the cases together.

    A stratified permutation test. A failure weighs more in a case that seldom fails, and the
    weights look only at both sides' total, which the permutations keep.
    """
    terms, shortfall = [], 0.0
    for (base_passes, base_trials, passes, trials), cases in tables.items():
        splits = _splits(base_passes + passes, base_trials, trials)
        if len(splits) > 1:
            rate = (base_passes + passes + 0.5) / (base_trials + trials + 1)
            weight = log(1 + _SPOILED / (1 - _SPOILED) / (1 - rate))
            due = (base_passes + passes) * trials / (base_trials + trials)
            spread = [(weight * (due - here), chance) for here, chance in splits.items() if chance]
            terms.append(_Term(cases, weight, spread))
            shortfall += cases * weight * (due - passes)
    if not terms:
        return 1.0
    # Passes come whole, so the tail starts half a typical step early.
    step = sum(term.cases * term.weight for term in terms) / sum(term.cases for term in terms)
    return _tail(terms, shortfall - step / 2)


def _tail(terms: Sequence[_Term], start: float) -> float:
    """The chance that the terms add up to `start` or more, by the saddlepoint approximation.

    A normal curve would understate it many times over where failures are rare.
    """
    variance = _cumulants(terms, 0)[2]
    if start < 0.01 * sqrt(variance):
        return 1.0
    tilt, low, high = min(start / variance, 1), 0.0, inf
    for _ in range(60):
        level, mean, variance = _cumulants(terms, tilt)
        if abs(mean - start) <= 1e-6 * start:
            break
        low, high = (tilt, high) if mean < start else (low, tilt)
        newton = min(tilt + (start - mean) / max(variance, 1e-12), 2 * tilt)
        tilt = newton if low < newton < high else (low + high) / 2
    if variance < 1e-9:  # At the very end of the range, only Chernoff's bound is left.
        return exp(level - tilt * start)
    root = sqrt(2 * (tilt * mean - level))
    return erfc((root + log(tilt * sqrt(variance) / root) / root) / sqrt(2)) / 2


def _cumulants(terms: Sequence[_Term], tilt: float) -> tuple[float, float, float]:
    """The sum's cumulant generating function at `tilt`, and its first two derivatives."""
    level = mean = variance = 0.0
    for cases, _, spread in terms:
        top = spread[0][0]
        mass = first = second = 0.0
        for value, chance in spread:
            tilted = chance * exp(tilt * (value - top))
            mass += tilted
            first += tilted * value
            second += tilted * value * value
        level += cases * (log(mass) + tilt * top)
        mean += cases * first / mass
        variance += cases * (second / mass - (first / mass) ** 2)
    return level, mean, variance


def rate_change(tables: Tables) -> RateChange | None:
    """The mean pass rate of these cases on both sides. The interval is for run-to-run noise."""
    total = sum(tables.values())
    if not total:
        return None
    base = head = variance = step = 0.0
    for (base_passes, base_trials, passes, trials), cases in tables.items():
        base += cases * base_passes / base_trials
        head += cases * passes / trials
        runs, passed = base_trials + trials, base_passes + passes
        variance += cases * passed * (runs - passed) / (runs - 1) / (base_trials * trials)
        if 0 < passed < runs:
            step = max(step, 1 / base_trials + 1 / trials)
    # Passes come whole. Without the half step, one stray failure would pass for a sure fall.
    change, margin = (head - base) / total, (1.96 * sqrt(variance) + step / 2) / total
    low, high = max(-base / total, change - margin), min(1 - base / total, change + margin)
    return RateChange(base / total, head / total, low, high, total)


Stakes = Mapping[float, float]
"""For each guess at the base's share of the pairs that disagree, the part of 1 staked on it."""


def winnings(base_only: int, head_only: int, stakes: Stakes) -> float:
    """What a bet of 1 on the base has become, after pairs in which only one side passed.

    If the sides are alike, each such pair is a fair coin. The chance that the winnings ever reach
    `1 / risk` is then at most `risk`, whichever cases are chosen and whenever the pairs stop.
    """
    total = 0.0
    for share, stake in stakes.items():
        if share < 1 or not head_only:
            lost = head_only * log(2 - 2 * share) if head_only else 0
            total += stake * exp(min(base_only * log(2 * share) + lost, 700))
    return total


def pass_hat_k(samples: Iterable[Tally]) -> dict[int, float]:
    """The unbiased estimate for each k, over the cases that have k graded trials."""
    tallies = Counter(samples)
    deepest = max((each.trials for each in tallies), default=0)
    estimates = {}
    for k in range(1, deepest + 1) if deepest > 1 else ():
        enough = [(each, cases) for each, cases in tallies.items() if each.trials >= k]
        total = sum(cases * comb(each.passes, k) / comb(each.trials, k) for each, cases in enough)
        estimates[k] = total / sum(cases for _, cases in enough)
    return estimates
