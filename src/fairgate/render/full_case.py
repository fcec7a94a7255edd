"""One case in full, as `fairgate show --case` prints it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from fairgate.model.errors import Fault
from fairgate.model.report import CaseResult, SuiteResult
from fairgate.model.results import Trial
from fairgate.model.run import ModelCall
from fairgate.model.values import as_text
from fairgate.render import costs, numbers
from fairgate.render.causes import explain
from fairgate.render.diff import call_line
from fairgate.render.escaping import TEXT, one_line
from fairgate.render.grouping import CaseView
from fairgate.render.lines import Line, aligned, joined, snippet_lines, spaced
from fairgate.render.numbers import count
from fairgate.render.remarks import remarks
from fairgate.render.snippets import snippets

_WHOLE = 100_000
_TONES = {"pass": "good", "fail": "bad", "ungraded": "doubt", "skipped": "quiet"}


def case_in_full(suite: SuiteResult, case: CaseResult, *, color: bool = False) -> str:
    """Everything about one case. It was asked for by name, so `details: none` does not apply."""
    return joined(_in_full(CaseView(suite, case)), color)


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
            yield from spaced(_TONES[trial.outcome], f"Trial {number}: {trial.outcome}")
        yield from _trial(trial)
    yield from _pairs(view)
    for each in view.differences:
        part = costs.request_part(TEXT, each.part, each.name)
        if each.after and not each.before:
            yield from _block(f"The first request that differed, in {part}", each.after)
        if each.ignore:
            yield from ["", one_line(f"To set {part} aside, add to `replay.ignore`: {each.ignore}")]
    if diffs := [snippet for snippet in snippets(view, 60) if snippet.sides]:
        yield from [*spaced("strong", "Differences"), *snippet_lines(diffs)]


def _pairs(view: CaseView) -> Iterator[Line]:
    """How each pair ended, and one run of the base commit in full."""
    if not (pair := view.shown_pair):
        return
    yield from spaced("strong", "Side by side")
    pairs = enumerate(view.case.pairs, 1)
    rows = [[str(n), *(t.cause or t.outcome for t in (each.base, each.head))] for n, each in pairs]
    yield from (f"  {row}" for row in aligned([["Pair", "Base", "Here"], *rows]))
    yield from spaced(_TONES[pair.base.outcome], f"On the base: {pair.base.outcome}")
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
        yield from spaced("strong", "Tool calls" + ("" if run.trace_complete else " (partial)"))
    for call in calls:
        yield "bad" if call.failed else "", f"  {call_line(call, _WHOLE)}"
        if (answer := call.error or call.result) is not None:
            yield "quiet", _indented(f"→ {as_text(answer)}", 4)
    if model_calls := run.model_calls:
        yield from _block("Model calls", "\n".join(map(_model_call, model_calls)))
    if (output := run.output) is not None or (run.ran and not (run.fault or run.error)):
        yield from _block("Output", output)
    if trial.assertions:
        yield from spaced("strong", "Assertions")
    for result in trial.assertions:
        aside = f" ({remark})" if (remark := numbers.remark(result)) else ""
        yield _TONES[result.outcome], f"  {result.outcome:<8} {one_line(result.name)}{aside}"
        yield from [_indented(result.feedback, 11)] if result.feedback else []
    if log := run.log:
        yield from _block("The agent's log", log)
    if measured := numbers.measures(trial.run):
        yield from spaced("quiet", measured)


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
    return [*spaced("strong", heading), _indented(text, 2)]


def _indented(text: str, depth: int) -> str:
    return "\n".join(" " * depth + line for line in text.rstrip().split("\n"))
