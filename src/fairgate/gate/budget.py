"""What a run may spend: its risk of a false alarm, and its agent runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fairgate.gate.aligning import AlignedCase, AlignedSuite
from fairgate.gate.statistics import LONGEST_STREAK
from fairgate.model.evals import Rules

ROUNDS = 5
"""The most trials of every case that the search for a drop takes."""
_CASE_SHARE = 0.2
"""Of `false_alarm`, for single cases. It can be small: a longer streak costs only broken cases."""


@dataclass(frozen=True, slots=True)
class Risk:
    """`false_alarm`, shared out so that the parts add up to it."""

    false_alarm: float
    cases: int
    suites: int

    @property
    def per_case(self) -> float:
        return self.false_alarm * _CASE_SHARE / self.cases

    def for_drop(self, cases: int) -> float:
        """Several suites are also tested as one, which takes half."""
        share = cases / self.cases / min(self.suites, 2)
        return self.false_alarm * (1 - _CASE_SHARE) * share


class Request(NamedTuple):
    """One more run of a case, named by its suite's index and its own."""

    suite: int
    case: int
    kind: Literal["trial", "pair", "tape"] = "trial"


class RunBudget:
    """Collects the runs to make next, within each suite's `max_runs`.

    A session runs whole, even across suites: a case without its history could fail for that alone.
    """

    def __init__(self, suites: Sequence[AlignedSuite]) -> None:
        self._left = [
            most_runs(suite.rules, len(suite.cases))
            - sum([len(each.case.trials) for each in suite.cases])
            for suite in suites
        ]
        self._asked: Counter[Request] = Counter()
        self._sessions = defaultdict(list)
        for suite in suites:
            for each in suite.cases:
                if each.case.session is not None:
                    self._sessions[each.case.session].append(each)

    @property
    def requests(self) -> list[Request]:
        return list(self._asked.elements())

    def ask(self, each: AlignedCase, times: int, reserve: int) -> bool:
        """Ask for these trials, or those left, and set `reserve` aside. False if none is left."""
        if self._asked[Request(*each.position)]:
            return True
        suite, cost = each.position[0], self._cost([each])
        if self._left[suite] < cost:
            return False
        self._add(each, min(times, self._left[suite] // cost))
        self._left[suite] -= cost * reserve
        return True

    def ask_round(self, cases: Sequence[AlignedCase]) -> bool:
        """Ask for one trial of each of a suite's cases, or for none."""
        if cases and self._cost(cases) > self._left[cases[0].position[0]]:
            return False
        for each in cases:
            self._add(each, 1)
        return True

    def _session(self, each: AlignedCase) -> list[AlignedCase]:
        return [each] if each.case.session is None else self._sessions[each.case.session]

    def _cost(self, cases: Iterable[AlignedCase]) -> int:
        return len(
            {
                other.position
                for each in cases
                for other in self._session(each)
                if other.position[0] == each.position[0]
            }
        )

    def _add(self, each: AlignedCase, times: int) -> None:
        depth = len(each.case.trials) + times
        for other in self._session(each):
            request = Request(*other.position)
            self._asked[request] = max(self._asked[request], depth - len(other.case.trials))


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
    return PlannedRuns(least, typical, most, max(rules.baseline_trials * cases, least))
