"""Tool calls: read them, pair them with their results, and keep them within bounds."""

import json
from collections import deque
from collections.abc import Sequence
from typing import Any

from fairgate.model.case import Context
from fairgate.model.run import ToolCall
from fairgate.model.values import as_text
from fairgate.process.searching import Search, searched
from fairgate.traces.fields import Fields, Malformed, error_text, first, parse_json, parsed_if_json

_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "id")
_NAMES = ("name", "tool_name", "toolName", "tool")
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=str).encode


def read_call(fields: Fields, place: str) -> ToolCall:
    """A call, with its outcome if that is written beside it."""
    inner = first(fields, "function", "custom")
    named = inner if isinstance(inner, dict) else fields
    if not (name := tool_name(named)):
        raise Malformed(f"{place}.name", "the tool's name")
    arguments = first(named, "arguments", "args", "input")
    if isinstance(arguments, str):
        # Models do write arguments that are not JSON. Those stay text.
        arguments = parsed_if_json(arguments) if arguments.strip() else None
    call = ToolCall(name, {} if arguments is None else arguments, call_id(fields))
    _set_result(call, fields, first(fields, "result", "output"))
    call.pending = fields.get("pending") is True
    return call


def _set_result(call: ToolCall, fields: Fields, result: Any) -> None:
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
        envelope = parse_json(envelope)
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
        id, name = call_id(fields), tool_name(fields)
        call = self._oldest(id, name) or (self._oldest(id, "") if id else None)
        if call is None and name:
            # Only its result was reported, so its arguments are not known to be empty.
            call = self.call(fields, place)
            call.arguments = call.arguments or None
        if call is None:
            # The result of a call that was not reported, so others may be missing too.
            self.complete = False
        else:
            _set_result(call, fields, first(fields, "result", "output", "content"))

    def _oldest(self, id: str, name: str) -> ToolCall | None:
        _, queue = self._waiting.get((id, name), (0, deque()))
        while queue and not queue[0].pending:
            queue.popleft()
        return queue[0] if queue else None


async def mark_errors(calls: Sequence[ToolCall], pattern: str | None, context: Context) -> None:
    """Count a call as failed if its result matches the pattern."""
    if pattern is None:
        return

    def mark(search: Search) -> None:
        for call in calls:
            if not call.failed and call.result is not None:
                call.failed = search(pattern, as_text(call.result))

    await searched(mark, context)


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
