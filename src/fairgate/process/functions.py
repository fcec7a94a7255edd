"""Call a user's function, in a worker or in this process."""

import asyncio
import contextlib
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import anyio

from fairgate.model.case_data import Context
from fairgate.model.errors import Ungraded
from fairgate.process.workers import CallError, Pool, Returned, error_of
from fairgate.resources import Resources
from fairgate.worker.calling import Call, Callee
from fairgate.worker.exceptions import describe
from fairgate.worker.observer import Observer

__all__ = ["CallError", "call", "call_in_process", "preload"]

_SECONDS_TO_NOTICE = 0.1
_running: set[asyncio.Task[Any]] = set()  # The loop itself holds tasks only weakly.


class _Callees(dict[int, tuple[object, Callee]]):
    """Reading a signature costs more than most calls."""

    async def aclose(self) -> None:
        self.clear()


async def call(
    function: str | Callable[..., Any],
    args: Sequence[Any],
    context: Context,
    resources: Resources,
    *,
    interpreter: str | None = None,
) -> Any:
    """A `module:name` runs in a worker that is killed at the deadline, and a callable here.

    Raises `CallError` if it raised, and `Ungraded` if it could not be run to its end.
    """
    if callable(function):
        callees = resources.shared(_Callees, _Callees)
        if id(function) not in callees:
            callees[id(function)] = (function, Callee(function))
        return (await call_in_process(callees[id(function)][1], args, context, Observer())).value
    module, _, name = function.partition(":")
    pool = Pool.of(module, resources, interpreter)
    worker = await pool.acquire()
    try:
        return (await worker.call(name, args, context)).value
    finally:
        pool.release(worker)


async def preload(function: object, resources: Resources, interpreter: str | None = None) -> None:
    """Import a `module:name` before any deadline runs. A failure shows when it is called."""
    if isinstance(function, str):
        with contextlib.suppress(CallError, Ungraded):
            pool = Pool.of(function.partition(":")[0], resources, interpreter)
            pool.release(await pool.acquire())


async def call_in_process(
    callee: Callee, arguments: Sequence[Any], context: Context, observer: Observer
) -> Returned:
    """It cannot be killed, so at the deadline it is left behind."""
    local = _LocalCall(callee, arguments, context, observer)
    try:
        if not callee.is_async:
            no_limit = anyio.CapacityLimiter(math.inf)
            await anyio.to_thread.run_sync(
                local.in_thread, abandon_on_cancel=True, limiter=no_limit
            )
        if not local.ended.is_set():
            await local.in_task()
    except anyio.get_cancelled_exc_class():
        await local.abandon()
        raise
    call = local.call
    if local.error:
        raise error_of(describe(local.error), call.elapsed_ms())
    return Returned(call.value, call.elapsed_ms(), call.ttft_ms)


class _LocalCall:
    def __init__(
        self, callee: Callee, arguments: Sequence[Any], context: Context, observer: Observer
    ) -> None:
        self.call = Call(observer)
        self.error: BaseException | None = None
        self.ended = threading.Event()
        self._start = (callee, arguments, context)
        self._context = context
        self._started = False
        self._task: asyncio.Task[None] | None = None

    def in_thread(self) -> None:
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
