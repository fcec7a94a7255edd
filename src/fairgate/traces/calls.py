"""Tool calls: read them, pair them with their results, and keep them within bounds."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from fairgate.model.run import ToolCall
from fairgate.model.values import as_text, fingerprint
from fairgate.traces.fields import (
    Fields,
    Malformed,
    decoded,
    error_text,
    first,
    parse_json,
    parsed_if_json,
)

_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "callId", "id")
_NAMES = ("name", "tool_name", "toolName", "tool")
ARGUMENTS = ("arguments", "args", "input", "parameters", "params", "tool_input", "toolInput")
_OUTCOME = ("result", "output", "error", "denied", "failed", "pending", "status", "ok", "success")
_KNOWN = frozenset((*_IDS, *_NAMES, *ARGUMENTS, *_OUTCOME, "type", "index", "part_kind"))
OUTPUT_TOOL = re.compile(r"final_result(_\w+)?")
"""Pydantic AI asks for structured output as a call of this, which no tool runs."""
_VERCEL_OUTPUTS = ("text", "json", "content", "error-text", "error-json", "execution-denied")
_KEY_BYTES = 64
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=str).encode


def read_call(fields: Fields, place: str) -> ToolCall:
    """A call, with its outcome if that is written beside it."""
    named = named_part(fields)
    if not (name := tool_name(named)):
        raise Malformed(f"{place}.name", "the tool's name")
    arguments = first(named, *ARGUMENTS)
    if arguments is None and named is not fields:
        arguments = first(fields, *ARGUMENTS)
    if isinstance(arguments, str):
        # Models do write arguments that are not JSON. Those stay text.
        arguments = parsed_if_json(arguments) if arguments.strip() else {}
    # A field that is not known may hold the arguments, which are then unknown, not empty.
    if arguments is None and all(key in _KNOWN or named[key] is None for key in named):
        arguments = {}
    call = ToolCall(name, arguments, call_id(fields))
    set_result(call, fields, first(fields, "result", "output"))
    call.pending = fields.get("pending") is True
    return call


def read_calls(items: Any, place: str) -> list[ToolCall]:
    """A list of calls. One that is just a name has unknown arguments."""
    if not isinstance(items, (list, tuple)):
        raise Malformed(place, "a list")
    calls = []
    for index, item in enumerate(map(decoded, items)):
        if isinstance(item, dict):
            calls.append(read_call(item, f"{place}[{index}]"))
        elif item and isinstance(item, str):
            calls.append(ToolCall(item))
        else:
            raise Malformed(f"{place}[{index}]", "a call or a tool's name")
    return calls


def named_part(fields: Fields) -> Fields:
    inner = first(fields, "function", "custom")
    return inner if isinstance(inner, dict) else fields


def named_by_type(fields: Fields, kind: str) -> Fields:
    """A provider's own tool is named by its type, as in `web_search_call` or `tool-weather`."""
    if kind.startswith("tool-") and "toolCallId" in fields and "state" in fields:
        return {**fields, "name": kind.removeprefix("tool-")}
    if kind.endswith("_call") and not re.search("(tool|function)_call$", kind):
        rest = {key: item for key, item in fields.items() if key not in _KNOWN and item is not None}
        arguments = first(fields, *ARGUMENTS, "action", "operation") or rest
        return {**fields, "name": kind.removesuffix("_call"), "arguments": arguments}
    return fields


def set_result(call: ToolCall, fields: Fields, result: Any) -> None:
    status = first(fields, "status", "outcome")
    if isinstance(result, dict) and _is_vercel_output(result):
        status = result["type"].removeprefix("execution-").partition("-")[0]
        result = first(result, "value", "reason")
    call.pending = False
    call.result = _unwrapped(result)
    call.error = error_text(first(fields, "error", "errorText"))
    call.denied = bool(fields.get("denied")) or status == "denied"
    call.failed = (
        call.denied
        or call.error is not None
        or status in ("error", "failed", "OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
        or fields.get("failed") is True
        or _is_failure(fields)
        or _is_failure(call.result)
    )


def _is_vercel_output(result: Fields) -> bool:
    return (
        result.get("type") in _VERCEL_OUTPUTS
        and result.keys() <= {"type", "value", "reason", "providerOptions"}
        and ("value" in result or result["type"] == "execution-denied")
    )


def _is_failure(envelope: Any) -> bool:
    """Only the top level counts: a word or a field further in may be ordinary data."""
    if isinstance(envelope, str) and envelope.lstrip().startswith("{"):
        envelope = parse_json(envelope)
    return isinstance(envelope, dict) and (
        envelope.get("ok") is False
        or envelope.get("success") is False
        or envelope.get("isError") is True
        or envelope.get("is_error") is True
        or bool(envelope.get("error"))
        or str(envelope.get("type")).endswith("_tool_result_error")
    )


def _unwrapped(result: Any) -> Any:
    """A result that consists of text blocks is their text."""
    if isinstance(result, list) and result and all(map(_is_text_block, result)):
        return "".join(block["text"] for block in result)
    return result


def _is_text_block(block: Any) -> bool:
    return (
        isinstance(block, dict)
        and block.get("type", "text" if len(block) == 1 else None) in ("text", "input_text")
        and isinstance(block.get("text"), str)
    )


def call_id(fields: Fields) -> str:
    id = first(fields, *_IDS)
    return "" if id is None else as_text(id)


def tool_name(fields: Fields) -> str:
    name = first(fields, *_NAMES)
    return name if isinstance(name, str) else ""


class Trace:
    """The calls of a transcript, in which results come later and ids may repeat or be empty."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self.unmatched: list[ToolCall] = []
        """Results whose call is not in the transcript. Their name may be empty."""
        self.round = 0
        """Goes up when the model speaks again. A call that reuses an id then takes it over."""
        self._waiting: dict[tuple[str, str], tuple[int, deque[ToolCall]]] = {}

    def add(self, call: ToolCall) -> ToolCall:
        call.pending = not call.failed and call.result is None
        self.calls.append(call)
        for key in {(call.id, call.name), (call.id, ""), ("", call.name), ("", "")}:
            if key not in self._waiting or self._waiting[key][0] != self.round:
                self._waiting[key] = (self.round, deque())
            self._waiting[key][1].append(call)
        return call

    def add_result(self, fields: Fields) -> ToolCall:
        id, name = call_id(fields), tool_name(fields)
        call = self._oldest(id, name) or (self._oldest(id, "") if id else None)
        if call is None and (call := self._oldest("", name)) and call.id:
            call = None  # Only a call that has no id can take a result with another.
        if call is None:
            call = ToolCall(name, first(fields, *ARGUMENTS), id)
            self.unmatched.append(call)
            if name:
                self.calls.append(call)
        set_result(call, fields, first(fields, "result", "output", "content", "response"))
        return call

    def _oldest(self, id: str, name: str) -> ToolCall | None:
        _, queue = self._waiting.get((id, name), (0, None))
        while queue and not queue[0].pending:
            queue.popleft()
        return queue[0] if queue else None


def pair_calls(calls: Sequence[ToolCall], others: Sequence[ToolCall]) -> dict[int, int]:
    """Of two accounts of one run: the place in `calls` of each of `others` that is there too."""
    if not calls or not others:
        return {}
    keys: tuple[Callable[[ToolCall], Hashable], ...] = (
        lambda call: call.id and (call.name, call.id),
        lambda call: (call.name, fingerprint(call.arguments)),
        lambda call: call.name,
    )
    free = dict(enumerate(calls))
    pairs: dict[int, int] = {}
    for key in keys:
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for index, call in free.items():
            waiting[key(call)].append(index)
        for position, other in enumerate(others):
            if position in pairs or not (shared := key(other)) or not (queue := waiting[shared]):
                continue
            if key is not keys[-1] or not (other.id and calls[queue[0]].id):
                pairs[position] = queue.popleft()
                del free[pairs[position]]
    return pairs


def merge_calls(calls: Sequence[ToolCall], others: Sequence[ToolCall]) -> list[ToolCall]:
    """Two accounts of one run as one. A call that only `others` has keeps its place among them."""
    if not calls:
        return list(others)
    pairs = pair_calls(calls, others)
    groups = [[call] for call in calls]
    extra: list[ToolCall] = []
    for position, other in enumerate(others):
        if (index := pairs.get(position)) is None:
            extra.append(other)
        else:
            groups[index], extra = [*extra, _completed(calls[index], other)], []
    return [call for group in groups for call in group] + extra


def _completed(call: ToolCall, other: ToolCall) -> ToolCall:
    """With the arguments and the outcome that only the other account has."""
    has_outcome = call.failed or call.result is not None
    fuller = call if has_outcome or other.pending else other
    arguments = call.arguments or (call.arguments if other.arguments is None else other.arguments)
    return replace(fuller, id=call.id or other.id, arguments=arguments)


def size_of(call: ToolCall) -> int:
    """Bytes of UTF-8 JSON, without the result."""
    kept = {"id": call.id, "name": call.name, "error": call.error, "denied": call.denied}
    if call.arguments is not None:
        kept["arguments"] = call.arguments
    return len(_encode(kept).encode(errors="replace"))


def within_bounds(calls: list[ToolCall], max_calls: int, max_bytes: int) -> list[ToolCall]:
    """The first call that does not fit is dropped, with all that follow it."""
    # Most traces are far too small for it to be worth measuring each call.
    with suppress(ValueError):
        parts = [(call.id, call.name, call.error, call.arguments) for call in calls]
        most = 2 * len(to_json(parts, fallback=str)) + _KEY_BYTES * len(calls)
        if len(calls) <= max_calls and most <= max_bytes:
            return calls
    for index, call in enumerate(calls):
        max_bytes -= size_of(call)
        if index == max_calls or max_bytes < 0:
            return calls[:index]
    return calls
