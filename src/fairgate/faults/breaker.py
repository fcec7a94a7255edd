"""The circuit breaker: stop calling an agent, a model or an endpoint that is plainly down."""

import math
import time
from dataclasses import KW_ONLY, dataclass

from fairgate.model.errors import Fault, Ungraded


@dataclass(slots=True)
class Breaker:
    """Opens after `limit` faults of cause `unavailable` in a row. Any answer closes it."""

    limit: int
    _: KW_ONLY
    lasting: int | None = None
    """The limit instead, when the last fault is one that will last."""
    timeouts: int | None = None
    """The limit for timeouts, which count only until the first answer."""
    pause: float = math.inf
    """The seconds after which `check` lets one call through, unless the fault will last."""
    opened_by: Fault | None = None
    """Null while it is closed."""
    answered: bool = False
    _streak: int = 0
    _until: float = 0

    def note(self, fault: Fault | Ungraded | None) -> None:
        """How a call ended. Null is an answer, even a wrong one."""
        fault = fault.fault if isinstance(fault, Ungraded) else fault
        if fault is None:
            self.opened_by, self._streak, self.answered = None, 0, True
            return
        if fault.cause == "unavailable":
            limit = self.lasting if fault.lasting and self.lasting else self.limit
        elif fault.cause == "timeout" and self.timeouts and not self.answered:
            limit = self.timeouts
        else:
            return
        self._streak += 1
        if self._streak >= limit and not (self.opened_by and self.opened_by.lasting):
            self.opened_by = fault if fault.lasting else self.opened_by or fault
            self._until = math.inf if fault.lasting else time.monotonic() + self.pause

    def check(self) -> None:
        """Raises the fault that opened it, except for the one call that tests for recovery."""
        if self.opened_by and time.monotonic() < self._until:
            raise self.opened_by.as_error()
        self._until = time.monotonic() + self.pause

    async def aclose(self) -> None:
        """So that `Resources.shared` can hold one."""
