"""The comment, which is also the check's summary and the job's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from urllib.parse import quote

from fairgate.model.errors import Source
from fairgate.model.report import Report
from fairgate.model.values import as_text
from fairgate.render import edits, figures
from fairgate.render.evidence import Exhibit, command, exhibits, is_real
from fairgate.render.figures import count, counted
from fairgate.render.findings import Found, by_reason
from fairgate.render.markdown import MARKDOWN, cell, code, fence
from fairgate.render.template import fill
from fairgate.render.text import excerpt
from fairgate.render.words import Words, some

_BYTES_PER_CARD = 2500
_OPEN_GROUPS = 5
_CODE_SPAN = re.compile(r"(`+)(?!`)(.+?)(?<!`)\1(?!`)")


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
        text = _Comment(words, links, room).render(claimed_by_fork)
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


class _Comment:
    def __init__(self, words: Words, links: Links | None, room: int) -> None:
        """There is room for so many cards, and for twice as many items in each list."""
        self.words = words
        self.report = words.report
        self.links = links
        self.room = room
        self.cards_left = room
        self.most = 2 * room

    def render(self, claimed_by_fork: bool) -> str:
        words, report = self.words, self.report
        run_url = self.links and self.links.run_url
        top = [words.byline() + (f" · [run]({quote(run_url, ':/%?=&')})" if run_url else "")]
        notices = words.notices(min(self.most, 10))
        sections = list(self._sections())
        clean = report.counts.passed == report.counts.total and not sections
        if report.verdict == "skipped":
            top.append("No file under `paths` and no eval differs from the baseline's commit.")
        elif clean:
            top.append(words.in_brief())
        if not clean and (minor := words.eval_changes(self.most, review=False)):
            tally = edits.tally(each for each in report.eval_changes if not each.needs_review)
            sections.append(Section(f"Other changes to the evals: {tally}", items=minor))
        return fill(
            "comment.md.j2",
            heading=_heading(words, claimed_by_fork),
            top=list(filter(None, top)),
            claimed_by_fork=claimed_by_fork,
            notices=notices,
            table=[] if clean else [list(map(cell, row)) for row in words.table(self.most)],
            suites_left_out=max(len(report.suites) - self.most, 0),
            rates=[] if clean else words.rates(self.most),
            sections=sections,
            asides=words.asides(min(self.most, 10)),
            trend="" if clean else words.trend(),
            fence=fence,
            as_summary=_as_summary,
        )

    def _sections(self) -> Iterator[Section]:
        words, findings = self.words, self.words.findings
        if findings.blocking:
            yield self._failures("", findings.blocking, folded=False)
        if findings.inherited:
            also = counted(len(findings.inherited), "case also fails", "cases also fail")
            folded = bool(findings.blocking) or not words.gating
            yield self._failures(f"{also} on {words.base}" * folded, findings.inherited, folded)
        for gap in words.gaps(self.most):
            yield Section(gap.text, items=gap.items, folded=self.report.verdict != "ungraded")
        if findings.excused:
            yield Section(words.excused(), items=words.listed(findings.excused, self.most))
        if findings.varied:
            yield Section(words.varied(), items=words.listed(findings.varied, self.most))
        if findings.fixed:
            yield self._cases(f"{count(len(findings.fixed))} fixed", findings.fixed, 3)
        if advisory := findings.advisory:
            total = sum(len(found.case.advisory_changes) for found in advisory)
            lines = some(map(words.advisory, advisory), len(advisory), self.most)
            yield Section(counted(total, "advisory change"), items=lines)

    def _failures(self, summary: str, cases: Sequence[Found], folded: bool) -> Section:
        groups = by_reason(cases)
        shown = groups[: max(self.cards_left, 0)]
        spare = min((self.cards_left - len(shown)) // max(len(shown), 1), self.room // 8)
        parts: list[Card | Section] = [self._group(group, spare) for group in shown]
        rest = [found for group in groups[len(shown) :] for found in group]
        items = self.words.listed(rest, self.most)
        if not folded and (len(parts) > _OPEN_GROUPS or rest):
            hidden = sum(map(len, groups[min(len(shown), _OPEN_GROUPS) :]))
            more = Section(counted(hidden, "more failing case"), parts[_OPEN_GROUPS:], items)
            parts, items = [*parts[:_OPEN_GROUPS], more], []
        return Section(summary, parts, items, folded)

    def _group(self, cases: Sequence[Found], spare: int) -> Card | Section:
        first, *others = cases
        if not others:
            return self._card(first)
        lead = f"**{count(len(cases))} cases** {self.words.group(cases)}. For example:"
        card = self._card(first, lead)
        rest = self._cases(f"The other {counted(len(others), 'case')}", others, spare)
        return Section(parts=[card, rest], folded=False)

    def _cases(self, summary: str, cases: Sequence[Found], in_full: int) -> Section:
        in_full = max(min(in_full, self.cards_left), 0)
        cards = [self._card(found) for found in cases[:in_full]]
        return Section(summary, cards, self.words.listed(cases[in_full:], self.most))

    def _card(self, found: Found, *lead: str) -> Card:
        self.cards_left -= 1
        place = self._place(found.case.source)
        lines = [*lead, f"**{code(found.label)}** {self.words.standing(found)}{place}"]
        lines += self.words.reasons(found)
        if not found.private and found.case.input is not None:
            lines.append(f"Input: {code(as_text(found.case.input), 200)}")
        again = command(self.report, found) if found.case.outcome == "fail" else None
        return Card(
            lines, [] if found.private else exhibits(found), again and code(again, len(again))
        )

    def _place(self, source: Source | None) -> str:
        if not source or not is_real(source):
            return ""
        label = code(str(source), 120)
        commit = figures.commit(self.report.commit) if self.report.evals_from == "head" else None
        if not (self.links and commit):
            return f" ({label})"
        repository = f"{self.links.server_url.rstrip('/')}/{self.links.repository}"
        # Without `plain`, GitHub shows a CSV file as a table, whose lines cannot be linked to.
        return (
            f" ([{label}]({repository}/blob/{commit}/{quote(source.path)}?plain=1#L{source.line}))"
        )
