"""What a pull request shows: the comment, and the check run's title and annotations."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import islice
from typing import Literal
from urllib.parse import quote

from fairgate.model.errors import Source
from fairgate.model.report import Report
from fairgate.model.values import as_text
from fairgate.render import numbers, overview
from fairgate.render.escaping import MARKDOWN, TEXT, cell, code, excerpt, fence, one_line, plain
from fairgate.render.grouping import CaseView, by_reason
from fairgate.render.notices import (
    Notice,
    count_changes,
    eval_changes,
    notices,
    requirements,
    ungraded_notices,
)
from fairgate.render.numbers import count, counted, some
from fairgate.render.snippets import Snippet, command, is_in_repository, snippets
from fairgate.render.summary import Summary

MOST_ANNOTATIONS = 50
"""As many as GitHub takes in one request."""

Level = Literal["notice", "warning", "failure"]

_BYTES_PER_CASE = 2500
_OPEN_GROUPS = 5
_OPEN_LINES = 5
_OPEN_ITEMS = 10
_NAMES_IN_SUMMARY = 3
_CODE_SPAN = re.compile(r"(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_UNVERIFIED = Notice(
    "important",
    "These results come from the fork's own run, which its author controls. They are not verified.",
)


@dataclass(frozen=True, slots=True)
class Links:
    server_url: str
    repository: str
    run_url: str | None = None


@dataclass(frozen=True, slots=True)
class Annotation:
    path: str
    line: int
    level: Level
    title: str
    message: str


def comment(
    report: Report,
    links: Links | None = None,
    *,
    limit: int = 60_000,
    claimed_by_fork: bool = False,
) -> str:
    """Markdown of at most `limit` bytes. Lists shrink until it fits, each saying what it omits."""
    summary = Summary(report, MARKDOWN)
    room = max(limit // _BYTES_PER_CASE, 1)
    while room:
        text = _Comment(summary, links, room, claimed_by_fork).render()
        if len(text.encode()) <= limit:
            return text
        room //= 2
    lines = [
        _heading(summary, claimed_by_fork),
        "The rest is too long to show here.",
        summary.subtitle(),
    ]
    while len((text := "\n\n".join(lines)).encode()) > limit:
        lines.pop()
    return text


def problem_comment(message: str) -> str:
    return (
        "### ⛔ fairgate could not do its job\n"
        "This is no verdict on the agent. Mend the problem below, and run the job again.\n\n"
        f"{fence(excerpt(message, 60, 6000))}\n"
    )


def has_news(report: Report) -> bool:
    """Whether there is more to say than that all is as it was."""
    return report.verdict != "skipped" and (
        report.verdict != "pass"
        or bool(report.baseline_problem)
        or any(change.needs_review for change in report.eval_changes)
        or any(suite.caveats for suite in report.suites)
        or any(
            case.change in ("regressed", "fixed") or case.advisory_changes
            for _, case in report.cases()
        )
    )


def _heading(summary: Summary, claimed_by_fork: bool) -> str:
    if claimed_by_fork:
        return f"### ❔ The fork claims: {summary.headline.text}"
    return f"### {summary.headline.icon} {summary.headline.text}"


def _blocks(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _folded(label: str, *blocks: str) -> str:
    # `<summary>` holds HTML, so code spans are converted.
    label = _CODE_SPAN.sub(lambda span: f"<code>{escape(span[2].strip())}</code>", label)
    return _blocks(f"<details><summary>{label}</summary>", *blocks, "</details>")


def _section(label: str, *blocks: str, folded: bool = False) -> str:
    return _folded(label, *blocks) if folded else _blocks(label and f"#### {label}", *blocks)


def _alert(notice: Notice) -> str:
    lines = [f"[!{notice.level.upper()}]", notice.text, *(f"- {item}" for item in notice.items)]
    return "\n".join(f"> {line}" for line in lines)


def _table(rows: Sequence[Sequence[str]]) -> str:
    heading, *body = (f"| {' | '.join(map(cell, row))} |" for row in rows)
    rule = "".join("---|" if name.startswith(("Suite", "Against")) else "--:|" for name in rows[0])
    return "\n".join([heading, f"|{rule}", *body])


def _snippets(shown: Sequence[Snippet]) -> str:
    return "\n\n".join(
        f"<sub>{each.caption}</sub>\n{fence(each.text, 'diff' if each.sides else 'text')}"
        for each in shown
    )


def _subjects(shown: Sequence[Snippet]) -> str:
    text = " and ".join(dict.fromkeys(each.subject for each in shown)).capitalize()
    return f"{text}, against the base" if all(each.against_base for each in shown) else text


class _Comment:
    def __init__(
        self, summary: Summary, links: Links | None, room: int, claimed_by_fork: bool
    ) -> None:
        """`room` cases are shown in full, and each list holds twice as many items."""
        self.summary = summary
        self.report = summary.report
        self.links = links
        self.claimed_by_fork = claimed_by_fork
        self.room = room
        self.cases_left = room
        self.most = 2 * room

    def render(self) -> str:
        summary, report = self.summary, self.report
        in_view = min(self.most, _OPEN_ITEMS)
        alerts = [_UNVERIFIED] * self.claimed_by_fork + notices(summary, in_view)
        sections = list(self._sections())
        clean = report.counts.passed == report.counts.total and not sections
        blocks = [f"{_heading(summary, self.claimed_by_fork)}\n{self._subtitle(clean)}"]
        blocks += map(_alert, alerts)
        if not clean:
            blocks += [*self._overview(), *sections, self._minor_eval_changes()]
        blocks += [f"Note: {note}" for note in summary.notes(in_view)]
        if not clean and (trend := overview.trend(summary)):
            blocks.append(f"<sub>Pass rate, {trend}</sub>")
        return _blocks(*blocks) + "\n"

    def _overview(self) -> Iterator[str]:
        if rows := overview.table(self.summary, self.most):
            yield _table(rows)
            if left_out := len(self.report.suites) + 1 - len(rows):
                yield f"Suites not shown: {left_out}."
        yield "  \n".join(overview.rates(self.summary, self.most))

    def _minor_eval_changes(self) -> str:
        items = eval_changes(self.summary, self.most, review=False)
        counts = count_changes(each for each in self.report.eval_changes if not each.needs_review)
        return _folded(f"Changes to the evals: {counts}", _bullets(items)) if items else ""

    def _subtitle(self, clean: bool) -> str:
        run_url = self.links and self.links.run_url
        lines = [self.summary.subtitle(), f"[run]({quote(run_url, ':/%?=&')})" if run_url else ""]
        lines = [" · ".join(filter(None, lines))]
        if self.report.verdict == "skipped":
            lines.append("No file under `paths` and no eval differs from the baseline's commit.")
        elif clean:
            lines.append(overview.in_brief(self.summary))
        return "  \n".join(filter(None, lines))

    def _sections(self) -> Iterator[str]:
        summary, lists, most = self.summary, self.summary.lists, self.most
        if lists.blocking:
            yield self._failures("", lists.blocking, folded=False)
        if lists.dropped:
            yield self._example(f"{summary.dropped()}. The largest fall:", lists.dropped, 2)
        if lists.also_on_base:
            also = counted(len(lists.also_on_base), "case also fails", "cases also fail")
            folded = bool(lists.blocking) or not summary.gating
            yield self._failures(f"{also} on {summary.base}" * folded, lists.also_on_base, folded)
        decisive = self.report.verdict == "ungraded"
        for notice in ungraded_notices(summary, min(most, _OPEN_ITEMS) if decisive else most):
            more = ["The job's log has the end of what it printed."] if notice.printed else []
            yield _section(notice.text, _bullets([*notice.items, *more]), folded=not decisive)
        if lists.not_blocking:
            yield _folded(
                summary.not_blocking(), _bullets(summary.listed(lists.not_blocking, most))
            )
        if lists.varied:
            yield _folded(summary.varied(), _bullets(summary.listed(lists.varied, most)))
        if fixed := lists.fixed:
            names = summary.names(fixed, _NAMES_IN_SUMMARY)
            yield self._cases(f"{count(len(fixed))} fixed: {names}", fixed, _NAMES_IN_SUMMARY)
        if cases := lists.advisory:
            lines = some(map(summary.advisory_change, cases), len(cases), most)
            yield _folded(summary.advisory_changes(), _bullets(lines))
        if cases := lists.advisory_failing:
            lines = some(map(summary.advisory_failure, cases), len(cases), most)
            yield _folded(summary.advisory_failures(), _bullets(lines))

    def _failures(self, label: str, cases: Sequence[CaseView], folded: bool) -> str:
        groups = by_reason(cases)
        shown = groups[: max(self.cases_left, 0)]
        spare = min((self.cases_left - len(shown)) // max(len(shown), 1), self.room // 8)
        open_lines = _OPEN_LINES * (2 if len(groups) == 1 else 1)
        # Under a group's heading, a case with none of its own would seem to belong to it.
        headed = any(len(group) > 1 for group in shown)
        parts = [
            self._example(self.summary.group(group), group, spare, open_lines)
            if headed
            else self._case(group[0], open_lines)
            for group in shown
        ]
        rest = [view for group in groups[len(shown) :] for view in group]
        items = _bullets(self.summary.listed(rest, self.most))
        if not folded and (len(parts) > _OPEN_GROUPS or rest):
            hidden = sum(map(len, groups[min(len(shown), _OPEN_GROUPS) :]))
            more = _folded(counted(hidden, "more failing case"), *parts[_OPEN_GROUPS:], items)
            parts, items = [*parts[:_OPEN_GROUPS], more], ""
        return _section(label, *parts, items, folded=folded)

    def _example(
        self, heading: str, cases: Sequence[CaseView], spare: int, open_lines: int = _OPEN_LINES
    ) -> str:
        """The first case stands for the others, `spare` of which are given in full when opened."""
        first, *others = cases
        parts = [self._case(first, open_lines)]
        if others:
            rest = "case" if len(others) == 1 else counted(len(others), "case")
            parts.append(self._cases(f"The other {rest}", others, spare))
        return _section(heading, *parts)

    def _cases(self, label: str, cases: Sequence[CaseView], in_full: int) -> str:
        in_full = max(min(in_full, self.cases_left), 0)
        shown = [self._case(view) for view in cases[:in_full]]
        return _folded(label, *shown, _bullets(self.summary.listed(cases[in_full:], self.most)))

    def _case(self, view: CaseView, open_lines: int = _OPEN_LINES) -> str:
        """The most telling snippet is in view, and the others too if all fit in `open_lines`."""
        self.cases_left -= 1
        place = self._place(view.case.source)
        lines = [f"**{code(view.label)}** {self.summary.status(view)}{place}"]
        lines += self.summary.reasons(view)
        if not view.private and view.case.input is not None:
            lines.append(f"Input: {code(as_text(view.case.input), 200)}")
        shown = [] if view.private else snippets(view)
        fit = sum(each.text.count("\n") + 1 for each in shown) <= open_lines
        in_view = len(shown) if fit else 1
        again = command(self.report, view) if view.case.outcome == "fail" else None
        rest = shown[in_view:]
        return _blocks(
            "  \n".join(lines),
            _snippets(shown[:in_view]),
            _folded(_subjects(rest), _snippets(rest)) if rest else "",
            code(again, len(again)) if again else "",
        )

    def _place(self, source: Source | None) -> str:
        if not source or not is_in_repository(source):
            return ""
        label = code(str(source), 120)
        commit = numbers.commit(self.report.commit) if self.report.evals_from == "head" else None
        # A fork could name any commit, and so choose what a link of ours leads to.
        if not (self.links and commit) or self.claimed_by_fork:
            return f" ({label})"
        repository = f"{self.links.server_url.rstrip('/')}/{self.links.repository}"
        # Without `plain`, GitHub shows a CSV file as a table, whose lines cannot be linked to.
        return (
            f" ([{label}]({repository}/blob/{commit}/{quote(source.path)}?plain=1#L{source.line}))"
        )


def title(report: Report) -> str:
    return _title(Summary(report, TEXT))


def _title(summary: Summary) -> str:
    neutral = summary.gating and summary.report.conclusion == "neutral"
    return plain(one_line(summary.headline.text + " (does not block)" * neutral, 200))


def annotations(report: Report) -> list[Annotation]:
    """Blocking cases first, regressions before the rest. Only a gating run has any."""
    summary = Summary(report, TEXT)
    if not summary.gating or report.verdict == "skipped":
        return []
    overall = list(islice(_about_the_run(summary), MOST_ANNOTATIONS // 5))
    blocking = summary.lists.blocking + summary.lists.also_on_base
    cases = [_about_case(summary, view) for view in blocking[: MOST_ANNOTATIONS - len(overall)]]
    return cases + overall


def _about_case(summary: Summary, view: CaseView) -> Annotation:
    lines = [f"{TEXT.name(view.label)} {summary.status(view)}", *summary.reasons(view)]
    if again := command(summary.report, view):
        lines.append(again)
    source = view.case.source or view.suite.source
    return _annotation(summary.report, source, "failure", view.label, lines)


def _about_the_run(summary: Summary) -> Iterator[Annotation]:
    report = summary.report
    if report.verdict == "ungraded":
        blocks = report.conclusion == "action_required"
        lines = [_title(summary), *(notice.text for notice in ungraded_notices(summary, 1))]
        lines += requirements(summary, "ungraded")[:3]
        yield _annotation(report, None, "failure" if blocks else "warning", "Not graded", lines)
    for suite in report.suites:
        for each in suite.requirements:
            if each.outcome == "fail":
                heading = f"{suite.name}: {each.name}"
                yield _annotation(report, suite.source, "failure", heading, [each.feedback])


def _annotation(
    report: Report, source: Source | None, level: Level, heading: str, lines: list[str]
) -> Annotation:
    places = [source, Source(report.manifest or ""), Source("fairgate.yml")]
    place = next(place for place in places if place and is_in_repository(place))
    message = plain(excerpt("\n".join(lines), 20, 3500)) or "failed"
    # GitHub takes 255 for a title, and whether it counts bytes is not documented.
    return Annotation(place.path, place.line, level, plain(one_line(heading, 60)), message)
