"""Read the spans of an OTLP/JSON or a Langfuse export."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fairgate.model.values import as_text
from fairgate.traces.fields import Fields, Malformed, decoded, first, objects

_LANGFUSE_KINDS = {"GENERATION": "LLM", "SPAN": None, "EVENT": None}


@dataclass(frozen=True, slots=True)
class Span:
    trace: str
    id: str
    parent: str
    name: str
    start: int
    end: int
    """Nanoseconds."""
    attributes: Fields


def read_spans(export: Any, place: str = "") -> Iterator[Span]:
    """Raises `Malformed`."""
    if isinstance(export, list):
        for index, each in enumerate(export):
            yield from read_spans(each, f"{place}[{index}]")
        return
    dot = f"{place}." if place else ""
    match export:
        case {"resourceSpans": _} | {"resource_spans": _} | {"batches": _}:
            yield from _otlp_spans(export, dot)
        case {"observations": observations}:
            trace = export["trace"] if isinstance(export.get("trace"), dict) else export
            if trace.get("input") is not None:
                # The trace's own input stands above every observation.
                attributes = {"input.value": decoded(trace["input"])}
                yield Span(as_text(trace.get("id", "")), "", "", "", -1, -1, attributes)
            for observation, at in objects(observations, f"{dot}observations"):
                yield _langfuse_span({"traceId": trace.get("id"), **observation}, at)
        case {"type": str(), "traceId": _} | {"type": str(), "trace_id": _}:
            yield _langfuse_span(export, place or "the observation")
        case {"data": list(page)}:
            yield from read_spans(page, f"{dot}data")
        case {"trace": dict(trace)}:
            yield from read_spans(trace, f"{dot}trace")
        case _:
            should_be = "OTLP/JSON, with `resourceSpans`, or a Langfuse export, with `observations`"
            raise Malformed(place or "the top level", should_be)


def _otlp_spans(export: Fields, dot: str) -> Iterator[Span]:
    def under(fields: Fields, place: str, *names: str) -> Iterator[tuple[Fields, str]]:
        name = next((name for name in names if name in fields), names[0])
        return objects(fields.get(name), place + name)

    scopes = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
    for resource, place in under(export, dot, "resourceSpans", "resource_spans", "batches"):
        for scope, inner in under(resource, f"{place}.", *scopes):
            for span, at in under(scope, f"{inner}.", "spans"):
                trace, id = first(span, "traceId", "trace_id"), first(span, "spanId", "span_id")
                if not (trace and id):
                    raise Malformed(at, "a span, with a `traceId` and a `spanId`")
                yield Span(
                    _hex(trace),
                    _hex(id),
                    _hex(first(span, "parentSpanId", "parent_span_id") or ""),
                    as_text(span.get("name", "")),
                    _time(first(span, "startTimeUnixNano", "start_time_unix_nano"), at),
                    _time(first(span, "endTimeUnixNano", "end_time_unix_nano"), at),
                    _event_attributes(span, at) | _attributes(span.get("attributes"), at),
                )


def _event_attributes(span: Fields, place: str) -> dict[str, Any]:
    """Some instrumentations write messages as events, which become the attributes for them."""
    found: dict[str, Any] = {}
    for event, at in objects(span.get("events"), f"{place}.events"):
        name, fields = as_text(event.get("name")), _attributes(event.get("attributes"), at)
        if name == "gen_ai.client.inference.operation.details":
            found |= fields
        elif role := re.fullmatch(r"gen_ai\.(?:(\w+)\.message|choice)", name):
            key = "gen_ai.input.messages" if role[1] else "gen_ai.output.messages"
            said = decoded(first(fields, "content", "message"))
            message = said if isinstance(said, dict) else {"content": said}
            if isinstance(messages := found.setdefault(key, []), list):
                messages.append({"role": role[1] or "assistant", **message})
    return found


def _attributes(pairs: Any, place: str) -> dict[str, Any]:
    if isinstance(pairs, dict):
        return pairs
    listed = objects(pairs, f"{place}.attributes")
    return {as_text(pair.get("key")): _value(pair.get("value"), at) for pair, at in listed}


def _value(wrapped: Any, place: str) -> Any:
    if not isinstance(wrapped, dict):
        return wrapped
    kind, value = next(iter(wrapped.items()), ("", None))
    if isinstance(value, dict):
        items = value.get("values")
        if kind.startswith("kvlist"):
            return _attributes(items, place)
        return [_value(item, at) for item, at in objects(items, f"{place}.value")]
    if kind.startswith("int") and isinstance(value, str):
        with suppress(ValueError):
            return int(value)
    return value


def _hex(id: Any) -> str:
    """OTLP/JSON has ids in hex, and protobuf's own JSON has them in base64."""
    text = as_text(id)
    if re.fullmatch("[0-9a-fA-F]*", text):
        return text.lower()
    if len(text) in (12, 24) and text.endswith("="):
        with suppress(ValueError):
            return base64.b64decode(text, validate=True).hex()
    return text


def _time(value: Any, place: str) -> int:
    with suppress(ValueError, TypeError, OverflowError):
        return int(value or 0)
    try:
        return round(datetime.fromisoformat(value).timestamp() * 1e6) * 1000
    except (ValueError, TypeError, OverflowError):
        raise Malformed(place, "a span whose start and end are times") from None


def _langfuse_span(observation: Fields, place: str) -> Span:
    """Its own fields become OpenInference's attributes, beside those that it kept."""
    metadata = decoded(observation.get("metadata"))
    kept = decoded(metadata.get("attributes")) if isinstance(metadata, dict) else None
    kind = as_text(observation.get("type")).upper()
    own = {
        "openinference.span.kind": _LANGFUSE_KINDS.get(kind, kind),
        "input.value": observation.get("input"),
        "output.value": observation.get("output"),
    }
    return Span(
        as_text(first(observation, "traceId", "trace_id") or ""),
        as_text(observation.get("id") or place),
        as_text(first(observation, "parentObservationId", "parent_observation_id") or ""),
        as_text(observation.get("name") or ""),
        _time(first(observation, "startTime", "start_time"), place),
        _time(first(observation, "endTime", "end_time"), place),
        (kept if isinstance(kept, dict) else {}) | {k: v for k, v in own.items() if v is not None},
    )
