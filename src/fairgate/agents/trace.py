"""Tool calls: read them, pair them with their results, tell which failed, and bound them."""

import json
from collections import deque
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from fairgate.agents.fields import Fields, Malformed, error_text, first
from fairgate.model.run import ToolCall
from fairgate.model.values import as_text
from fairgate.process.searching import Search

_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "id")
_NAMES = ("name", "tool_name", "toolName", "tool")

_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=str).encode


def read_call(fields: Fields, place: str) -> ToolCall:
    """A call, with its outcome if that is written beside it."""
    inner = first(fields, "function", "custom")
    named = inner if isinstance(inner, dict) else fields
    name = first(named, *_NAMES)
    if not isinstance(name, str) or not name:
        raise Malformed(f"{place}.name", "the tool's name")
    arguments = first(named, "arguments", "args", "input")
    if isinstance(arguments, str):
        arguments = _parsed(arguments) if arguments.strip() else None
    call = ToolCall(name, {} if arguments is None else arguments, _id(fields))
    _settle(call, fields, first(fields, "result", "output"))
    return call


class Trace:
    """The calls of a transcript, in which results come later and ids may repeat or be empty."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self.complete = True
        self.round = 0
        """Goes up when the model speaks again. A call that reuses an id then takes it over."""
        self._waiting: dict[tuple[str, str], tuple[int, deque[ToolCall]]] = {}

    def call(self, fields: Fields, place: str) -> ToolCall:
        call = read_call(fields, place)
        call.pending = not call.failed and call.result is None
        self.calls.append(call)
        for key in {(call.id, call.name), (call.id, ""), ("", call.name), ("", "")}:
            if key not in self._waiting or self._waiting[key][0] != self.round:
                self._waiting[key] = (self.round, deque())
            self._waiting[key][1].append(call)
        return call

    def result(self, fields: Fields, place: str) -> None:
        id, name = _id(fields), as_text(first(fields, *_NAMES) or "")
        call = self._oldest(id, name) or (self._oldest(id, "") if id else None)
        if call is None and name:
            call = self.call(fields, place)
        if call is None:
            # The result of a call that was not reported, so others may be missing too.
            self.complete = False
        else:
            _settle(call, fields, first(fields, "result", "output", "content"))

    def _oldest(self, id: str, name: str) -> ToolCall | None:
        _, queue = self._waiting.get((id, name), (0, deque()))
        while queue and not queue[0].pending:
            queue.popleft()
        return queue[0] if queue else None


def mark_errors(calls: Sequence[ToolCall], pattern: str, search: Search) -> None:
    for call in calls:
        if not call.failed and call.result is not None:
            call.failed = search(pattern, as_text(call.result))


def size_of(call: ToolCall) -> int:
    """Bytes of UTF-8 JSON, without the result."""
    kept = {"id": call.id, "name": call.name, "error": call.error, "denied": call.denied}
    if call.arguments is not None:
        kept["arguments"] = call.arguments
    return len(_encode(kept).encode(errors="replace"))


def within_bounds(calls: list[ToolCall], max_calls: int, max_bytes: int) -> list[ToolCall]:
    """The first call that does not fit is dropped, with all that follow it."""
    for index, call in enumerate(calls):
        max_bytes -= size_of(call)
        if index == max_calls or max_bytes < 0:
            return calls[:index]
    return calls


def _settle(call: ToolCall, fields: Fields, result: Any) -> None:
    status = fields.get("status")
    call.pending = False
    call.result = _unwrapped(result)
    call.error = error_text(fields.get("error"))
    call.denied = bool(fields.get("denied")) or status == "denied"
    call.failed = (
        call.denied
        or status in ("error", "failed")
        or fields.get("failed") is True
        or _is_failure(fields)
        or _is_failure(call.result)
    )


def _is_failure(envelope: Any) -> bool:
    """Only the top level counts: a word or a field further in may be ordinary data."""
    if isinstance(envelope, str) and envelope.lstrip().startswith("{"):
        envelope = _parsed(envelope)
    return isinstance(envelope, dict) and (
        envelope.get("ok") is False
        or envelope.get("success") is False
        or envelope.get("isError") is True
        or envelope.get("is_error") is True
        or bool(envelope.get("error"))
    )


def _unwrapped(result: Any) -> Any:
    """A result that consists of text blocks is their text."""
    if isinstance(result, list) and result and all(map(_is_text_block, result)):
        return "".join(block["text"] for block in result)
    return result


def _is_text_block(block: Any) -> bool:
    return (
        isinstance(block, dict)
        and block.get("type") in ("text", "input_text")
        and isinstance(block.get("text"), str)
    )


def _parsed(text: str) -> Any:
    """Models do write arguments that are not JSON. Those stay text."""
    try:
        return from_json(text.encode(errors="replace"), allow_inf_nan=False)
    except ValueError:
        return text


def _id(fields: Fields) -> str:
    id = first(fields, *_IDS)
    return "" if id is None else as_text(id)
