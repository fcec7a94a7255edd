"""The evals as plain data: the rules that the gate applies, and what changes are looked for in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fairgate.model.errors import Source

Policy = Literal["strict", "regression"]

DEFAULT_FALSE_ALARM = 0.01


@dataclass(frozen=True, slots=True)
class Rules:
    """A suite's settings, as far as the gate and the renderers need them."""

    policy: Policy = "strict"
    trials: int = 1
    baseline_trials: int = 8
    max_runs: int | None = None
    """Null is the default: six per case, plus 40."""
    min_graded: float = 0
    min_pass_rate: float | None = None
    max_score_drop: float | None = None
    details: Literal["full", "none"] = "full"


@dataclass(frozen=True, slots=True)
class AssertionSpec:
    name: str
    kind: str
    fingerprint: str
    required: bool
    strict: bool
    """One failure blocks even in a `regression` suite."""
    settings: Mapping[str, Any]
    """What the fingerprint covers: `value`, options that are not at their defaults, and
    `threshold`, `judge` or `scorer` where the kind has them. A `max_*` kind's value is a number."""


@dataclass(frozen=True, slots=True)
class CaseSpec:
    id: str
    fingerprint: str
    input: Any
    expected: Any
    options: Mapping[str, Any]
    timeout: float
    assertions: Sequence[AssertionSpec]
    """The suite's and the case's own."""
    source: Source | None = None
    session: str | None = None
    metadata: Mapping[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class SuiteSpec:
    name: str
    rules: Rules
    cases: Sequence[CaseSpec]
    agent_rules: Mapping[str, Any]
    """The agent's settings that decide outcomes: `errors`, `tool_error_pattern` and `trace`."""


@dataclass(frozen=True, slots=True)
class Evals:
    suites: Sequence[SuiteSpec]
    false_alarm: float = DEFAULT_FALSE_ALARM
    paths: Sequence[str] | None = None
    max_time: float | None = None


@dataclass(frozen=True, slots=True)
class EvalChange:
    """One difference between the base's evals and the pull request's."""

    kind: Literal[
        "suite_removed",
        "case_removed",
        "assertion_removed",
        "made_advisory",
        "expected_changed",
        "case_edited",
        "assertion_edited",
        "loosened",
        "policy_changed",
        "judge_changed",
        "scorer_changed",
        "tightened",
        "added",
        "renamed",
    ]
    suite: str | None = None
    cases: Sequence[str] = ()
    """The ids that it touches. Empty when it touches the whole suite."""
    subject: str | None = None
    """The assertion's or the setting's name."""
    before: str | None = None
    after: str | None = None

    @property
    def needs_review(self) -> bool:
        """Whether it could turn a red check green."""
        return self.kind not in ("tightened", "added", "renamed")
