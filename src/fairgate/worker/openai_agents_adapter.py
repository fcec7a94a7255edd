"""The OpenAI Agents SDK."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection
from contextvars import ContextVar
from functools import partial
from typing import Any

from . import run_record
from .run_record import Message, Record, Turn

_SAID = ("message_output_item", "tool_call_item", "handoff_call_item")
_ANSWERED = ("tool_call_output_item", "handoff_output_item")
# The SDK marks a failed call only by what it tells the model.
_FAILED = (
    r"An error occurred while (running the tool|parsing tool arguments)"
    r"|Tool '[^']*' (not found|timed out after)"
)
_NOT_APPROVED = "Tool execution was not approved."

_raised: ContextVar[set[str]] = ContextVar("raised")


async def take_turn(agent: Any, input: Any, replayed: list[Message], kept: Any) -> Turn:
    sdk = sys.modules["agents"]
    raised: set[str] = set()
    _raised.set(raised)
    # After a handoff, the conversation stays with the agent that took it over.
    speaker, earlier = kept or (agent, [])
    items = [*earlier, *map(_as_item, [*replayed, *run_record.as_messages(input)])]
    seen: list[Message] = []
    hooks, untraced = _hooks(seen, raised), sdk.RunConfig(tracing_disabled=True)
    try:
        result = await sdk.Runner.run(speaker, items, hooks=hooks, run_config=untraced)
    except Exception as error:
        return run_record.failed(error, seen)
    return to_record(result, raised), (result.last_agent, result.to_input_list())


def to_record(result: Any, raised: Collection[str] = ()) -> Record:
    used = result.context_wrapper.usage
    counted = len(used.request_usage_entries) >= used.requests
    record = {
        "output": result.final_output,
        "messages": _messages(result, raised),
        "usage": run_record.usage(used.input_tokens, used.output_tokens) if counted else {},
    }
    if result.interruptions:
        record.update(run_record.AWAITING)
    elif not getattr(result, "is_complete", True):
        record.update(status="stopped", error="the streamed result was not read to its end")
    return record


def _as_item(message: Message) -> Message:
    """The Responses API has its own names for the parts of a chat message."""
    if message["role"] == "assistant" or not isinstance(message.get("content"), list):
        return message
    return {**message, "content": [_as_part(part) for part in message["content"]]}


def _as_part(part: dict[str, Any]) -> dict[str, Any]:
    if part["type"] == "image_url":
        return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
    return {**part, "type": "input_text"} if part["type"] == "text" else part


def _messages(result: Any, raised: Collection[str]) -> list[Message]:
    guardrails = result.tool_input_guardrail_results
    denials = {_NOT_APPROVED, *(each.output.behavior.get("message") for each in guardrails)}
    return [
        _answer(item, raised, denials) if item.type in _ANSWERED else item.to_input_item()
        for item in result.new_items
        if item.type in _SAID + _ANSWERED
    ]


def _answer(item: Any, raised: Collection[str], denials: Collection[str]) -> Message:
    sent = item.raw_item if isinstance(item.raw_item, dict) else item.to_input_item()
    # What was sent is `str()` of the value, in which a failure envelope is no longer JSON.
    value = getattr(item, "output", sent.get("output"))
    id = sent.get("call_id")
    if isinstance(value, str) and value in denials:
        return run_record.result(id, None, value, "denied")
    failed = id in raised or sent.get("status") == "failed"
    return run_record.result(id, None, value, _status(value, failed))


def _status(value: Any, failed: bool) -> str:
    return "error" if failed or (isinstance(value, str) and re.match(_FAILED, value)) else "success"


def _hooks(seen: list[Message], raised: Collection[str]) -> Any:
    """Notes each call in `seen` as it happens, since a run that raises has no result to read."""

    async def on_tool_start(context: Any, agent: Any, tool: Any) -> None:
        arguments = getattr(context, "tool_arguments", None)
        seen.append(run_record.call(getattr(context, "tool_call_id", ""), tool.name, arguments))
        # A tool's own error functions may word an error in any way, so watch them be called.
        for name in ("_failure_error_function", "timeout_error_function"):
            handler = getattr(tool, name, None)
            if callable(handler) and getattr(handler, "func", None) is not _note_failure:
                setattr(tool, name, partial(_note_failure, handler))

    async def on_tool_end(context: Any, agent: Any, tool: Any, value: Any) -> None:
        id = getattr(context, "tool_call_id", "")
        seen.append(run_record.result(id, tool.name, value, _status(value, id in raised)))

    hooks = sys.modules["agents"].RunHooks()
    hooks.on_tool_start, hooks.on_tool_end = on_tool_start, on_tool_end
    return hooks


def _note_failure(handler: Any, context: Any, error: Exception) -> Any:
    _raised.get(set()).add(context.tool_call_id)
    return handler(context, error)
