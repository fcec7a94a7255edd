"""The `regression` policy: from the evidence so far to more trials or a decision.

`decide` keeps no state, so asking for trials and reaching the verdict cannot disagree.
docs/policies.md derives the boundaries.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from fairgate.gate.chance import Table, Tables, drop_chance, rate_change, streak_chance
from fairgate.model.evals import Rules

CASE_SHARE = 0.2
"""Of `false_alarm`, for single cases. It can be small: a longer streak costs only broken cases."""
ROUNDS = 5
"""The most trials of every case that the search for a drop across a suite takes."""
LONGEST_STREAK = 40
TRIES = 3
"""For a case with nothing to compare against. As many ungraded trials in a row are an outage."""
NEGLIGIBLE_DROP = 0.02
"""Once the interval rules out a drop of this size, no further round is bought."""
FOLLOWED_WHEN_RED = 10
"""Once the run fails anyway, suspects are followed up only until this many cases are named."""

Stop = Literal["outage", "max_runs", "already_failed"]
"""Why a question was left open."""
CaseState = Literal["clear", "broken", "unproven", "open"] | Stop
"""`unproven`: it does not pass, and the baseline can neither blame nor excuse that."""
DropState = Literal["clear", "dropped", "open"] | Stop


@dataclass(slots=True)
class Evidence:
    """What is known of one case. Trials are letters: `p`, `f`, or `u` for ungraded."""

    base_passes: int
    base_trials: int
    here: str
    """Every trial here, judged by the assertions that the baseline has graded too."""
    fresh: str = ""
    """The same trials by the other required assertions. Empty when there are none."""
    halted: bool = False
    """It or its session timed out, was cancelled or could not start: it is not run again."""
    session: str | None = None


@dataclass(slots=True)
class Finding:
    """What was decided for one suite."""

    suspects: dict[int, CaseState] = field(default_factory=dict)
    """The cases that are not clear, by index."""
    drop: DropState = "clear"
    pooled: bool = False
    """`drop` comes from all the suites taken together."""
    depth: int = 1
    """How many of each case's trials were run whatever their outcome, and so make a fair sample."""
    wanted: list[int] = field(default_factory=list)
    """A case's index for each trial to run next."""


Suite = tuple[Rules, Sequence[Evidence]]


@dataclass(frozen=True, slots=True)
class Budget:
    """`false_alarm`, shared out so that the parts add up to it."""

    false_alarm: float
    cases: int
    suites: int

    @classmethod
    def of(cls, suites: Sequence[Suite], false_alarm: float) -> "Budget":
        return cls(false_alarm, sum(len(cases) for _, cases in suites), len(suites))

    @property
    def per_case(self) -> float:
        return self.false_alarm * CASE_SHARE / self.cases

    def for_drop(self, cases: int) -> float:
        """Several suites are also tested as one, which takes half."""
        share = cases / self.cases / min(self.suites, 2)
        return self.false_alarm * (1 - CASE_SHARE) * share


def decide(
    suites: Sequence[Suite], false_alarm: float, *, failed: bool = False, final: bool = False
) -> list[Finding]:
    """Weigh all of a run's `regression` suites.

    `failed` says that something else already blocks. `final` is for a recording, whose trials
    were all planned beforehand and are weighed at once.
    """
    budget = Budget.of(suites, false_alarm)
    findings = [Finding(_suspects(cases, budget.per_case)) for _, cases in suites]
    _look_for_drops(suites, findings, budget, final)
    broken = sum(state == "broken" for each in findings for state in each.suspects.values())
    if failed or broken or any(each.drop == "dropped" for each in findings):
        _wind_down(suites, findings, FOLLOWED_WHEN_RED - broken)
    if not final:
        purses = [_Purse(*suite, each) for suite, each in zip(suites, findings, strict=True)]
        for purse in purses:
            purse.follow_suspects(budget.per_case)
        # Suspects are cheap and may settle the run, so whole rounds wait for them.
        if not any(each.wanted for each in findings):
            for purse in purses:
                purse.buy_round()
    return findings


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


def _suspects(cases: Sequence[Evidence], allowance: float) -> dict[int, CaseState]:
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


def _look_for_drops(
    suites: Sequence[Suite], findings: Sequence[Finding], budget: Budget, final: bool
) -> None:
    def look(cases: Sequence[Evidence], first: int, size: int) -> tuple[DropState, int]:
        allowance = budget.for_drop(size)
        if final:
            depth = max((len(case.here) for case in cases), default=first)
            return "dropped" if drop_chance(tabulate(cases, depth)) <= allowance else "clear", depth
        return _drop_state(cases, first, allowance)

    samples = [_independent(cases) for _, cases in suites]
    for (rules, cases), sample, finding in zip(suites, samples, findings, strict=True):
        finding.drop, finding.depth = look(sample, rules.trials, len(cases))
    if len(suites) < 2 or any(finding.drop == "dropped" for finding in findings):
        return
    everything = [case for sample in samples for case in sample]
    state, depth = look(everything, min(rules.trials for rules, _ in suites), budget.cases)
    for sample, finding in zip(samples, findings, strict=True):
        if state == "open" and _behind(sample, depth + 1):
            finding.drop, finding.depth, finding.pooled = state, depth, True
        elif state in ("dropped", "outage"):
            change = rate_change(tabulate(sample, depth))
            if change and change.head < change.base:
                finding.drop, finding.depth, finding.pooled = state, depth, True


def _drop_state(cases: Sequence[Evidence], first: int, allowance: float) -> tuple[DropState, int]:
    """Go through the rounds so far. Gives the state, and the depth of the last whole round."""
    looks = _looks(first, allowance)
    for depth, level in looks.items():
        if depth > first and _behind(cases, depth):
            return "open", depth - 1
        tables = tabulate(cases, depth)
        chance, change = drop_chance(tables), rate_change(tables)
        if chance <= level:
            return "dropped", depth
        if not change or change.low > -NEGLIGIBLE_DROP:
            return "clear", depth
        # To earn another round, the evidence must keep pace with the trials spent. Only graded
        # trials count, so that an outage cannot clear a suite.
        graded = sum(table.trials * count for table, count in tables.items()) / change.cases
        if chance > allowance ** (graded / max(looks)):
            return "clear", depth
    return "outage" if graded < depth else "clear", depth


def _joins_round(case: Evidence, depth: int) -> bool:
    return len(case.here) < depth and not case.halted and case.here[-1] != "u"


def _behind(cases: Sequence[Evidence], depth: int) -> bool:
    return any(_joins_round(case, depth) for case in cases)


def can_show_drop(rules: Rules, cases: Sequence[Evidence], budget: Budget) -> bool:
    """Whether the suite's test would fire if every trial here failed."""
    depth, level = _looks(rules.trials, budget.for_drop(len(cases))).popitem()
    worst = Counter(
        Table(each.base_passes, each.base_trials, 0, depth) for each in _independent(cases)
    )
    return drop_chance(worst) <= level


def _wind_down(suites: Sequence[Suite], findings: Sequence[Finding], places: int) -> None:
    """The run fails whatever comes: buy no more rounds, and follow only the likeliest suspects."""
    queue = []
    for (_, cases), finding in zip(suites, findings, strict=True):
        if finding.drop == "open":
            finding.drop = "already_failed"
        queue += [
            (cases[index].base_passes / (cases[index].base_trials + 1), finding, index)
            for index, state in finding.suspects.items()
            if state == "open"
        ]
    queue.sort(key=lambda entry: -entry[0])
    for _, finding, index in queue[max(places, 0) :]:
        finding.suspects[index] = "already_failed"


class _Purse:
    """Turns a suite's open questions into trials, within `max_runs`."""

    def __init__(self, rules: Rules, cases: Sequence[Evidence], finding: Finding) -> None:
        self._cases = cases
        self._finding = finding
        self._left = most_runs(rules, len(cases)) - sum([len(case.here) for case in cases])
        self._sessions = defaultdict(list)
        for index, case in enumerate(cases):
            if case.session is not None:
                self._sessions[case.session].append(index)

    def _company(self, index: int) -> list[int]:
        session = self._cases[index].session
        return [index] if session is None else self._sessions[session]

    def follow_suspects(self, allowance: float) -> None:
        suspects, asked = self._finding.suspects, set()
        for index, state in suspects.items():
            case, company = self._cases[index], self._company(index)
            if state != "open" or company[0] in asked:
                continue
            if case.halted or "u" * TRIES in (case.here[-TRIES:], case.fresh[-TRIES:]):
                suspects[index] = "outage"
            elif times := min(_stride(case, allowance), max(self._left, 0) // len(company)):
                asked.add(company[0])
                self._finding.wanted += company * times
                self._left -= len(company) * times
            else:
                suspects[index] = "max_runs"

    def buy_round(self) -> None:
        finding = self._finding
        if finding.drop != "open":
            return
        leaders = {
            self._company(index)[0]
            for index, case in enumerate(self._cases)
            if case.base_trials and _joins_round(case, finding.depth + 1)
        }
        wanted = sorted(index for leader in leaders for index in self._company(leader))
        if len(wanted) <= self._left:
            finding.wanted = wanted
        else:
            finding.drop = "max_runs"


def _stride(case: Evidence, allowance: float) -> int:
    """One trial at a time while a pass is likely, then several, to save waiting."""
    needed = streak_needed(case.base_passes, case.base_trials, allowance)
    if needed and len(case.here) > TRIES and not case.here.strip("f"):
        return min(len(case.here), needed - len(case.here))
    return 1


def most_runs(rules: Rules, cases: int) -> int:
    """`max_runs`. The default leaves room for every round, and for the longest streak."""
    return rules.max_runs or (max(ROUNDS, rules.trials) + 1) * cases + LONGEST_STREAK


@dataclass(frozen=True, slots=True)
class PlannedRuns:
    """A suite's agent runs: the first three for a pull request."""

    least: int
    typical: int
    """On average, for an unchanged agent that varies as much as the benchmark's do."""
    most: int
    merge: int


def planned_runs(rules: Rules, cases: int) -> PlannedRuns:
    least = rules.trials * cases
    if rules.policy == "strict":
        return PlannedRuns(least, least, least, least)
    most = max(least, most_runs(rules, cases))
    typical = min(most, least + round(0.4 * cases / rules.trials))
    return PlannedRuns(least, typical, most, rules.baseline_trials * cases)
