"""Whether a suite's pass rate fell, looked at after each whole round of trials."""

from collections import Counter
from collections.abc import Sequence

from fairgate.gate.chance import Table, Tables, drop_chance, rate_change
from fairgate.gate.evidence import Budget, DropState, Evidence, Finding, Suite
from fairgate.model.evals import Rules
from fairgate.model.report import RateChange

ROUNDS = 5
"""The most trials of every case that the search for a drop takes."""
NEGLIGIBLE_DROP = 0.02
"""Once the interval rules out a drop of this size, no further round is bought."""


def tabulate(cases: Sequence[Evidence], depth: int | None) -> Tables:
    """The first trials of the cases that are graded on both sides."""
    tables: Counter[Table] = Counter()
    kinds = Counter([(case.base_passes, case.base_trials, case.here[:depth]) for case in cases])
    for (base_passes, base_trials, here), count in kinds.items():
        if base_trials and (graded := len(here) - here.count("u")):
            tables[Table(base_passes, base_trials, here.count("p"), graded)] += count
    return tables


def _independent(cases: Sequence[Evidence]) -> list[Evidence]:
    """Cases of one session tend to fail together, so its last one speaks for it."""
    compared = [case for case in cases if case.base_trials]
    sessions = {case.session: case for case in compared if case.session is not None}
    return [case for case in compared if case.session is None] + list(sessions.values())


def _looks(first: int, allowance: float) -> dict[int, float]:
    """Each depth at which a suite is tested, with its part of the allowance."""
    depths = range(first, max(first, ROUNDS) + 1)
    return {depth: allowance * depth**2 / sum(each**2 for each in depths) for depth in depths}


def look_for_drops(
    suites: Sequence[Suite], findings: Sequence[Finding], budget: Budget, final: bool
) -> None:
    def look(cases: Sequence[Evidence], first: int, size: int) -> tuple[DropState, int]:
        allowance = budget.for_drop(size)
        if final:
            depth = max((len(case.here) for case in cases), default=first)
            tables = tabulate(cases, depth)
            dropped = _fall(tables) and drop_chance(tables) <= allowance
            return "dropped" if dropped else "clear", depth
        return _drop_state(cases, first, allowance)

    samples = [_independent(cases) for _, cases in suites]
    for (rules, cases), sample, finding in zip(suites, samples, findings, strict=True):
        finding.drop, finding.depth = look(sample, rules.trials, len(cases))
    if len(suites) < 2 or any(finding.drop == "dropped" for finding in findings):
        return
    everything = [case for sample in samples for case in sample]
    state, depth = look(everything, min(rules.trials for rules, _ in suites), budget.cases)
    for sample, finding in zip(samples, findings, strict=True):
        wanted = state == "open" and _behind(sample, depth + 1)
        if wanted or (state in ("dropped", "outage") and _fall(tabulate(sample, depth))):
            finding.drop, finding.depth, finding.pooled = state, depth, True


def _fall(tables: Tables) -> RateChange | None:
    """Null unless the pass rate is lower here. The test weighs cases unequally, so by itself it
    could call a net gain a drop."""
    change = rate_change(tables)
    return change if change and change.head < change.base - 1e-9 else None


def _drop_state(cases: Sequence[Evidence], first: int, allowance: float) -> tuple[DropState, int]:
    """Go through the rounds so far. Gives the state, and the depth of the last whole round."""
    looks = _looks(first, allowance)
    last = max(looks)
    for depth, level in looks.items():
        if depth > first and _behind(cases, depth):
            return "open", depth - 1
        tables = tabulate(cases, depth)
        if not (change := _fall(tables)):
            return "clear", depth
        if (chance := drop_chance(tables)) <= level:
            return "dropped", depth
        if change.low > -NEGLIGIBLE_DROP:
            return "clear", depth
        # To earn another round, the evidence must keep pace with the trials spent. Only graded
        # trials count, so that an outage cannot clear a suite.
        graded = sum(table.trials * count for table, count in tables.items()) / change.cases
        if chance > looks[last] ** (graded / last):
            return "clear", depth
    return "outage", last


def joins_round(case: Evidence, depth: int) -> bool:
    return len(case.here) < depth and not case.halted and case.here[-1] != "u"


def _behind(cases: Sequence[Evidence], depth: int) -> bool:
    return any(joins_round(case, depth) for case in cases)


def can_show_drop(rules: Rules, cases: Sequence[Evidence], budget: Budget) -> bool:
    """Whether the suite's test would fire if every trial here failed."""
    depth, level = _looks(rules.trials, budget.for_drop(len(cases))).popitem()
    worst = Counter(
        Table(each.base_passes, each.base_trials, 0, depth) for each in _independent(cases)
    )
    return drop_chance(worst) <= level
