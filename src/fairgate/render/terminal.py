"""A run's progress and summary, for a terminal or a CI log."""

from collections.abc import Iterator, Sequence

from fairgate.model.report import Report
from fairgate.model.results import Trial
from fairgate.render import costs, numbers, overview
from fairgate.render.causes import explain
from fairgate.render.escaping import TEXT, one_line, plain
from fairgate.render.grouping import CaseView, by_reason
from fairgate.render.lines import Line, aligned, joined, snippet_lines, spaced
from fairgate.render.notices import Notice, notices, ungraded_notices
from fairgate.render.numbers import count, counted
from fairgate.render.remarks import remarks
from fairgate.render.shell import ACCEPT_COMMAND, run_command, show_command
from fairgate.render.snippets import Snippet, snippets
from fairgate.render.summary import Summary

_MOST = 10
_NAMES = 5
_PRINTED_LINES = 30


def terminal_summary(report: Report, *, color: bool = False) -> str:
    return joined(_summary_lines(Summary(report, TEXT)), color)


def progress_line(suite_name: str, case_id: str, trial: Trial) -> str:
    """It quotes nothing from the run, so that it is safe under `details: none`."""
    failed = [each.name for each in trial.assertions if each.required and each.outcome == "fail"]
    ungraded = trial.outcome == "ungraded"
    why = explain(trial.fault)[0] if ungraded else ", ".join(failed)
    latency = trial.run.latency_ms
    time = "" if latency is None else f" ({numbers.milliseconds(latency)})"
    return plain(one_line(f"{trial.outcome:<8} {suite_name}/{case_id}{time}{why and ': ' + why}"))


def _summary_lines(summary: Summary) -> Iterator[Line]:
    report, lists = summary.report, summary.lists
    label = f"{report.verdict.upper()}  " if summary.gating and report.verdict != "skipped" else ""
    yield summary.headline.tone, label + summary.headline.text
    yield "quiet", summary.subtitle()
    if report.verdict == "skipped":
        return
    for notice in notices(summary, _MOST):
        yield from _notice(notice)
    if table := overview.table(summary, len(report.suites)):
        yield from ["", *aligned(table), *overview.rates(summary, _MOST)]
    if lists.dropped:
        heading = f"{summary.dropped()}. The largest falls:"
        yield from _notice(Notice("caution", heading, summary.listed(lists.dropped, _NAMES)))
    groups = by_reason(lists.blocking) + by_reason(lists.also_on_base)
    for group in groups[:_MOST]:
        yield from _failure(summary, group)
    if rest := [view for group in groups[_MOST:] for view in group]:
        yield from ["", f"{counted(len(rest), 'more failing case')}: {summary.names(rest, _MOST)}"]
    for notice in ungraded_notices(summary, _NAMES):
        yield from _notice(notice)
    others = [
        (summary.accepted(), lists.accepted),
        (summary.not_blocking(), lists.not_blocking),
        (summary.varied(), lists.varied),
        (f"{count(len(lists.fixed))} fixed", lists.fixed),
        (summary.advisory_changes(), lists.advisory),
        (summary.advisory_failures(), lists.advisory_failing),
    ]
    closing = [f"{what}: {summary.names(cases, _NAMES)}" for what, cases in others if cases]
    closing += costs.lines(summary)
    closing += [f"Note: {aside}" for aside in summary.notes(_MOST)]
    yield from ["", *closing] if closing else []
    if overview.can_be_accepted(summary) and not (report.selection and report.selection.cases):
        yield ""
        yield from [f"The trade: {trade}"] if (trade := overview.trade(summary)) else []
        yield "quiet", f"To accept what blocks: {ACCEPT_COMMAND}"


def _notice(notice: Notice) -> Iterator[Line]:
    style = {"caution": "bad", "warning": "doubt"}.get(notice.level, "strong")
    yield from spaced(style, notice.text)
    yield from (f"  {item}" for item in notice.items)
    if lines := notice.printed.splitlines()[-_PRINTED_LINES:]:
        yield from snippet_lines([Snippet("It printed", "\n".join(map(one_line, lines)))])


def _failure(summary: Summary, cases: Sequence[CaseView]) -> Iterator[Line]:
    view = cases[0]
    yield ""
    if len(cases) > 1:
        yield "bad", f"{summary.group(cases)}: {summary.names(cases, _NAMES)}"
    place = f" ({one_line(str(view.case.source))})" if view.case.source else ""
    yield "bad", f"{TEXT.name(view.label)} {summary.status(view)}{place}"
    yield from (f"  {line}" for line in summary.reasons(view))
    yield from (f"  {line}" for line in remarks(view, TEXT, private=view.private))
    if (asked := summary.report.selection) and view.label in asked.cases:
        return  # It is about to be shown in full.
    if not view.private and not (view.also_on_base and summary.lists.blocking):
        yield from snippet_lines(snippets(view)[: 2 if len(summary.lists.blocking) == 1 else 1])
    for purpose, command in (
        ("Read it in full", show_command(view.label)),
        ("Run it again", run_command(summary.report, view.label)),
    ):
        yield from [("quiet", f"  {purpose}: {command}")] if command else []
