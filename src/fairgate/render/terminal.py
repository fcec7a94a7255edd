"""Text for a terminal or a CI log."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fairgate.model.report import CaseResult, Matchup, Report, SuiteResult
from fairgate.model.results import Trial
from fairgate.model.values import as_text
from fairgate.render import figures, overview
from fairgate.render.causes import explain
from fairgate.render.diff import call_line
from fairgate.render.evidence import Exhibit, command, exhibits
from fairgate.render.figures import count, counted
from fairgate.render.findings import Found, by_reason
from fairgate.render.notices import Notice, gaps, notices
from fairgate.render.text import TEXT, one_line, plain
from fairgate.render.words import Words

_MOST = 10
_NAMES = 5
_PRINTED_LINES = 30
_STYLES = {"good": "32", "bad": "31", "doubt": "33", "quiet": "2", "strong": "1"}
_TONES = {"pass": "good", "fail": "bad", "ungraded": "doubt", "skipped": "quiet"}

Line = str | tuple[str, str]
"""Text, or a style and text."""


def terminal_summary(report: Report, *, color: bool = False) -> str:
    return _joined(_summary(Words(report, TEXT)), color)


def case_in_full(suite: SuiteResult, case: CaseResult, *, color: bool = False) -> str:
    """Everything about one case. It was asked for by name, so `details: none` does not apply."""
    return _joined(_in_full(Found(suite, case)), color)


def progress_line(suite_name: str, case_id: str, trial: Trial) -> str:
    """It quotes nothing from the run, so that it is safe under `details: none`."""
    failed = [each.name for each in trial.assertions if each.required and each.outcome == "fail"]
    ungraded = trial.outcome == "ungraded"
    why = explain(trial.cause, trial.message)[0] if ungraded else ", ".join(failed)
    time = "" if trial.latency_ms is None else f" ({figures.milliseconds(trial.latency_ms)})"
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
    return case.outcome + ("" if case.score is None else f" {figures.score(case.score)}")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _joined(lines: Iterable[Line], color: bool) -> str:
    """All text passes through here, and is made safe before it is styled."""

    def shown(line: Line) -> str:
        style, text = ("", line) if isinstance(line, str) else line
        return f"\x1b[{_STYLES[style]}m{plain(text)}\x1b[0m" if color and style else plain(text)

    return "\n".join(map(shown, lines))


def _summary(words: Words) -> Iterator[Line]:
    report, findings = words.report, words.findings
    label = f"{report.verdict.upper()}  " if words.gating and report.verdict != "skipped" else ""
    yield words.headline.tone, label + words.headline.text
    yield "quiet", words.byline()
    if report.verdict == "skipped":
        return
    for notice in notices(words, _MOST):
        yield from _notice(notice)
    if table := overview.table(words, len(report.suites)):
        yield from ["", *aligned(table), *overview.rates(words, _MOST)]
    if findings.fallen:
        heading = f"{words.fallen()}. The largest falls:"
        yield from _notice(Notice("caution", heading, words.listed(findings.fallen, _NAMES)))
    groups = by_reason(findings.blocking) + by_reason(findings.inherited)
    for group in groups[:_MOST]:
        yield from _failure(words, group)
    if rest := [found for group in groups[_MOST:] for found in group]:
        yield from ["", f"{counted(len(rest), 'more failing case')}: {words.names(rest, _MOST)}"]
    for gap in gaps(words, _NAMES):
        yield from _notice(gap)
    others = [
        (words.excused(), findings.excused),
        (words.varied(), findings.varied),
        (f"{count(len(findings.fixed))} fixed", findings.fixed),
        (words.advisory_changes(), findings.advisory),
        (words.advisory_failures(), findings.advisory_failing),
    ]
    closing = [f"{what}: {words.names(cases, _NAMES)}" for what, cases in others if cases]
    closing += [f"Note: {aside}" for aside in words.asides(_MOST)]
    yield from ["", *closing] if closing else []


def _notice(notice: Notice) -> Iterator[Line]:
    style = {"caution": "bad", "warning": "doubt"}.get(notice.level, "strong")
    yield from _spaced(style, notice.text)
    yield from (f"  {item}" for item in notice.items)
    if lines := notice.printed.splitlines()[-_PRINTED_LINES:]:
        yield from _exhibits([Exhibit("It printed", "\n".join(map(one_line, lines)))])


def _failure(words: Words, cases: Sequence[Found]) -> Iterator[Line]:
    found = cases[0]
    yield ""
    if len(cases) > 1:
        yield "bad", f"{words.group(cases)}: {words.names(cases, _NAMES)}"
    place = f" ({one_line(str(found.case.source))})" if found.case.source else ""
    yield "bad", f"{TEXT.name(found.label)} {words.standing(found)}{place}"
    yield from (f"  {line}" for line in words.reasons(found))
    if (asked := words.report.selection) and found.label in asked.cases:
        return  # It is about to be shown in full.
    if not found.private and not (found.inherited and words.findings.blocking):
        yield from _exhibits(exhibits(found)[: 2 if len(words.findings.blocking) == 1 else 1])
    if again := command(words.report, found):
        yield "quiet", f"  {again}"


def _exhibits(shown: Iterable[Exhibit]) -> Iterator[Line]:
    for exhibit in shown:
        yield "quiet", f"  {exhibit.caption}"
        for line in exhibit.text.split("\n"):
            style = {"-": "bad", "+": "good"}.get(line[:1], "") if exhibit.sides else ""
            yield style, f"    {line}"


def _in_full(found: Found) -> Iterator[Line]:
    case = found.case
    place = f" ({case.source})" if case.source else ""
    yield _TONES[case.outcome], one_line(f"{case.outcome.upper()}  {found.label}{place}")
    yield from _block("Input", case.input)
    for number, trial in enumerate(case.trials, 1):
        if len(case.trials) > 1:
            yield from _spaced(_TONES[trial.outcome], f"Trial {number}: {trial.outcome}")
        yield from _trial(trial)
    if diffs := [exhibit for exhibit in exhibits(found, 60) if exhibit.sides]:
        yield from [*_spaced("strong", "Differences"), *_exhibits(diffs)]


def _trial(trial: Trial) -> Iterator[Line]:
    if trial.outcome == "ungraded":
        what, advice = explain(trial.cause, trial.message)
        yield from _block(f"Not graded: {what}", f"{trial.message or ''}\n{advice}".strip())
    if trial.messages:
        yield from _block("Conversation", "\n".join(map(_message, trial.messages)))
    if trial.tool_calls:
        yield from _spaced("strong", "Tool calls" + ("" if trial.trace_complete else " (partial)"))
    for call in trial.tool_calls:
        yield "bad" if call.failed else "", f"  {call_line(call, 100_000)}"
        if (answer := call.error or call.result) is not None:
            yield "quiet", _indented(f"→ {as_text(answer)}", 4)
    if trial.output is not None:
        yield from _block("Output", trial.output)
    if trial.assertions:
        yield from _spaced("strong", "Assertions")
    for result in trial.assertions:
        notes = [] if result.required else ["advisory"]
        notes += [] if result.score in (None, 0, 1) else [f"score {result.score:.2f}"]
        aside = f" ({', '.join(notes)})" if notes else ""
        yield _TONES[result.outcome], f"  {result.outcome:<8} {one_line(result.name)}{aside}"
        yield from [_indented(result.feedback, 11)] if result.feedback else []
    if trial.log:
        yield from _block("The agent's log", trial.log)
    if measured := " · ".join(_measures(trial)):
        yield from _spaced("quiet", measured)


def _measures(trial: Trial) -> Iterator[str]:
    usage = trial.usage
    for label, amount, spell in (
        ("time", trial.latency_ms, figures.milliseconds),
        ("first token", trial.ttft_ms, figures.milliseconds),
        ("tokens", usage.tokens if usage else None, figures.tokens),
        ("cost", usage.cost if usage else None, figures.cost),
    ):
        if amount is not None:
            yield f"{label} {spell(amount)}"


def _message(message: Any) -> str:
    if not isinstance(message, dict) or "role" not in message:
        return as_text(message)
    said = [as_text(message[key]) for key in ("content", "tool_calls") if message.get(key)]
    return f"{message['role']}: " + "\n".join(said).replace("\n", "\n  ")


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
