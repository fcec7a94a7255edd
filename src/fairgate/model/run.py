"""What an agent did with one input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(slots=True)
class ToolCall:
    name: str
    arguments: Any = None
    id: str = ""
    result: Any = None
    error: str | None = None
    denied: bool = False
    failed: bool = False
    """Settled when the call is read, so that it holds after the result is dropped."""
    pending: bool = False
    """Messages or events show the call and no result: it has neither failed nor succeeded."""

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass(frozen=True, slots=True)
class Usage:
    """Null means not reported, which is not zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


def total_usage(parts: Iterable[Usage | None]) -> Usage | None:
    """Add up what was reported."""
    reported = [part for part in parts if part]
    if not reported:
        return None

    def total(name: str) -> Any:
        amounts = [amount for part in reported if (amount := getattr(part, name)) is not None]
        return sum(amounts) if amounts else None

    return Usage(total("input_tokens"), total("output_tokens"), total("cost"))


@dataclass(slots=True)
class Run:
    """A run that ended. One that could not be made or finished raises `Ungraded` instead."""

    output: Any = None
    status: Literal["completed", "error", "stopped"] = "completed"
    error: str | None = None
    tool_calls: Sequence[ToolCall] = ()
    trace_complete: bool = True
    """False when calls may be missing from `tool_calls`."""
    messages: Sequence[Any] = ()
    usage: Usage | None = None
    latency_ms: float | None = None
    """The agent's own time, without start-up or waits between retries."""
    ttft_ms: float | None = None
    memory_kb: int | None = None
    """Growth of the worker's peak memory. Information only."""
    reasoning: str | None = None
    """A model's thinking, kept apart from the output and never graded by default."""
    refused: bool = False
    """The error is a refusal of the request, not the agent's own: `expect_error` ignores it."""
    turns: int = 1
    goal_reached: bool | None = None
    """Whether a simulated user declared its goal complete."""

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {
            "tool_calls": [call.as_json() for call in self.tool_calls],
            "messages": list(self.messages),
            "usage": self.usage and self.usage.as_json(),
        }
