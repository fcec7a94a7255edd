"""Boxed messages about the run: its verdict, changed evals, and cases with no result."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from fairgate.model.evals import EvalChange
from fairgate.model.report import SuiteResult
from fairgate.model.results import Outcome
from fairgate.render.causes import UNSETTLED
from fairgate.render.escaping import Markup
from fairgate.render.grouping import CaseView, grouped
from fairgate.render.numbers import count, counted, out_of, percent, some
from fairgate.render.snippets import reason
from fairgate.render.summary import Summary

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


@dataclass(frozen=True, slots=True)
class Notice:
    level: Literal["note", "important", "warning", "caution"]
    text: str
    items: Sequence[str] = ()
    printed: str = ""
    """A process's last words. They are for a log, which GitHub masks, and not for a comment."""


def notices(summary: Summary, most: int) -> list[Notice]:
    """The most important first."""
    if summary.report.verdict == "skipped":
        return []
    return [
        *(_about_verdict(summary, most) if summary.gating else ()),
        *_about_run(summary, most),
        *(_about_baseline(summary, most) if summary.gating else ()),
    ]


def _about_verdict(summary: Summary, most: int) -> Iterator[Notice]:
    report, setting = summary.report, summary.markup.name("min_graded")
    if report.conclusion == "neutral":
        text = "This is not a pass, but it does not block the merge."
        if report.counts.ungraded:
            is_set = all(each.rules.min_graded for each in report.suites if each.counts.ungraded)
            verb = "raise" if is_set else "set"
            text += f" To make missing results block, {verb} {setting} on the suite."
        yield Notice("warning", text)
    if short := [shortfall(summary, suite) for suite in report.suites if suite.under_min_graded]:
        text = f"Fewer cases were graded than {setting} asks for, which blocks."
        yield _listing(Notice("caution", text, short), most)
    if failed := requirements(summary, "fail"):
        yield _listing(Notice("caution", "A suite-wide requirement fails.", failed), most)
    # With nothing graded, that goes without saying.
    if report.counts.graded and (undecided := requirements(summary, "ungraded")):
        text = "A suite-wide requirement could not be judged."
        yield _listing(Notice("note", text, undecided), most)


def _listing(notice: Notice, most: int) -> Notice:
    if len(notice.items) == 1:
        return Notice(notice.level, f"{notice.text} In {notice.items[0].removesuffix('.')}.")
    return Notice(notice.level, notice.text, some(notice.items, len(notice.items), most))


def shortfall(summary: Summary, suite: SuiteResult) -> str:
    graded = out_of(suite.counts.graded, suite.counts.total)
    needed = percent(suite.rules.min_graded)
    return f"{summary.markup.name(suite.name)}: graded {graded}, and needs {needed}"


def requirements(summary: Summary, outcome: Outcome) -> list[str]:
    return [
        f"{summary.markup.name(suite.name)}: {summary.markup.prose(each.feedback)}"
        for suite in summary.report.suites
        for each in suite.requirements
        if each.outcome == outcome
    ]


def _about_run(summary: Summary, most: int) -> Iterator[Notice]:
    report = summary.report
    if report.interrupted:
        yield Notice("warning", "The run was stopped early. Cases that had finished are kept.")
    if changes := [change for change in report.eval_changes if change.needs_review]:
        own = report.evals_from == "head"
        what = "commit" if report.job == "record" else "pull request"
        text = f"This {what} also changes the evals: {count_changes(changes)}."
        if not own:
            text += f" It was graded with the evals of {summary.base}, without these edits."
        yield Notice("warning" if own else "note", text, eval_changes(summary, most, review=True))
    if report.baseline_problem:
        text = "The baseline store could not be read, so nothing was compared: "
        yield Notice("warning", text + summary.markup.prose(report.baseline_problem))


def eval_changes(summary: Summary, most: int, *, review: bool) -> list[str]:
    changes = [each for each in summary.report.eval_changes if each.needs_review == review]
    described = (
        _describe(each, summary.markup, min(most, 10), private=each.suite in summary.private)
        for each in changes
    )
    return some(described, len(changes), most)


def _about_baseline(summary: Summary, most: int) -> Iterator[Notice]:
    report, name = summary.report, summary.markup.name
    if report.commit and report.counts.failed and not (report.baseline or report.baseline_problem):
        yield Notice(
            "note",
            f"There is no baseline yet, so what fails here may fail on {summary.base} too. "
            f"The workflow's {name('record')} job stores one, as does "
            f"{name('fairgate record --push')} on that branch.",
        )
    if suites := _red_only_as_on_base(summary):
        names = ", ".join(some(map(name, suites), len(suites), 3))
        yield Notice(
            "important",
            f"Every failure in {names} is on {summary.base} too. "
            f"They block because the policy is {name('strict')}; with "
            f"{name('policy: regression')}, only a real drop from the baseline would.",
        )
    if caveats := [
        f"{name(suite.name)}: {summary.markup.prose(caveat)}"
        for suite in report.suites
        for caveat in suite.caveats
    ]:
        yield _listing(Notice("important", "A regression could be missed.", caveats), most)


def _red_only_as_on_base(summary: Summary) -> list[str]:
    fresh = {view.suite.name for view in summary.lists.blocking}
    suites = {view.suite.name: view.suite for view in summary.lists.also_on_base}
    return [
        name
        for name, suite in suites.items()
        if name not in fresh
        and suite.rules.policy == "strict"
        and all(each.outcome != "fail" for each in suite.requirements)
    ]


def ungraded_notices(summary: Summary, most: int) -> list[Notice]:
    """The cases with no verdict, by cause: what happened, to which, and what to do next."""
    ungraded = grouped(summary.lists.ungraded, lambda view: view.explanation)
    unsettled = grouped(summary.lists.unsettled, lambda view: view.case.unsettled)
    return [
        *(_ungraded(summary, cases, most) for cases in sorted(ungraded, key=len, reverse=True)),
        *(_unsettled(summary, cases, most) for cases in unsettled),
    ]


def _ungraded(summary: Summary, cases: Sequence[CaseView], most: int) -> Notice:
    what, advice = cases[0].explanation
    messages = Counter(reason(text) for view in cases if (text := view.message))
    items = [f"Reported: {summary.markup.prose(text)}" for text, _ in messages.most_common(3)]
    if len(cases) < summary.report.counts.total:
        items.append(f"{'Cases' if len(cases) > 1 else 'Case'}: {summary.names(cases, most)}")
    items.append(f"Next: {summary.markup.prose(advice)}")
    text = f"{count(len(cases))} not graded: {what}{_there(summary, cases)}"
    rests = ((view.message or "").strip().partition("\n")[2] for view in cases)
    return Notice("note", text, items, next(filter(None, rests), ""))


def _there(summary: Summary, cases: Sequence[CaseView]) -> str:
    """Whether the base had the same trouble."""
    known = [view.case.base for view in cases if view.case.base]
    if not known:
        return f" (no result on {summary.base} to compare)" if summary.report.baseline else ""
    troubled = sum(base.outcome == "ungraded" or bool(base.carried_from) for base in known)
    number = troubled or len(known)
    everyone = {1: "it was", 2: "both were"}.get(number, "all were")
    who = everyone if number == len(cases) else counted(number, "was", "were")
    if troubled:
        return f" ({who} not graded on {summary.base} either)"
    return f" ({who} graded on {summary.base})"


def _unsettled(summary: Summary, cases: Sequence[CaseView], most: int) -> Notice:
    what, advice = UNSETTLED[cases[0].case.unsettled]
    items = [*summary.listed(cases, most), f"Next: {summary.markup.prose(advice)}"]
    text = f"{counted(len(cases), 'failing case')} could not be judged: {what}"
    return Notice("note", text, items)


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
