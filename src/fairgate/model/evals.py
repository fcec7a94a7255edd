"""The evals as plain data: their files, the rules that the gate applies, and changes to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, Protocol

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
    """Null leaves it to `gate.budget.most_runs`."""
    min_graded: float = 0
    min_pass_rate: float | None = None
    max_score_drop: float | None = None
    details: Literal["full", "none"] = "full"
    max_token_increase: float | None = None
    """A share of the baseline's: 0.2 is 20% more."""
    max_cost_increase: float | None = None


@dataclass(frozen=True, slots=True)
class Accepted:
    """A failure that does not block: a case's assertion, or a suite's pass rate or requirement."""

    suite: str
    reason: str
    until: date
    """The last day on which it applies."""
    case: str | None = None
    assertion: str | None = None
    """Its name in reports. With no `case`, one of the `max_` keys of `require`."""
    pass_rate: float | None = None
    source: Source | None = None


@dataclass(frozen=True, slots=True)
class EvalChange:
    """One difference between the base's evals and the pull request's."""

    kind: Literal[
        "accepted",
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


class Files(Protocol):
    """Where evals are read: a working tree or a commit. Paths are from the repository's root."""

    def read(self, path: str, limit: int) -> bytes:
        """At most `limit` bytes of a file. Raises `OSError` if it cannot be read."""

    def glob(self, pattern: str) -> Sequence[str]:
        """The files that match, sorted. `**` spans folders, and `*` does not."""
