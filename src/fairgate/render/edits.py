"""Changes to the evals, in words."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from fairgate.model.evals import EvalChange
from fairgate.render.figures import count, counted
from fairgate.render.text import Voice

_KINDS = {
    "suite_removed": ("suite", "removed"),
    "case_removed": ("case", "removed"),
    "assertion_removed": ("assertion", "removed"),
    "made_advisory": ("assertion", "no longer required"),
    "expected_changed": ("expected value", "changed"),
    "case_edited": ("case", "edited"),
    "assertion_edited": ("assertion", "edited"),
    "loosened": ("limit", "loosened"),
    "policy_changed": ("policy", "changed"),
    "judge_changed": ("judge", "changed"),
    "scorer_changed": ("scorer", "changed"),
    "tightened": ("rule", "tightened"),
    "added": ("", "added"),
    "renamed": ("", "renamed"),
}
_MAY_QUOTE_A_CASE = ("expected_changed", "case_edited", "assertion_edited")


def tally(changes: Iterable[EvalChange]) -> str:
    """Such as `1 case removed, 1 assertion no longer required`."""
    totals: defaultdict[tuple[str, str], set[Hashable]] = defaultdict(set)
    for number, change in enumerate(changes):
        noun, verb = _noun_and_verb(change)
        # A case that was edited in two places is one case.
        cases = [(change.suite, case) for case in change.cases if _counts_cases(noun)]
        totals[noun, verb].update(cases or [number])
    return ", ".join(
        f"{counted(len(things), noun, 'policies' if noun == 'policy' else None)} {verb}"
        for (noun, verb), things in totals.items()
    )


def describe(change: EvalChange, voice: Voice, most: int, *, private: bool) -> str:
    noun, verb = _noun_and_verb(change)
    cases = ", ".join(map(voice.name, change.cases[:most]))
    if len(change.cases) > most:
        cases += f" and {count(len(change.cases) - most)} more"
    suite = "" if change.suite is None else voice.name(change.suite)
    if change.kind == "renamed" and noun in ("suite", "case") and change.before and change.after:
        names = f"{voice.name(change.before)} renamed to {voice.name(change.after)}"
        return f"Suite {names}" if noun == "suite" else f"Case {names} in {suite}"
    if noun == "suite":
        sentence = f"Suite {suite} {verb}"
    elif _counts_cases(noun):
        plural = "s" if len(change.cases) > 1 else ""
        sentence = f"{noun.capitalize()}{plural} {verb} in {suite}: {cases}"
        if change.kind == "case_edited" and change.subject:
            sentence += f", in {voice.name(change.subject)}"
    else:
        subject = voice.name(change.subject) if change.subject else noun.capitalize()
        sentence = f"{subject} {verb}" + (suite and f" in {suite}") + (cases and f", for {cases}")
    if (change.before, change.after) == (None, None) or (
        private and change.kind in _MAY_QUOTE_A_CASE
    ):
        return sentence
    before, after = ("unset" if v is None else voice.name(v) for v in (change.before, change.after))
    return f"{sentence} ({before} → {after})"


def _noun_and_verb(change: EvalChange) -> tuple[str, str]:
    noun, verb = _KINDS[change.kind]
    return noun or ("assertion" if change.subject else "case" if change.cases else "suite"), verb


def _counts_cases(noun: str) -> bool:
    return noun in ("case", "expected value")
