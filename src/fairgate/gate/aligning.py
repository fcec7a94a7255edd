"""Put each case beside its counterpart, so that only like is compared with like."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from fairgate.gate.statistics import NO_TRIALS, Outcomes, Tally, tally
from fairgate.model.evals import Accepted, Policy, Rules
from fairgate.model.record import Record, RecordedCase, RecordedSuite, RecordedTape
from fairgate.model.report import Replayed
from fairgate.model.results import (
    COMPLETED,
    CaseTrials,
    Outcome,
    Pair,
    SuiteTrials,
    Trial,
    deciding_assertion,
)

Item = TypeVar("Item")
Key = Callable[[Any], Hashable]


def match_up(old: Sequence[Item], new: Sequence[Any], keys: Iterable[Key]) -> list[Item | None]:
    """For each new item, an old one with an equal key, trying the keys in turn. One to one."""
    partners: list[Item | None] = [None] * len(new)
    free, single = dict(enumerate(old)), list(range(len(new)))
    for key in keys:
        if not free or not single:
            break
        waiting = defaultdict(list)
        for index in reversed(free):
            waiting[key(free[index])].append(index)
        for index in single:
            if candidates := waiting.get(key(new[index])):
                partners[index] = free.pop(candidates.pop())
        single = [index for index in single if partners[index] is None]
    return partners


def named_cases(suites: Iterable[SuiteTrials | RecordedSuite]) -> list[tuple[str, Any]]:
    """Every case, after the name of its suite."""
    return [(suite.name, case) for suite in suites for case in suite.cases]


def _assertions(case: Any) -> frozenset[str]:
    parts = case.trials if isinstance(case, CaseTrials) else [case]
    return frozenset(each.fingerprint for part in parts for each in part.assertions) - {COMPLETED}


SAME_CASE: Sequence[Key] = (
    lambda each: (each[1].fingerprint, each[0], each[1].id),
    lambda each: (each[1].fingerprint, each[0], _assertions(each[1])),
    lambda each: (each[1].fingerprint, each[1].id, _assertions(each[1])),
    lambda each: (each[1].fingerprint, _assertions(each[1])),
    lambda each: (each[1].fingerprint, each[1].id),
    lambda each: (each[1].fingerprint, each[0]),
    lambda each: each[1].fingerprint,
)
"""Keys of `named_cases`. Many cases may share a fingerprint, so the closest likeness is first."""

SAME_OR_EDITED_CASE: Sequence[Key] = (*SAME_CASE, lambda each: (each[0], each[1].id))


def outcomes_of(trials: Iterable[Trial]) -> Outcomes:
    return tuple([trial.outcome for trial in trials])


def outcome_of(trials: Outcomes, policy: Policy = "regression") -> Outcome:
    """One failure decides a case. Under `strict`, so does one ungraded trial."""
    if "fail" in trials:
        return "fail"
    incomplete = policy == "strict" and "ungraded" in trials
    return "ungraded" if incomplete or "pass" not in trials else "pass"


def raised(trial: Trial) -> bool:
    """Whether the agent's own error failed it, which leaves the other assertions out."""
    return trial.outcome == "fail" and any(
        each.fingerprint == COMPLETED and each.outcome == "fail" for each in trial.assertions
    )


def completed_before(recorded: RecordedCase) -> Outcomes:
    """The outcomes of `completed`, which is stored only where it failed."""
    for old in recorded.assertions:
        if old.fingerprint == COMPLETED:
            return old.trials
    return tuple(["ungraded" if each == "ungraded" else "pass" for each in recorded.trials])


def assertion_before(recorded: RecordedCase | None, fingerprint: str) -> Tally:
    if recorded and fingerprint == COMPLETED:
        return tally(completed_before(recorded))
    for old in recorded.assertions if recorded else ():
        if old.fingerprint == fingerprint:
            return tally(old.trials)
    return NO_TRIALS


def outcome_by(trial: Trial, fingerprints: Collection[str] | None) -> Outcome:
    """By these assertions alone. Null stands for all the required ones."""
    if fingerprints is None:
        return trial.outcome
    found = [each.outcome for each in trial.assertions if each.fingerprint in fingerprints]
    return _combined(found) if found else "ungraded"


def required_here(trials: Sequence[Trial]) -> set[str] | None:
    """The fingerprints of a case's required assertions. Only a run that the agent finished lists
    them all, so without one they are unknown."""
    for trial in trials:
        found = {each.fingerprint: each.outcome for each in trial.assertions if each.required}
        if found.pop(COMPLETED, None) == "pass":
            return set(found)
    return None


def required_before(recorded: RecordedCase) -> set[str] | None:
    """The same, for a recorded case."""
    found = {old.fingerprint: old for old in recorded.assertions if old.required}
    completed = found.pop(COMPLETED, None)
    finished = "pass" in completed.trials if completed else found or "pass" in recorded.trials
    return set(found) if finished else None


def failed_assertions(trial: Trial) -> set[str]:
    """The fingerprints of the required assertions that it failed."""
    return {
        each.fingerprint for each in trial.assertions if each.required and each.outcome == "fail"
    }


def is_unchanged(trial: Trial) -> bool:
    """Whether it replayed whole and ended as recorded."""
    replay = trial.run.replay
    return bool(replay and replay.whole and replay.recorded_outcome == trial.outcome)


def on_tape(pair: Pair) -> bool:
    return bool(pair.base.run.replay or pair.head.run.replay)


@dataclass(slots=True)
class AlignedCase:
    case: CaseTrials
    position: tuple[int, int]
    """Its suite's index, and its own."""
    outcome: Outcome
    trials: Sequence[Trial]
    """As the policies see them: an accepted failure is advisory."""
    live: Sequence[Trial]
    """Those that are new samples: all but one that replayed the baseline's tape whole."""
    shared: Outcomes
    """Of the live trials, by the required assertions that the baseline has graded too."""
    added: Outcomes
    """The same trials, by the other required assertions. Empty when there are none."""
    pairs: Sequence[Pair] = ()
    failed: bool = False
    """A trial failed, and not only in what is accepted."""
    base: Tally = NO_TRIALS
    """The baseline's trials, by the shared assertions."""
    before: Tally = NO_TRIALS
    """The baseline's trials as they ended, even if the case was edited since."""
    recorded: RecordedCase | None = None
    """Null unless the baseline has a case with this fingerprint."""
    edited: bool = False
    """The case, or the set of its required assertions, differs from the baseline's."""
    incomplete: bool = False
    """A required assertion was graded in no trial, even if another one failed."""
    stopped: bool = False
    """It or its session timed out, was cancelled or could not start: it is not run again."""
    unanswered: bool = False
    """One of the pull request's trials is ungraded, in a pair or by itself."""
    replay: Replayed | None = None
    accepted: Sequence[Accepted] = ()
    """The entries in force for it."""

    @property
    def replayed(self) -> bool:
        return len(self.live) < len(self.trials)


@dataclass(slots=True)
class AlignedSuite:
    suite: SuiteTrials
    cases: list[AlignedCase]
    usable: bool
    """There is a baseline, and something passed in the part that these cases come from."""
    accepted: Sequence[Accepted] = ()
    """The entries in force for the suite as a whole."""

    @property
    def rules(self) -> Rules:
        return self.suite.rules

    @property
    def is_steady(self) -> bool:
        """No case was seen to vary in the baseline, so one trial shows a change."""
        known = {each.base for each in self.cases if each.base.trials}
        return all(each.trials > 1 and each.passes in (0, each.trials) for each in known)


def align(
    suites: Sequence[SuiteTrials], record: Record | None, accepted: Sequence[Accepted] = ()
) -> list[AlignedSuite]:
    recorded = record.suites if record else ()
    passing = {each.name for each in recorded if any("pass" in case.trials for case in each.cases)}
    partners = iter(match_up(named_cases(recorded), named_cases(suites), SAME_OR_EDITED_CASE))
    entries: dict[tuple[str, str | None], list[Accepted]] = {}
    for entry in accepted:
        entries.setdefault((entry.suite, entry.case), []).append(entry)
    aligned = []
    for number, suite in enumerate(suites):
        own = [next(partners) for _ in suite.cases]
        origins = {partner[0] for partner in own if partner}
        cases = [
            align_case(
                case,
                (number, index),
                partner[1] if partner else None,
                suite.rules.policy,
                entries.get((suite.name, case.id), ()),
            )
            for index, (case, partner) in enumerate(zip(suite.cases, own, strict=True))
        ]
        usable = bool(passing & origins if origins else passing)
        aligned.append(AlignedSuite(suite, cases, usable, entries.get((suite.name, None), ())))
    everything = [each for suite in aligned for each in suite.cases]
    if sessions := {each.case.session for each in everything if each.stopped} - {None}:
        for each in everything:
            each.stopped |= each.case.session in sessions
    return aligned


def align_case(
    case: CaseTrials,
    position: tuple[int, int],
    partner: RecordedCase | None,
    policy: Policy = "regression",
    accepted: Sequence[Accepted] = (),
) -> AlignedCase:
    trials, pairs = case.trials, case.pairs
    outcomes = outcomes_of(trials)
    each = AlignedCase(case, position, outcome_of(outcomes, policy), trials, trials, (), (), pairs)
    if accepted:
        names, each.accepted = {entry.assertion for entry in accepted}, accepted
        each.trials = each.live = [_without_accepted(trial, names) for trial in trials]
        each.pairs = [
            Pair(_without_accepted(one.base, names), _without_accepted(one.head, names))
            for one in pairs
        ]
        outcomes = outcomes_of(each.trials)
    missed: set[str] = set()
    if outcomes != ("pass",):
        missed = _required_with(each.trials, "ungraded")
        each.incomplete = bool(missed and missed - _required_with(each.trials, "pass", "fail"))
        each.failed, each.stopped = "fail" in outcomes, any(map(_cut_short, trials))
    each.unanswered = "ungraded" in outcomes or (
        bool(pairs) and any(one.head.outcome == "ungraded" for one in pairs)
    )
    if partner:
        each.before, each.edited = tally(partner.trials), partner.fingerprint != case.fingerprint
        each.recorded = None if each.edited else partner
    if trials and trials[0].run.replay:
        tape = each.recorded.tape if each.recorded else None
        each.replay = _against_tape(trials[0], tape)
        # A tape from another run holds a draw that the baseline does not.
        own = tape and tape.id == trials[0].run.replay.tape and each.replay != "partly"
        if own or each.replay == "worse":
            each.live, outcomes = each.trials[1:], outcomes[1:]
    each.shared = outcomes
    if each.recorded:
        _share_assertions(each, each.recorded, gaps=bool(missed))
    if not each.base.trials:
        each.added = outcomes
    elif each.replay == "worse" and each.base.passes > 1:
        # It is live because its taped trial passed, so that pass is no fair sample.
        each.base = Tally(each.base.passes - 1, each.base.trials - 1)
    return each


def _share_assertions(each: AlignedCase, recorded: RecordedCase, gaps: bool) -> None:
    """Where the sides were not graded by the same assertions, go by those that both were."""
    each.base = each.before
    required, before = required_here(each.case.trials), required_before(recorded)
    if required is not None and before is not None:
        each.edited = required != before
        gaps = gaps or any(old.required and "ungraded" in old.trials for old in recorded.assertions)
        if each.edited or gaps or each.accepted:
            graded = _required_with(each.trials, "pass", "fail")
            known = {old.fingerprint for old in recorded.assertions if tally(old.trials).trials}
            shared, added = graded & known, graded - known
            each.base = tally(_recorded_outcomes(recorded, shared))
            each.shared = _outcomes(each.live, shared)
            each.added = _outcomes(each.live, added) if added else ()


def _without_accepted(trial: Trial, accepted: Collection[str | None]) -> Trial:
    results = [
        replace(each, required=False) if each.name in accepted else each
        for each in trial.assertions
    ]
    if trial.outcome != "fail":
        return replace(trial, assertions=results)
    decisive = deciding_assertion(results)
    return replace(trial, assertions=results, outcome=decisive.outcome if decisive else "pass")


def _against_tape(trial: Trial, tape: RecordedTape | None) -> Replayed:
    replay = trial.run.replay
    if not replay or not replay.whole:
        return "partly"
    if not is_unchanged(trial):
        return "better" if trial.outcome == "pass" else "worse"
    both_failed = tape and tape.outcome == trial.outcome == "fail"
    return (
        "worse"
        if tape and both_failed and failed_assertions(trial) - {*tape.failed}
        else "unchanged"
    )


def _cut_short(trial: Trial) -> bool:
    causes = ("timeout", "cancelled")
    if trial.outcome == "ungraded":
        return not trial.run.ran or trial.cause in causes
    return trial.outcome == "fail" and any(
        each.required and each.cause in causes for each in trial.assertions
    )


def _required_with(trials: Sequence[Trial], *outcomes: Outcome) -> set[str]:
    return {
        each.fingerprint
        for trial in trials
        for each in trial.assertions
        if each.required and each.outcome in outcomes and each.fingerprint != COMPLETED
    }


def _combined(found: Collection[Outcome]) -> Outcome:
    """A failure beside an ungraded assertion is left out, as a pass there would have been.

    Counting it would let a judge's outage pass for a drop.
    """
    return "ungraded" if "ungraded" in found else "fail" if "fail" in found else "pass"


def _outcomes(trials: Sequence[Trial], fingerprints: Collection[str]) -> Outcomes:
    def outcome(trial: Trial) -> Outcome:
        if raised(trial):
            return "fail"
        found = [
            each for each in trial.assertions if each.required and each.fingerprint != COMPLETED
        ]
        if trial.outcome == "ungraded" and all(each.outcome != "ungraded" for each in found):
            return "ungraded"
        return _combined([each.outcome for each in found if each.fingerprint in fingerprints])

    return tuple(map(outcome, trials))


def _recorded_outcomes(recorded: RecordedCase, fingerprints: Collection[str]) -> Outcomes:
    rows = [old.trials for old in recorded.assertions if old.fingerprint in fingerprints]
    required = [old.trials for old in recorded.assertions if old.required]
    completed = completed_before(recorded)

    def outcome(index: int, whole: Outcome) -> Outcome:
        def column(rows: Iterable[Outcomes]) -> list[Outcome]:
            return [row[index] if index < len(row) else "ungraded" for row in rows]

        if column([completed]) == ["fail"]:
            return "fail"
        if whole == "ungraded" and (not rows or "ungraded" not in column(required)):
            return "ungraded"
        return _combined(column(rows))

    return tuple([outcome(index, whole) for index, whole in enumerate(recorded.trials)])
