"""The comment, which is also the check's summary and the job's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from urllib.parse import quote

from fairgate.model.errors import Source
from fairgate.model.report import Report
from fairgate.model.values import as_text
from fairgate.render import edits, figures, overview
from fairgate.render.evidence import Exhibit, command, exhibits, is_real
from fairgate.render.figures import count, counted, some
from fairgate.render.findings import Found, by_reason
from fairgate.render.markdown import MARKDOWN, cell, code, fence
from fairgate.render.notices import Notice, eval_changes, gaps, notices
from fairgate.render.template import fill
from fairgate.render.text import excerpt
from fairgate.render.words import Words

_BYTES_PER_CARD = 2500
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
class Card:
    """One case, with what shows why it failed."""

    lines: Sequence[str]
    exhibits: Sequence[Exhibit]
    folded_exhibits: Sequence[Exhibit]
    command: str | None


@dataclass(frozen=True, slots=True)
class Section:
    """Shown in place, or folded under its summary."""

    summary: str = ""
    parts: Sequence["Card | Section"] = ()
    items: Sequence[str] = ()
    folded: bool = True


def comment(
    report: Report,
    links: Links | None = None,
    *,
    limit: int = 60_000,
    claimed_by_fork: bool = False,
) -> str:
    """Markdown of at most `limit` bytes. Lists shrink until it fits, each saying what it omits."""
    words = Words(report, MARKDOWN)
    room = max(limit // _BYTES_PER_CARD, 1)
    while room:
        text = _Comment(words, links, room, claimed_by_fork).render()
        if len(text.encode()) <= limit:
            return text
        room //= 2
    lines = [_heading(words, claimed_by_fork), "The rest is too long to show here.", words.byline()]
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


def _heading(words: Words, claimed_by_fork: bool) -> str:
    if claimed_by_fork:
        return f"### ❔ The fork claims: {words.headline.text}"
    return f"### {words.headline.icon} {words.headline.text}"


def _as_summary(markdown: str) -> str:
    """`<summary>` holds HTML, so the code spans of one of our sentences are converted."""

    def element(span: re.Match[str]) -> str:
        return f"<code>{escape(span[2].strip())}</code>"

    return _CODE_SPAN.sub(element, markdown)


def _exhibits(shown: Sequence[Exhibit]) -> str:
    return "\n\n".join(
        f"<sub>{each.caption}</sub>\n{fence(each.text, 'diff' if each.sides else 'text')}"
        for each in shown
    )


def _subjects(shown: Sequence[Exhibit]) -> str:
    text = " and ".join(dict.fromkeys(each.subject for each in shown)).capitalize()
    return f"{text}, against the base" if all(each.against_base for each in shown) else text


class _Comment:
    def __init__(self, words: Words, links: Links | None, room: int, claimed_by_fork: bool) -> None:
        """There is room for so many cards, and for twice as many items in each list."""
        self.words = words
        self.report = words.report
        self.links = links
        self.claimed_by_fork = claimed_by_fork
        self.room = room
        self.cards_left = room
        self.most = 2 * room

    def render(self) -> str:
        words, report = self.words, self.report
        alerts = [_UNVERIFIED] * self.claimed_by_fork + notices(words, min(self.most, _OPEN_ITEMS))
        sections = list(self._sections())
        asides = words.asides(min(self.most, _OPEN_ITEMS))
        clean = report.counts.passed == report.counts.total and not sections
        top = f"{_heading(words, self.claimed_by_fork)}\n{self._byline(clean)}\n"
        if clean and not (alerts or asides):
            return top  # The usual case, which is spared the loading of Jinja2.
        if not clean and (minor := eval_changes(words, self.most, review=False)):
            tally = edits.tally(each for each in report.eval_changes if not each.needs_review)
            sections.append(Section(f"Changes to the evals: {tally}", items=minor))
        table = [] if clean else overview.table(words, self.most)
        return top + fill(
            "comment.md.j2",
            notices=alerts,
            table=[list(map(cell, row)) for row in table],
            suites_left_out=table and len(report.suites) + 1 - len(table),
            rates=[] if clean else overview.rates(words, self.most),
            sections=sections,
            asides=asides,
            trend="" if clean else overview.trend(words),
            show=_exhibits,
            subjects=_subjects,
            as_summary=_as_summary,
        )

    def _byline(self, clean: bool) -> str:
        run_url = self.links and self.links.run_url
        lines = [self.words.byline(), f"[run]({quote(run_url, ':/%?=&')})" if run_url else ""]
        lines = [" · ".join(filter(None, lines))]
        if self.report.verdict == "skipped":
            lines.append("No file under `paths` and no eval differs from the baseline's commit.")
        elif clean:
            lines.append(overview.in_brief(self.words))
        return "  \n".join(filter(None, lines))

    def _sections(self) -> Iterator[Section]:
        words, findings, most = self.words, self.words.findings, self.most
        if findings.blocking:
            yield self._failures("", findings.blocking, folded=False)
        if findings.fallen:
            yield self._example(f"{words.fallen()}. The largest fall:", findings.fallen, 2)
        if findings.inherited:
            also = counted(len(findings.inherited), "case also fails", "cases also fail")
            folded = bool(findings.blocking) or not words.gating
            yield self._failures(f"{also} on {words.base}" * folded, findings.inherited, folded)
        decisive = self.report.verdict == "ungraded"
        for gap in gaps(words, min(most, _OPEN_ITEMS) if decisive else most):
            more = ["The job's log has the end of what it printed."] if gap.printed else []
            yield Section(gap.text, items=[*gap.items, *more], folded=not decisive)
        if findings.excused:
            yield Section(words.excused(), items=words.listed(findings.excused, most))
        if findings.varied:
            yield Section(words.varied(), items=words.listed(findings.varied, most))
        if fixed := findings.fixed:
            names = words.names(fixed, _NAMES_IN_SUMMARY)
            yield self._cases(f"{count(len(fixed))} fixed: {names}", fixed, _NAMES_IN_SUMMARY)
        if cases := findings.advisory:
            lines = some(map(words.advisory_change, cases), len(cases), most)
            yield Section(words.advisory_changes(), items=lines)
        if cases := findings.advisory_failing:
            lines = some(map(words.advisory_failure, cases), len(cases), most)
            yield Section(words.advisory_failures(), items=lines)

    def _failures(self, summary: str, cases: Sequence[Found], folded: bool) -> Section:
        groups = by_reason(cases)
        shown = groups[: max(self.cards_left, 0)]
        spare = min((self.cards_left - len(shown)) // max(len(shown), 1), self.room // 8)
        open_lines = _OPEN_LINES * (2 if len(groups) == 1 else 1)
        # Under a group's heading, a case with none of its own would seem to belong to it.
        headed = any(len(group) > 1 for group in shown)
        parts = [
            self._example(self.words.group(group), group, spare, open_lines)
            if headed
            else self._card(group[0], open_lines)
            for group in shown
        ]
        rest = [found for group in groups[len(shown) :] for found in group]
        items = self.words.listed(rest, self.most)
        if not folded and (len(parts) > _OPEN_GROUPS or rest):
            hidden = sum(map(len, groups[min(len(shown), _OPEN_GROUPS) :]))
            more = Section(counted(hidden, "more failing case"), parts[_OPEN_GROUPS:], items)
            parts, items = [*parts[:_OPEN_GROUPS], more], []
        return Section(summary, parts, items, folded)

    def _example(
        self, heading: str, cases: Sequence[Found], spare: int, open_lines: int = _OPEN_LINES
    ) -> Section:
        """The first case stands for the others, `spare` of which are given in full when opened."""
        first, *others = cases
        parts: list[Card | Section] = [self._card(first, open_lines)]
        if others:
            rest = "case" if len(others) == 1 else counted(len(others), "case")
            parts.append(self._cases(f"The other {rest}", others, spare))
        return Section(heading, parts, folded=False)

    def _cases(self, summary: str, cases: Sequence[Found], in_full: int) -> Section:
        in_full = max(min(in_full, self.cards_left), 0)
        cards = [self._card(found) for found in cases[:in_full]]
        return Section(summary, cards, self.words.listed(cases[in_full:], self.most))

    def _card(self, found: Found, open_lines: int = _OPEN_LINES) -> Card:
        """The most telling exhibit is in view, and the others too if all fit in `open_lines`."""
        self.cards_left -= 1
        place = self._place(found.case.source)
        lines = [f"**{code(found.label)}** {self.words.standing(found)}{place}"]
        lines += self.words.reasons(found)
        if not found.private and found.case.input is not None:
            lines.append(f"Input: {code(as_text(found.case.input), 200)}")
        shown = [] if found.private else exhibits(found)
        fit = sum(each.text.count("\n") + 1 for each in shown) <= open_lines
        in_view = len(shown) if fit else 1
        again = command(self.report, found) if found.case.outcome == "fail" else None
        return Card(lines, shown[:in_view], shown[in_view:], again and code(again, len(again)))

    def _place(self, source: Source | None) -> str:
        if not source or not is_real(source):
            return ""
        label = code(str(source), 120)
        commit = figures.commit(self.report.commit) if self.report.evals_from == "head" else None
        # A fork could name any commit, and so choose what a link of ours leads to.
        if not (self.links and commit) or self.claimed_by_fork:
            return f" ({label})"
        repository = f"{self.links.server_url.rstrip('/')}/{self.links.repository}"
        # Without `plain`, GitHub shows a CSV file as a table, whose lines cannot be linked to.
        return (
            f" ([{label}]({repository}/blob/{commit}/{quote(source.path)}?plain=1#L{source.line}))"
        )
