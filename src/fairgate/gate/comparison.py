"""A case beside its baseline, so that only like is compared with like."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fairgate.gate.evidence import Evidence
from fairgate.gate.outcomes import (
    base_crashes,
    crashed,
    graded_count,
    letters,
    required_before,
    required_here,
)
from fairgate.gate.pairing import SAME_OR_EDITED_CASE, pair, placed
from fairgate.model.record import Record, RecordedCase
from fairgate.model.results import COMPLETED, CaseTrials, Outcome, SuiteTrials, Trial

_STOPS = ("timeout", "cancelled")


@dataclass(slots=True)
class Comparison:
    case: CaseTrials
    trials: str
    """A letter for each trial, by all of its required assertions."""
    evidence: Evidence
    recorded: RecordedCase | None = None
    """Null unless the baseline has a case with this fingerprint."""
    edited: bool = False
    """The case, or the set of its required assertions, differs from the baseline's."""
    incomplete: bool = False
    """A required assertion was graded in no trial, even if another one failed."""
    alike: bool = True
    """False when all that the two sides share is whether the agent finished."""


@dataclass(slots=True)
class ComparedSuite:
    result: SuiteTrials
    cases: list[Comparison]
    usable: bool
    """There is a baseline, and something passed in the part that these cases come from."""


def compare_suites(suites: Sequence[SuiteTrials], record: Record | None) -> list[ComparedSuite]:
    recorded = record.suites if record else ()
    alive = {each.name for each in recorded if any("p" in case.outcomes for case in each.cases)}
    partners = iter(pair(placed(recorded), placed(suites), SAME_OR_EDITED_CASE))
    compared = []
    for suite in suites:
        own = [next(partners) for _ in suite.cases]
        origins = {partner[0] for partner in own if partner}
        cases = [
            _compare(case, partner[1] if partner else None)
            for case, partner in zip(suite.cases, own, strict=True)
        ]
        compared.append(ComparedSuite(suite, cases, bool(alive & origins if origins else alive)))
    _halt([each for suite in compared for each in suite.cases])
    return compared


def _halt(cases: Sequence[Comparison]) -> None:
    sessions = set()
    for each in cases:
        if each.trials != "p" and any(map(_cut_short, each.case.trials)):
            each.evidence.halted = True
            sessions.add(each.case.session)
    sessions.discard(None)
    for each in cases if sessions else ():
        each.evidence.halted |= each.case.session in sessions


def _cut_short(trial: Trial) -> bool:
    if trial.outcome == "ungraded":
        return not trial.ran or trial.cause in _STOPS
    return trial.outcome == "fail" and any(
        each.required and each.cause in _STOPS for each in trial.assertions
    )


def _compare(case: CaseTrials, recorded: RecordedCase | None) -> Comparison:
    trials = letters(case.trials)
    missed = set() if trials == "p" else _required_with(case.trials, "ungraded")
    incomplete = bool(missed and missed - _required_with(case.trials, "pass", "fail"))
    if not recorded or recorded.fingerprint != case.fingerprint:
        evidence = Evidence(0, 0, trials, trials, False, case.session)
        return Comparison(case, trials, evidence, None, recorded is not None, incomplete)

    required, before = required_here(case.trials), required_before(recorded)
    base, here, fresh, edited, alike = recorded.outcomes, trials, "", False, True
    if required is not None and before is not None:
        edited = required != before
        gaps = missed or [
            old for old in recorded.assertions if old.required and "u" in old.outcomes
        ]
        if edited or gaps:
            graded = _required_with(case.trials, "pass", "fail")
            shared = graded & {
                old.fingerprint for old in recorded.assertions if old.outcomes.strip("u")
            }
            base, here = _base_letters(recorded, shared), _letters(case.trials, shared)
            fresh = _letters(case.trials, graded - shared) if graded != shared else ""
            alike = bool(shared) or not (required or before)
    base_trials = graded_count(base)
    fresh = fresh if base_trials else trials
    evidence = Evidence(base.count("p"), base_trials, here, fresh, False, case.session)
    return Comparison(case, trials, evidence, recorded, edited, incomplete, alike)


def _required_with(trials: Sequence[Trial], *outcomes: Outcome) -> set[str]:
    return {
        each.fingerprint
        for trial in trials
        for each in trial.assertions
        if each.required and each.outcome in outcomes and each.fingerprint != COMPLETED
    }


def _verdict(found: Collection[str]) -> str:
    """A failure beside an ungraded assertion is left out, as a pass there would have been.

    Counting it would let a judge's outage pass for a drop.
    """
    return "u" if "u" in found else "f" if "f" in found else "p"


def _letters(trials: Sequence[Trial], fingerprints: Collection[str]) -> str:
    def letter(trial: Trial) -> str:
        if crashed(trial):
            return "f"
        found = [
            (each.fingerprint, each.outcome[0])
            for each in trial.assertions
            if each.required and each.fingerprint != COMPLETED
        ]
        if trial.outcome == "ungraded" and all(outcome != "u" for _, outcome in found):
            return "u"
        return _verdict([outcome for fingerprint, outcome in found if fingerprint in fingerprints])

    return "".join(map(letter, trials))


def _base_letters(recorded: RecordedCase, fingerprints: Collection[str]) -> str:
    rows = [old.outcomes for old in recorded.assertions if old.fingerprint in fingerprints]
    required = [old.outcomes for old in recorded.assertions if old.required]
    crashes = base_crashes(recorded)

    def letter(index: int, whole: str) -> str:
        if crashes[index : index + 1] == "f":
            return "f"
        if whole == "u" and (not rows or all(row[index : index + 1] != "u" for row in required)):
            return "u"
        return _verdict([row[index : index + 1] or "u" for row in rows])

    return "".join([letter(index, whole) for index, whole in enumerate(recorded.outcomes)])
