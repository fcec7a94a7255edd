"""What a run's spans say, in the names of OpenTelemetry GenAI, OpenInference or Vercel's AI SDK."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fairgate.model.run import ToolCall
from fairgate.model.values import as_text
from fairgate.traces.calls import OUTPUT_TOOL, pair_calls, read_calls
from fairgate.traces.fields import Fields, Malformed, decoded, first
from fairgate.traces.outputs import read_output
from fairgate.traces.spans import Span
from fairgate.traces.transcript import Turn, read_leniently, role_of
from fairgate.traces.unread import has_unread_call

_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_TOOL_IDS = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_TOOL_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "gen_ai.tool.args",
    "traceloop.entity.input",
    "input.value",
)
_INPUTS = (
    "gen_ai.input.messages",
    "ai.prompt",
    "ai.prompt.messages",
    "gcp.vertex.agent.llm_request",
    "gen_ai.prompt",
    "traceloop.entity.input",
    "input.value",
)
_OUTPUTS = (
    "gen_ai.output.messages",
    "ai.response.toolCalls",
    "gcp.vertex.agent.llm_response",
    "gen_ai.completion",
    "output.value",
)
_INDEXED_INPUT = re.compile(r"(?:llm\.input_messages|gen_ai\.prompt)\.(\d+\..+)")
_INDEXED_OUTPUT = re.compile(r"(?:llm\.output_messages|gen_ai\.completion)\.(\d+\..+)")
_WRAPPERS = re.compile(r"(?<=\d\.)(message|message_content|tool_call)\.")


@dataclass(frozen=True, slots=True)
class TracedRun:
    input: Any
    """Null if the spans do not hold it."""
    history: Sequence[Turn]
    calls: Sequence[ToolCall]
    unread: bool
    """A model's reply may hold a call that is not listed."""
    earlier: Sequence[ToolCall] = ()
    """The calls that the first prompt already holds after its input, where the trace is only
    a later step of a run."""


def read_run(spans: Sequence[Span]) -> TracedRun:
    """The spans are those of one trace, in any order."""
    by_id = {span.id: span for span in spans}
    ordered = list(_parents_first(by_id))
    requested = {span.id: _requested_calls(span) for span in ordered if _is_model(span)}
    executed = {span.id: [call] for span in ordered if (call := _executed_call(span))}
    # An outer model span sums up those inside it. An inner tool span repeats the one around it.
    summaries = _containing({id for id, calls in requested.items() if calls}, by_id, executed)
    repeats = {
        id
        for id, (call,) in executed.items()
        if (outer := _enclosing(by_id[id], by_id, executed, requested))
        and pair_calls(executed[outer], [call])
    }
    by_time = sorted(ordered, key=lambda span: span.start)
    asked = _once_each(by_time, {id: c for id, c in requested.items() if id not in summaries})
    ran = _once_each(by_time, {id: c for id, c in executed.items() if id not in repeats})
    known = pair_calls([call for _, call in asked], [call for _, call in ran])
    timed = asked + [each for at, each in enumerate(ran) if at not in known]
    calls = [call for _, call in sorted(timed, key=lambda each: each[0])]
    names = {call.name for _, call in ran}
    unread = any(has_unread_call(_output(by_id[id]), calls) for id in requested)
    calls = [call for call in calls if call.name in names or not OUTPUT_TOOL.fullmatch(call.name)]
    earlier = _calls_since_input(_input(ordered[0])) if ordered[0].id in requested else []
    return TracedRun(*_input_and_history(ordered, executed), calls, unread, earlier)


def _parents_first(by_id: dict[str, Span]) -> Iterator[Span]:
    children: dict[str | None, list[Span]] = {}
    for span in sorted(by_id.values(), key=lambda span: span.start):
        children.setdefault(
            span.parent if span.parent and span.parent in by_id else None, []
        ).append(span)
    stack = children.pop(None, [])[::-1]
    while stack or children:
        # What is left when the stack is empty are spans that name each other as parents.
        stack = stack or children.popitem()[1][::-1]
        yield (span := stack.pop())
        stack += children.pop(span.id, [])[::-1]


def _ancestors(span: Span, by_id: dict[str, Span]) -> Iterator[str]:
    seen = {span.id}
    while span.parent and span.parent in by_id and span.parent not in seen:
        span = by_id[span.parent]
        seen.add(span.id)
        yield span.id


def _containing(ids: set[str], by_id: dict[str, Span], tools: Fields) -> set[str]:
    """The spans above these, up to a tool's: a sub-agent's calls are not its caller's."""
    above: set[str] = set()
    for id in ids:
        for ancestor in _ancestors(by_id[id], by_id):
            if ancestor in tools or ancestor in above:
                break
            above.add(ancestor)
    return above


def _enclosing(span: Span, by_id: dict[str, Span], tools: Fields, models: Fields) -> str | None:
    """The tool span around this one, with no model's between them."""
    nearest = next((id for id in _ancestors(span, by_id) if id in tools or id in models), None)
    return nearest if nearest in tools else None


def _once_each(
    spans: Sequence[Span], calls: dict[str, list[ToolCall]]
) -> list[tuple[int, ToolCall]]:
    """Each call with its start. Two instrumentations may record it side by side."""
    kept = []
    open_until: dict[tuple[str, str], int] = {}
    for span in spans:
        own = calls.get(span.id, ())
        # A later call may reuse an id.
        kept += [(span.start, c) for c in own if span.start >= open_until.get((c.name, c.id), -1)]
        open_until |= {(call.name, call.id): span.end for call in own if call.id}
    return kept


def _is_model(span: Span) -> bool:
    fields = span.attributes
    return not _is_tool(span) and (
        fields.get("gen_ai.operation.name") in _MODEL_OPERATIONS
        or fields.get("openinference.span.kind") == "LLM"
        or "ai.response.toolCalls" in fields
        or "gcp.vertex.agent.llm_response" in fields
        or any(key.startswith(("gen_ai.completion", "gen_ai.output.messages")) for key in fields)
    )


def _is_tool(span: Span) -> bool:
    fields = span.attributes
    return (
        fields.get("gen_ai.operation.name") == "execute_tool"
        or fields.get("openinference.span.kind") == "TOOL"
        or fields.get("traceloop.span.kind") == "tool"
        or "ai.toolCall.name" in fields
        or "gen_ai.tool.name" in fields
        or "gcp.vertex.agent.tool_call_args" in fields
    )


def _executed_call(span: Span) -> ToolCall | None:
    if not _is_tool(span):
        return None
    name = as_text(first(span.attributes, *_TOOL_NAMES) or span.name.removeprefix("execute_tool "))
    # Google's ADK adds a span for the joined results of parallel calls.
    if not name or name.startswith("(merged"):
        return None
    arguments = _unwrapped(decoded(first(span.attributes, *_TOOL_ARGUMENTS)))
    id = as_text(first(span.attributes, *_TOOL_IDS) or "")
    return ToolCall(name, arguments if isinstance(arguments, dict) else None, id)


def _requested_calls(span: Span) -> list[ToolCall]:
    output = _output(span)
    if reading := read_output(output):
        return list(reading.calls)
    with suppress(Malformed):
        if has_unread_call(output):
            return read_calls(output, "output")
    return []


def _output(span: Span) -> Any:
    output = decoded(first(span.attributes, *_OUTPUTS))
    if isinstance(output, dict) and isinstance(output.get("content"), dict):
        output = output["content"]
    return _indexed(span, _INDEXED_OUTPUT, "assistant") or output


def _input(span: Span) -> Any:
    given = _unwrapped(decoded(first(span.attributes, *_INPUTS)))
    if isinstance(given, dict):
        for key in ("messages", "contents", "input", "prompt"):
            if _is_messages(given.get(key)):
                return given[key]
        if "prompt" in given and given.keys() <= {"prompt", "system"}:
            return given["prompt"]
    return _indexed(span, _INDEXED_INPUT, "user") or given


def _is_messages(value: Any) -> bool:
    return isinstance(value, list) and any(role_of(item) == "user" for item in value)


def _unwrapped(value: Any) -> Any:
    """Decorators record a function's `args` and `kwargs`."""
    match value:
        case {"args": [], "kwargs": dict(named)}:
            return named
        case {"args": [only], **rest} if rest in ({}, {"kwargs": {}}):
            return only
    return value


def _indexed(span: Span, pattern: re.Pattern[str], role: str) -> list[Any]:
    """Messages that are spread over attributes, such as `gen_ai.prompt.0.content`."""
    tree: dict[str, Any] = {}
    for key, value in span.attributes.items():
        if match := pattern.fullmatch(key):
            *path, leaf = _WRAPPERS.sub("", match[1]).replace(".contents.", ".parts.").split(".")
            node = tree
            for step in path:
                if not isinstance(node.get(step), dict):
                    node[step] = {}
                node = node[step]
            node[leaf] = value
    return [{"role": role, **message} for message in _with_lists(tree) or ()]


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    return {key: _with_lists(item) for key, item in node.items()}


def _input_and_history(spans: Sequence[Span], tools: Fields) -> tuple[Any, Sequence[Turn]]:
    """The outermost input. The first model call shows the turns before it, if it ends in it."""
    inputs = (_input(span) for span in spans if span.id not in tools)
    given = next((each for each in inputs if each not in (None, "", {}, [])), None)
    if given and _is_messages(given):
        return _last_user_turn(given)
    prompts = (_input(span) for span in spans if _is_model(span))
    said, history = _last_user_turn(next(filter(_is_messages, prompts), []))
    return given, history if isinstance(given, str) and given.strip() in (said or "") else ()


def _calls_since_input(prompt: Any) -> list[ToolCall]:
    calls: list[ToolCall] = []
    for turn in read_leniently(prompt)[0].turns if _is_messages(prompt) else ():
        calls = [] if turn.role == "user" and turn.text.strip() else [*calls, *turn.calls]
    return calls


def _last_user_turn(messages: list[Any]) -> tuple[str | None, Sequence[Turn]]:
    turns = read_leniently(messages)[0].turns
    spoken = [turn for turn in turns if turn.role in ("user", "assistant") and turn.text.strip()]
    while spoken and spoken[-1].role != "user":
        spoken.pop()
    return (spoken[-1].text, spoken[:-1]) if spoken else (None, ())
