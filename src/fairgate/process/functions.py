"""Call a scorer, a selector or an injected model, wherever it lives."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from fairgate.model.case import Context
from fairgate.model.errors import Ungraded
from fairgate.process.in_process import call_in_process
from fairgate.process.outcome import CallError
from fairgate.process.workers import Pool
from fairgate.resources import Resources
from fairgate.worker.calling import Callee

__all__ = ["CallError", "call", "preload"]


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
        return (await call_in_process(callees[id(function)][1], args, context)).value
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
