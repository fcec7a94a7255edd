"""How assertions and trials ended. Everything here is redacted and ready to store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Literal

from fairgate.model.errors import Cause, Evidence, Fault, Source
from fairgate.model.evals import Rules
from fairgate.model.items import Items
from fairgate.model.run import Run, Usage

Outcome = Literal["pass", "fail", "ungraded"]
SideName = Literal["head", "base"]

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
    evidence: Evidence | None = None
    """With `cause`: what was seen that shows it."""
    judged: bool = False
    """Whether a model graded it."""


@dataclass(frozen=True, slots=True)
class Trial:
    """One run of a case, and its grades."""

    run: Run
    outcome: Outcome
    assertions: Items[AssertionResult] = ()
    """Empty when the run never ended. After an agent's error, the rest are left out too."""
    fault: Fault | None = None
    """Why it is ungraded: the run's fault, or a grade's."""
    side: SideName = "head"
    index: int = 0
    judge_usage: Usage | None = None
    """Spent by judges, embeddings and the simulated user."""
    judge_replayed: Usage | None = None
    """What their replayed calls would have cost."""
    answers: Mapping[str, str] | None = None
    """Their replies, by a digest of the question, so that grading again need not ask again."""
    input_digest: str | None = None
    """Of all that the agent was sent. The run holds for any case that sends the same."""
    tape: str | None = None
    """The id of the tape that holds its model replies."""

    @property
    def cause(self) -> Cause | None:
        return self.fault.cause if self.fault else None

    @property
    def message(self) -> str | None:
        return self.fault.message if self.fault else None

    # `report.json` has the run's fields on the trial, and a report's attributes are its fields.
    output = property(attrgetter("run.output"))
    tool_calls = property(attrgetter("run.tool_calls"))
    usage = property(attrgetter("run.usage"))
    ran = property(attrgetter("run.ran"))
    trace_complete = property(attrgetter("run.trace_complete"))
    messages = property(attrgetter("run.messages"))
    turns = property(attrgetter("run.turns"))
    latency_ms = property(attrgetter("run.latency_ms"))
    ttft_ms = property(attrgetter("run.ttft_ms"))
    memory_kb = property(attrgetter("run.memory_kb"))
    log = property(attrgetter("run.log"))
    cleanup_pending = property(attrgetter("run.cleanup_pending"))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from fairgate.model.stored_trial import schema

        return schema(handler)


@dataclass(frozen=True, slots=True)
class Pair:
    """Trials of one case on the base commit and on the pull request, made side by side."""

    base: Trial
    head: Trial


@dataclass(slots=True)
class CaseTrials:
    """What was run for a case, before anything is decided."""

    id: str
    fingerprint: str
    trials: list[Trial]
    input: Any = None
    source: Source | None = None
    session: str | None = None
    pairs: Items[Pair] = field(default=(), kw_only=True)


@dataclass(frozen=True, slots=True)
class Control:
    """What runs of the base commit can do for a suite."""

    runs: bool = False
    excuses: bool = False
    """Whether it is shown to hold none of the pull request's change."""
    reason: str | None = None
    """Why it cannot run, or cannot excuse, as a clause that may name the user's files."""


@dataclass(slots=True)
class SuiteTrials:
    name: str
    cases: Sequence[CaseTrials]
    rules: Rules = field(default_factory=Rules)
    source: Source | None = None
    agent_name: str | None = None
    agent_version: str | None = None
    control: Control = field(default=Control(), kw_only=True)


def deciding_assertion(assertions: Sequence[AssertionResult]) -> AssertionResult | None:
    """The first required failure, else the first required one left ungraded. None is a pass."""
    ungraded = None
    for result in assertions:
        if result.required and result.outcome != "pass":
            if result.outcome == "fail":
                return result
            ungraded = ungraded or result
    return ungraded
