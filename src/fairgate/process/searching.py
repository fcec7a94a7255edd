"""Search with users' regular expressions, without stalling other cases or passing a deadline."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import anyio

from fairgate.model.case_data import Context
from fairgate.model.errors import Ungraded
from fairgate.model.patterns import compile_pattern

INLINE_SECONDS = 0.005

T = TypeVar("T")


@dataclass(slots=True)
class Search:
    """Searches that share one allowance of time. Past it they raise `TimeoutError`."""

    seconds: float
    in_thread: bool = False

    def __call__(self, pattern: str, text: str, ignore_case: bool = False) -> bool:
        if self.seconds <= 0:
            raise TimeoutError
        compiled = compile_pattern(pattern, ignore_case)
        started = time.perf_counter()
        found = compiled.search(text, timeout=self.seconds, concurrent=self.in_thread)
        self.seconds -= time.perf_counter() - started
        return found is not None


def searching(work: Callable[[Search], T], context: Context) -> T | Awaitable[T]:
    """Do `work` at once if its searches are quick. If not, start it over in a thread."""
    try:
        return work(Search(INLINE_SECONDS))
    except TimeoutError:
        return _in_thread(work, context)


async def searched(work: Callable[[Search], T], context: Context) -> T:
    """`searching`, for a caller that awaits in any case."""
    done = searching(work, context)
    return await done if isinstance(done, Awaitable) else done


async def _in_thread(work: Callable[[Search], T], context: Context) -> T:
    try:
        # A limiter of its own, so that slow searches never queue in front of other work.
        return await anyio.to_thread.run_sync(
            work,
            Search(context.remaining, in_thread=True),
            abandon_on_cancel=True,
            limiter=anyio.CapacityLimiter(1),
        )
    except TimeoutError:
        raise Ungraded("a regular expression ran out of time", "timeout") from None
