"""Read an output that is really a model's reply, a framework's result or a list of messages."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeGuard

from fairgate.model.run import ToolCall, Usage
from fairgate.model.values import as_text
from fairgate.traces.apis import api_of
from fairgate.traces.calls import read_calls
from fairgate.traces.fields import Malformed, first, usage_of
from fairgate.traces.reply import Reply
from fairgate.traces.transcript import CALL_LISTS, Transcript, read_leniently, role_of

_ITEM_TYPES = ("function_call", "custom_tool_call", "reasoning", "web_search_call", "mcp_call")
_MESSAGE_KEYS = {"role", "type", "id", "name", "status", "content", "parts", "summary", "data"}
_SDK_KEYS = {
    "tool_calls",
    "refusal",
    "additional_kwargs",
    "reasoning_content",
    "call_id",
    "kwargs",
    "kind",
}
_BLOCK_TYPES = ("thinking", "redacted_thinking", "tool_use", "server_tool_use", "tool-call")


@dataclass(frozen=True, slots=True)
class Reading:
    """One account of a run."""

    text: str | None = None
    reasoning: str | None = None
    calls: Sequence[ToolCall] = ()
    whole: bool = False
    """It is meant to hold all of the run's calls."""
    unread: bool = False
    messages: Sequence[Any] = ()
    usage: Sequence[tuple[str | None, Usage | None]] = ()
    """Each with its model."""
    failure: str | None = None
    provider_error: str | None = None

    @classmethod
    def of(cls, transcript: Transcript, *, whole: bool, messages: Sequence[Any] = ()) -> Self:
        return cls(
            text=transcript.output,
            reasoning=transcript.reasoning,
            calls=transcript.trace.calls,
            whole=whole,
            # A result whose call was not reported shows that others may be missing too.
            unread=transcript.has_nameless_call
            or any(not result.name for result in transcript.trace.unmatched),
            messages=messages,
            usage=transcript.usage,
            failure=transcript.failure,
        )


def is_model_reply(value: Any) -> bool:
    return api_of(value) is not None or _wrapped_messages(value) is not None


def is_conversation(value: Any) -> TypeGuard[list[Any]]:
    return (
        isinstance(value, list)
        and all(isinstance(item, dict) for item in value)
        and any(role_of(item) == "assistant" or _is_models_part(item) for item in value)
    )


def read_output(value: Any) -> Reading | None:
    """Null for ordinary data. Its `text` is null for data that also lists calls."""
    if not isinstance(value, dict | list):
        return None
    items = value if isinstance(value, list) else [value]
    if items and all(map(api_of, items)):
        return read_replies([_read_reply(item) for item in items])
    if isinstance(value, list):
        if not is_conversation(value):
            return None
        if any(item.get("type") in ("text", *_BLOCK_TYPES) for item in value):
            return _read_messages([{"role": "assistant", "content": value}])
        return _read_messages(value)
    if (messages := _wrapped_messages(value)) is not None:
        reading = _read_messages(messages)
        if usage := usage_of(first(value, "totalUsage", "usage")):
            reading = replace(reading, usage=[(None, usage)])
        # The Vercel AI SDK's result has the messages of every step.
        return replace(reading, whole=True) if value.keys() & {"response", "steps"} else reading
    if role_of(value) == "assistant" or _is_models_part(value):
        reading = _read_messages([value])
        is_message = value.keys() <= _MESSAGE_KEYS or not _SDK_KEYS.isdisjoint(value)
        return reading if is_message else replace(reading, text=None, messages=())
    if is_conversation(content := value.get("content")) and any(map(_is_models_part, content)):
        return _read_messages([{**value, "role": "assistant"}])
    with suppress(Malformed):
        lists = [read_calls(value[name], name) for name in CALL_LISTS if name in value]
        if lists:
            return Reading(calls=[call for calls in lists for call in calls], whole=True)
    return None


def read_replies(replies: Sequence[Reply]) -> Reading:
    last = replies[-1]
    return Reading(
        text=last.text,
        reasoning="\n".join(reply.reasoning for reply in replies if reply.reasoning) or None,
        calls=[call for reply in replies for call in reply.calls],
        whole=any(call.pending for reply in replies for call in reply.calls),
        unread=any(reply.unread for reply in replies),
        usage=[(reply.model, reply.usage) for reply in replies],
        provider_error=last.error,
    )


def _read_reply(body: Any) -> Reply:
    api = api_of(body)
    assert api
    reader = api.reader()
    reader.read_body(as_text(body))
    return reader.reply()


def _read_messages(messages: list[Any]) -> Reading:
    """A model's last message alone says nothing of the calls that came before it."""
    transcript, all_read = read_leniently(messages)
    calls = transcript.trace.calls
    whole = any(call.pending for call in calls) or any(
        role_of(message) in ("user", "tool") or "call_id" in message for message in messages
    )
    reading = Reading.of(transcript, whole=whole, messages=messages)
    return reading if all_read else replace(reading, unread=True)


def _wrapped_messages(value: Any) -> list[Any] | None:
    """Of a reply of Bedrock's Converse or of Ollama, or a result of the Vercel AI SDK."""
    match value:
        case {"output": {"message": {"role": "assistant"} as message}, "stopReason": _}:
            return [message]
        case {"message": {"role": "assistant"} as message, "done": _}:
            return [message]
        case {"response": {"messages": list(messages)}} if is_conversation(messages):
            return messages
        case {"steps": [*_, {"response": dict()} as last_step]}:
            return _wrapped_messages(last_step)
    return None


def _is_models_part(item: Any) -> bool:
    kind = item.get("type")
    has_fields = not item.keys().isdisjoint(("id", "call_id", "name", "toolName", "thinking"))
    return kind in (*_ITEM_TYPES, *_BLOCK_TYPES) and (has_fields or "summary" in item)
