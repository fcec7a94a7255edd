"""Boxed messages about the run: its verdict, changed evals, and cases with no result."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from fairgate.model.report import AcceptedState, Requirement, SuiteResult
from fairgate.render import numbers
from fairgate.render.causes import UNSETTLED
from fairgate.render.costs import patterns_to_ignore
from fairgate.render.eval_changes import allowance, count_changes, list_changes
from fairgate.render.grouping import CaseView, grouped
from fairgate.render.numbers import count, counted, out_of, percent, some
from fairgate.render.snippets import reason
from fairgate.render.summary import Summary


@dataclass(frozen=True, slots=True)
class Notice:
    level: Literal["note", "important", "warning", "caution"]
    text: str
    items: Sequence[str] = ()
    printed: str = ""
    """The end of what a process printed. It is for a log, which GitHub masks, not for a comment."""


def notices(summary: Summary, most: int) -> list[Notice]:
    """The most important first."""
    if summary.report.verdict == "skipped":
        return []
    return [
        *_newly_accepted(summary, most),
        *(_about_verdict(summary, most) if summary.gating else ()),
        *_about_run(summary, most),
        *_stale_entries(summary, most),
        *(_about_baseline(summary, most) if summary.gating else ()),
    ]


def _newly_accepted(summary: Summary, most: int) -> Iterator[Notice]:
    report = summary.report
    if new := [change for change in report.eval_changes if change.kind == "accepted"]:
        text = f"This {summary.subject} accepts {counted(len(new), 'failure')}."
        if report.evals_from == "base":
            text += f" That counts once it is merged, since the evals are those of {summary.base}."
        yield Notice("warning", text, list_changes(summary, new, most))


def _stale_entries(summary: Summary, most: int) -> Iterator[Notice]:
    def described(each: AcceptedState) -> str:
        entry = each.entry
        allowed = allowance(summary.markup, entry.suite, entry.case, entry.assertion)
        return f"{allowed}, {summary.terms(entry)}"

    file = summary.markup.name("fairgate.accepted.yml")
    for state, one, many in (
        ("run_out", "has run out, and no longer counts", "have run out, and no longer count"),
        ("not_needed", "is no longer needed: remove it", "are no longer needed: remove them"),
    ):
        if stale := [each for each in summary.report.accepted if each.state == state]:
            text = counted(len(stale), f"entry of {file} {one}.", f"entries of {file} {many}.")
            items = some(map(described, stale), len(stale), most)
            yield Notice("warning" if state == "run_out" else "note", text, items)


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
        yield _shortened(Notice("caution", text, short), most)
    if failed := requirements(summary, lambda each: each.blocks):
        yield _shortened(Notice("caution", "A suite-wide requirement fails.", failed), most)
    if accepted := requirements(summary, lambda each: each.accepted is not None):
        text = "A suite-wide requirement fails, and that is accepted."
        yield _shortened(Notice("note", text, accepted), most)
    # With nothing graded, that goes without saying.
    if report.counts.graded and (undecided := undecided_requirements(summary)):
        text = "A suite-wide requirement could not be judged."
        yield _shortened(Notice("note", text, undecided), most)


def _shortened(notice: Notice, most: int) -> Notice:
    if len(notice.items) == 1:
        return Notice(notice.level, f"{notice.text} In {notice.items[0].removesuffix('.')}.")
    return Notice(notice.level, notice.text, some(notice.items, len(notice.items), most))


def shortfall(summary: Summary, suite: SuiteResult) -> str:
    graded = out_of(suite.counts.graded, suite.counts.total)
    needed = percent(suite.rules.min_graded)
    return f"{summary.markup.name(suite.name)}: graded {graded}, and needs {needed}"


def requirements(summary: Summary, wanted: Callable[[Requirement], bool]) -> list[str]:
    return [
        _requirement(summary, suite, each)
        for suite in summary.report.suites
        for each in suite.requirements
        if wanted(each)
    ]


def undecided_requirements(summary: Summary) -> list[str]:
    return requirements(summary, lambda each: each.outcome == "ungraded")


def _requirement(summary: Summary, suite: SuiteResult, requirement: Requirement) -> str:
    text = f"{summary.markup.name(suite.name)}: {summary.markup.prose(requirement.feedback)}"
    if requirement.name == "no_drop" and (result := suite.side_by_side) and result.pairs:
        text += f" ({summary.side_by_side(result)})"
        if model := summary.changed_model(result):
            text += f". {model}"
    if entry := requirement.accepted:
        text += f" · accepted {summary.terms(entry)}"
    return text


def _about_run(summary: Summary, most: int) -> Iterator[Notice]:
    report = summary.report
    if (limit := report.max_spend_reached) is not None:
        text = f"The run stopped at its {summary.markup.name('max_spend')} of {numbers.usd(limit)}."
        yield Notice("warning", f"{text} Cases that had finished are kept.")
    elif report.interrupted:
        yield Notice("warning", "The run was stopped early. Cases that had finished are kept.")
    if changes := [c for c in report.eval_changes if c.needs_review and c.kind != "accepted"]:
        own = report.evals_from == "head"
        text = f"This {summary.subject} also changes the evals: {count_changes(changes)}."
        if not own:
            text += f" It was graded with the evals of {summary.base}, without these edits."
        yield Notice("warning" if own else "note", text, list_changes(summary, changes, most))
    if report.baseline_problem:
        text = "The baseline store could not be read, so nothing was compared: "
        yield Notice("warning", text + summary.markup.prose(report.baseline_problem))
    if patterns := patterns_to_ignore(summary, most):
        text = "Two runs of one commit send different requests, so they cannot be replayed."
        yield Notice("note", text, patterns)


def _about_baseline(summary: Summary, most: int) -> Iterator[Notice]:
    report, name = summary.report, summary.markup.name
    blamed = sum(view.blamed for view in summary.lists.blocking)
    unknown = report.counts.failed > blamed and not (report.baseline or report.baseline_problem)
    if report.commit and unknown:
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
        yield _shortened(Notice("important", "A regression could be missed.", caveats), most)


def _red_only_as_on_base(summary: Summary) -> list[str]:
    fresh = {view.suite.name for view in summary.lists.blocking}
    suites = {view.suite.name: view.suite for view in summary.lists.also_on_base}
    return [
        name
        for name, suite in suites.items()
        if name not in fresh
        and suite.rules.policy == "strict"
        and not any(each.blocks for each in suite.requirements)
    ]


def ungraded_notices(summary: Summary, most: int) -> list[Notice]:
    """The cases with no verdict, by cause: what happened, to which, and what to do next."""
    ungraded = grouped(summary.lists.ungraded, summary.explanation)
    unsettled = grouped(summary.lists.unsettled, lambda view: view.case.unsettled)
    return [
        *(_ungraded(summary, cases, most) for cases in sorted(ungraded, key=len, reverse=True)),
        *(_unsettled(summary, cases, most) for cases in unsettled),
    ]


def _ungraded(summary: Summary, cases: Sequence[CaseView], most: int) -> Notice:
    what, advice = summary.explanation(cases[0])
    if cases[0].case.cause == "environment":
        models = dict.fromkeys(summary.changed_model(view.case.side_by_side) for view in cases)
        items = [*filter(None, [*models][:3]), *summary.listed(cases, most)]
        items.append(f"Next: {summary.markup.prose(advice)}")
        return Notice("note", f"{count(len(cases))} not graded: {what}", items)
    messages = Counter(reason(text) for view in cases if (text := view.message))
    items = [f"Reported: {summary.markup.prose(text)}" for text, _ in messages.most_common(3)]
    if len(cases) < summary.report.counts.total:
        items.append(f"{'Cases' if len(cases) > 1 else 'Case'}: {summary.names(cases, most)}")
    items.append(f"Next: {summary.markup.prose(advice)}")
    text = (
        f"{count(len(cases))} not graded: {summary.markup.prose(what)}{_as_on_base(summary, cases)}"
    )
    rests = ((view.message or "").strip().partition("\n")[2] for view in cases)
    return Notice("note", text, items, next(filter(None, rests), ""))


def _as_on_base(summary: Summary, cases: Sequence[CaseView]) -> str:
    """Whether the base had the same trouble."""
    if all((result := view.side_by_side) and not result.base_passes for view in cases):
        return f" (on {summary.base} too, side by side)"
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
