"""Stop calling a grading model that is plainly down."""

import math
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import anyio

from fairgate.faults.http import Refused
from fairgate.model.errors import Ungraded
from fairgate.process.functions import CallError
from fairgate.resources import Resources

FAILURES_IN_A_ROW = 5
PAUSE_SECONDS = 10.0
# A call that the deadline cuts off sooner than this says more about the agent than the model.
SILENCE_SECONDS = 1.0


@dataclass(slots=True)
class _Outage:
    failures: int = 0
    reason: str = ""
    until: float = 0

    def check(self) -> None:
        if time.monotonic() < self.until:
            raise Ungraded(self.reason, "judge", lasting=self.until == math.inf)
        if self.failures >= FAILURES_IN_A_ROW:
            # This one call finds out whether it is back.
            self.until = time.monotonic() + PAUSE_SECONDS

    def fail(self, reason: str, lasting: bool = False) -> None:
        self.failures += 1
        if self.until != math.inf and (lasting or self.failures >= FAILURES_IN_A_ROW):
            self.reason = reason
            self.until = math.inf if lasting else time.monotonic() + PAUSE_SECONDS

    def end(self) -> None:
        if self.until != math.inf:
            self.failures, self.until = 0, 0

    async def aclose(self) -> None:
        pass


@contextmanager
def watching(model: Hashable, resources: Resources) -> Iterator[None]:
    """Around one call to a model. Any fault but an unset variable gets the cause `judge`."""
    outage = resources.shared(("outage", model), _Outage)
    outage.check()
    start = time.monotonic()
    try:
        yield
    except CallError as error:
        message = f"the model's function raised {resources.quote(error.summary, 500)}"
        if error.unavailable:
            outage.fail(message, error.not_its_fault.lasting)
        raise Ungraded(message, "judge") from None
    except Ungraded as error:
        if isinstance(error, Refused):
            outage.end()
        elif error.cause == "unavailable":
            outage.fail(error.message, error.lasting)
        elif error.cause == "secret":
            raise
        raise Ungraded(error.message, "judge", lasting=error.lasting) from None
    except anyio.get_cancelled_exc_class():
        if time.monotonic() - start >= SILENCE_SECONDS:
            outage.fail("the model gave no answer within the deadline, several times in a row")
        raise
    outage.end()
