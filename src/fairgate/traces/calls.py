"""Read a tool call, and tell whether it failed."""

from typing import Any

from fairgate.model.run import ToolCall
from fairgate.model.values import as_text
from fairgate.traces.fields import Fields, Malformed, error_text, first, parse_json, parsed_if_json

_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "id")
_NAMES = ("name", "tool_name", "toolName", "tool")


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
    settle(call, fields, first(fields, "result", "output"))
    call.pending = fields.get("pending") is True
    return call


def settle(call: ToolCall, fields: Fields, result: Any) -> None:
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
