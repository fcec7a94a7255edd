"""What a run may spend: its risk of a false alarm, and its agent runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple

from fairgate.gate.aligning import AlignedCase, AlignedSuite, on_tape
from fairgate.gate.statistics import LONGEST_STREAK
from fairgate.model.evals import Rules
from fairgate.model.results import Control

ROUNDS = 5
"""The most trials of every case that the search for a drop takes."""
TRIES = 3
"""For a case with nothing to compare against. As many ungraded trials in a row are an outage."""

NO_CONTROL = Control()

RunKind = Literal["trial", "pair", "tape"]


@dataclass(frozen=True, slots=True)
class Risk:
    """`false_alarm`, shared out so that the parts add up to it.

    Streaks can do with a small part, since a longer one costs only broken cases.
    """

    false_alarm: float
    cases: int
    """The live cases of the `regression` suites that have a baseline."""
    suites: int
    control: bool = False

    @property
    def per_case(self) -> float:
        """For a streak of failures of the case as a whole."""
        return self.false_alarm * (0.04 if self.control else 0.19) / max(self.cases, 1)

    def per_assertion(self, assertions: int) -> float:
        return self.false_alarm * 0.01 / max(self.cases, 1) / assertions

    def per_suspect(self, suspects: int) -> float:
        """For the pairs that settle one. With no baseline to weigh, they have it all."""
        return self.false_alarm * (0.25 if self.suites else 1) / suspects

    def for_drop(self, cases: int) -> float:
        return self.false_alarm * (0.7 if self.control else 0.8) * cases / max(self.cases, 1)

    def for_look(self, cases: int) -> float:
        """Several suites are also tested as one, which takes half."""
        return self.for_drop(cases) / min(self.suites, 2)


class RunRequest(NamedTuple):
    """One more run of a case, named by its suite's index and its own.

    A `trial` is live, of the pull request. A `pair` is a live trial of each side. A `tape` is a
    trial of each side on the tape of the case's first trial.
    """

    suite: int
    case: int
    kind: RunKind = "trial"


class RunBudget:
    """Collects the runs to make next, within each suite's `max_runs`.

    A session runs whole, even across suites: a case without its history could fail for that alone.
    """

    def __init__(self, suites: Sequence[AlignedSuite], *, limited: bool = True) -> None:
        self._left = [_runs_left(suite) if limited else inf for suite in suites]
        self._asked: Counter[RunRequest] = Counter()
        self._sessions = defaultdict(list)
        for suite in suites:
            for each in suite.cases:
                if each.case.session is not None:
                    self._sessions[each.case.session].append(each)

    @property
    def requests(self) -> list[RunRequest]:
        return list(self._asked.elements())

    def affords(self, each: AlignedCase, kind: RunKind, times: int) -> bool:
        return times * self._cost([each], kind) <= self._left[each.position[0]]

    def ask(self, each: AlignedCase, kind: RunKind, times: int, reserve: int = 0) -> bool:
        """Ask for these runs, or for as many as are left. False if none is.

        `reserve` is how many it takes to settle the case. They are set aside, since a small
        `max_runs` that is spread over many suspects would settle none of them.
        """
        if self._asked[RunRequest(*each.position, kind)]:
            return True
        while times and not self.affords(each, kind, times):
            times -= 1
        if times:
            self._add(each, kind, times)
            self._left[each.position[0]] -= self._cost([each], kind) * max(reserve, times)
        return times > 0

    def ask_round(self, cases: Sequence[AlignedCase]) -> bool:
        """Ask for one trial of each of a suite's cases, or for none."""
        if cases and self._cost(cases, "trial") > self._left[cases[0].position[0]]:
            return False
        for each in cases:
            self._add(each, "trial", 1)
        return True

    def _session(self, each: AlignedCase) -> list[AlignedCase]:
        return [each] if each.case.session is None else self._sessions[each.case.session]

    def _cost(self, cases: Iterable[AlignedCase], kind: RunKind) -> int:
        own = {
            other.position
            for each in cases
            for other in self._session(each)
            if other.position[0] == each.position[0]
        }
        return len(own) * {"trial": 1, "pair": 2, "tape": 0}[kind]

    def _add(self, each: AlignedCase, kind: RunKind, times: int) -> None:
        for other in self._session(each):
            behind = len(each.trials) - len(other.trials) if kind == "trial" else 0
            request = RunRequest(*other.position, kind)
            self._asked[request] = max(self._asked[request], times + behind)


def _runs_left(suite: AlignedSuite) -> float:
    """Replays cost nothing, and do not count."""
    if suite.rules.policy == "strict":
        return inf
    spent = sum([len(each.live) for each in suite.cases])
    spent += 2 * sum([not on_tape(one) for each in suite.cases if each.pairs for one in each.pairs])
    return most_runs(suite.rules, len(suite.cases), suite.suite.control) - spent


def most_pairs(cases: int) -> int:
    """For a suspected drop. A small one, or one in unsteady cases, takes many pairs to show."""
    return 2 * max(300, cases)


def most_runs(rules: Rules, cases: int, control: Control = NO_CONTROL) -> int:
    """`max_runs`. The default leaves room for every round, the longest streak and the pairs."""
    pairs = most_pairs(cases) if control.runs else 0
    return rules.max_runs or (max(ROUNDS, rules.trials) + 1) * cases + LONGEST_STREAK + 2 * pairs


def window_size(rules: Rules) -> int:
    """How many trials of a case a baseline holds."""
    return rules.trials if rules.policy == "strict" else max(rules.baseline_trials, rules.trials)


def keeps_window(rules: Rules, control: Control) -> bool:
    """Whether a merge adds to the earlier trials, which is safe where they only raise suspicions.

    `max_score_drop` goes by the baseline alone, so that must be all of one commit.
    """
    return rules.policy == "regression" and control.excuses and rules.max_score_drop is None


@dataclass(frozen=True, slots=True)
class PlannedRuns:
    """A suite's agent runs with nothing replayed: the first three for a pull request."""

    least: int
    typical: int
    """On average, for an unchanged agent that varies as much as the benchmark's do."""
    most: int
    merge: int
    """On average, once there is a baseline."""


def planned_runs(rules: Rules, cases: int, control: Control = NO_CONTROL) -> PlannedRuns:
    """Under `strict`, the pairs that follow a failure are left out."""
    least = rules.trials * cases
    if rules.policy == "strict":
        return PlannedRuns(least, least, least, least)
    most = max(least, most_runs(rules, cases, control))
    typical = min(most, least + round(0.4 * cases / rules.trials))
    merge = window_size(rules) * cases
    if keeps_window(rules, control):
        merge = min(merge, least + round(0.15 * cases / rules.trials))
    return PlannedRuns(least, typical, most, merge)
