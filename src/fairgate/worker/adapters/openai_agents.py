"""The OpenAI Agents SDK."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from . import chat

_SAID = ("message_output_item", "tool_call_item", "handoff_call_item")
_ANSWERED = ("tool_call_output_item", "handoff_output_item")
# The SDK marks a failed call only by what it tells the model.
_FAILED = (
    r"An error occurred while (running the tool|parsing tool arguments)"
    r"|Tool '[^']*' (not found|timed out after)"
)
_DENIED = "Tool execution was not approved."

_raised: ContextVar[set[str]] = ContextVar("raised")


async def take_turn(agent: Any, input: Any, history: Any) -> tuple[dict[str, Any], Any]:
    sdk = sys.modules["agents"]
    raised: set[str] = set()
    _raised.set(raised)
    # After a handoff, the conversation stays with the agent that took it over.
    speaker, earlier = history or (agent, [])
    result = await sdk.Runner.run(
        speaker,
        [*earlier, *chat.as_messages(input)],
        hooks=_hooks(),
        run_config=sdk.RunConfig(tracing_disabled=True),
    )
    return to_record(result, raised), (result.last_agent, result.to_input_list())


def to_record(result: Any, raised: Collection[str] = ()) -> dict[str, Any]:
    messages = [
        _answer(item, raised) if item.type in _ANSWERED else item.to_input_item()
        for item in result.new_items
        if item.type in _SAID + _ANSWERED
    ]
    used = result.context_wrapper.usage
    record = {
        "output": result.final_output,
        "messages": messages,
        "usage": chat.usage(used.input_tokens, used.output_tokens),
    }
    if getattr(result, "interruptions", None):
        record.update(chat.AWAITING, trace_complete=True)
    elif not getattr(result, "is_complete", True):
        record.update(status="stopped", error="the streamed result was not read to its end")
    return record


def _answer(item: Any, raised: Collection[str]) -> dict[str, Any]:
    sent = item.raw_item if isinstance(item.raw_item, dict) else item.to_input_item()
    # What was sent is `str()` of the value, in which a failure envelope is no longer JSON.
    value = getattr(item, "output", sent.get("output"))
    text = value if isinstance(value, str) else ""
    failed = sent.get("call_id") in raised or sent.get("status") == "failed"
    status = "error" if failed or re.match(_FAILED, text) else "success"
    return chat.result(sent.get("call_id"), None, value, "denied" if text == _DENIED else status)


@cache
def _hooks() -> Any:
    """A tool's own `failure_error_function` may word an error in any way, so watch it be called."""

    async def on_tool_start(context: Any, agent: Any, tool: Any) -> None:
        handler = getattr(tool, "_failure_error_function", None)
        if callable(handler) and getattr(handler, "func", None) is not _note_failure:
            tool._failure_error_function = partial(_note_failure, handler)

    hooks = sys.modules["agents"].RunHooks()
    hooks.on_tool_start = on_tool_start
    return hooks


def _note_failure(handler: Any, context: Any, error: Exception) -> Any:
    _raised.get(set()).add(context.tool_call_id)
    return handler(context, error)
