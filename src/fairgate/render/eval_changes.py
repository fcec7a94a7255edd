"""Changes to the evals, in words."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from fairgate.model.evals import EvalChange
from fairgate.render.escaping import Markup
from fairgate.render.numbers import count, counted, some
from fairgate.render.summary import Summary

_KINDS = {
    "accepted": ("failure", "accepted"),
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


def list_changes(summary: Summary, changes: Sequence[EvalChange], most: int) -> list[str]:
    described = (
        _describe(each, summary.markup, min(most, 10), private=each.suite in summary.private)
        for each in changes
    )
    return some(described, len(changes), most)


def minor_changes(summary: Summary) -> list[EvalChange]:
    """Those that could not turn a red check green."""
    return [each for each in summary.report.eval_changes if not each.needs_review]


def allowance(markup: Markup, suite: str, case: str | None, subject: str | None) -> str:
    """What an accepted entry allows."""
    name = markup.name(suite if case is None else f"{suite}/{case}")
    if case is None and subject in (None, "pass_rate"):
        return f"{name} may have a lower pass rate"
    return f"{name} may fail" + (f" {markup.name(subject)}" if subject else "")


def count_changes(changes: Iterable[EvalChange]) -> str:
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


def _describe(change: EvalChange, markup: Markup, most: int, *, private: bool) -> str:
    if change.kind == "accepted":
        case = change.cases[0] if change.cases else None
        allowed = allowance(markup, change.suite or "", case, change.subject)
        return (
            allowed if private or not change.after else f"{allowed}, {markup.prose(change.after)}"
        )
    noun, verb = _noun_and_verb(change)
    cases = ", ".join(map(markup.name, change.cases[:most]))
    if len(change.cases) > most:
        cases += f" and {count(len(change.cases) - most)} more"
    suite = "" if change.suite is None else markup.name(change.suite)
    if change.kind == "renamed" and noun in ("suite", "case") and change.before and change.after:
        names = f"{markup.name(change.before)} renamed to {markup.name(change.after)}"
        return f"Suite {names}" if noun == "suite" else f"Case {names} in {suite}"
    if noun == "suite":
        sentence = f"Suite {suite} {verb}"
    elif _counts_cases(noun):
        plural = "s" if len(change.cases) > 1 else ""
        sentence = f"{noun.capitalize()}{plural} {verb} in {suite}: {cases}"
        if change.kind == "case_edited" and change.subject:
            sentence += f", in {markup.name(change.subject)}"
    else:
        subject = markup.name(change.subject) if change.subject else noun.capitalize()
        sentence = f"{subject} {verb}" + (suite and f" in {suite}") + (cases and f", for {cases}")
    if (change.before, change.after) == (None, None) or (
        private and change.kind in _MAY_QUOTE_A_CASE
    ):
        return sentence
    before, after = (
        "unset" if v is None else markup.name(v) for v in (change.before, change.after)
    )
    return f"{sentence} ({before} → {after})"


def _noun_and_verb(change: EvalChange) -> tuple[str, str]:
    noun, verb = _KINDS[change.kind]
    return noun or ("assertion" if change.subject else "case" if change.cases else "suite"), verb


def _counts_cases(noun: str) -> bool:
    return noun in ("case", "expected value")
