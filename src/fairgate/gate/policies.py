"""The two policies: from the trials so far to more trials, or to a decision.

`decide` keeps no state, so asking for trials and reaching the verdict cannot disagree.
docs/policies.md derives the boundaries.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fairgate.gate.aligning import AlignedCase, AlignedSuite
from fairgate.gate.budget import ROUNDS, Request, Risk, RunBudget
from fairgate.gate.measures import check_requirements, tabulate
from fairgate.gate.statistics import Table, Tables, drop_chance, rate_change, streak_needed, tally
from fairgate.model.report import RateChange, Requirement
from fairgate.model.results import CaseTrials

TRIES = 3
"""For a case with nothing to compare against. As many ungraded trials in a row are an outage."""
FOLLOWED_WHEN_RED = 10
"""Once the run fails anyway, suspects are followed up only until this many cases are named."""
NEGLIGIBLE_DROP = 0.02
"""Once the interval rules out a drop of this size, no further round is run."""

Stop = Literal["outage", "max_runs", "already_failed"]
"""Why a question was left open."""
CaseState = Literal["clear", "broken", "unproven", "open"] | Stop
"""`unproven`: it does not pass, and the baseline can neither blame nor excuse that."""
DropState = Literal["clear", "dropped", "open"] | Stop


@dataclass(slots=True)
class Decision:
    """What was decided for one suite."""

    suite: AlignedSuite
    planned: int | None
    """How many of each case's trials were run whatever happened. Null when all of them were."""
    requirements: list[Requirement]
    risk: Risk | None = None
    """Null under `strict`, and without a usable baseline. The rest is then left as it is."""
    suspects: dict[int, CaseState] = field(default_factory=dict)
    """The cases that are not clear, by index."""
    drop: DropState = "clear"
    pooled: bool = False
    """`drop` comes from all the suites taken together."""
    depth: int = 1
    """How many of each case's trials were run whatever their outcome, and so make a fair sample."""


def decide(
    suites: Sequence[AlignedSuite], false_alarm: float, *, recording: bool = False
) -> tuple[list[Decision], list[Request]]:
    """A recording's trials were all planned beforehand, and are weighed at once."""
    decisions = []
    for suite in suites:
        planned = None if recording or suite.rules.policy == "strict" else suite.rules.trials
        decisions.append(Decision(suite, planned, check_requirements(suite, planned)))
    varying = [
        each
        for each in decisions
        if each.suite.rules.policy == "regression" and each.suite.usable and each.suite.cases
    ]
    if not varying:
        return decisions, []
    risk = Risk(false_alarm, sum(len(each.suite.cases) for each in varying), len(varying))
    for each in varying:
        each.risk, each.suspects = risk, _find_suspects(each.suite.cases, risk.per_case)
    _look_for_drops(varying, risk, recording)
    broken = sum(state == "broken" for each in varying for state in each.suspects.values())
    if broken or any(each.drop == "dropped" or _fails_outright(each) for each in decisions):
        _stop_early(varying, FOLLOWED_WHEN_RED - broken)
    if recording:
        return decisions, []
    budget = RunBudget(suites)
    for each in varying:
        _ask_for_suspects(each, risk.per_case, budget)
    # Suspects are cheap and may settle the run, so whole rounds wait for them.
    for each in () if budget.requests else varying:
        cases = [case for case in each.suite.cases if case.base.trials]
        behind = [case for case in cases if _joins_round(case, each.depth + 1)]
        if each.drop == "open" and not budget.ask_round(behind):
            each.drop = "max_runs"
    return decisions, budget.requests


def strict_failures(case: CaseTrials) -> set[str]:
    """The fingerprints of failed assertions that are never excused as noise."""
    return {
        each.fingerprint
        for trial in case.trials
        if trial.outcome == "fail"
        for each in trial.assertions
        if each.strict and each.required and each.outcome == "fail"
    }


def _fails_outright(decision: Decision) -> bool:
    strict = decision.suite.rules.policy == "strict"
    return any(each.outcome == "fail" for each in decision.requirements) or any(
        "fail" in each.outcomes and (strict or strict_failures(each.case))
        for each in decision.suite.cases
    )


def _stop_early(decisions: Sequence[Decision], places: int) -> None:
    """The run fails whatever comes: run no more rounds, and follow only the likeliest suspects."""
    queue = []
    for each in decisions:
        if each.drop == "open":
            each.drop = "already_failed"
        queue += [(each, index) for index, state in each.suspects.items() if state == "open"]
    queue.sort(key=lambda entry: -_suspicion(entry[0].suite.cases[entry[1]]))
    for each, index in queue[max(places, 0) :]:
        each.suspects[index] = "already_failed"


def _find_suspects(cases: Sequence[AlignedCase], risk: float) -> dict[int, CaseState]:
    return {
        index: state
        for index, case in enumerate(cases)
        if (case.added or "pass" not in case.shared) and (state := _state(case, risk)) != "clear"
    }


def _state(case: AlignedCase, risk: float) -> CaseState:
    """Whether one case broke: it used to pass, and now fails time after time."""
    here, added = tally(case.shared), tally(case.added)
    if here.never_passed and case.base.passes:
        if needed := streak_needed(case.base, risk):
            return "broken" if here.trials >= needed else "open"
        if case.base.always_passed:
            return "unproven" if here.trials >= TRIES else "open"
    if added.never_passed:
        return "unproven" if added.trials >= TRIES else "open"
    return "clear"


def _suspicion(case: AlignedCase) -> float:
    """Orders suspects: the better a case did on the base, the more its failures say."""
    return case.base.passes / (case.base.trials + 1)


def _ask_for_suspects(decision: Decision, risk: float, budget: RunBudget) -> None:
    cases, suspects = decision.suite.cases, decision.suspects
    waiting = [index for index, state in suspects.items() if state == "open"]
    for index in sorted(waiting, key=lambda index: -_suspicion(cases[index])):
        case, now, rest = cases[index], 1, 1
        needed, failures = streak_needed(case.base, risk), case.shared.count("fail")
        if needed and TRIES <= failures == len(case.shared):
            # A pass is now unlikely, so several run at once. The rest are set aside, since a
            # small `max_runs` that is spread over many suspects would settle none of them.
            rest = needed - failures
            now = min(failures - TRIES + 1, rest)
        if case.stopped or ("ungraded",) * TRIES in (case.shared[-TRIES:], case.added[-TRIES:]):
            suspects[index] = "outage"
        elif not budget.ask(case, now, rest):
            suspects[index] = "max_runs"


def _look_for_drops(decisions: Sequence[Decision], risk: Risk, recording: bool) -> None:
    """Whether a suite's pass rate fell, looked at after each whole round of trials."""

    def look(cases: Sequence[AlignedCase], first: int, size: int) -> tuple[DropState, int]:
        if not recording:
            return _drop_state(cases, first, risk.for_drop(size))
        depth = max((len(case.shared) for case in cases), default=first)
        tables = tabulate(cases, depth)
        dropped = _fall(tables) and drop_chance(tables) <= risk.for_drop(size)
        return "dropped" if dropped else "clear", depth

    samples = [_independent(each.suite.cases) for each in decisions]
    for each, sample in zip(decisions, samples, strict=True):
        each.drop, each.depth = look(sample, each.suite.rules.trials, len(each.suite.cases))
    if len(decisions) < 2 or any(each.drop == "dropped" for each in decisions):
        return
    everything = [case for sample in samples for case in sample]
    state, depth = look(everything, min(each.suite.rules.trials for each in decisions), risk.cases)
    for each, sample in zip(decisions, samples, strict=True):
        wanted = state == "open" and _behind(sample, depth + 1)
        if wanted or (state in ("dropped", "outage") and _fall(tabulate(sample, depth))):
            each.drop, each.depth, each.pooled = state, depth, True


def _independent(cases: Sequence[AlignedCase]) -> list[AlignedCase]:
    """Cases of one session tend to fail together, so only its last one counts."""
    compared = [each for each in cases if each.base.trials]
    sessions = {each.case.session: each for each in compared if each.case.session is not None}
    return [each for each in compared if each.case.session is None] + list(sessions.values())


def _looks(first: int, risk: float) -> dict[int, float]:
    """Each depth at which a suite is tested, with its part of the risk."""
    depths = range(first, max(first, ROUNDS) + 1)
    return {depth: risk * depth**2 / sum(each**2 for each in depths) for depth in depths}


def _fall(tables: Tables) -> RateChange | None:
    """Null unless the pass rate is lower here. The test weighs cases unequally, so by itself it
    could call a net gain a drop."""
    change = rate_change(tables)
    return change if change and change.head < change.base - 1e-9 else None


def _drop_state(cases: Sequence[AlignedCase], first: int, risk: float) -> tuple[DropState, int]:
    """Go through the rounds so far. Gives the state, and the depth of the last whole round."""
    looks = _looks(first, risk)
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


def _joins_round(case: AlignedCase, depth: int) -> bool:
    return len(case.shared) < depth and not case.stopped and case.shared[-1] != "ungraded"


def _behind(cases: Sequence[AlignedCase], depth: int) -> bool:
    return any(_joins_round(case, depth) for case in cases)


def can_show_drop(suite: AlignedSuite, risk: Risk) -> bool:
    """Whether the suite's test would fire if every trial here failed."""
    depth, level = _looks(suite.rules.trials, risk.for_drop(len(suite.cases))).popitem()
    worst = Counter(Table(*each.base, 0, depth) for each in _independent(suite.cases))
    return drop_chance(worst) <= level
