"""The OpenAI Agents SDK."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from .frameworks import AdapterErrors
from .observer import AWAITING, Observer, notify, result, usage

Message = dict[str, Any]

_SAID = ("message_output_item", "tool_call_item", "handoff_call_item")
_ANSWERED = ("tool_call_output_item", "handoff_output_item")
# The SDK marks a failed call only by what it tells the model.
_FAILED = (
    r"An error occurred while (running the tool|parsing tool arguments)"
    r"|Tool '[^']*' (not found|timed out after)"
)
_NOT_APPROVED = "Tool execution was not approved."

_raised: WeakKeyDictionary[Observer, set[str]] = WeakKeyDictionary()
"""The ids of the running calls whose tool has raised."""


async def take_turn(agent: Any, turn: Any, kept: Any, deps: Any, observer: Observer) -> Any:
    sdk = sys.modules["agents"]
    # After a handoff, the conversation stays with the agent that took it over.
    speaker, earlier = kept or (agent, [])
    with AdapterErrors():
        said = [*turn["history"], *turn["messages"]]
        items = [*earlier, *(item for message in said for item in _as_items(message))]
    untraced = sdk.RunConfig(tracing_disabled=True)
    ended = await sdk.Runner.run(speaker, items, context=deps, run_config=untraced)
    with AdapterErrors():
        return to_record(ended, observer), (ended.last_agent, ended.to_input_list())


def to_record(ended: Any, observer: Observer) -> dict[str, Any]:
    record = {
        "output": ended.final_output,
        "messages": _messages(ended),
        "events": [_usage(reply) for reply in ended.raw_responses],
    }
    if getattr(ended, "interruptions", None):
        record.update(AWAITING)
    elif not getattr(ended, "is_complete", True):
        observer.missed = True
        record.update(status="stopped", error="the streamed result was not read to its end")
    return record


def watch() -> None:
    """`Runner` hands every run to an `AgentRunner`: those of `as_tool` and of guardrails too."""
    runner = sys.modules["agents.run"].AgentRunner
    run, run_streamed = runner.run, runner.run_streamed

    async def watched_run(*arguments: Any, **options: Any) -> Any:
        ended = await run(*arguments, **(notify(_with_hooks, options) or options))
        notify(_note_results, ended)
        return ended

    def watched_stream(*arguments: Any, **options: Any) -> Any:
        return run_streamed(*arguments, **(notify(_with_hooks, options) or options))

    runner.run, runner.run_streamed = watched_run, watched_stream


def _with_hooks(observer: Observer, options: dict[str, Any]) -> dict[str, Any]:
    """Our hooks go in front of the caller's own."""
    observer.watched = True
    hooks = sys.modules["agents"].RunHooks()
    own = options.get("hooks") or type(hooks)()
    for name in dir(hooks):
        if name.startswith("on_"):
            setattr(hooks, name, getattr(own, name))
    config = options.get("run_config")
    model = config.get("model") if isinstance(config, dict) else getattr(config, "model", None)
    note_reply = partial(_note_reply, model=model)
    notes = {"on_llm_end": note_reply, "on_tool_start": _note_start, "on_tool_end": _note_end}
    for name, note in notes.items():
        setattr(hooks, name, partial(_hook, note, getattr(own, name)))
    return {**options, "hooks": hooks}


async def _hook(note: Any, own: Any, *arguments: Any) -> None:
    notify(note, *arguments)
    await own(*arguments)


def _note_reply(observer: Observer, context: Any, agent: Any, reply: Any, *, model: Any) -> None:
    """A reply does not name its model. `model` is the run's, which overrides the agent's."""
    model = model or agent.model or sys.modules["agents.models"].get_default_model()
    observer.usage.append(_usage(reply, model))
    for item in reply.output:
        fields = item if isinstance(item, dict) else item.model_dump(exclude_unset=True)
        if fields["type"].endswith("_call"):
            observer.requested(fields)


def _note_start(observer: Observer, context: Any, agent: Any, tool: Any) -> None:
    # A tool's own error functions may word an error in any way, so watch them be called.
    for name in ("_failure_error_function", "timeout_error_function"):
        handler = getattr(tool, name, None)
        if callable(handler) and getattr(handler, "func", None) is not _on_failure:
            setattr(tool, name, partial(_on_failure, handler))
    if hasattr(tool, "params_json_schema") and hasattr(context, "tool_call_id"):
        observer.started(context.tool_call_id, tool.name, getattr(context, "tool_arguments", None))


def _on_failure(handler: Any, context: Any, error: Exception) -> Any:
    notify(lambda observer: _raised.setdefault(observer, set()).add(context.tool_call_id))
    return handler(context, error)


def _note_end(observer: Observer, context: Any, agent: Any, tool: Any, value: Any) -> None:
    if id := getattr(context, "tool_call_id", None):
        raised = _raised.get(observer, set())
        observer.answered(result(id, tool.name, value, _status(value, id in raised)))
        raised.discard(id)


def _note_results(observer: Observer, ended: Any) -> None:
    """No hook tells of a handoff's result, or of a call that was denied."""
    for message in _messages(ended):
        if message.get("role") == "tool":
            observer.answered(message)


def _messages(ended: Any) -> list[Message]:
    guardrails = getattr(ended, "tool_input_guardrail_results", ())
    denials = {_NOT_APPROVED, *(each.output.behavior.get("message") for each in guardrails)}
    messages, names = [], {}
    for item in ended.new_items:
        if item.type in _SAID:
            messages.append(said := item.to_input_item())
            names[said.get("call_id")] = said.get("name")
        elif item.type in _ANSWERED:
            sent = item.raw_item if isinstance(item.raw_item, dict) else item.to_input_item()
            # What was sent is `str()` of the value, in which a failure envelope is no longer JSON.
            id, value = sent.get("call_id"), getattr(item, "output", sent.get("output"))
            denied = isinstance(value, str) and value in denials
            status = "denied" if denied else _status(value, sent.get("status") == "failed")
            messages.append(result(id, names.get(id), value, status))
    return messages


def _status(value: Any, failed: bool) -> str:
    return "error" if failed or (isinstance(value, str) and re.match(_FAILED, value)) else "success"


def _usage(reply: Any, model: Any = None) -> Message:
    used, name = reply.usage, getattr(model, "model", model)
    details = used.input_tokens_details
    name = name if isinstance(name, str) else None
    return usage(name, used.input_tokens, used.output_tokens, input_tokens_details=details)


def _as_items(message: Message) -> Iterator[Message]:
    """The Responses API has its own names for the parts of a chat message."""
    role, content = message["role"], message.get("content")
    if isinstance(content, list) and role == "assistant":
        content = "".join(part["text"] for part in content)
    elif isinstance(content, list):
        content = [_as_part(part) for part in content]
    if role == "tool":
        id = message["tool_call_id"]
        yield {"type": "function_call_output", "call_id": id, "output": content}
    elif content or role != "assistant":
        yield {"role": role, "content": content}
    for each in message.get("tool_calls") or ():
        yield {"type": "function_call", "call_id": each["id"], **each["function"]}


def _as_part(part: dict[str, Any]) -> dict[str, Any]:
    if part["type"] == "image_url":
        return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
    return {**part, "type": "input_text"} if part["type"] == "text" else part
