"""A baseline as it is stored: one record for each evaluated commit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from fairgate.model.errors import Cause
from fairgate.model.items import Items
from fairgate.model.results import Outcome
from fairgate.model.run import ToolCall

RECORD_FORMAT = 1
STORED_CALLS = 50
STORED_ARGUMENTS = 20

_OUTCOMES: dict[str, Outcome] = {"p": "pass", "f": "fail"}


def to_letters(outcomes: Iterable[Outcome]) -> str:
    return "".join([outcome[0] for outcome in outcomes])


@lru_cache(4096)
def _from_letters(letters: str) -> tuple[Outcome, ...]:
    return tuple([_OUTCOMES.get(letter, "ungraded") for letter in letters])


@dataclass(slots=True)
class RecordedAssertion:
    name: str
    fingerprint: str
    required: bool
    outcomes: str
    """A letter for each of the case's trials: `p`, `f`, or `u` where it was not graded."""
    score: float | None = None

    @property
    def trials(self) -> tuple[Outcome, ...]:
        return _from_letters(self.outcomes)


ReadTape = Callable[[str], bytes | None]
"""Gives the tape that has this id, if it is there."""


@dataclass(frozen=True, slots=True)
class RecordedTape:
    """The model replies of one trial, and how that trial ended."""

    id: str
    recorded_at: datetime
    outcome: Outcome
    failed: Items[str] = ()
    """The fingerprints of the required assertions that it failed."""
    score: float | None = None


@dataclass(slots=True)
class RecordedCase:
    id: str
    fingerprint: str
    outcomes: str
    """A letter for each trial, oldest first: `p`, `f` or `u`."""
    assertions: Items[RecordedAssertion] = ()
    cause: Cause | None = None
    """Why it was not graded at this commit, also when an older result is carried."""
    output: str | None = None
    """A redacted excerpt. Null under `details: none`."""
    tool_calls: Items[ToolCall] | None = None
    """Names, shortened arguments and failures, with no results. Null under `details: none`."""
    latency_ms: float | None = None
    tokens: float | None = None
    cost: float | None = None
    carried_from: str | None = None
    """The ancestor whose result stands in for this commit's."""
    carried_since: datetime | None = None
    """When that result was really graded."""
    inherited: int = 0
    """How many of the trials, the oldest, were run at earlier commits."""
    tape: RecordedTape | None = None
    models: Items[str] = ()
    """Those that answered."""

    @property
    def trials(self) -> tuple[Outcome, ...]:
        return _from_letters(self.outcomes)


@dataclass(slots=True)
class RecordedSuite:
    name: str
    cases: Items[RecordedCase]


@dataclass(frozen=True, slots=True)
class TrendPoint:
    commit: str
    recorded_at: datetime
    pass_rate: float
    """Over graded cases, each counted by the share of its graded trials that passed."""
    graded: int
    total: int


@dataclass(slots=True)
class Record:
    format: int
    commit: str
    recorded_at: datetime
    suites: Items[RecordedSuite]
    trend: Items[TrendPoint] = ()
    """Recent results up to this one, oldest first, so that one read is enough to draw them."""


@dataclass(frozen=True, slots=True)
class Baseline:
    """A record, and how many first-parent steps lie between it and the commit asked for."""

    record: Record
    distance: int


@dataclass(frozen=True, slots=True)
class Unstable:
    """A case that both passed and failed along the base branch. Only graded trials count."""

    suite: str
    case_id: str
    passes: int
    trials: int
    flips: int
    """How often a trial ended otherwise than the one before it."""
