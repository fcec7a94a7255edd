"""The three ways in which work stops, named by what each means for the gate."""

from dataclasses import dataclass
from typing import Literal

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
]


@dataclass(frozen=True, slots=True)
class Source:
    """Where something is written. The path is relative to the repository's root."""

    path: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Ungraded(Exception):
    """Something could not be graded. It is never a pass, a failure or a zero."""

    def __init__(self, message: str, cause: Cause = "scorer", *, lasting: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.cause: Cause = cause
        self.lasting = lasting
        """Asking again will not help: the quota is spent, or the key is refused."""


class UsageError(ValueError):
    """The manifest or the call is wrong (exit 2)."""

    def __init__(self, message: str, source: Source | None = None) -> None:
        super().__init__(f"{source}: {message}" if source else message)
        self.message = message
        self.source = source


class JobError(Exception):
    """fairgate could not do what it was asked, such as storing a baseline (exit 3)."""
