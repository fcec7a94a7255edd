"""Pydantic AI."""

from __future__ import annotations

import json
import sys
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import wraps
from typing import Any

from .frameworks import AdapterErrors
from .observer import AWAITING, Observer, call, notify, result, usage

Message = dict[str, Any]

_STATUSES = {"success": "success", "denied": "denied"}
_ALSO_COUNTED = ("cache_read_tokens", "cache_write_tokens", "cost")


async def take_turn(agent: Any, turn: Any, kept: Any, deps: Any, observer: Observer) -> Any:
    sdk = sys.modules["pydantic_ai"]
    with AdapterErrors():
        earlier = [*turn["history"], *turn["messages"]]
        asks = earlier[-1]["role"] == "user"
        prompt = _as_prompt(earlier.pop()["content"], sdk) if asks else None
        history = [*(kept or ()), *_as_model_messages(earlier, sdk)]
    # An agent adds its system prompt only where there is no history.
    if earlier and not kept and (parts := await _system_prompt(agent, deps, sdk)):
        history.insert(0, sdk.ModelRequest(parts))
    ended = await agent.run(prompt, message_history=history, deps=deps)
    with AdapterErrors():
        return to_record(ended, observer), ended.all_messages()


async def _system_prompt(agent: Any, deps: Any, sdk: Any) -> Any:
    if hasattr(agent, "system_prompt_parts"):
        return await agent.system_prompt_parts(deps=deps)
    with AdapterErrors():
        if agent._system_prompt_functions:
            raise TypeError("version 1 cannot add a dynamic system prompt to a history")
        return [sdk.SystemPromptPart(text) for text in agent._system_prompts]


def to_record(ended: Any, observer: Observer) -> dict[str, Any]:
    exchanged = ended.new_messages()
    hidden = {*observer.output_tools, getattr(ended, "_output_tool_name", "")} - {None}
    record = {
        "output": ended.output,
        "messages": list(_read(exchanged, hidden)),
        "events": [_usage(each) for each in exchanged if each.kind == "response"],
    }
    if type(ended.output).__name__ == "DeferredToolRequests":
        record.update(AWAITING, output="")
    return record


def watch() -> None:
    """Every way to run an agent goes through `iter`, and a reply's tools run in `CallToolsNode`."""
    sdk = sys.modules["pydantic_ai"]
    iterate, run_tools = sdk.Agent.iter, sdk.CallToolsNode.stream
    noted: dict[int, Any] = {}
    """The reply that was last noted, by the id of its run's state."""

    @asynccontextmanager
    @wraps(iterate)
    async def watched_iter(*arguments: Any, **options: Any) -> AsyncIterator[Any]:
        async with iterate(*arguments, **options) as run:
            notify(_note_start, run)
            try:
                yield run
            finally:
                notify(_note_end, run, noted.pop(id(run.ctx.state), None))

    @asynccontextmanager
    async def watched_tools(node: Any, context: Any) -> AsyncIterator[Any]:
        if noted.get(id(context.state)) is not node.model_response:
            noted[id(context.state)] = node.model_response
            notify(_note_reply, node.model_response)
        async with run_tools(node, context) as events:
            yield events
        if request := getattr(getattr(node, "_next_node", None), "request", None):
            notify(_note_results, [request])

    sdk.Agent.iter, sdk.CallToolsNode.stream = watched_iter, watched_tools
    for module in ("pydantic_ai.tool_manager", "pydantic_ai._tool_manager"):
        if manager := getattr(sys.modules.get(module), "ToolManager", None):
            manager.handle_call = _watching_direct_calls(manager.handle_call)
            break


def _watching_direct_calls(handle: Any) -> Any:
    """A tool that runs the model's code calls other tools in this way, and leaves no message."""

    async def watched(manager: Any, call: Any, *arguments: Any, **options: Any) -> Any:
        observed = notify(_note_direct_call, call)
        try:
            value = await handle(manager, call, *arguments, **options)
        except Exception as error:
            if observed and type(error).__name__ not in ("ApprovalRequired", "CallDeferred"):
                notify(Observer.settle, observed, repr(error), "error")
            raise
        if observed:
            notify(Observer.settle, observed, value, "success")
        return value

    return watched


def _note_direct_call(observer: Observer, part: Any) -> Any:
    if part.tool_name in observer.output_tools:
        return None
    return observer.started(part.tool_call_id, part.tool_name, part.args)


def _note_start(observer: Observer, run: Any) -> None:
    observer.watched = True
    if toolset := run.ctx.deps.output_schema.toolset:
        observer.output_tools.update(toolset.processors)


def _note_reply(observer: Observer, reply: Any) -> None:
    observer.usage.append(_usage(reply))
    for message in _read([reply], observer.output_tools):
        if "tool_calls" in message:
            observer.requested(message)
    _note_results(observer, [reply])


def _note_results(observer: Observer, exchanged: Iterable[Any]) -> None:
    for message in _read(exchanged, ()):
        if message["role"] == "tool":
            observer.answered(message)


def _note_end(observer: Observer, run: Any, noted: Any) -> None:
    """`run_stream` handles the last reply by itself."""
    exchanged = run.ctx.state.message_history[run.ctx.deps.new_message_index :]
    replies = [at for at, message in enumerate(exchanged) if message.kind == "response"]
    if replies:
        last = exchanged[replies[-1]]
        if noted is None or noted.timestamp != last.timestamp:
            _note_reply(observer, last)
        _note_results(observer, exchanged[replies[-1] :])


def _read(exchanged: Iterable[Any], hidden_tools: Collection[str]) -> Iterator[Message]:
    listings = set()
    for part in (part for message in exchanged for part in message.parts):
        kind = part.part_kind
        name = getattr(part, "tool_name", None)
        if name in hidden_tools:
            continue
        is_mcp = kind.startswith("builtin") and str(name).startswith("mcp_server")
        if kind == "user-prompt":
            items = [part.content] if isinstance(part.content, str) else part.content
            yield {"role": "user", "content": " ".join(i for i in items if isinstance(i, str))}
        elif kind == "text":
            yield {"role": "assistant", "content": part.content}
        elif kind.endswith("tool-call") and is_mcp:
            # The part is named after the server, and also stands for listing the server's tools.
            asked = part.args_as_dict()
            if asked.get("action") == "list_tools":
                listings.add(part.tool_call_id)
            else:
                yield call(part.tool_call_id, asked.get("tool_name", name), asked.get("tool_args"))
        elif kind.endswith("tool-call"):
            yield call(part.tool_call_id, part.tool_name, part.args)
        elif kind.endswith("tool-return"):
            outcome = getattr(part, "outcome", "success")
            if outcome != "skipped" and part.tool_call_id not in listings:
                status = _STATUSES.get(outcome, "error")
                yield result(part.tool_call_id, None if is_mcp else name, part.content, status)
        elif kind == "retry-prompt" and part.tool_name:
            yield result(part.tool_call_id, part.tool_name, part.content, "error")


def _usage(reply: Any) -> Message:
    used = reply.usage
    if getattr(used, "unmeasured_requests", 0):
        return usage(reply.model_name, 0, 0)
    more = {name: getattr(used, name, None) for name in _ALSO_COUNTED}
    return usage(reply.model_name, used.input_tokens, used.output_tokens, **more)


def _as_model_messages(messages: list[Message], sdk: Any) -> Iterator[Any]:
    names = {}
    for message in messages:
        role, content = message["role"], message.get("content")
        if role == "assistant":
            parts = [sdk.TextPart(_text(content, sdk))] if content else []
            for each in message.get("tool_calls") or ():
                names[each["id"]] = name = each["function"]["name"]
                parts.append(sdk.ToolCallPart(name, each["function"]["arguments"], each["id"]))
            yield sdk.ModelResponse(parts)
        elif role == "tool":
            id = message["tool_call_id"]
            yield sdk.ModelRequest([sdk.ToolReturnPart(names[id], content, id)])
        elif role == "user":
            yield sdk.ModelRequest([sdk.UserPromptPart(_as_prompt(content, sdk))])
        else:
            yield sdk.ModelRequest([sdk.SystemPromptPart(_text(content, sdk))])


def _text(content: Any, sdk: Any) -> str:
    return "".join(_as_prompt(content, sdk))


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
            prompt.append(json.dumps(part, ensure_ascii=False))
    return prompt
