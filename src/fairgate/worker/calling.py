"""Call a user's function in any of its forms: sync or async, returning or yielding."""

from __future__ import annotations

import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from enum import Enum
from types import SimpleNamespace
from typing import Any

from .frameworks import adapt, to_record


class Callee:
    """A function, an object with `run`, or a framework's agent."""

    def __init__(self, target: Any) -> None:
        function = adapt(target) or getattr(target, "run", target)
        if not callable(function):
            raise TypeError(f"{target!r} is neither callable nor an object with `run`")
        self.function: Callable[..., Any] = function
        self.is_async = any(
            inspect.iscoroutinefunction(form) or inspect.isasyncgenfunction(form)
            for form in (function, type(function).__call__)
        )
        try:
            self._parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Built-ins have no signature.
            self._parameters = []

    def __call__(self, arguments: Sequence[Any], context: Any) -> Any:
        # An optional parameter of another name, such as `model="small"`, keeps its default.
        for index, parameter in enumerate(self._parameters[len(arguments) :]):
            is_next = index == 0 and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
            if is_next and parameter.default is parameter.empty:
                return self.function(*arguments, context)
            if parameter.name in ("context", "ctx"):
                return self.function(*arguments, **{parameter.name: context})
        return self.function(*arguments)


class Call:
    """One timed call. After `start`, a call that is `pending` needs `finish` to be awaited."""

    def __init__(self) -> None:
        self.value: Any = None
        self.pending = False
        self.ttft_ms: float | None = None
        self._started = time.perf_counter()
        self._ended: float | None = None

    def start(self, callee: Callee, arguments: Sequence[Any], context: Any) -> None:
        self._started = time.perf_counter()
        self._take(callee(arguments, context))

    async def finish(self) -> None:
        while self.pending:
            if isinstance(self.value, AsyncIterator):
                self._take(_joined([self._seen(chunk) async for chunk in self.value]))
            else:
                self._take(await self.value)

    def elapsed_ms(self) -> float:
        return round(((self._ended or time.perf_counter()) - self._started) * 1000, 3)

    def _take(self, value: Any) -> None:
        self.pending = False
        if not isinstance(value, str):
            self.pending = isinstance(value, (Awaitable, AsyncIterator))
            if isinstance(value, Iterator):
                value = _joined([self._seen(chunk) for chunk in value])
            elif not self.pending:
                value = to_record(value)
        self.value = value
        self._ended = None if self.pending else time.perf_counter()

    def _seen(self, chunk: Any) -> Any:
        if chunk and self.ttft_ms is None:
            self.ttft_ms = self.elapsed_ms()
        return chunk


def _joined(chunks: list[Any]) -> Any:
    """Yielded text is the output, and yielded objects are typed events."""
    chunks = [chunk for chunk in chunks if chunk is not None]
    if all(isinstance(chunk, str) for chunk in chunks):
        return "".join(chunks)
    events = [{"type": "message", "delta": c} if isinstance(c, str) else c for c in chunks]
    return {"events": events}


def jsonable(value: Any) -> Any:
    """The nearest JSON form of a value that `json` does not know."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if isinstance(value, SimpleNamespace):
        return vars(value)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
