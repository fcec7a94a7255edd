"""Text for a terminal or a CI log."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fairgate.model.errors import Fault
from fairgate.model.record import Record, TrendPoint, Unstable
from fairgate.model.report import CaseResult, Matchup, Report, SuiteResult
from fairgate.model.results import Trial
from fairgate.model.run import ModelCall
from fairgate.model.values import as_text
from fairgate.render import costs, numbers, overview
from fairgate.render.causes import explain
from fairgate.render.diff import call_line
from fairgate.render.escaping import TEXT, one_line, plain
from fairgate.render.grouping import CaseView, by_reason
from fairgate.render.notices import Notice, notices, ungraded_notices
from fairgate.render.numbers import count, counted, out_of, percent, points_between, sparkline
from fairgate.render.remarks import remarks
from fairgate.render.shell import ACCEPT_COMMAND, run_command, show_command
from fairgate.render.snippets import Snippet, snippets
from fairgate.render.summary import Summary

_MOST = 10
_NAMES = 5
_WHOLE = 100_000
_PRINTED_LINES = 30
_STYLES = {"good": "32", "bad": "31", "doubt": "33", "quiet": "2", "strong": "1"}
_TONES = {"pass": "good", "fail": "bad", "ungraded": "doubt", "skipped": "quiet"}

Line = str | tuple[str, str]
"""Text, or a style and text."""


def terminal_summary(report: Report, *, color: bool = False) -> str:
    return _joined(_summary_lines(Summary(report, TEXT)), color)


def case_in_full(suite: SuiteResult, case: CaseResult, *, color: bool = False) -> str:
    """Everything about one case. It was asked for by name, so `details: none` does not apply."""
    return _joined(_in_full(CaseView(suite, case)), color)


def progress_line(suite_name: str, case_id: str, trial: Trial) -> str:
    """It quotes nothing from the run, so that it is safe under `details: none`."""
    failed = [each.name for each in trial.assertions if each.required and each.outcome == "fail"]
    ungraded = trial.outcome == "ungraded"
    why = explain(trial.fault)[0] if ungraded else ", ".join(failed)
    latency = trial.run.latency_ms
    time = "" if latency is None else f" ({numbers.milliseconds(latency)})"
    return plain(one_line(f"{trial.outcome:<8} {suite_name}/{case_id}{time}{why and ': ' + why}"))


def matchups(pairs: Sequence[Matchup], name_a: str, name_b: str) -> str:
    wins = Counter(pair.winner for pair in pairs)
    lines: list[Line] = [
        f"A wins {count(wins['a'])}, B wins {count(wins['b'])}, {counted(wins['tie'], 'tie')}, "
        f"{count(wins[None])} not comparable",
        f"A is {one_line(name_a)}",
        f"B is {one_line(name_b)}",
    ]
    winners = {"a": "A", "b": "B", "tie": "tie", None: "–"}
    rows = [
        [
            TEXT.name(f"{pair.suite}/{pair.case_id}"),
            *map(_side, (pair.a, pair.b)),
            winners[pair.winner],
            one_line(pair.reason),
        ]
        for pair in sorted(pairs, key=lambda pair: list(winners).index(pair.winner))
    ]
    return _joined([*lines, "", *aligned([["Case", "A", "B", "Winner", "Why"], *rows])], False)


def _side(case: CaseResult | None) -> str:
    if not case:
        return "absent"
    return case.outcome + ("" if case.score is None else f" {numbers.score(case.score)}")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _joined(lines: Iterable[Line], color: bool) -> str:
    """All text passes through here, and is made safe before it is styled."""

    def shown(line: Line) -> str:
        style, text = ("", line) if isinstance(line, str) else line
        return f"\x1b[{_STYLES[style]}m{plain(text)}\x1b[0m" if color and style else plain(text)

    return "\n".join(map(shown, lines))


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
    yield from _spaced(style, notice.text)
    yield from (f"  {item}" for item in notice.items)
    if lines := notice.printed.splitlines()[-_PRINTED_LINES:]:
        yield from _snippets([Snippet("It printed", "\n".join(map(one_line, lines)))])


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
        yield from _snippets(snippets(view)[: 2 if len(summary.lists.blocking) == 1 else 1])
    for purpose, command in (
        ("Read it in full", show_command(view.label)),
        ("Run it again", run_command(summary.report, view.label)),
    ):
        yield from [("quiet", f"  {purpose}: {command}")] if command else []


def _snippets(shown: Iterable[Snippet]) -> Iterator[Line]:
    for snippet in shown:
        yield "quiet", f"  {snippet.caption}"
        for line in snippet.text.split("\n"):
            style = {"-": "bad", "+": "good"}.get(line[:1], "") if snippet.sides else ""
            yield style, f"    {line}"


def _in_full(view: CaseView) -> Iterator[Line]:
    case = view.case
    place = f" ({case.source})" if case.source else ""
    yield _TONES[case.outcome], one_line(f"{case.outcome.upper()}  {view.label}{place}")
    yield from remarks(view, TEXT, private=False)
    if case.cause == "environment":
        yield from _not_graded(view.fault, case.message)
    for entry in case.accepted:
        yield one_line(f"Accepted until {entry.until}: {entry.reason}")
    yield from _block("Input", case.input)
    for number, trial in enumerate(case.trials, 1):
        if len(case.trials) > 1 or case.pairs:
            yield from _spaced(_TONES[trial.outcome], f"Trial {number}: {trial.outcome}")
        yield from _trial(trial)
    yield from _pairs(view)
    for each in view.differences:
        part = costs.request_part(TEXT, each.part, each.name)
        if each.after and not each.before:
            yield from _block(f"The first request that differed, in {part}", each.after)
        if each.ignore:
            yield from ["", one_line(f"To set {part} aside, add to `replay.ignore`: {each.ignore}")]
    if diffs := [snippet for snippet in snippets(view, 60) if snippet.sides]:
        yield from [*_spaced("strong", "Differences"), *_snippets(diffs)]


def _pairs(view: CaseView) -> Iterator[Line]:
    """How each pair ended, and one run of the base commit in full."""
    if not (pair := view.telling_pair):
        return
    yield from _spaced("strong", "Side by side")
    pairs = enumerate(view.case.pairs, 1)
    rows = [[str(n), *(t.cause or t.outcome for t in (each.base, each.head))] for n, each in pairs]
    yield from (f"  {row}" for row in aligned([["Pair", "Base", "Here"], *rows]))
    yield from _spaced(_TONES[pair.base.outcome], f"On the base: {pair.base.outcome}")
    yield from _trial(pair.base)


def _not_graded(fault: Fault | None, message: str | None) -> list[Line]:
    what, advice = explain(fault)
    return _block(f"Not graded: {what}", f"{message or ''}\n{advice}".strip())


def _trial(trial: Trial) -> Iterator[Line]:
    run = trial.run
    if trial.outcome == "ungraded":
        yield from _not_graded(trial.fault, trial.message)
    if messages := run.messages:
        yield from _block("Conversation", "\n".join(_turns(messages)))
    if calls := run.tool_calls:
        yield from _spaced("strong", "Tool calls" + ("" if run.trace_complete else " (partial)"))
    for call in calls:
        yield "bad" if call.failed else "", f"  {call_line(call, _WHOLE)}"
        if (answer := call.error or call.result) is not None:
            yield "quiet", _indented(f"→ {as_text(answer)}", 4)
    if model_calls := run.model_calls:
        yield from _block("Model calls", "\n".join(map(_model_call, model_calls)))
    if (output := run.output) is not None or (run.ran and not (run.fault or run.error)):
        yield from _block("Output", output)
    if trial.assertions:
        yield from _spaced("strong", "Assertions")
    for result in trial.assertions:
        aside = f" ({remark})" if (remark := numbers.remark(result)) else ""
        yield _TONES[result.outcome], f"  {result.outcome:<8} {one_line(result.name)}{aside}"
        yield from [_indented(result.feedback, 11)] if result.feedback else []
    if log := run.log:
        yield from _block("The agent's log", log)
    if measured := numbers.measures(trial.run):
        yield from _spaced("quiet", measured)


def _turns(messages: Sequence[Any]) -> Iterator[str]:
    from fairgate.traces.transcript import read_turns  # A summary needs no message readers.

    for turn in read_turns(messages):
        said = filter(None, [turn.text, *(call_line(call, _WHOLE) for call in turn.calls)])
        yield f"{turn.role or 'message'}: " + "\n".join(said).replace("\n", "\n  ")


def _model_call(call: ModelCall) -> str:
    parts = [
        call.model or "unknown model",
        "replayed" if call.replayed else "live",
        f"answered {count(call.status)}" if call.status >= 400 else "",
        numbers.measures(call),
        f"calls {', '.join(call.tools)}" if call.tools else "",
    ]
    return one_line(" · ".join(filter(None, parts)))


def _block(heading: str, value: Any) -> list[Line]:
    pretty = isinstance(value, dict | list)
    text = (
        json.dumps(value, indent=2, ensure_ascii=False, default=str) if pretty else as_text(value)
    )
    return [*_spaced("strong", heading), _indented(text, 2)]


def _indented(text: str, depth: int) -> str:
    return "\n".join(" " * depth + line for line in text.rstrip().split("\n"))


def _spaced(style: str, text: str) -> list[Line]:
    return ["", (style, text)]


def history(records: Sequence[Record], unstable: Sequence[Unstable], branch: str | None) -> str:
    """Records come newest first, and cases least stable first."""
    where = TEXT.name(branch) if branch else "this branch"
    if not records:
        return plain(f"No baseline is recorded on {where} yet. `fairgate record` makes one.")
    return plain("\n".join([*_pass_rates(records, where), "", *_least_stable(unstable)]))


def _pass_rates(records: Sequence[Record], where: str) -> list[str]:
    own = [_own_point(record) for record in records]
    rates = [point.pass_rate for point in reversed(own) if point]
    heading = f"Pass rate on {where}, over {counted(len(records), 'baseline')}"
    if len(rates) > 1:
        heading += f": {sparkline(rates)} {numbers.course(rates)}"
    rows = [["Commit", "Recorded (UTC)", "Pass rate", "Change", "Graded"]]
    for record, point, before in zip(records, own, [*own[1:], None], strict=True):
        moved = points_between(before.pass_rate, point.pass_rate) if point and before else "0"
        rows.append(
            [
                TEXT.name(record.commit[:7]),
                f"{record.recorded_at:%Y-%m-%d %H:%M}",
                percent(point.pass_rate) if point else "–",
                "" if moved == "0" else moved,
                out_of(point.graded, point.total) if point else "none",
            ]
        )
    return [heading, "", *aligned(rows)]


def _own_point(record: Record) -> TrendPoint | None:
    return next((each for each in record.trend[-1:] if each.commit == record.commit), None)


def _least_stable(unstable: Sequence[Unstable]) -> list[str]:
    if not unstable:
        return ["No case both passed and failed."]
    rows = [
        [
            TEXT.name(f"{case.suite}/{case.case_id}"),
            out_of(case.passes, case.trials),
            count(case.flips),
        ]
        for case in unstable[:_MOST]
    ]
    rest = len(unstable) - len(rows)
    return [
        "Least stable cases",
        "",
        *aligned([["Case", "Trials passed", "Flips"], *rows]),
        *([f"and {count(rest)} more"] if rest else []),
    ]
