"""Pydantic AI."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from . import chat

_STATUSES = {"success": "success", "denied": "denied"}


async def take_turn(agent: Any, input: Any, history: Any) -> tuple[dict[str, Any], Any]:
    result = await agent.run(chat.as_prompt(input), message_history=history)
    return to_record(result), result.all_messages()


def to_record(result: Any) -> dict[str, Any]:
    # A structured answer travels as a call of an output tool, which is none of the agent's tools.
    output_tool = getattr(result, "_output_tool_name", None)
    messages = [
        message
        for exchanged in result.new_messages()
        for part in exchanged.parts
        if not _is_output(getattr(part, "tool_name", None), output_tool)
        for message in _messages(part)
    ]
    record = {"output": result.output, "messages": messages, "usage": _usage(result)}
    if type(result.output).__name__ == "DeferredToolRequests":
        record.update(chat.AWAITING, output="", trace_complete=True)
    return record


def _is_output(tool: str | None, output_tool: str | None) -> bool:
    return tool is not None and (tool == output_tool or tool.startswith("final_result"))


def _messages(part: Any) -> Iterator[dict[str, Any]]:
    kind = part.part_kind
    if kind == "user-prompt":
        yield {"role": "user", "content": str(part.content)}
    elif kind == "text":
        yield {"role": "assistant", "content": part.content}
    elif kind.endswith("tool-call"):
        call = chat.call(part.tool_call_id, part.tool_name, part.args)
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
    elif kind.endswith("tool-return"):
        outcome = getattr(part, "outcome", "success")
        if outcome != "skipped":
            status = _STATUSES.get(outcome, "error")
            yield chat.result(part.tool_call_id, part.tool_name, part.content, status)
    elif kind == "retry-prompt" and part.tool_name:
        yield chat.result(part.tool_call_id, part.tool_name, part.content, "error")


def _usage(result: Any) -> dict[str, Any]:
    used = result.usage
    if not hasattr(used, "input_tokens"):  # A method, before version 2.
        used = used()
    if getattr(used, "unmeasured_requests", 0):
        return {}
    cost = getattr(used, "cost", None)
    priced = {} if cost is None else {"cost": float(cost)}
    return {**chat.usage(used.input_tokens, used.output_tokens), **priced}
