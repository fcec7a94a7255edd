"""Read the output and the tool calls from chat messages or from typed events."""

import re
from dataclasses import dataclass, field
from typing import Any

from fairgate.model.run import Usage
from fairgate.traces.calls import Trace
from fairgate.traces.fields import Fields, Malformed, error_text, first, objects, read_usage, text
from fairgate.traces.reply import split_reasoning

CALL_LISTS = ("tool_calls", "toolCalls")

_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")
_OWN_CALL_ITEMS = ("function_call", "custom_tool_call")
_SILENT_ITEMS = ("mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "compaction")
_CALL_TYPE = re.compile(r"tool.?(call|use|start|invocation)|function.?call|^tool-", re.IGNORECASE)
_CALL_KEYS = (*CALL_LISTS, "function_call", "functionCall", "toolUse", "intermediate_steps")
_HOLDERS = ("choices", "candidates", "message", "content", "parts", "steps")
_DEEPEST_CALL = 6


@dataclass(slots=True)
class Transcript:
    output: str = ""
    reasoning: list[str] = field(default_factory=list)
    trace: Trace = field(default_factory=Trace)
    usage: list[Usage | None] = field(default_factory=list)
    failure: str | None = None


def read_messages(messages: Any) -> Transcript:
    """OpenAI chat messages, Anthropic messages or OpenAI Responses items.

    The output is the last text of the assistant's last turn, and never that of an earlier turn.
    """
    read = Transcript()
    user_spoke = False
    for message, place in objects(messages, "messages"):
        role = message.get("role")
        if role == "assistant":
            said = _read_assistant(message, place, read)
            if said.strip() or user_spoke:
                read.output = said
            user_spoke = False
        elif role == "user":
            answered = _read_results(message.get("content"), place, read.trace)
            user_spoke = user_spoke or not answered
            read.trace.round += 1
        elif role in ("tool", "function"):
            read.trace.result(message, place)
            read.trace.round += 1
        elif role not in ("system", "developer"):
            _read_item(message, place, read)
            if user_spoke:
                read.output = ""
    _doubt_if_unread(messages, read.trace)
    return read


def calls_shown(reply: Any) -> Transcript | None:
    """The calls in a reply that has no trace of ours, such as a model's own message.

    Taken for a run without calls, it would pass `tools_forbidden`.
    """
    if not _shows_call(reply):
        return None
    if isinstance(reply, dict):
        choices = reply.get("choices")
        if isinstance(choices, list) and len(choices) == 1 and isinstance(choices[0], dict):
            reply = choices[0].get("message")
        else:
            reply = reply | {"role": "assistant"}
    try:
        read = read_messages(reply if isinstance(reply, list) else [reply])
    except Malformed:
        read = Transcript()
    read.trace.complete = read.trace.complete and bool(read.trace.calls)
    return read


def _doubt_if_unread(items: Any, trace: Trace) -> None:
    """Calls in a form that is not read must not count as no calls."""
    if not trace.calls and _shows_call(items):
        trace.complete = False


def _shows_call(value: Any, depth: int = 0) -> bool:
    if depth > _DEEPEST_CALL:
        return False
    if isinstance(value, list):
        return any(_shows_call(item, depth + 1) for item in value)
    return isinstance(value, dict) and bool(
        any(value.get(key) and isinstance(value[key], dict | list) for key in _CALL_KEYS)
        or (isinstance(kind := value.get("type"), str) and _CALL_TYPE.search(kind))
        or any(_shows_call(value[key], depth + 1) for key in _HOLDERS if key in value)
    )


def _read_assistant(message: Fields, place: str, read: Transcript) -> str:
    content = first(message, "content", "refusal")
    said = [content] if isinstance(content, str) else []
    for block, at in objects(None if said else content, f"{place}.content"):
        kind = text(block.get("type"), f"{at}.type")
        if kind in ("text", "output_text", "refusal"):
            said.append(text(first(block, "text", "refusal"), f"{at}.text"))
        elif kind in ("thinking", "reasoning"):
            _note_reasoning(first(block, "thinking", "reasoning", "text"), read)
        elif kind in _CALL_BLOCKS:
            read.trace.call(block, at)
        elif kind.endswith("tool_result"):
            read.trace.result(block, at)
        elif "tool" in kind:
            raise Malformed(f"{at}.type", "`tool_use` for a tool call")
    _note_reasoning(first(message, "reasoning_content", "reasoning"), read)
    for call, at in objects(first(message, *CALL_LISTS), f"{place}.tool_calls"):
        read.trace.call(call, at)
    if isinstance(legacy := message.get("function_call"), dict):
        read.trace.call(legacy, f"{place}.function_call")
    return _without_thinking("".join(said), read)


def _read_results(content: Any, place: str, trace: Trace) -> bool:
    """Anthropic sends tool results as the user's messages. Says whether this was one."""
    answered = False
    for block, at in objects(content if isinstance(content, list) else None, f"{place}.content"):
        if block.get("type") == "tool_result":
            trace.result(block, at)
            answered = True
    return answered


def _read_item(item: Fields, place: str, read: Transcript) -> None:
    kind = str(item.get("type"))
    if kind in _OWN_CALL_ITEMS:
        read.trace.call(item, place)
    elif kind.endswith("_call"):
        # A tool that the provider runs itself has no name, and no result but its status.
        call = read.trace.call({"name": kind.removesuffix("_call"), **item}, place)
        call.pending = call.pending and ("call_id" in item or item.get("status") != "completed")
    elif kind.endswith("_call_output"):
        read.trace.result(item, place)
        read.trace.round += 1
    elif kind == "reasoning":
        for part, _ in objects(item.get("summary"), f"{place}.summary"):
            _note_reasoning(part.get("text"), read)
    elif kind not in _SILENT_ITEMS:
        raise Malformed(f"{place}.role", "`system`, `user`, `assistant` or `tool`")


def _note_reasoning(thought: Any, read: Transcript) -> None:
    if thought and isinstance(thought, str):
        read.reasoning.append(thought)


def _without_thinking(said: str, read: Transcript) -> str:
    thought, answer = split_reasoning(said)
    _note_reasoning(thought, read)
    return answer


def read_events(events: Any) -> Transcript:
    """Events of other types are passed over. The output is all that the messages say."""
    read = Transcript()
    said = []
    for event, place in objects(events, "events"):
        kind = text(event.get("type"), f"{place}.type").rpartition(".")[2].replace("-", "_")
        # Beside `data`, an `id` names the event and not a call.
        fields = event["data"] if isinstance(event.get("data"), dict) else event
        if kind == "message" and fields.get("role") in (None, "assistant"):
            said.append(text(first(fields, "delta", "text") or "", f"{place}.text"))
        elif kind == "reasoning":
            _note_reasoning(first(fields, "delta", "text"), read)
        elif kind == "tool_call":
            read.trace.call(fields, place)
        elif kind == "tool_result":
            read.trace.result(fields, place)
        elif kind == "usage":
            read.usage.append(read_usage(fields.get("usage", fields), place))
        elif kind == "run_failed":
            read.failure = error_text(first(fields, "error", "message")) or "the run failed"
        elif kind == "run_completed":
            read.failure = None
    read.output = _without_thinking("".join(said), read)
    _doubt_if_unread(events, read.trace)
    return read
