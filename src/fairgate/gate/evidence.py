"""What the `regression` policy weighs, and what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fairgate.model.evals import Rules

CASE_SHARE = 0.2
"""Of `false_alarm`, for single cases. It can be small: a longer streak costs only broken cases."""

Stop = Literal["outage", "max_runs", "already_failed"]
"""Why a question was left open."""
CaseState = Literal["clear", "broken", "unproven", "open"] | Stop
"""`unproven`: it does not pass, and the baseline can neither blame nor excuse that."""
DropState = Literal["clear", "dropped", "open"] | Stop


@dataclass(slots=True)
class Evidence:
    """What is known of one case. Trials are letters: `p`, `f`, or `u` for ungraded."""

    base_passes: int
    base_trials: int
    here: str
    """Every trial here, judged by the assertions that the baseline has graded too."""
    fresh: str = ""
    """The same trials by the other required assertions. Empty when there are none."""
    halted: bool = False
    """It or its session timed out, was cancelled or could not start: it is not run again."""
    session: str | None = None


@dataclass(slots=True)
class Finding:
    """What was decided for one suite."""

    suspects: dict[int, CaseState] = field(default_factory=dict)
    """The cases that are not clear, by index."""
    drop: DropState = "clear"
    pooled: bool = False
    """`drop` comes from all the suites taken together."""
    depth: int = 1
    """How many of each case's trials were run whatever their outcome, and so make a fair sample."""
    wanted: list[int] = field(default_factory=list)
    """A case's index for each trial to run next."""


Suite = tuple[Rules, Sequence[Evidence]]


@dataclass(frozen=True, slots=True)
class Budget:
    """`false_alarm`, shared out so that the parts add up to it."""

    false_alarm: float
    cases: int
    suites: int

    @classmethod
    def of(cls, suites: Sequence[Suite], false_alarm: float) -> "Budget":
        return cls(false_alarm, sum(len(cases) for _, cases in suites), len(suites))

    @property
    def per_case(self) -> float:
        return self.false_alarm * CASE_SHARE / self.cases

    def for_drop(self, cases: int) -> float:
        """Several suites are also tested as one, which takes half."""
        share = cases / self.cases / min(self.suites, 2)
        return self.false_alarm * (1 - CASE_SHARE) * share
