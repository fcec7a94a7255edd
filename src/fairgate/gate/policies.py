"""The two policies, for a whole run: from the trials so far to more runs, or to a decision.

`decide` keeps no state, so asking for runs and reaching the verdict cannot disagree.
docs/policies.md derives the boundaries.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from fairgate.gate import control
from fairgate.gate.accepting import accepted_rate, with_accepted
from fairgate.gate.aligning import AlignedCase, AlignedSuite, outcome_of, outcomes_of
from fairgate.gate.budget import ROUNDS, TRIES, Request, Risk, RunBudget, keeps_window
from fairgate.gate.control import Faulted, Score, Standing
from fairgate.gate.measures import check_requirements, tabulate
from fairgate.gate.statistics import Table, Tables, drop_chance, rate_change, winnings
from fairgate.gate.suspects import (
    Suspect,
    find_suspects,
    judge,
    judge_by_baseline,
    judge_strictly,
    needs_pairs,
)
from fairgate.model.evals import Accepted
from fairgate.model.report import RateChange, Requirement

FOLLOWED = 10
"""Once the run fails anyway, suspects are followed up only until this many cases are named."""
NEGLIGIBLE_DROP = 0.02
"""Once the interval rules out a drop of this size, no further round is run."""
SUSPICION = 2
"""How many times its part of `false_alarm` a look may risk, where pairs have the last word."""
_PART_OF_A_DROP = 0.2
"""The risk in naming a case, where the run is red for a confirmed drop."""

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
"""`suspected` waits for pairs, which may have `cleared` it. `open` waits for another round."""


@dataclass(slots=True)
class Decision:
    """What was decided for one suite."""

    suite: AlignedSuite
    standing: Standing
    planned: int | None
    """How many of each case's trials were run whatever happened. Null when all of them were."""
    risk: Risk | None = None
    """Null under `strict`, and without a usable baseline: no drop is then looked for."""
    requirements: list[Requirement] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    faulted: list[Faulted] = field(default_factory=list)
    drop: DropState = "clear"
    sample: Sequence[AlignedCase] = ()
    """The cases that `drop` goes by."""
    depth: int = 1
    """How many of each case's trials were run whatever their outcome, and so make a fair sample."""
    pooled: bool = False
    """`drop` comes from several suites taken together."""
    score: Score | None = None
    """Of the pairs that were run for `drop`."""
    accepted: Accepted | None = None
    """The entry that covers its pass rate."""

    @property
    def is_red(self) -> bool:
        # A lower pass rate or score may yet turn out to be the base's too.
        waits = self.standing.excuses and self.drop in ("open", "suspected")
        return (
            self.drop == "dropped"
            or any(each.state == "broken" for each in self.suspects)
            or any(each.blamed for each in self.faulted)
            or any(each.blocks and not waits for each in self.requirements)
        )


def decide(
    suites: Sequence[AlignedSuite], false_alarm: float, *, recording: bool = False
) -> tuple[list[Decision], list[Request]]:
    """A recording's trials are weighed as they are, with no control."""
    decisions = [_begin(suite, suites, recording) for suite in suites]
    varying = [each for each in decisions if each.suite.rules.policy == "regression"]
    compared = [each for each in varying if each.suite.usable and each.suite.cases]
    cases = sum(_live_cases(each.suite) for each in compared)
    risk = Risk(false_alarm, cases, len(compared), any(each.standing.runs for each in decisions))
    for each in compared:
        each.risk = risk
    for each in decisions:
        _find_suspects(each, risk)
    pair_risk = risk.per_suspect(_bets(decisions))
    _judge_suspects(decisions, pair_risk)
    for each in decisions:
        _set_aside(each)
        each.accepted = accepted_rate(each.suite, each.planned)
        found = check_requirements(each.suite, each.planned)
        each.requirements = [with_accepted(one, each.suite, each.accepted) for one in found]
    _look_for_drops(compared, risk, recording)
    if recording:
        return decisions, []

    budget = RunBudget(suites)
    if faulted := [one for each in decisions for one in each.faulted]:
        control.settle_faults(faulted, pair_risk, budget)
    # The cheapest way to a verdict comes first: a drop that is plain already, then single cases,
    # and only then more rounds.
    if _settle_drop(
        [each for each in compared if each.drop == "suspected"], decisions, pair_risk, budget
    ):
        return decisions, budget.requests
    _judge_suspects([each for each in decisions if each.drop == "dropped"], _PART_OF_A_DROP)
    if any(each.is_red for each in decisions):
        _stop_early(decisions)
    _ask_for_suspects(decisions, budget)
    for each in () if budget.requests else compared:
        if each.drop == "open":
            behind = [case for case in each.sample if _joins_round(case, each.depth + 1)]
            each.drop = "open" if budget.ask_round(behind) else "max_runs"
    return decisions, budget.requests


def _begin(suite: AlignedSuite, suites: Sequence[AlignedSuite], recording: bool) -> Decision:
    rules, given = suite.rules, suite.suite.control
    all_planned = rules.policy == "strict" or (recording and not keeps_window(rules, given))
    standing = (
        Standing(False, False, given.reason) if recording else control.standing_of(suite, suites)
    )
    return Decision(suite, standing, None if all_planned else rules.trials)


def _live_cases(suite: AlignedSuite) -> int:
    return sum([1 for each in suite.cases if each.live or each.replay == "worse"])


def _find_suspects(decision: Decision, risk: Risk) -> None:
    suite, standing = decision.suite, decision.standing
    strict = suite.rules.policy == "strict"
    for each in suite.cases:
        if each.failed:
            if suspect := judge_strictly(each, strict, standing):
                decision.suspects.append(suspect)
            if not strict and (suite.usable or standing.runs):
                decision.suspects += find_suspects(each, suite, risk, standing.runs)
        if (standing.runs or each.pairs) and each.unanswered and (faulted := Faulted.of(each)):
            decision.faulted.append(faulted)


def _bets(decisions: Sequence[Decision]) -> int:
    """How many questions go to pairs. The pull request's own trials alone decide that."""
    bets = int(any(each.faulted for each in decisions))
    for each in decisions:
        if each.standing.runs:
            bets += sum(one.source != "strict" and needs_pairs(one) for one in each.suspects)
    return max(bets + any(map(_edits_may_hide_a_drop, decisions)), 1)


def _edits_may_hide_a_drop(decision: Decision) -> bool:
    blames_only = decision.risk and decision.standing.runs and not decision.standing.excuses
    return bool(blames_only) and any(each.edited for each in decision.suite.cases)


def _judge_suspects(decisions: Sequence[Decision], risk: float) -> None:
    for each in decisions:
        for suspect in each.suspects:
            if suspect.source != "strict" and suspect.state == "open":
                judge(suspect, each.standing, risk)


def _set_aside(decision: Decision) -> None:
    """What the base suffers too is no result of the pull request's."""
    blocked = {one.case.position for one in decision.suspects if one.state == "broken"}
    changed = {}
    for one in decision.suspects:
        each = one.case
        if each.position in blocked:
            continue
        if one.state == "environment":
            changed[each.position] = replace(each, outcome="ungraded", shared=(), added=())
        elif one.live_decides and each.live and each.position not in changed:
            outcome = outcome_of(outcomes_of(each.live), decision.suite.rules.policy)
            changed[each.position] = replace(each, outcome=outcome, failed=outcome == "fail")
    if changed:
        cases = [changed.get(each.position, each) for each in decision.suite.cases]
        decision.suite = replace(decision.suite, cases=cases)


def _stop_early(decisions: Sequence[Decision]) -> None:
    """The run fails whatever comes: run no more rounds, and follow only the likeliest suspects."""
    for each in decisions:
        if each.drop == "open":
            each.drop = "already_failed"
    suspects = [one for each in decisions for one in each.suspects]
    named = {
        one.case.position
        for one in suspects
        if one.state == "broken" and (one.source != "strict" or (one.score and one.score.pairs))
    }
    for one in _likeliest_first(suspects):
        if len(named) < FOLLOWED or one.case.position in named:
            named.add(one.case.position)
        else:
            one.settle("broken" if one.source == "strict" else "already_failed")


def _likeliest_first(suspects: Sequence[Suspect]) -> list[Suspect]:
    waiting = [one for one in suspects if one.state == "open"]
    return sorted(waiting, key=lambda one: one.priority, reverse=True)


def _ask_for_suspects(decisions: Sequence[Decision], budget: RunBudget) -> None:
    suspects = [one for each in decisions for one in each.suspects]
    waiting = _likeliest_first(suspects)
    for one in waiting:
        own = decisions[one.case.position[0]]
        kind, _, in_all = one.wanted or ("trial", 0, 0)
        if kind == "pair" and not budget.affords(one.case, kind, in_all):
            # With no room for pairs the baseline decides, unless those so far show it to be stale.
            scores = [other.score for other in own.suspects if other.score]
            if not own.standing.excuses or all(each.neither <= each.base_only for each in scores):
                judge_by_baseline(one)
    # Re-runs clear most suspects, so the base is not checked out until they are done.
    again = [one for one in waiting if one.wanted and one.wanted[0] == "trial"]
    for one in again:
        _ask(one, decisions, budget)
    if any(one.state == "open" for one in again):
        return
    # A few at a time, since one that is confirmed settles the run, and more as they fail to be.
    places = FOLLOWED + sum(one.state != "open" for one in suspects)
    for one in [one for one in waiting if one.state == "open"][:places]:
        _ask(one, decisions, budget)
    if not budget.requests and any(one.state == "open" for one in waiting):
        _ask_for_suspects(decisions, budget)


def _ask(suspect: Suspect, decisions: Sequence[Decision], budget: RunBudget) -> None:
    if suspect.wanted:
        asked = budget.ask(suspect.case, *suspect.wanted)
    else:
        asked = _ask_for_witnesses([decisions[suspect.case.position[0]]], budget)
    if not asked:
        suspect.settle("broken" if suspect.source == "strict" else "max_runs")


def _ask_for_witnesses(decisions: Sequence[Decision], budget: RunBudget) -> bool:
    asked = [budget.ask(*wanted) for each in decisions for wanted in each.standing.wanted]
    return any(asked)


def _settle_drop(
    suspected: Sequence[Decision],
    decisions: Sequence[Decision],
    pair_risk: float,
    budget: RunBudget,
) -> bool:
    """One bet covers every suspected suite. Returns whether it asked for more pairs."""
    if not suspected or not (risk := suspected[0].risk):
        return False
    level = pair_risk
    if all(each.standing.excuses for each in suspected):
        excusing = [each for each in decisions if each.risk and each.standing.excuses]
        level = risk.for_drop(sum(_live_cases(each.suite) for each in excusing))
    # A single broken case is no drop of its suite.
    broken = {
        one.case.position for each in suspected for one in each.suspects if one.state == "broken"
    }
    left_out = broken if len(broken) == 1 else ()
    samples = [
        [case for case in each.sample if case.position not in left_out] for each in suspected
    ]
    cases = [case for sample in samples for case in sample]
    red = any(each.is_red for each in decisions)
    of_cases = [control.drop_scores(sample) for sample in samples]
    change = rate_change(tabulate(cases, max(each.depth for each in suspected)))
    fall, flat = (
        change.base - change.head if change else 0,
        [one for own in of_cases for one in own],
    )
    result = (
        control.settle_drop(cases, flat, fall, level, None if red else budget)
        if cases
        else "cleared"
    )
    scores = [control.total(own) for own in of_cases]
    for each, score in zip(suspected, scores, strict=True):
        each.score = score
    if result == "open" and not red:
        return True
    if result == "dropped":
        won = [winnings(score.base_only, score.head_only, control.DROPPED) for score in scores]
        for each, own in zip(suspected, won, strict=True):
            each.drop = "dropped" if own >= min(max(won), TRIES) else "cleared"
        return False
    if result != "cleared":
        for each in suspected:
            each.drop = "already_failed" if result == "open" else result
        if result != "open" and not control.base_fell_too(cases):
            # The control could not finish, and has excused nothing.
            retried = [replace(each, sample=_independent(each.suite.cases)) for each in suspected]
            _look(retried, risk)
            for each, other in zip(suspected, retried, strict=True):
                each.drop = "dropped" if other.drop == "dropped" else each.drop
        return False
    excusing = [each for each in suspected if each.standing.excuses]
    if not red and _ask_for_witnesses(excusing, budget):
        return True
    fell = control.base_fell_too(cases)
    for each in suspected:
        each.drop = "cleared"
        if fell and each.standing.excuses and not each.standing.wanted:
            each.drop = "environment"
            each.requirements = [_in_environment(one, each) for one in each.requirements]
    return False


def _in_environment(requirement: Requirement, decision: Decision) -> Requirement:
    """A limit that the baseline met, and that the base commit would now miss too."""
    least, change = decision.suite.rules.min_pass_rate, rate_change(tabulate(decision.sample, 1))
    met = change and least is not None and change.base >= least
    if requirement.blocks and (
        requirement.name == "max_score_drop" or (requirement.name == "min_pass_rate" and met)
    ):
        feedback = f"{requirement.feedback}, but the base commit has fallen too"
        return replace(requirement, outcome="ungraded", feedback=feedback, cause="environment")
    return requirement


def _look_for_drops(decisions: Sequence[Decision], risk: Risk, recording: bool) -> None:
    """Where a control can excuse, the baseline raises a suspicion. Elsewhere it decides."""
    deciding = [each for each in decisions if not each.standing.excuses]
    for each in deciding:
        each.sample = _independent(each.suite.cases)
    _look(deciding, risk, recording=recording)
    suspecting = [
        each
        for each in decisions
        if each.standing.excuses or (each.drop == "clear" and _edits_may_hide_a_drop(each))
    ]
    for each in suspecting:
        cleared = {
            one.case.position
            for one in each.suspects
            if one.state == "clear" and one.score and one.score.head_passes and not one.on_tape
        }
        # Their first trials have been answered by pairs, which still count in the bet.
        each.sample = [
            replace(case, shared=()) if case.position in cleared else case
            for case in _independent([_across_edits(case) for case in each.suite.cases])
        ]
    _look(suspecting, risk, suspicion=SUSPICION)
    for each in decisions:
        if each.accepted and each.drop != "clear":
            each.drop = "accepted"


def _across_edits(each: AlignedCase) -> AlignedCase:
    """Unlike trials prove nothing, but they are reason enough to run pairs."""
    if each.added and each.before.trials:
        return replace(each, base=each.before, shared=outcomes_of(each.live))
    return each


def _look(
    decisions: Sequence[Decision], risk: Risk, *, recording: bool = False, suspicion: float = 0
) -> None:
    """At each suite after each whole round of trials, and then at all of them as one."""

    def look(group: Sequence[Decision]) -> tuple[DropState, int]:
        cases = [case for each in group for case in each.sample]
        first = min(each.suite.rules.trials for each in group)
        level = risk.for_look(sum(_live_cases(each.suite) for each in group))
        if not recording:
            return _drop_state(cases, first, level, suspicion)
        deepest = max((len(case.shared) for case in cases), default=first)
        depth = min(each.planned or deepest for each in group)
        tables = tabulate(cases, depth)
        return "dropped" if _fall(tables) and drop_chance(tables) <= level else "clear", depth

    for each in decisions:
        each.drop, each.depth = look([each])
    if len(decisions) < 2 or any(each.drop == "dropped" for each in decisions):
        return
    state, depth = look(decisions)
    if state == "open" and any(each.drop == "suspected" for each in decisions):
        return
    for each in decisions:
        wanted = state == "open" and _behind(each.sample, depth + 1)
        fell = state not in ("clear", "open") and _fall(tabulate(each.sample, depth))
        if (wanted or fell) and each.drop != "suspected":
            each.drop, each.depth, each.pooled = state, depth, True


def _independent(cases: Sequence[AlignedCase]) -> list[AlignedCase]:
    """Cases of one session tend to fail together, so only its last one counts."""
    compared = [each for each in cases if each.base.trials and each.shared]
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


def _drop_state(
    cases: Sequence[AlignedCase], first: int, risk: float, suspicion: float
) -> tuple[DropState, int]:
    """Go through the rounds so far. Gives the state, and the depth of the last whole round."""
    looks = _looks(first, risk)
    last = max(looks)
    for depth, level in looks.items():
        if depth > first and _behind(cases, depth):
            return "open", depth - 1
        tables = tabulate(cases, depth)
        if not (change := _fall(tables)):
            return "clear", depth
        if (chance := drop_chance(tables)) <= (suspicion * risk or level):
            return "suspected" if suspicion else "dropped", depth
        if change.low > -NEGLIGIBLE_DROP:
            return "clear", depth
        # To earn another round, the evidence must keep pace with the trials spent. Only graded
        # trials count, so that an outage cannot clear a suite.
        graded = sum(table.trials * count for table, count in tables.items()) / change.cases
        if chance > looks[last] ** (graded / last):
            return "clear", depth
    return "outage", last


def _joins_round(case: AlignedCase, depth: int) -> bool:
    return 0 < len(case.shared) < depth and not case.stopped and case.shared[-1] != "ungraded"


def _behind(cases: Sequence[AlignedCase], depth: int) -> bool:
    return any(_joins_round(case, depth) for case in cases)


def can_show_drop(suite: AlignedSuite, risk: Risk) -> bool:
    """Whether the suite's test would fire if every trial here failed."""
    depth, level = _looks(suite.rules.trials, risk.for_look(_live_cases(suite))).popitem()
    worst = Counter([Table(*each.base, 0, depth) for each in _independent(suite.cases)])
    return any(each.replayed for each in suite.cases) or drop_chance(worst) <= level
