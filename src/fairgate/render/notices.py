"""What a reviewer must not miss, beyond the failing cases. Lists hold `most` items."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from fairgate.model.report import SuiteResult
from fairgate.model.results import Outcome
from fairgate.render import edits
from fairgate.render.causes import UNSETTLED
from fairgate.render.evidence import reason
from fairgate.render.figures import count, counted, out_of, percent, some
from fairgate.render.findings import Found, grouped
from fairgate.render.words import Words


@dataclass(frozen=True, slots=True)
class Notice:
    level: Literal["note", "important", "warning", "caution"]
    text: str
    items: Sequence[str] = ()
    printed: str = ""
    """A process's last words. They are for a log, which GitHub masks, and not for a comment."""


def notices(words: Words, most: int) -> list[Notice]:
    """The most important first."""
    if words.report.verdict == "skipped":
        return []
    return [
        *(_about_verdict(words, most) if words.gating else ()),
        *_about_run(words, most),
        *(_about_baseline(words, most) if words.gating else ()),
    ]


def _about_verdict(words: Words, most: int) -> Iterator[Notice]:
    report, setting = words.report, words.voice.name("min_graded")
    if report.conclusion == "neutral":
        text = "This is not a pass, but it does not block the merge."
        if report.counts.ungraded:
            is_set = all(each.rules.min_graded for each in report.suites if each.counts.ungraded)
            verb = "raise" if is_set else "set"
            text += f" To make missing results block, {verb} {setting} on the suite."
        yield Notice("warning", text)
    if short := [shortfall(words, suite) for suite in report.suites if suite.under_min_graded]:
        text = f"Fewer cases were graded than {setting} asks for, which blocks."
        yield _listing(Notice("caution", text, short), most)
    if failed := requirements(words, "fail"):
        yield _listing(Notice("caution", "A suite-wide requirement fails.", failed), most)
    # With nothing graded, that goes without saying.
    if report.counts.graded and (undecided := requirements(words, "ungraded")):
        text = "A suite-wide requirement could not be judged."
        yield _listing(Notice("note", text, undecided), most)


def _listing(notice: Notice, most: int) -> Notice:
    if len(notice.items) == 1:
        return Notice(notice.level, f"{notice.text} In {notice.items[0].removesuffix('.')}.")
    return Notice(notice.level, notice.text, some(notice.items, len(notice.items), most))


def shortfall(words: Words, suite: SuiteResult) -> str:
    graded = out_of(suite.counts.graded, suite.counts.total)
    needed = percent(suite.rules.min_graded)
    return f"{words.voice.name(suite.name)}: graded {graded}, and needs {needed}"


def requirements(words: Words, outcome: Outcome) -> list[str]:
    return [
        f"{words.voice.name(suite.name)}: {words.voice.prose(each.feedback)}"
        for suite in words.report.suites
        for each in suite.requirements
        if each.outcome == outcome
    ]


def _about_run(words: Words, most: int) -> Iterator[Notice]:
    report = words.report
    if report.interrupted:
        yield Notice("warning", "The run was stopped early. Cases that had finished are kept.")
    if changes := [change for change in report.eval_changes if change.needs_review]:
        own = report.evals_from == "head"
        what = "commit" if report.job == "record" else "pull request"
        text = f"This {what} also changes the evals: {edits.tally(changes)}."
        if not own:
            text += f" It was graded with the evals of {words.base}, without these edits."
        yield Notice("warning" if own else "note", text, eval_changes(words, most, review=True))
    if report.baseline_problem:
        text = "The baseline store could not be read, so nothing was compared: "
        yield Notice("warning", text + words.voice.prose(report.baseline_problem))


def eval_changes(words: Words, most: int, *, review: bool) -> list[str]:
    changes = [each for each in words.report.eval_changes if each.needs_review == review]
    described = (
        edits.describe(each, words.voice, min(most, 10), private=each.suite in words.private)
        for each in changes
    )
    return some(described, len(changes), most)


def _about_baseline(words: Words, most: int) -> Iterator[Notice]:
    report, name = words.report, words.voice.name
    if report.commit and report.counts.failed and not (report.baseline or report.baseline_problem):
        yield Notice(
            "note",
            f"There is no baseline yet, so what fails here may fail on {words.base} too. "
            f"The workflow's {name('record')} job stores one, as does "
            f"{name('fairgate record --push')} on that branch.",
        )
    if suites := _red_only_for_inherited(words):
        names = ", ".join(some(map(name, suites), len(suites), 3))
        yield Notice(
            "important",
            f"Every failure in {names} is on {words.base} too. "
            f"They block because the policy is {name('strict')}; with "
            f"{name('policy: regression')}, only a real drop from the baseline would.",
        )
    if caveats := [
        f"{name(suite.name)}: {words.voice.prose(caveat)}"
        for suite in report.suites
        for caveat in suite.caveats
    ]:
        yield _listing(Notice("important", "A regression could be missed.", caveats), most)


def _red_only_for_inherited(words: Words) -> list[str]:
    fresh = {found.suite.name for found in words.findings.blocking}
    suites = {found.suite.name: found.suite for found in words.findings.inherited}
    return [
        name
        for name, suite in suites.items()
        if name not in fresh
        and suite.rules.policy == "strict"
        and all(each.outcome != "fail" for each in suite.requirements)
    ]


def gaps(words: Words, most: int) -> list[Notice]:
    """The cases with no verdict, by cause: what happened, to which, and what to do next."""
    ungraded = grouped(words.findings.ungraded, lambda found: found.explanation)
    unsettled = grouped(words.findings.unsettled, lambda found: found.case.unsettled)
    return [
        *(_ungraded(words, cases, most) for cases in sorted(ungraded, key=len, reverse=True)),
        *(_unsettled(words, cases, most) for cases in unsettled),
    ]


def _ungraded(words: Words, cases: Sequence[Found], most: int) -> Notice:
    what, advice = cases[0].explanation
    messages = Counter(reason(text) for found in cases if (text := found.message))
    items = [f"Reported: {words.voice.prose(text)}" for text, _ in messages.most_common(3)]
    if len(cases) < words.report.counts.total:
        items.append(f"{'Cases' if len(cases) > 1 else 'Case'}: {words.names(cases, most)}")
    items.append(f"Next: {words.voice.prose(advice)}")
    text = f"{count(len(cases))} not graded: {what}{_there(words, cases)}"
    rests = ((found.message or "").strip().partition("\n")[2] for found in cases)
    return Notice("note", text, items, next(filter(None, rests), ""))


def _there(words: Words, cases: Sequence[Found]) -> str:
    """Whether the base had the same trouble."""
    known = [found.case.base for found in cases if found.case.base]
    if not known:
        return f" (no result on {words.base} to compare)" if words.report.baseline else ""
    troubled = sum(base.outcome == "ungraded" or bool(base.carried_from) for base in known)
    number = troubled or len(known)
    everyone = {1: "it was", 2: "both were"}.get(number, "all were")
    who = everyone if number == len(cases) else counted(number, "was", "were")
    if troubled:
        return f" ({who} not graded on {words.base} either)"
    return f" ({who} graded on {words.base})"


def _unsettled(words: Words, cases: Sequence[Found], most: int) -> Notice:
    what, advice = UNSETTLED[cases[0].case.unsettled]
    items = [*words.listed(cases, most), f"Next: {words.voice.prose(advice)}"]
    text = f"{counted(len(cases), 'failing case')} could not be judged: {what}"
    return Notice("note", text, items)
