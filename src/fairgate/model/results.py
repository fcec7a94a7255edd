"""How assertions and trials ended. Everything here is redacted and ready to store."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fairgate.model.errors import Cause
from fairgate.model.items import Items
from fairgate.model.run import ToolCall, Usage

Outcome = Literal["pass", "fail", "ungraded"]

COMPLETED = "completed"
"""The name, and the fingerprint, of the built-in assertion that the agent finished its run."""


@dataclass(slots=True)
class AssertionResult:
    name: str
    required: bool
    outcome: Outcome
    score: float | None
    """From 0 to 1, and null exactly when ungraded."""
    feedback: str
    fingerprint: str
    cause: Cause | None = None
    strict: bool = False
    """One failure blocks even in a `regression` suite."""
    detail: Any = None
    """Structured findings. A failed `equals` gives `expected`; a failed `trajectory` gives
    `missing` and `unexpected`, as lists of `{name, arguments}`."""


@dataclass(slots=True)
class Trial:
    """One run of a case, graded."""

    outcome: Outcome
    cause: Cause | None = None
    message: str | None = None
    """Why it is ungraded."""
    output: Any = None
    tool_calls: Items[ToolCall] = ()
    usage: Usage | None = None
    assertions: Items[AssertionResult] = ()
    """Empty when the run never ended. After an agent's error, the rest are left out too."""
    ran: bool = True
    """False when the agent was never called: it did not load, or the case was not reached."""
    trace_complete: bool = True
    messages: Items[Any] = ()
    turns: int = 1
    latency_ms: float | None = None
    ttft_ms: float | None = None
    memory_kb: int | None = None
    judge_usage: Usage | None = None
    """Spent by judges, embeddings and the simulated user."""
    log: str | None = None
    """The end of what the agent printed."""
    cleanup_pending: bool = False
    """A callable in this process ignored its cancellation, and was still running."""


def deciding_assertion(assertions: Sequence[AssertionResult]) -> AssertionResult | None:
    """The first required failure, else the first required one left ungraded. None is a pass."""
    ungraded = None
    for result in assertions:
        if result.required and result.outcome != "pass":
            if result.outcome == "fail":
                return result
            ungraded = ungraded or result
    return ungraded
