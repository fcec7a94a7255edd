"""A model's reply, and what the readers of all its forms share."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fairgate.model.run import ModelCall, ToolCall, Usage
from fairgate.traces.transcript import read_leniently, split_reasoning
from fairgate.traces.unread import has_unread_call

_OUT_OF_TOKENS = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_FILTERED = ("content_filter", "refusal", "pause_turn", "schema_enforcement_failed", "safety")
_BROKE_OFF = ("error", "abort", "insufficient_system_resource")
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""What reading JSON of the wrong shape raises."""


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    usage: Usage | None = None
    reasoning: str | None = None
    calls: Sequence[ToolCall] = ()
    """Pending, except those that the provider ran itself."""
    finish_reason: str | None = None
    latency_ms: float | None = None
    ttft_ms: float | None = None
    model: str | None = None
    error: str | None = None
    """The text of an error that came inside a 200."""
    finished: bool = True
    """False if the body or the stream broke off."""
    unread: bool = False
    """Part of it could not be read, and may hold a call."""
    replayed: bool = False

    @property
    def out_of_tokens(self) -> bool:
        return (self.finish_reason or "").lower() in _OUT_OF_TOKENS

    @property
    def truncated(self) -> bool:
        """Whether a limit or a filter ended it, and not the model."""
        return self.out_of_tokens or (self.finish_reason or "").lower() in _FILTERED

    def model_call(self) -> ModelCall:
        return ModelCall(
            model=self.model,
            usage=self.usage,
            latency_ms=self.latency_ms,
            ttft_ms=self.ttft_ms,
            text=self.text or None,
            tools=[call.name for call in self.calls],
            replayed=self.replayed,
        )


class ReplyReader:
    """Reads one reply. Each API has a subclass, whose methods may raise any of `MALFORMED`."""

    def __init__(self) -> None:
        self.malformed: str | None = None
        """The first text that its API does not allow."""
        self._now: float | None = None
        self._started = False
        self._finished = False
        self._unread = False
        self._finish_reason: str | None = None
        self._error: str | None = None
        self._model: str | None = None
        self._usage: Usage | None = None
        self._texts: list[tuple[str, float | None]] = []
        self._thoughts: list[str] = []
        self._first_call_ms: float | None = None

    def read_body(self, text: str) -> None:
        """Read a reply that came whole."""
        self._read(text, whole=True)

    def read_event(self, name: str, data: str, elapsed_ms: float | None) -> bool:
        """Read a server-sent event, and say whether it is the last."""
        self._now = elapsed_ms
        if name == "error":
            self._error = self._error or data or "error"
            return True
        if data == "[DONE]":
            self._finished = self._started
            return True
        return bool(data) and self._read(data, whole=False)

    def reply(self, latency_ms: float | None = None) -> Reply:
        """What has been read so far."""
        said = "".join(piece for piece, _ in self._texts)
        inline, text = split_reasoning(said)
        parts = self._tool_parts()
        # One message a part, so that a part that is malformed costs no other.
        transcript, whole = read_leniently([{"role": "assistant", "content": [p]} for p in parts])
        calls = transcript.trace.calls
        if not whole and self._finished:
            self.malformed = self.malformed or json.dumps(parts)
        starts = (self._first_call_ms, self._arrival_of(len(said) - len(text)))
        return Reply(
            text=text,
            usage=self._usage,
            reasoning="".join(self._thoughts) + (inline or "") or None,
            calls=calls,
            finish_reason=self._finish_reason,
            latency_ms=latency_ms,
            ttft_ms=min((start for start in starts if start is not None), default=None),
            model=self._model,
            error=self._error,
            finished=self._finished and self._finish_reason not in _BROKE_OFF,
            unread=bool(self._unread or self.malformed or not whole)
            or has_unread_call(parts, calls),
        )

    def _read(self, text: str, *, whole: bool) -> bool:
        try:
            data = json.loads(text)
            # Without `alt=sse`, Gemini streams the items of one JSON list.
            for item in data if whole and isinstance(data, list) and data else [data]:
                if item.get("error") or "error" in (item.get("object"), item.get("type")):
                    self._error = self._error or json.dumps(item)
                    if not item.get("output"):
                        return True
                if not whole:
                    return self._read_event(item)
                self._read_body(item)
        except MALFORMED:
            self.malformed = self.malformed or text or "an empty body"
        return False

    def _read_body(self, body: Any) -> None:
        raise NotImplementedError

    def _read_event(self, event: Any) -> bool:
        raise NotImplementedError

    def _tool_parts(self) -> list[Any]:
        """The calls, the results and whatever else is not text, as parts of a message."""
        raise NotImplementedError

    def _add_text(self, text: Any) -> None:
        if text := text_of(text):
            self._texts.append((text, self._now))

    def _add_reasoning(self, text: Any) -> None:
        self._thoughts.append(text_of(text))

    def _note_call(self) -> None:
        if self._first_call_ms is None:
            self._first_call_ms = self._now

    def _note_model(self, name: Any) -> None:
        self._started = True
        self._model = text_of(name) or self._model

    def _finish(self, reason: Any) -> None:
        if (reason := text_of(reason)) and self._finish_reason not in _BROKE_OFF:
            self._finished, self._finish_reason = True, reason

    def _arrival_of(self, position: int) -> float | None:
        for piece, arrived in self._texts:
            position -= len(piece)
            if position < 0:
                return arrived
        return None


def text_of(value: Any) -> str:
    if not isinstance(value, str | None):
        raise TypeError
    return value or ""
