"""The two policies, for a whole run: from the trials so far to more runs, or to a decision.

`decide` keeps no state, so asking for runs and reaching the verdict cannot disagree.
docs/policies.md derives the boundaries.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from fairgate.gate import control, drops
from fairgate.gate.accepting import accepted_rate, with_accepted
from fairgate.gate.aligning import AlignedCase, AlignedSuite, outcome_of, outcomes_of
from fairgate.gate.budget import Risk, RunBudget, RunRequest, keeps_window
from fairgate.gate.control import ControlState, PairCounts
from fairgate.gate.drops import DropState
from fairgate.gate.faulted import Faulted, settle_faults
from fairgate.gate.measures import tabulate
from fairgate.gate.requirements import check_requirements
from fairgate.gate.statistics import Tally, plainly_lower, rate_change, tally, winnings
from fairgate.gate.suspects import (
    FAILURES_BEFORE_PAIRS,
    Suspect,
    find_suspects,
    needs_pairs,
    settle_by_baseline,
    settle_strictly,
    settle_suspect,
)
from fairgate.model.evals import Accepted
from fairgate.model.report import Requirement

MOST_FOLLOWED_UP = 10
"""Once the run fails anyway, suspects are followed up only until this many cases are named."""
_PART_OF_A_DROP = 0.2
"""The risk in naming a case, where the run is red for a confirmed drop."""
_SHARES_THE_DROP = 3
"""The winnings on a suite's own pairs that name it, in a drop of several."""


@dataclass(slots=True)
class Decision:
    """What was decided for one suite."""

    suite: AlignedSuite
    control_state: ControlState
    planned: int | None
    """How many of each case's trials were run whatever happened. Null when all of them were."""
    live: int
    """How many of its cases do not just replay."""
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
    counts: PairCounts | None = None
    """Of the pairs that were run for `drop`."""
    accepted: Accepted | None = None
    """The entry that covers its pass rate."""

    @property
    def is_red(self) -> bool:
        # A lower pass rate or score may yet turn out to be the base's too.
        waits = self.control_state.excuses and self.drop in ("open", "suspected")
        return (
            self.drop == "dropped"
            or any(each.state == "broken" for each in self.suspects)
            or any(each.blamed for each in self.faulted)
            or any(each.blocks and not waits for each in self.requirements)
        )


def decide(
    suites: Sequence[AlignedSuite], false_alarm: float, *, recording: bool = False
) -> tuple[list[Decision], list[RunRequest]]:
    """A recording's trials are weighed as they are, with no control."""
    decisions = [_begin(suite, suites, recording) for suite in suites]
    varying = [each for each in decisions if each.suite.rules.policy == "regression"]
    compared = [each for each in varying if each.suite.usable and each.suite.cases]
    any_control = any(each.control_state.runs for each in decisions)
    risk = Risk(false_alarm, _live_cases(compared), len(compared), any_control)
    for each in compared:
        each.risk = risk
    for each in decisions:
        _find_suspects(each, risk)
    pair_risk = risk.per_suspect(_count_bets(decisions))
    _settle_suspects(decisions, pair_risk)
    for each in decisions:
        _leave_out_excused(each)
        each.accepted = accepted_rate(each.suite, each.planned)
        found = check_requirements(each.suite, each.planned)
        each.requirements = [with_accepted(one, each.suite, each.accepted) for one in found]
    _look_for_drops(compared, risk, recording)
    if recording:
        return decisions, []

    budget = RunBudget(suites)
    if faulted := [one for each in decisions for one in each.faulted]:
        settle_faults(faulted, pair_risk, budget)
    # The cheapest way to a verdict comes first: a drop that is plain already, then single cases,
    # and only then more rounds.
    _settle_drop(decisions, risk, pair_risk, budget)
    if any(each.drop == "suspected" for each in decisions):
        return decisions, budget.requests
    _settle_suspects([each for each in decisions if each.drop == "dropped"], _PART_OF_A_DROP)
    if any(each.is_red for each in decisions):
        _stop_early(decisions)
    _ask_for_suspects(decisions, budget)
    if not budget.requests:
        _ask_for_fixes([each for each in compared if each.is_red], budget)
    for each in () if budget.requests else compared:
        if each.drop == "open":
            behind = drops.behind(each.sample, each.depth + 1)
            each.drop = "open" if budget.ask_round(behind) else "max_runs"
    return decisions, budget.requests


def _begin(suite: AlignedSuite, suites: Sequence[AlignedSuite], recording: bool) -> Decision:
    rules, given = suite.rules, suite.suite.control
    all_planned = rules.policy == "strict" or (recording and not keeps_window(rules, given))
    control_state = (
        ControlState(False, False, given.reason)
        if recording
        else control.control_state_of(suite, suites)
    )
    live = sum([1 for each in suite.cases if each.live])
    return Decision(suite, control_state, None if all_planned else rules.trials, live)


def _live_cases(decisions: Iterable[Decision]) -> int:
    return sum(each.live for each in decisions)


def _find_suspects(decision: Decision, risk: Risk) -> None:
    suite, control_state = decision.suite, decision.control_state
    strict = suite.rules.policy == "strict"
    for each in suite.cases:
        if each.failed:
            if suspect := settle_strictly(each, strict, control_state):
                decision.suspects.append(suspect)
            if not strict and (suite.usable or control_state.runs):
                decision.suspects += find_suspects(each, suite, risk, control_state.runs)
        if control_state.runs and each.unanswered and (faulted := Faulted.of(each)):
            decision.faulted.append(faulted)


def _count_bets(decisions: Sequence[Decision]) -> int:
    """How many questions go to pairs. The pull request's own trials alone decide that."""
    bets = int(any(each.faulted for each in decisions))
    for each in decisions:
        if each.control_state.runs:
            bets += sum(one.source != "strict" and needs_pairs(one) for one in each.suspects)
    return max(bets + any(map(_edits_may_hide_a_drop, decisions)), 1)


def _edits_may_hide_a_drop(decision: Decision) -> bool:
    blames_only = (
        decision.risk and decision.control_state.runs and not decision.control_state.excuses
    )
    return bool(blames_only) and any(each.edited for each in decision.suite.cases)


def _settle_suspects(decisions: Sequence[Decision], risk: float) -> None:
    for each in decisions:
        for suspect in each.suspects:
            if suspect.source != "strict" and suspect.state == "open":
                settle_suspect(suspect, each.control_state, risk)


def _leave_out_excused(decision: Decision) -> None:
    """A failure that the base shares is not counted against the pull request."""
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
        if one.state == "broken" and (one.source != "strict" or (one.counts and one.counts.pairs))
    }
    for one in _likeliest_first(suspects):
        if len(named) < MOST_FOLLOWED_UP:
            named.add(one.case.position)
        else:
            one.settle("broken" if one.source == "strict" else "already_failed")


def _likeliest_first(suspects: Sequence[Suspect]) -> list[Suspect]:
    waiting = [one for one in suspects if one.state == "open"]
    return sorted(waiting, key=lambda one: one.priority, reverse=True)


def _ask_for_suspects(decisions: Sequence[Decision], budget: RunBudget) -> None:
    suspects = [one for each in decisions for one in each.suspects]
    waiting = _likeliest_first(suspects)
    for each in decisions:
        # With no room for pairs the baseline decides, unless those so far show it to be stale.
        all_counts = [one.counts for one in each.suspects if one.counts]
        stale = each.control_state.excuses and any(
            counts.neither > counts.base_only for counts in all_counts
        )
        for one in () if stale else each.suspects:
            if (
                one.wanted
                and one.wanted[0] == "pair"
                and not budget.affords(one.case, "pair", one.wanted[2])
            ):
                settle_by_baseline(one)
    # Re-runs clear most suspects, so the base is not checked out until they are done.
    again = [one for one in waiting if one.wanted and one.wanted[0] == "trial"]
    for one in again:
        _ask(one, decisions, budget)
    if any(one.state == "open" for one in again):
        return
    # A few at a time, since one that is confirmed settles the run, and more as they fail to be.
    places = MOST_FOLLOWED_UP + sum(one.state != "open" for one in suspects)
    for one in [one for one in waiting if one.state == "open"][:places]:
        _ask(one, decisions, budget)
    if not budget.requests and any(one.state == "open" for one in waiting):
        _ask_for_suspects(decisions, budget)


def _ask_for_fixes(decisions: Sequence[Decision], budget: RunBudget) -> None:
    """A red report shows the whole trade, and where cases vary, one pass is not yet a fix."""
    candidates = [
        case
        for each in decisions
        if not each.suite.is_steady
        for case in each.suite.cases
        if case.shared[:1] == ("pass",) and case.base.never_passed and not case.edited
    ]
    for case in candidates[: 2 * MOST_FOLLOWED_UP]:
        here, best = tally(case.shared), Tally(FAILURES_BEFORE_PAIRS, FAILURES_BEFORE_PAIRS)
        unshown = plainly_lower(case.base, best) and not plainly_lower(case.base, here)
        if unshown and here.passes == len(case.shared) and not case.stopped:
            budget.ask(case, "trial", min(here.passes, FAILURES_BEFORE_PAIRS - here.passes))


def _ask(suspect: Suspect, decisions: Sequence[Decision], budget: RunBudget) -> None:
    if suspect.wanted:
        asked = budget.ask(suspect.case, *suspect.wanted)
    else:
        asked = _ask_for_steady_cases([decisions[suspect.case.position[0]]], budget)
    if not asked:
        suspect.settle("broken" if suspect.source == "strict" else "max_runs")


def _ask_for_steady_cases(decisions: Sequence[Decision], budget: RunBudget) -> bool:
    asked = [budget.ask(*wanted) for each in decisions for wanted in each.control_state.wanted]
    return any(asked)


def _settle_drop(
    decisions: Sequence[Decision], risk: Risk, pair_risk: float, budget: RunBudget
) -> None:
    """One bet covers every suspected suite."""
    if not (suspected := [each for each in decisions if each.drop == "suspected"]):
        return
    level = pair_risk
    if all(each.control_state.excuses for each in suspected):
        level = risk.for_drop(
            _live_cases(each for each in decisions if each.risk and each.control_state.excuses)
        )
    broken = {
        one.case.position for each in suspected for one in each.suspects if one.state == "broken"
    }
    for each in suspected:
        if len(broken) == 1:  # A single broken case is no drop of its suite.
            each.sample = [case for case in each.sample if case.position not in broken]
        each.counts = drops.count_live_pairs(each.sample)
    cases = [case for each in suspected for case in each.sample]
    depth, red = max(each.depth for each in suspected), any(each.is_red for each in decisions)
    state = drops.look_at_pairs(cases, depth, level, None if red else budget)
    excusing = [each for each in suspected if each.control_state.excuses]
    if state == "cleared" and not red and _ask_for_steady_cases(excusing, budget):
        state = "suspected"
    for each in suspected:
        each.drop = state
    if state == "dropped":
        won = [winnings(*(each.counts or PairCounts())[:2], drops.DROPPED) for each in suspected]
        for each, own in zip(suspected, won, strict=True):
            each.drop = "dropped" if own >= min(max(won), _SHARES_THE_DROP) else "cleared"
    elif state == "cleared" and drops.base_fell_too(cases):
        for each in excusing:
            if not each.control_state.wanted:
                each.drop = "environment"
                each.requirements = [_in_environment(one, each) for one in each.requirements]
    elif state in ("outage", "max_runs") and not drops.base_fell_too(cases):
        # The control could not finish and has excused nothing, so the baseline decides.
        again = [replace(each, sample=drops.independent(each.suite.cases)) for each in suspected]
        _look(again, risk, "decide")
        for each, other in zip(suspected, again, strict=True):
            each.drop = "dropped" if other.drop == "dropped" else state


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
    deciding = [each for each in decisions if not each.control_state.excuses]
    for each in deciding:
        each.sample = drops.independent(each.suite.cases)
    _look(deciding, risk, "record" if recording else "decide")
    suspecting = [
        each
        for each in decisions
        if each.control_state.excuses or (each.drop == "clear" and _edits_may_hide_a_drop(each))
    ]
    for each in suspecting:
        # A case that has since passed every pair is left out. Its pairs still count in the bet.
        recovered = {one.case.position for one in each.suspects if one.recovered}
        cases = drops.for_suspicion(each.suite.cases)
        each.sample = [
            replace(one, shared=()) if one.position in recovered else one for one in cases
        ]
    _look(suspecting, risk, "suspect")
    for each in decisions:
        if each.accepted and each.drop != "clear":
            each.drop = "accepted"


def _look(
    decisions: Sequence[Decision], risk: Risk, purpose: Literal["decide", "suspect", "record"]
) -> None:
    """At each suite after each whole round of trials, and then at all of them as one."""

    def look(group: Sequence[Decision]) -> tuple[DropState, int]:
        cases = [case for each in group for case in each.sample]
        first, level = (
            min(each.suite.rules.trials for each in group),
            risk.for_look(_live_cases(group)),
        )
        if purpose != "record":
            return drops.look_at_rounds(cases, first, level, purpose == "suspect")
        deepest = max((len(case.shared) for case in cases), default=first)
        depth = min(each.planned or deepest for each in group)
        return drops.look_once(cases, depth, level), depth

    for each in decisions:
        each.drop, each.depth = look([each])
    if len(decisions) < 2 or any(each.drop == "dropped" for each in decisions):
        return
    state, depth = look(decisions)
    if state == "open" and any(each.drop == "suspected" for each in decisions):
        return
    for each in decisions:
        wanted = state == "open" and drops.behind(each.sample, depth + 1)
        fell = state not in ("clear", "open") and drops.fall(each.sample, depth)
        if (wanted or fell) and each.drop != "suspected":
            each.drop, each.depth, each.pooled = state, depth, True
