"""Read a model's reply, whole or streamed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fairgate.model.run import Usage
from fairgate.model.values import MISSING, as_text
from fairgate.traces.fields import Malformed, parse_json, read_usage

_REASONING = re.compile(r"\s*<(think|thinking|reasoning|thought)>(.*?)(?:</\1>\s*|\Z)", re.DOTALL)
_TRUNCATED = (
    "length",
    "max_tokens",
    "model_context_window_exceeded",
    "content_filter",
    "refusal",
    "pause_turn",
    "schema_enforcement_failed",
)


@dataclass(slots=True)
class Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    """Pieces of text that should add up to JSON."""


@dataclass(slots=True)
class Reply:
    text: str
    usage: Usage | None = None
    reasoning: str | None = None
    calls: Sequence[Call] = ()
    finish_reason: str | None = None
    latency_ms: float | None = None
    ttft_ms: float | None = None

    @property
    def truncated(self) -> bool:
        """Whether a limit or a filter ended it, and not the model."""
        return self.finish_reason in _TRUNCATED


def split_reasoning(text: str) -> tuple[str | None, str]:
    """A leading `<think>` block, closed or not, and the answer after it."""
    if match := _REASONING.match(text):
        return match[2].strip(), text[match.end() :]
    # Some chat templates open the block in the prompt, so the reply only closes it.
    thought, closed, answer = text.partition("\n</think>\n")
    return (
        (thought.strip(), answer.lstrip()) if closed and "<think>" not in thought else (None, text)
    )


class ReplyReader:
    """Reads one reply of one API. Its methods raise `TypeError` for a field of the wrong type."""

    def __init__(self) -> None:
        self.now: float | None = None
        """Milliseconds from the request to the current event. Null unless it is a stream."""
        self.started = False
        self.finished = False
        self.finish_reason: str | None = None
        self.usage: Usage | None = None
        self.calls: list[Call] = []
        self._pieces: list[tuple[str, float | None]] = []
        self._thoughts: list[str] = []
        self._first_call_ms: float | None = None

    def read_body(self, body: Any) -> None:
        """Read a reply that came whole."""
        raise NotImplementedError

    def read_event(self, event: Any) -> bool:
        """Read an event of a stream, and say whether it is the last."""
        raise NotImplementedError

    def add_text(self, text: Any) -> None:
        if text := text_of(text):
            self._pieces.append((text, self.now))

    def add_reasoning(self, text: Any) -> None:
        if text := text_of(text):
            self._thoughts.append(text)

    def begin_call(self) -> Call:
        if not self.calls:
            self._first_call_ms = self.now
        self.calls.append(Call())
        return self.calls[-1]

    @property
    def broke_off(self) -> bool:
        """Whether a gateway or a server has said that it gave up."""
        return self.finish_reason in ("error", "abort", "insufficient_system_resource")

    def finish(self, reason: Any) -> None:
        if (reason := text_of(reason)) and not self.broke_off:
            self.finished, self.finish_reason = True, reason

    def reply(self, latency_ms: float) -> Reply:
        whole = "".join(piece for piece, _ in self._pieces)
        inline, text = split_reasoning(whole)
        reasoning = "".join(self._thoughts) + (inline or "")
        starts = (self._first_call_ms, self._arrival_of(len(whole) - len(text)))
        ttft_ms = min((start for start in starts if start is not None), default=None)
        return Reply(
            text, self.usage, reasoning or None, self.calls, self.finish_reason, latency_ms, ttft_ms
        )

    def _arrival_of(self, position: int) -> float | None:
        for piece, arrived in self._pieces:
            position -= len(piece)
            if position < 0:
                return arrived
        return None


def text_of(value: Any) -> str:
    if not isinstance(value, str | None):
        raise TypeError
    return value or ""


def usage_of(reported: Any) -> Usage | None:
    """Usage that makes no sense was not reported."""
    try:
        return read_usage(reported or None, "usage")
    except Malformed:
        return None


class ChatReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._open_calls: dict[int | None, Call] = {}

    def read_body(self, body: Any) -> None:
        choice = body["choices"][0]
        self._read_choice(choice, choice["message"])
        for call in choice["message"].get("tool_calls") or ():
            _extend(self.begin_call(), call)
        self.usage = usage_of(body.get("usage"))

    def read_event(self, event: Any) -> bool:
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                delta = choice.get("delta") or {}
                self._read_choice(choice, delta)
                for piece in delta.get("tool_calls") or ():
                    _extend(self._call_for(piece), piece)
        if event.get("usage"):
            self.usage = usage_of(event["usage"])
        return False

    def _read_choice(self, choice: Any, message: Any) -> None:
        self.started = True
        self.add_reasoning(message.get("reasoning_content") or message.get("reasoning"))
        content = message.get("content")
        if isinstance(content, list):
            for part in content:
                if part["type"] == "text":
                    self.add_text(part["text"])
                elif part["type"] == "thinking":
                    self.add_reasoning(as_text(part["thinking"]))
        else:
            self.add_text(content)
        self.add_text(message.get("refusal"))
        self.finish("error" if choice.get("error") else choice.get("finish_reason"))

    def _call_for(self, piece: Any) -> Call:
        """Some servers give no index, or the same one to every call, and some give no id."""
        index, id = piece.get("index"), piece.get("id")
        call = self._open_calls.get(index)
        if call and call.name and (piece.get("function") or {}).get("name"):
            is_another = id != call.id if id and call.id else _is_whole(call)
            call = None if is_another else call
        call = self._open_calls[index] = call or self.begin_call()
        return call


def _is_whole(call: Call) -> bool:
    return parse_json("".join(call.arguments)) is not MISSING


def _extend(call: Call, piece: Any) -> None:
    function = piece.get("function") or piece.get("custom") or {}
    call.id = call.id or as_text(piece.get("id") or "")
    call.name = call.name or text_of(function.get("name"))
    if arguments := function.get("arguments") or function.get("input"):
        call.arguments.append(as_text(arguments))


class AnthropicReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._open_calls: dict[int, Call] = {}
        self._counts: dict[str, Any] = {}

    def read_body(self, body: Any) -> None:
        if not isinstance(body["content"], list):
            raise TypeError
        for index, block in enumerate(body["content"]):
            self._begin_block(index, block)
        self._count(body.get("usage") or {})
        self.finish(body.get("stop_reason"))

    def read_event(self, event: Any) -> bool:
        match event["type"]:
            case "message_start":
                self.started = True
                # Its output count is only that of the first moment.
                self._count((event["message"].get("usage") or {}) | {"output_tokens": None})
            case "content_block_start":
                self._begin_block(event["index"], event["content_block"])
            case "content_block_delta":
                delta = event["delta"]
                self.add_text(delta.get("text"))
                self.add_reasoning(delta.get("thinking"))
                if call := self._open_calls.get(event["index"]):
                    call.arguments.append(text_of(delta.get("partial_json")))
            case "message_delta":
                self._count(event.get("usage") or {})
                self.finish(event["delta"].get("stop_reason"))
            case "message_stop":
                self.finished = self.started
                return True
        return False

    def _begin_block(self, index: int, block: Any) -> None:
        match block["type"]:
            case "text":
                self.add_text(block.get("text"))
            case "thinking":
                self.add_reasoning(block.get("thinking"))
            case "tool_use" | "server_tool_use" | "mcp_tool_use":
                call = self._open_calls[index] = self.begin_call()
                call.id, call.name = text_of(block.get("id")), text_of(block["name"])
                if block.get("input"):
                    call.arguments.append(as_text(block["input"]))

    def _count(self, reported: Any) -> None:
        """Counts are running totals, and a later event may leave some out."""
        self._counts |= {name: count for name, count in reported.items() if count is not None}
        self.usage = usage_of(self._counts)
