"""Call a user's function in any of its forms: sync or async, returning or yielding."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from types import FunctionType

from .frameworks import adapt, to_record
from .imports import import_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from .observer import Observer

_CO_VARARGS, _CO_ASYNC = 0x04, 0x80 | 0x200


class Callee:
    """A function, an object with `run`, or a framework's agent."""

    def __init__(self, target: Any, deps: Any = None) -> None:
        self.framework = adapt(target)
        if deps is not None and not self.framework:
            raise TypeError("`deps` is for a Pydantic AI, OpenAI Agents SDK or LangGraph agent")
        self._deps = None if deps is None else Callee(deps)
        function = self.framework.run if self.framework else getattr(target, "run", target)
        if not callable(function):
            raise TypeError(f"{target!r} is neither callable nor an object with `run`")
        self.function: Callable[..., Any] = function
        self.is_async, self._parameters = _signature(function)

    def __call__(self, arguments: Sequence[Any], context: Any, observer: Observer) -> Any:
        if self.framework:
            deps = self._deps
            make_deps = (lambda: deps([], context, observer)) if deps else None
            return self.framework.run(arguments[0], context, observer, make_deps)
        # An optional parameter of another name, such as `model="small"`, keeps its default.
        for index, (name, is_required) in enumerate(self._parameters[len(arguments) :]):
            if index == 0 and is_required:
                return self.function(*arguments, context)
            if name in ("context", "ctx"):
                return self.function(*arguments, **{name: context})
        return self.function(*arguments)


def _signature(function: Any) -> tuple[bool, list[tuple[str, bool]]]:
    """Whether it is async, and each parameter's name and whether it needs a positional value."""
    # Importing `inspect` would take longer than all the rest of a worker's start.
    if type(function) is FunctionType and not vars(function):
        code = function.__code__
        if not code.co_flags & _CO_VARARGS:
            names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            required = code.co_argcount - len(function.__defaults__ or ())
            parameters = [(name, at < required) for at, name in enumerate(names)]
            return bool(code.co_flags & _CO_ASYNC), parameters
    inspect = import_own("inspect")
    is_async = any(
        inspect.iscoroutinefunction(form) or inspect.isasyncgenfunction(form)
        for form in (function, type(function).__call__)
    )
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # Built-ins have no signature.
        return is_async, []
    return is_async, [
        (each.name, each.kind <= each.POSITIONAL_OR_KEYWORD and each.default is each.empty)
        for each in found
    ]


class Call:
    """One timed call. After `start`, a call that is `pending` needs `finish` to be awaited."""

    def __init__(self, observer: Observer) -> None:
        self.value: Any = None
        self.pending = False
        self.ttft_ms: float | None = None
        self._observer = observer
        self._started = time.perf_counter()
        self._ended: float | None = None

    def start(self, callee: Callee, arguments: Sequence[Any], context: Any) -> None:
        self._observer.make_current()
        self._started = time.perf_counter()
        self._take(callee(arguments, context, self._observer))

    async def finish(self) -> None:
        self._observer.make_current()
        while self.pending:
            if isinstance(self.value, AsyncIterator):
                self._take(self._joined([self._seen(chunk) async for chunk in self.value]))
            else:
                self._take(await self.value)

    def elapsed_ms(self) -> float:
        return round(((self._ended or time.perf_counter()) - self._started) * 1000, 3)

    def _take(self, value: Any) -> None:
        self.pending = False
        if not isinstance(value, str):
            self.pending = isinstance(value, (Awaitable, AsyncIterator))
            if isinstance(value, Iterator):
                value = self._joined([self._seen(chunk) for chunk in value])
            elif not self.pending:
                value = to_record(value, self._observer)
        self.value = value
        self._ended = None if self.pending else time.perf_counter()

    def _seen(self, chunk: Any) -> Any:
        if chunk and self.ttft_ms is None:
            self.ttft_ms = self.elapsed_ms()
        return chunk

    def _joined(self, chunks: list[Any]) -> Any:
        """Yielded text is the output, and yielded objects are typed events. A framework's result
        that is yielded last is the whole reply."""
        chunks = [chunk for chunk in chunks if chunk is not None]
        if all(isinstance(chunk, str) for chunk in chunks):
            return "".join(chunks)
        if (record := to_record(chunks[-1], self._observer)) is not chunks[-1]:
            return record
        events = [{"type": "message", "delta": c} if isinstance(c, str) else c for c in chunks]
        return {"events": events}
