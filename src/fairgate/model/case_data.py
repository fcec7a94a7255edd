"""What an agent is asked, and what it is told about the occasion."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from fairgate.model.values import MISSING

if TYPE_CHECKING:
    from fairgate.model.gateway import TrialTape


@dataclass(slots=True)
class CaseData:
    """The part of a case that assertions, selectors and scorers can read."""

    id: str
    input: Any
    expected: Any = MISSING
    _: KW_ONLY
    metadata: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    session: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "input": self.input,
            "expected": None if self.expected is MISSING else self.expected,
            "metadata": self.metadata,
            "options": self.options,
            "session": self.session,
        }


@dataclass(slots=True)
class Context:
    """Handed to an agent or a scorer that takes one more argument."""

    suite: str
    case_id: str
    trial: int
    """Counted from 1."""
    session: str
    options: Mapping[str, Any]
    deadline: float
    """Seconds since the epoch. One deadline covers the agent, its turns and its grading."""
    history: Sequence[Mapping[str, Any]] = ()
    """The case's `history`, then the session's earlier turns, as chat messages."""
    cancelled: bool = False
    """Turns true when the result is no longer wanted."""
    abandoned: list[threading.Event] = field(default_factory=list, repr=False)
    """One event for each call that could not be stopped, set when that call ends."""
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Added to a one-shot command's environment."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Added to an `http` agent's request."""
    tape: "TrialTape | None" = field(default=None, repr=False)
    """Sees, and may replay, the model calls that fairgate makes itself."""

    @property
    def remaining(self) -> float:
        """Seconds until the deadline."""
        return max(0.0, self.deadline - time.time())

    def as_json(self) -> dict[str, Any]:
        return {
            "suite": self.suite,
            "case_id": self.case_id,
            "trial": self.trial,
            "session": self.session,
            "options": self.options,
            "deadline": self.deadline,
            "history": self.history,
        }
