"""Stop calling a grading model that is plainly down."""

import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import anyio

from fairgate.faults.breaker import Breaker
from fairgate.model.errors import Refused, Ungraded
from fairgate.process.functions import CallError
from fairgate.resources import Resources

FAILURES_IN_A_ROW = 5
PAUSE_SECONDS = 10.0
# A call that the deadline cuts off sooner than this says more about the agent than the model.
SILENCE_SECONDS = 1.0


@contextmanager
def watching(model: Hashable, resources: Resources) -> Iterator[None]:
    """Around one call to a model. Any fault but an unset variable gets the cause `judge`."""
    breaker = resources.shared(
        ("breaker", model), lambda: Breaker(FAILURES_IN_A_ROW, lasting=1, pause=PAUSE_SECONDS)
    )
    try:
        breaker.check()
    except Ungraded as fault:
        raise fault.reworded(fault.message, "judge") from None
    start = time.monotonic()
    try:
        yield
    except CallError as error:
        message = f"the model's function raised {resources.quote(error.summary, 500)}"
        if (outage := error.not_its_fault) and outage.cause == "unavailable":
            breaker.note(outage.reworded(message))
        raise Ungraded(message, "judge") from None
    except Ungraded as fault:
        if fault.cause == "secret":
            raise
        breaker.note(None if isinstance(fault, Refused) else fault)
        raise fault.reworded(fault.message, "judge") from None
    except anyio.get_cancelled_exc_class():
        if time.monotonic() - start >= SILENCE_SECONDS:
            problem = "the model gave no answer within the deadline, several times in a row"
            breaker.note(Ungraded(problem, "unavailable", evidence="network"))
        raise
    breaker.note(None)
