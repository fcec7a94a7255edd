"""Make a case of each run in traces from production."""

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairgate.importers import Imported
from fairgate.importers.dataset import dataset_yaml
from fairgate.manifest.reading import decode
from fairgate.model.errors import Source, UsageError
from fairgate.model.run import ToolCall
from fairgate.model.values import as_text
from fairgate.redact import Redactor
from fairgate.traces.conventions import TracedRun, read_run
from fairgate.traces.fields import Malformed
from fairgate.traces.spans import Span, read_spans

MAX_BYTES = 250 * 10**6
_SHORT_ID = 12
_GAP = re.compile(r"\s*")


def import_traces(paths: Sequence[Path], redactor: Redactor) -> Imported:
    """Raises `UsageError`. A run's spans may be spread over the files."""
    traces: dict[str, tuple[Source, list[Span]]] = {}
    for path in paths:
        for source, span in _spans_in(path):
            traces.setdefault(span.trace, (source, []))[1].append(span)
    runs = {trace: _read(spans, source) for trace, (source, spans) in traces.items()}
    # With no span around the agent, each model call is a trace, and the last holds the whole run.
    continued = {_progress(run, run.earlier) for run in runs.values() if run.earlier}
    cases: dict[str, dict[str, Any]] = {}
    notes = []
    for trace, run in runs.items():
        source, calls = traces[trace][0], [*run.earlier, *run.calls]
        if run.calls and continued and _progress(run, calls) in continued:
            continue
        if run.input is None:
            notes.append(f"{source}: trace {trace} is left out, since no span holds its input")
            continue
        id = f"trace-{trace[:_SHORT_ID]}"
        id = f"trace-{trace}" if id in cases else id
        cases[id], remarks = _case(id, replace(run, calls=calls), redactor)
        cases[id]["metadata"] = {"trace_id": trace}
        notes += [f"{source}: case {id}: {remark}" for remark in remarks]
    if not cases:
        raise UsageError(
            "no span holds a run's input: have the instrumentation record the content of messages",
            Source(str(paths[0])) if paths else None,
        )
    return Imported(dataset_yaml(list(cases.values()), redactor), list(map(redactor.text, notes)))


def _read(spans: Sequence[Span], source: Source) -> TracedRun:
    try:
        return read_run(spans)
    except RecursionError:
        raise UsageError("this trace is nested too deeply", source) from None


def _progress(run: TracedRun, calls: Sequence[ToolCall]) -> Hashable:
    """Equal for two traces that have reached the same point of one run."""
    return as_text(run.input), *((call.name, call.id) for call in calls)


def _case(id: str, run: TracedRun, redactor: Redactor) -> tuple[dict[str, Any], list[str]]:
    case = {"id": id, "input": run.input}
    if run.history:
        case["history"] = [{"role": turn.role, "content": turn.text} for turn in run.history]
    remarks = ["its input is redacted"] if redactor.data(case) != case else []
    steps = [_step(call, redactor) for call in run.calls]
    trajectory: dict[str, Any] = {"trajectory": steps}
    partial = {
        call.name: "partial"
        for call, step in zip(run.calls, steps, strict=True)
        if isinstance(step, dict) and step["arguments"] != call.arguments
    }
    if partial:
        trajectory["arguments"] = partial
        remarks.append(f"arguments of {', '.join(partial)} that hold a secret are left out")
    if run.unread:
        trajectory["match"] = "in_order"
        remarks.append("a reply may hold a call that could not be read, so other calls are allowed")
    return case | {"assert": [trajectory]}, remarks


def _step(call: ToolCall, redactor: Redactor) -> Any:
    """A redacted argument would match no call, so it is not compared."""
    if not isinstance(call.arguments, dict):
        return call.name
    hidden = redactor.data(call.arguments)
    kept = {key: value for key, value in call.arguments.items() if hidden.get(key, ()) == value}
    return {"name": call.name, "arguments": kept}


def _spans_in(path: Path) -> Iterator[tuple[Source, Span]]:
    found = False
    for source, export in _exports_in(path):
        try:
            for span in read_spans(export):
                found = True
                yield source, span
        except Malformed as problem:
            raise UsageError(str(problem), source) from None
        except RecursionError:
            raise UsageError("this trace is nested too deeply", source) from None
    if not found:
        raise UsageError("this file holds no spans", Source(str(path)))


def _exports_in(path: Path) -> Iterator[tuple[Source, Any]]:
    """One JSON value, or several in a row, as the OpenTelemetry Collector writes them."""
    name = str(path)
    try:
        with path.open("rb") as file:
            too_large = (
                path.stat().st_size > MAX_BYTES or len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES
            )
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    if too_large:
        raise UsageError(f"this file is over {MAX_BYTES // 10**6} MB; split it", Source(name))
    text, decoder = decode(name, data), json.JSONDecoder()
    line, counted, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            export, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            problem = (
                f"this is not valid JSON: {error.msg.removesuffix(' at')} (column {error.colno})"
            )
            raise UsageError(problem, Source(name, error.lineno)) from None
        except (ValueError, RecursionError):
            problem = "this JSON is nested too deeply, or has a number that is too long"
            raise UsageError(problem, Source(name, line)) from None
        yield Source(name, line), export
