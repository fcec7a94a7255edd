"""A model's reply, and how it is put together from the pieces of a stream."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fairgate.model.run import Usage
from fairgate.traces.fields import Malformed, read_usage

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


class Draft:
    """A reply while it arrives. The readers raise `TypeError` for a field of the wrong type."""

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

    def say(self, text: Any) -> None:
        if text := text_of(text):
            self._pieces.append((text, self.now))

    def think(self, text: Any) -> None:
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
