"""The comment, which is also the check run's summary and the job's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from fairgate.model.errors import Source
from fairgate.model.report import Report
from fairgate.model.values import as_text
from fairgate.render import costs, numbers, overview
from fairgate.render.check_run import is_in_repository
from fairgate.render.escaping import MARKDOWN, cell, code, excerpt, fence
from fairgate.render.eval_changes import count_changes, list_changes, minor_changes
from fairgate.render.grouping import CaseView, by_reason
from fairgate.render.notices import Notice, notices, ungraded_notices
from fairgate.render.numbers import count, counted, some
from fairgate.render.remarks import remarks
from fairgate.render.shell import ACCEPT_COMMAND, run_command, show_command
from fairgate.render.snippets import Snippet, snippets
from fairgate.render.summary import Summary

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
        or any(suite.caveats or suite.lower_unconfirmed for suite in report.suites)
        or any(each.state in ("run_out", "not_needed") for each in report.accepted)
        or bool(report.replay and report.replay.to_ignore)
        or any(
            case.change in ("regressed", "fixed") or case.advisory_changes or case.judge_varies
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
    from html import escape  # A clean comment folds nothing.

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
        failed = any(each.outcome != "pass" for s in report.suites for each in s.requirements)
        clean = report.counts.passed == report.counts.total and not (sections or failed)
        blocks = [f"{_heading(summary, self.claimed_by_fork)}\n{self._subtitle(clean)}"]
        blocks += map(_alert, alerts)
        if not clean:
            blocks += [*self._overview(), *sections, self._minor_eval_changes()]
            blocks.append("  \n".join(costs.lines(summary)))
        blocks += [f"Note: {note}" for note in summary.notes(in_view)]
        if not clean and (trend := overview.trend(summary)):
            blocks.append(f"<sub>Pass rate, {trend}</sub>")
        return _blocks(*blocks, *self._next_steps()) + "\n"

    def _overview(self) -> Iterator[str]:
        if rows := overview.table(self.summary, self.most):
            yield _table(rows)
            if left_out := len(self.report.suites) + 1 - len(rows):
                yield f"Suites not shown: {left_out}."
        yield "  \n".join(overview.rates(self.summary, self.most))

    def _minor_eval_changes(self) -> str:
        changes = minor_changes(self.summary)
        items = _bullets(list_changes(self.summary, changes, self.most))
        return items and _folded(f"Changes to the evals: {count_changes(changes)}", items)

    def _next_steps(self) -> Iterator[str]:
        if not overview.can_be_accepted(self.summary):
            return
        lists = self.summary.lists
        lines = [f"**The trade:** {trade}"] if (trade := overview.trade(self.summary)) else []
        first = next(iter(lists.blocking or lists.dropped or lists.also_on_base), None)
        if first and (show := show_command(first.label)):
            lines.append(f"After a run, to read a case in full: {code(show, len(show))}")
        merged = ", which counts once it is merged" * (self.report.evals_from == "base")
        lines.append(
            f"To accept what blocks, run these and commit the file that is written{merged}. "
            "If you have this run's artifact, skip the first and give its folder to the second."
        )
        commands = f"{run_command(self.report) or 'fairgate run'}\n{ACCEPT_COMMAND}"
        yield from ("---", "  \n".join(lines), fence(commands, "sh"))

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
        if cases := lists.accepted:
            lines = some(map(summary.accepted_case, cases), len(cases), most)
            yield _folded(summary.accepted(), _bullets(lines))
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
            label = f"The other {rest}"
            errors = {result.feedback for view in cases for result in view.failures}
            if first.blamed_fault and len(errors) == 1:
                parts.append(_folded(label, self.summary.names(others, self.most)))
            else:
                parts.append(self._cases(label, others, spare))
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
        lines += remarks(view, MARKDOWN, private=view.private)
        never_started = view.blamed_fault and not view.trial.run.ran
        if not (view.private or never_started) and view.case.input is not None:
            lines.append(f"Input: {code(as_text(view.case.input), 200)}")
        shown = [] if view.private else snippets(view)
        fit = sum(each.text.count("\n") + 1 for each in shown) <= open_lines
        in_view = len(shown) if fit else 1
        again = run_command(self.report, view.label) if view.case.outcome == "fail" else None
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
