"""Pydantic AI."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from . import run_record
from .run_record import Message, Record, Turn

_STATUSES = {"success": "success", "denied": "denied"}


async def take_turn(agent: Any, input: Any, replayed: list[Message], kept: Any) -> Turn:
    sdk = sys.modules["pydantic_ai"]
    *earlier, last = [*replayed, *run_record.as_messages(input)]
    prompt = _as_prompt(last["content"], sdk)
    history = [*(kept or ()), *(_as_model_message(message, sdk) for message in earlier)]
    if earlier and not kept:
        # An agent adds its system prompt only where there is no history.
        history.insert(0, sdk.ModelRequest(await agent.system_prompt_parts()))
    with sdk.capture_run_messages() as exchanged:
        try:
            result = await agent.run(prompt, message_history=history)
        except Exception as error:
            messages = _messages(exchanged, None)
            asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
            return run_record.failed(error, messages[asked[-1] :] if asked else [])
    return to_record(result), result.all_messages()


def to_record(result: Any) -> Record:
    messages = _messages(result.new_messages(), getattr(result, "_output_tool_name", None))
    record = {"output": result.output, "messages": messages, "usage": _usage(result.usage)}
    if type(result.output).__name__ == "DeferredToolRequests":
        record.update(run_record.AWAITING, output="")
    return record


def _as_model_message(message: Message, sdk: Any) -> Any:
    content = message["content"]
    if message["role"] == "assistant":
        return sdk.ModelResponse([sdk.TextPart(content)])
    if message["role"] in ("system", "developer"):
        return sdk.ModelRequest([sdk.SystemPromptPart(content)])
    return sdk.ModelRequest([sdk.UserPromptPart(_as_prompt(content, sdk))])


def _as_prompt(content: Any, sdk: Any) -> Any:
    if isinstance(content, str):
        return content
    prompt = []
    for part in content:
        if part["type"] == "text":
            prompt.append(part["text"])
        elif part["type"] == "image_url":
            url = part["image_url"]["url"]
            is_inline = url.startswith("data:")
            prompt.append(sdk.BinaryContent.from_data_uri(url) if is_inline else sdk.ImageUrl(url))
        else:
            prompt.append(run_record.as_messages(part)[0]["content"])
    return prompt


def _messages(exchanged: Sequence[Any], output_tool: str | None) -> list[Message]:
    parts = [part for each in exchanged for part in each.parts]
    return [each for part in parts if not _is_output(part, output_tool) for each in _read(part)]


def _is_output(part: Any, output_tool: str | None) -> bool:
    """A structured answer travels as a call of an output tool, which is none of the agent's."""
    tool = getattr(part, "tool_name", None)
    return tool is not None and (tool == output_tool or tool.startswith("final_result"))


def _read(part: Any) -> Iterator[Message]:
    kind = part.part_kind
    if kind == "user-prompt":
        items = [part.content] if isinstance(part.content, str) else part.content
        yield {"role": "user", "content": " ".join(i for i in items if isinstance(i, str))}
    elif kind == "text":
        yield {"role": "assistant", "content": part.content}
    elif kind.endswith("tool-call"):
        yield run_record.call(part.tool_call_id, part.tool_name, part.args)
    elif kind.endswith("tool-return"):
        outcome = getattr(part, "outcome", "success")
        if outcome != "skipped":
            status = _STATUSES.get(outcome, "error")
            yield run_record.result(part.tool_call_id, part.tool_name, part.content, status)
    elif kind == "retry-prompt" and part.tool_name:
        yield run_record.result(part.tool_call_id, part.tool_name, part.content, "error")


def _usage(used: Any) -> dict[str, Any]:
    if callable(used):  # It is a method before version 2.
        used = used()
    if getattr(used, "unmeasured_requests", 0):
        return {}
    cost = getattr(used, "cost", None)
    priced = {} if cost is None else {"cost": float(cost)}
    return {**run_record.usage(used.input_tokens, used.output_tokens), **priced}
