"""A signal that results are no longer wanted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Cancellation:
    """Cancels a run or a case. `cancel` may be called from any thread."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self.listeners: set[Callable[[], object]] = set()

    def cancel(self, reason: str = "the run was cancelled") -> None:
        self.reason = self.reason or reason
        for listener in self.listeners.copy():
            listener()

    @contextmanager
    def notifying(self, listener: Callable[[], object]) -> Iterator[None]:
        self.listeners.add(listener)
        try:
            if self.reason:
                listener()
            yield
        finally:
            self.listeners.discard(listener)
