"""Whether a pass rate fell: against the baseline in rounds, and against the base in pairs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from heapq import nlargest
from math import sqrt
from typing import Literal

from fairgate.gate.aligning import AlignedCase, outcomes_of
from fairgate.gate.budget import ROUNDS, RunBudget, most_pairs
from fairgate.gate.control import PairCounts, count_pairs_by, live_pairs, total
from fairgate.gate.measures import tabulate
from fairgate.gate.statistics import Table, drop_chance, rate_change, tally, winnings

NEGLIGIBLE_DROP = 0.02
"""Once the interval rules out a drop of this size, no further round is run."""

# These were chosen by simulation. They affect what is caught and at what cost, and never the
# false alarms.
DROPPED = {0.95: 0.3, 0.85: 0.3, 0.75: 0.25, 0.65: 0.15}
BATCH = 10
REPEAT_WORTH = 0.6
"""What a second pair of one case in a batch is worth, beside the first."""
PRIOR_RUNS = 16
"""How many of a case's own runs it takes to outweigh the suite's fall."""
STEADY_DISCOUNT = 0.6
"""How much less of its passes a steady case is expected to lose than one that seldom passes."""
FUTILE_Z, FUTILE_SHARE = 2.3, 0.6
"""Pairs stop when the base's lead is this many deviations short of this share of what was due."""

DropState = Literal[
    "clear",
    "dropped",
    "suspected",
    "cleared",
    "environment",
    "accepted",
    "open",
    "outage",
    "max_runs",
    "already_failed",
]
"""`open` waits for another round. `suspected` waits for pairs, which may have `cleared` it."""


def independent(cases: Sequence[AlignedCase]) -> list[AlignedCase]:
    """The live cases that have a baseline. Those of a session tend to fail together, so only its
    last one counts."""
    compared = [each for each in cases if each.base.trials and each.shared]
    sessions = {each.case.session: each for each in compared if each.case.session is not None}
    return [each for each in compared if each.case.session is None] + list(sessions.values())


def for_suspicion(cases: Sequence[AlignedCase]) -> list[AlignedCase]:
    """A suspicion need not be a fair test, since pairs have the last word.

    So an edited case is compared with what it was, and one that has no passes to lose is not run
    again.
    """

    def loosened(each: AlignedCase) -> AlignedCase:
        if each.added and each.before.trials:
            each = replace(each, base=each.before, shared=outcomes_of(each.live))
        return each if each.base.passes else replace(each, stopped=True)

    return independent([loosened(each) for each in cases])


def fall(cases: Sequence[AlignedCase], depth: int) -> float:
    """How much lower the pass rate is here, if it is. The test weighs cases unequally, so by
    itself it could call a net gain a drop."""
    change = rate_change(tabulate(cases, depth))
    return change.base - change.head if change and change.head < change.base - 1e-9 else 0


def _levels(first: int, risk: float) -> dict[int, float]:
    """Each depth at which a suite is tested, with its part of the risk."""
    depths = range(first, max(first, ROUNDS) + 1)
    return {depth: risk * depth**2 / sum(each**2 for each in depths) for depth in depths}


def look_at_rounds(
    cases: Sequence[AlignedCase], first: int, risk: float, suspecting: bool
) -> tuple[DropState, int]:
    """Go through the rounds so far. Gives the state, and the depth of the last whole round."""
    levels = _levels(first, risk)
    last = max(levels)
    for depth, level in levels.items():
        if depth > first and behind(cases, depth):
            return "open", depth - 1
        tables = tabulate(cases, depth)
        if not (change := rate_change(tables)) or change.head >= change.base - 1e-9:
            return "clear", depth
        if (chance := drop_chance(tables)) <= (risk if suspecting else level):
            return "suspected" if suspecting else "dropped", depth
        if change.low > -NEGLIGIBLE_DROP:
            return "clear", depth
        # To earn another round, the evidence must keep pace with the trials spent. Only graded
        # trials count, so that an outage cannot clear a suite.
        rerun = {table: n for table, n in tables.items() if table.base_passes or not suspecting}
        graded = sum(table.trials * n for table, n in rerun.items()) / sum(rerun.values())
        if chance > levels[last] ** (graded / last):
            return "clear", depth
    return "outage", last


def look_once(cases: Sequence[AlignedCase], depth: int, risk: float) -> DropState:
    return (
        "dropped" if fall(cases, depth) and drop_chance(tabulate(cases, depth)) <= risk else "clear"
    )


def behind(cases: Sequence[AlignedCase], depth: int) -> list[AlignedCase]:
    """Those that lack a trial of this round, and may have one."""
    return [
        each
        for each in cases
        if 0 < len(each.shared) < depth and not each.stopped and each.shared[-1] != "ungraded"
    ]


def can_show_drop(cases: Sequence[AlignedCase], first: int, risk: float) -> bool:
    """Whether the test would fire if every trial here failed."""
    depth, level = _levels(first, risk).popitem()
    return drop_chance(Counter([Table(*each.base, 0, depth) for each in cases])) <= level


def count_live_pairs(cases: Sequence[AlignedCase]) -> PairCounts:
    return count_pairs_by([one for each in cases if each.pairs for one in live_pairs(each)])


def look_at_pairs(
    cases: Sequence[AlignedCase], depth: int, risk: float, budget: RunBudget | None
) -> DropState:
    """Whether the pull request is worse than the base. While that is `suspected`, ask for pairs
    of the cases that are likeliest to tell."""
    all_counts = [count_pairs_by(live_pairs(each)) if each.pairs else _NO_PAIRS for each in cases]
    seen = total(all_counts)
    if (won := winnings(seen.base_only, seen.head_only, DROPPED)) * risk >= 1:
        return "dropped"
    # The second half of the pairs is only for a bet that is ahead.
    if not cases or seen.pairs >= most_pairs(len(cases)) / (1 if won > 1 else 2):
        return "cleared"
    before = [_base_rate(each, _NO_PAIRS) for each in cases]
    scale = (
        max(fall(cases, depth), 0.01)
        * len(cases)
        / sum([rate * (1 - STEADY_DISCOUNT * rate) for rate in before])
    )
    due, worths = 0.0, []
    for index, (each, own) in enumerate(zip(cases, all_counts, strict=True)):
        base, here, pairs = _base_rate(each, own), tally(each.shared), own.pairs
        loss = min(scale * (1 - STEADY_DISCOUNT * base), 1) * base
        due += pairs * loss
        if not each.stopped and own.ungraded <= pairs:
            head = (here.passes + own.head_passes + PRIOR_RUNS * (base - loss)) / (
                here.trials + pairs + PRIOR_RUNS
            )
            # About twice what a pair is expected to add to the logarithm of the winnings.
            worths.append((max(base - head, 0.001) ** 2 / (base + head - 2 * base * head), -index))
    lead, noise = seen.base_only - seen.head_only, sqrt(seen.base_only + seen.head_only + 2)
    if lead + FUTILE_Z * noise < FUTILE_SHARE * due:
        return "cleared"
    if not worths or seen.ungraded >= BATCH + seen.pairs:
        return "outage"
    if not budget:
        return "already_failed"
    size = BATCH + seen.pairs // 4
    best = nlargest(size, worths)
    repeats = [
        (worth * REPEAT_WORTH**times, i)
        for worth, i in best
        for times in range(size // len(best) + 3)
    ]
    chosen = Counter([-i for _, i in nlargest(size, repeats)])
    asked = [budget.ask(cases[i], "pair", times) for i, times in chosen.items()]
    return "suspected" if any(asked) else "max_runs"


_NO_PAIRS = PairCounts()


def _base_rate(each: AlignedCase, own: PairCounts) -> float:
    return (each.base.passes + own.base_passes + 0.3) / (each.base.trials + own.pairs + 0.6)


def base_fell_too(cases: Sequence[AlignedCase]) -> bool:
    """Whether the base now does worse than its baseline, beyond noise."""
    tables: Counter[Table] = Counter()
    for each in cases:
        if each.pairs and not each.edited and (own := count_pairs_by(live_pairs(each))).pairs:
            tables[Table(*each.base, own.base_passes, own.pairs)] += 1
    return drop_chance(tables) <= 0.01
