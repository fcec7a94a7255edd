"""The three ways in which work stops, named by what each means for the gate."""

from dataclasses import dataclass
from typing import Literal, get_args

Cause = Literal[
    "agent_error",
    "unavailable",
    "timeout",
    "cancelled",
    "crash",
    "build",
    "secret",
    "scorer",
    "judge",
    "evidence",
    "session",
    "shard",
    "environment",
]


_External = Literal[
    "service_error",
    "key_refused",
    "quota",
    "network",
    "exit_75",
    "missing_secret",
    "out_of_resources",
    "gateway",
]
Evidence = Literal[_External, "missing_module", "missing_model", "own_server", "own_time_limit"]
"""What was seen that shows a fault's cause."""


@dataclass(frozen=True, slots=True)
class Fault:
    """Why a run or a grade gave no answer. The message is for people: no code reads it."""

    cause: Cause
    message: str
    evidence: Evidence | None = None
    lasting: bool = False
    """Asking again will not help: the quota is spent, or the key is refused."""

    @property
    def is_external(self) -> bool:
        """Whether it is shown to lie outside the repository, so that no commit is to blame."""
        return self.evidence in get_args(_External)

    def as_error(self) -> "Ungraded":
        return Ungraded(self.message, self.cause, evidence=self.evidence, lasting=self.lasting)


@dataclass(frozen=True, slots=True)
class Source:
    """Where something is written. The path is relative to the repository's root."""

    path: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Ungraded(Exception):
    """Something could not be graded. It is never a pass, a failure or a zero."""

    def __init__(
        self,
        message: str,
        cause: Cause = "scorer",
        *,
        evidence: Evidence | None = None,
        lasting: bool = False,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.cause: Cause = cause
        self.evidence = evidence
        self.lasting = lasting

    @property
    def fault(self) -> Fault:
        return Fault(self.cause, self.message, self.evidence, self.lasting)

    def reworded(self, message: str, cause: Cause | None = None) -> "Ungraded":
        """The same evidence under another message, and perhaps another cause."""
        return Ungraded(message, cause or self.cause, evidence=self.evidence, lasting=self.lasting)


def bad_setting(message: str) -> Ungraded:
    """A key or an address that the environment should give is missing, or cannot be used."""
    return Ungraded(message, "secret", evidence="missing_secret", lasting=True)


class Refused(Ungraded):
    """The endpoint works, and will not take this request. From an agent, that is a failure."""


class UsageError(ValueError):
    """The manifest or the call is wrong (exit 2)."""

    def __init__(self, message: str, source: Source | None = None) -> None:
        super().__init__(f"{source}: {message}" if source else message)
        self.message = message
        self.source = source


class JobError(Exception):
    """fairgate could not do what it was asked, such as storing a baseline (exit 3)."""
