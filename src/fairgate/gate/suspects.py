"""The two policies, for one case: whether its failures block, and what to run to find out."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from fairgate.gate.aligning import (
    AlignedCase,
    AlignedSuite,
    assertion_before,
    failed_assertions,
    outcome_by,
    outcome_of,
    outcomes_of,
)
from fairgate.gate.budget import TRIES, Risk, RunKind
from fairgate.gate.control import (
    BASE_FAILURES,
    ControlState,
    PairCounts,
    count_pairs_by,
    fails_alike,
    live_pairs,
    tape_pairs,
)
from fairgate.gate.statistics import NO_TRIALS, Outcomes, Tally, streak_needed, tally
from fairgate.model.results import Trial

FAILURES_BEFORE_PAIRS = 5
"""Failures in a row that make a reliable case worth checking out the base for."""

State = Literal[
    "clear", "broken", "environment", "unproven", "open", "outage", "max_runs", "already_failed"
]
"""`unproven`: it does not pass, and nothing can blame or excuse that. The last three say why a
question was left open."""


@dataclass(slots=True)
class Suspect:
    """Assertions of a case that fail here, and might not on the base."""

    case: AlignedCase
    fingerprints: Collection[str] | None
    """Null is the case as a whole."""
    base: Tally = NO_TRIALS
    here: Outcomes = ()
    streak: int | None = None
    """How many failures would show against the baseline that it broke."""
    source: Literal["live", "tape", "strict"] = "live"
    state: State = "open"
    wanted: tuple[RunKind, int, int] | None = None
    """While it is open: what to run, how often now, and how often in all. Null when it waits for
    the base to be shown to work."""
    counts: PairCounts | None = None
    on_tape: bool = False
    live_decides: bool = False
    """The base failed on the tape too, so the replayed trial is set aside."""

    @property
    def priority(self) -> tuple[int, float]:
        """The better a case did on the base, the more its failures say."""
        base = self.base if self.base.trials else self.case.before
        return self.counts.base_only if self.counts else 0, base.passes / (base.trials + 1)

    @property
    def recovered(self) -> bool:
        seen = self.counts
        return bool(
            seen and not self.on_tape and self.base.reliable and seen.head_passes == seen.pairs > 0
        )

    def settle(self, state: State) -> None:
        self.state, self.wanted = state, None

    def ask(self, kind: RunKind, now: int, in_all: int = 0) -> None:
        self.state, self.wanted = "open", (kind, now, in_all)


def strict_failures(trials: Sequence[Trial], everything: bool) -> set[str]:
    """The fingerprints of failed assertions that are never excused as noise."""
    return {
        each.fingerprint
        for trial in trials
        if trial.outcome == "fail"
        for each in trial.assertions
        if each.required and each.outcome == "fail" and (everything or each.strict)
    }


def settle_strictly(
    each: AlignedCase, everything: bool, control_state: ControlState
) -> Suspect | None:
    """A failure blocks, unless the base fails what its baseline passed, three times in three."""
    if not (failed := strict_failures(each.trials, everything)):
        return None
    suspect = Suspect(each, failed, each.base, source="strict", state="broken")
    if not control_state.runs:
        return suspect
    if each.replay == "worse" and strict_failures(each.trials[:1], everything):
        taped, _ = tape_pairs(each)
        suspect.counts, suspect.on_tape = count_pairs_by(taped, failed), True
        if not each.pairs:
            suspect.ask("tape", 1)
            return suspect
        if (
            not suspect.counts.neither
            or suspect.counts.base_passes
            or not _may_excuse(each, control_state)
        ):
            return suspect
        if control_state.wanted:
            suspect.settle("open")
            return suspect
        suspect.live_decides = True
        if not each.live:
            suspect.ask("trial", 1)
            return suspect
        if not (failed := strict_failures(each.live, everything)):
            suspect.settle("clear")
            return suspect
        suspect.fingerprints, suspect.state = failed, "broken"
    pairs = live_pairs(each)
    suspect.counts, suspect.on_tape = count_pairs_by(pairs, failed), False
    if not control_state.excuses or not all(
        assertion_before(each.recorded, one).always_passed for one in failed
    ):
        return suspect
    graded = [one.base for one in pairs if one.base.outcome != "ungraded"]
    if any(not failed <= failed_assertions(trial) for trial in graded):
        return suspect
    if len(graded) >= TRIES:
        if _may_excuse(each, control_state):
            suspect.settle("open" if control_state.wanted else "environment")
    elif len(pairs) - len(graded) < TRIES:
        suspect.ask("pair", TRIES - len(graded) if graded else 1)
    return suspect


def _may_excuse(each: AlignedCase, control_state: ControlState) -> bool:
    return control_state.excuses and fails_alike(each, control_state)


def find_suspects(
    each: AlignedCase, suite: AlignedSuite, risk: Risk, control: bool
) -> Iterator[Suspect]:
    """Under `regression`: what has never passed here, and did not fail often on the base."""
    if each.replay == "worse" and each.trials[0].outcome == "fail":
        tape = each.recorded.tape if each.recorded else None
        known = tape.failed if tape and tape.outcome == "fail" else ()
        if worse := failed_assertions(each.trials[0]).difference(known):
            yield Suspect(each, worse, each.base, source="tape")
    outcomes = outcomes_of(each.live)
    if "pass" in outcomes or "fail" not in outcomes:
        return
    base = each.base if suite.usable else NO_TRIALS
    whole = base.reliable and tally(each.shared).never_passed
    streak = streak_needed(base, risk.per_case) if whole else None
    alone = []
    for fingerprint in (
        sorted(failed_assertions(each.live[outcomes.index("fail")])) if control or not whole else ()
    ):
        before = assertion_before(each.recorded, fingerprint) if suite.usable else NO_TRIALS
        if before.reliable or (control and not before.trials):
            here = tuple([outcome_by(trial, [fingerprint]) for trial in each.live])
            if tally(here).never_passed:
                listed = len(each.recorded.assertions) + 1 if each.recorded else 1
                own = streak_needed(before, risk.per_assertion(listed))
                if whole and before.trials and here == each.shared:
                    own = min(filter(None, (own, streak)), default=None)
                alone.append(Suspect(each, [fingerprint], before, here, own))
    yield from alone
    if whole and not any(one.base.trials and one.here == each.shared for one in alone):
        yield Suspect(each, None, base, each.shared, streak)
    added = each.added if suite.usable else outcomes
    if tally(added).never_passed and all(one.base.trials for one in alone):
        yield Suspect(each, None, NO_TRIALS, added)


def needs_pairs(suspect: Suspect) -> bool:
    """Whether the pull request's own re-runs leave it for the base to settle."""
    if suspect.source == "tape":
        return True
    reliable = suspect.base.reliable or suspect.case.before.reliable
    enough = (
        min(suspect.streak or FAILURES_BEFORE_PAIRS, FAILURES_BEFORE_PAIRS) if reliable else TRIES
    )
    return suspect.here.count("fail") >= enough


def settle_suspect(suspect: Suspect, control_state: ControlState, risk: float) -> None:
    """Under `regression`: the base settles a suspect if it can, and otherwise the baseline."""
    each = suspect.case
    if suspect.source == "tape":
        return _settle_on_tape(suspect, control_state, risk)
    if not control_state.runs:
        return settle_by_baseline(suspect)
    if not needs_pairs(suspect):
        return _run_again(
            suspect, 1 if len(suspect.here) < TRIES else FAILURES_BEFORE_PAIRS - len(suspect.here)
        )
    suspect.counts = seen = count_pairs_by(live_pairs(each), suspect.fingerprints)
    # Few pairs will do where the base's failures excuse nothing.
    passed_before = suspect.base.reliable or each.before.reliable
    decided_anyway = not control_state.excuses and suspect.streak
    enough = BASE_FAILURES if passed_before and not decided_anyway else TRIES
    base_fails = seen.neither >= enough + 3 * seen.base_only
    if not (needed := seen.pairs_to_blame(risk)):
        suspect.settle("broken")
    elif seen.head_passes and (4 * seen.head_passes > seen.base_only or base_fails):
        suspect.settle("clear")
    elif base_fails and suspect.base.trials and _may_excuse(each, control_state):
        suspect.settle("open" if control_state.wanted else "environment")
    elif base_fails or seen.is_outage or each.stopped:
        settle_by_baseline(suspect)
    else:
        suspect.ask("pair", min(needed, max(TRIES, seen.base_only)), needed)
    return None


def _settle_on_tape(suspect: Suspect, control_state: ControlState, risk: float) -> None:
    """The same replies on both sides. Any doubt sends the case live."""
    taped, all_whole = tape_pairs(suspect.case)
    suspect.counts, suspect.on_tape = (seen := count_pairs_by(taped, suspect.fingerprints)), True
    if not (needed := seen.pairs_to_blame(risk)):
        suspect.settle("broken")
    elif (
        control_state.runs
        and all_whole
        and seen.base_only == len(taped)
        and not suspect.case.stopped
    ):
        suspect.ask("tape", needed if taped else 1)
    elif outcome_of(outcomes_of(suspect.case.live)) != "ungraded":
        suspect.settle("clear")
    else:
        suspect.here = outcomes_of(suspect.case.live)
        _run_again(suspect, 1)


def settle_by_baseline(suspect: Suspect) -> None:
    failures = suspect.here.count("fail")
    if not suspect.streak and suspect.base.trials > suspect.base.passes:
        suspect.settle("clear")
    elif failures >= (suspect.streak or TRIES):
        suspect.settle("broken" if suspect.streak else "unproven")
    elif suspect.streak and TRIES <= failures == len(suspect.here):
        # A pass is now unlikely, so several run at once.
        rest = suspect.streak - failures
        _run_again(suspect, min(failures - TRIES + 1, rest), rest)
    else:
        _run_again(suspect, 1)


def _run_again(suspect: Suspect, now: int, in_all: int = 0) -> None:
    if suspect.case.stopped or suspect.here[-TRIES:] == ("ungraded",) * TRIES:
        suspect.settle("outage")
    else:
        suspect.ask("trial", max(now, 1), in_all)
