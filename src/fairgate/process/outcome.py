"""How a call to a user's function ended, in a worker or in this process."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from fairgate.model.errors import Ungraded


@dataclass(slots=True)
class Returned:
    value: Any
    ms: float
    ttft_ms: float | None = None
    memory_kb: int | None = None


class CallError(Exception):
    """The function raised."""

    def __init__(self, fault: Mapping[str, Any], ms: float | None = None) -> None:
        super().__init__(fault["summary"])
        self.summary: str = fault["summary"]
        traceback = fault["traceback"]
        self.text = self.summary if traceback == self.summary else f"{self.summary}\n{traceback}"
        """The exception comes first, since a comment may show only the first line."""
        self.refused: bool = fault["refused"]
        self.ms = ms
        self.not_its_fault = fault["cause"] and Ungraded(
            self.summary, fault["cause"], lasting=fault["lasting"]
        )
        """What to raise instead, where a service, a module or a credential was missing."""

    @property
    def unavailable(self) -> bool:
        return bool(self.not_its_fault) and self.not_its_fault.cause == "unavailable"


def raise_fault(fault: Mapping[str, Any], ms: float | None = None) -> NoReturn:
    """Raise what `worker.faults.describe` described."""
    if "traceback" in fault:
        raise CallError(fault, ms)
    raise Ungraded(fault["summary"], fault["cause"])
