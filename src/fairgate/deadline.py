"""What ends a trial early: its timeout, or a cancellation."""

import asyncio
import math
import time
from typing import Any

import anyio

from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import Fault


class Deadline:
    """A context manager that stops the work inside it. It may be entered once for each stage."""

    def __init__(self, *cancellations: Cancellation | None) -> None:
        self._cancellations = [each for each in cancellations if each]
        self._loop = asyncio.get_running_loop()
        self._seconds = self._at = math.inf
        self._scope: anyio.CancelScope | None = None

    def start(self, seconds: float) -> float:
        """Start the clock, and give the deadline in seconds since the epoch."""
        self._seconds, self._at = seconds, self._loop.time() + seconds
        if self._scope:
            self._scope.deadline = self._at
        return time.time() + seconds

    @property
    def cancelled(self) -> str | None:
        for cancellation in self._cancellations:
            if cancellation.reason:
                return cancellation.reason
        return None

    @property
    def fault(self) -> Fault:
        """Why the work was stopped."""
        if reason := self.cancelled:
            return Fault("cancelled", reason)
        return Fault("timeout", f"the deadline of {self._seconds:g} s passed")

    def __enter__(self) -> anyio.CancelScope:
        self._scope = scope = anyio.CancelScope(deadline=self._at).__enter__()
        for cancellation in self._cancellations:
            cancellation.listeners.add(self._cancel)
        if self.cancelled:
            scope.cancel()
        return scope

    def __exit__(self, *exception: Any) -> bool:
        for cancellation in self._cancellations:
            cancellation.listeners.discard(self._cancel)
        scope, self._scope = self._scope, None
        assert scope
        return scope.__exit__(*exception)

    def _cancel(self) -> None:
        if scope := self._scope:
            self._loop.call_soon_threadsafe(scope.cancel)
