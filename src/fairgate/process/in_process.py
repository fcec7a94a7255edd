"""Call a function in this process. It cannot be killed, so at the deadline it is left behind."""

import asyncio
import math
import threading
from collections.abc import Sequence
from typing import Any

import anyio

from fairgate.model.case import Context
from fairgate.process.outcome import Returned, raise_fault
from fairgate.worker.calling import Call, Callee
from fairgate.worker.faults import describe

_SECONDS_TO_NOTICE = 0.1
_running: set[asyncio.Task[Any]] = set()  # The loop itself holds tasks only weakly.


async def call_in_process(callee: Callee, arguments: Sequence[Any], context: Context) -> Returned:
    attempt = _Attempt(callee, arguments, context)
    try:
        if not callee.is_async:
            no_limit = anyio.CapacityLimiter(math.inf)
            await anyio.to_thread.run_sync(attempt.block, abandon_on_cancel=True, limiter=no_limit)
        if not attempt.ended.is_set():
            await attempt.in_task()
    except anyio.get_cancelled_exc_class():
        await attempt.abandon()
        raise
    call = attempt.call
    if attempt.error:
        raise_fault(describe(attempt.error), call.elapsed_ms())
    return Returned(call.value, call.elapsed_ms(), call.ttft_ms)


class _Attempt:
    def __init__(self, callee: Callee, arguments: Sequence[Any], context: Context) -> None:
        self.call = Call()
        self.error: BaseException | None = None
        self.ended = threading.Event()
        self._start = (callee, arguments, context)
        self._context = context
        self._started = False
        self._task: asyncio.Task[None] | None = None

    def block(self) -> None:
        self._started = True
        try:
            self.call.start(*self._start)
        except BaseException as error:
            self.error = error
        if not self.call.pending or self._context.cancelled:
            self.ended.set()

    async def in_task(self) -> None:
        """A task of its own, which can be left running if it swallows its cancellation."""
        self._task = task = asyncio.create_task(self._await())
        _running.add(task)
        task.add_done_callback(_running.discard)
        await asyncio.shield(task)

    async def _await(self) -> None:
        try:
            if not self._started:
                self._started = True
                self.call.start(*self._start)
            await self.call.finish()
        except BaseException as error:
            self.error = error
        self.ended.set()

    async def abandon(self) -> None:
        self._context.cancelled = True
        if self._task:
            self._task.cancel()
        with anyio.move_on_after(_SECONDS_TO_NOTICE, shield=True):
            while self._started and not self.ended.is_set():
                await anyio.sleep(0.002)
            return
        self._context.abandoned.append(self.ended)
