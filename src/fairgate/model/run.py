"""What an agent did with one input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from fairgate.model.errors import Fault
from fairgate.model.items import Items

TraceGap = Literal["unreported", "unread", "bounds", "error", "cut_short"]
"""Why calls may be missing: the agent told of none; part of its reply could not be read, or it
said so; `trace` limits were passed; it ended in an error; or it never ended."""

TOOL_PARTS = ("tool_names", "tool_arguments", "tool_results")
PARTS = ("output", "error", "reasoning", "messages", *TOOL_PARTS)
"""The parts of a run that hold the agent's text."""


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
    cache_read_tokens: int | None = field(default=None, compare=False)
    cache_write_tokens: int | None = field(default=None, compare=False)
    cache_write_1h_tokens: int | None = field(default=None, compare=False)
    """These three are parts of `input_tokens` that have prices of their own."""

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

    return Usage(*map(total, Usage.__slots__))


def whole_usage(parts: Sequence[Usage | None]) -> Usage | None:
    """A sum that misses a part would slip under a limit, so it is left unreported."""
    total = total_usage(parts)
    if total and not all(part and part.tokens is not None for part in parts):
        total = Usage(cost=total.cost)
    if total and not all(part and part.cost is not None for part in parts):
        total = replace(total, cost=None)
    return total


@dataclass(frozen=True, slots=True)
class ModelCall:
    """One request to a model, as the gateway or a chat agent saw it."""

    model: str | None = None
    """The one that really answered."""
    status: int = 200
    usage: Usage | None = None
    latency_ms: float | None = None
    ttft_ms: float | None = None
    text: str | None = None
    tools: Items[str] = ()
    """The names of the tools that the reply called."""
    replayed: bool = False


def model_was_replaced(before: Iterable[str], now: Iterable[str]) -> bool:
    """Each side has a model that the other lacks. One run may well use only some of them."""
    old, new = set(before), set(now)
    return bool(old - new and new - old)


@dataclass(frozen=True, slots=True)
class Difference:
    """A part of a request that is not as it was recorded."""

    part: str
    """Such as `model`, `system`, `tool`, `tool_result`, `message` or `parameter`."""
    name: str | None = None
    """The tool's or the parameter's."""
    before: str | None = None
    after: str | None = None
    """Excerpts. A tape holds no request, so `before` is known only from a run made here."""
    ignore: str | None = None
    """The pattern to add to `replay.ignore`, where two runs of one commit differ."""


@dataclass(frozen=True, slots=True)
class Replay:
    """How a run went against its tape."""

    whole: bool
    """Every model call of the agent's got a recorded reply."""
    recorded_outcome: Literal["pass", "fail", "ungraded"]
    differences: Items[Difference] = ()
    """Of the first request that differed."""
    tape: str | None = None
    """Its id. The trial leaves another tape if a judge was asked something new."""


@dataclass(frozen=True, slots=True)
class Run:
    """All that one execution did."""

    output: Any = None
    status: Literal["completed", "error", "stopped"] = "completed"
    error: str | None = None
    tool_calls: Items[ToolCall] = ()
    trace_gap: TraceGap | None = None
    messages: Items[Any] = ()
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
    model_calls: Items[ModelCall] = ()
    replay: Replay | None = None
    """Null when there was no tape, or the agent made no model call."""
    fault: Fault | None = None
    """Why it gave no answer. Its other fields then hold what was seen until then."""
    outage: Fault | None = None
    """Its provider refused a call for good, and it ended all the same."""
    ran: bool = True
    """False when the agent was never called: it did not load, or the case was not reached."""
    log: str | None = None
    """The end of what the agent printed."""
    cleanup_pending: bool = False
    """A callable in this process ignored its cancellation, and was still running."""
    altered: Items[str] = ()
    """The `PARTS` that were redacted or cut when it was stored."""

    @property
    def trace_complete(self) -> bool:
        return self.trace_gap is None

    @property
    def models(self) -> list[str]:
        """Those that answered."""
        return sorted({call.model for call in self.model_calls if call.model})

    def as_json(self) -> dict[str, Any]:
        """What selectors and scorers see."""
        return {name: getattr(self, name) for name in _SELECTABLE} | {
            "tool_calls": [call.as_json() for call in self.tool_calls],
            "messages": list(self.messages),
            "usage": self.usage and self.usage.as_json(),
        }


_SELECTABLE = (
    "output",
    "status",
    "error",
    "trace_complete",
    "latency_ms",
    "ttft_ms",
    "memory_kb",
    "reasoning",
    "refused",
    "turns",
    "goal_reached",
)
