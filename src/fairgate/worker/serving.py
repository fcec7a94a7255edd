"""Answer calls to a module's functions: one JSON line each way.

Before its answer, a call may send any number of lines that each start with `+`: the messages of a
framework's tool calls, as they happen.
"""

from __future__ import annotations

import _thread
import json
import os
import resource
import sys
import time
from importlib import import_module
from types import SimpleNamespace

from .calling import Call, Callee
from .frameworks import ADAPTERS, unwritable, watch_loaded
from .imports import AfterImport, import_own, is_in_project
from .kept_messages import KeptMessages
from .observer import Observer
from .plain_data import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

_MAXRSS_PER_KB = 1024 if sys.platform == "darwin" else 1
_sending = _thread.allocate_lock()


class Fields(SimpleNamespace):
    """A case, a run or a tool call, as the gate's own classes would show it."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class Context(Fields):
    cancelled = False  # A worker is killed instead.

    @property
    def remaining(self) -> float:
        return max(0.0, float(self.deadline) - time.time())


def send(channel: int, line: bytes) -> None:
    with _sending:
        while line:
            line = line[os.write(channel, line) :]


def fault(error: BaseException) -> dict[str, Any]:
    return {"fault": import_own(".exceptions").describe(error)}


def serve(channel: int, module: ModuleType) -> None:
    # A process that the agent forks must not keep the channel open, or answer on it.
    os.register_at_fork(after_in_child=lambda: os.dup2(os.open(os.devnull, os.O_RDWR), channel))
    os.set_blocking(channel, True)
    server = _Server(channel, module)
    with open(channel, "rb", closefd=False) as requests:
        for line in requests:
            send(channel, server.answer(json.loads(line.decode())))


class _Server:
    def __init__(self, channel: int, module: ModuleType) -> None:
        self._channel = channel
        self._module = module
        self._callees: dict[str, Callee] = {}
        self._is_agent = False
        self._loop: Any = None
        self._peak = _peak_kb()
        self._lasting_threads = _threads_in_project()
        self._kept: KeptMessages | None = None
        self._session: str | None = None

    def answer(self, request: dict[str, Any]) -> bytes:
        if "leftovers" in request:
            return encode({"leftovers": self._has_leftovers()})
        name = request["name"]
        if name not in self._callees:
            try:
                self._load(request)
            except BaseException as error:
                return encode(fault(error))
        callee = self._callees[name]
        if "arguments" not in request:
            return encode({"takes_messages": callee.framework is not None})
        arguments = request["arguments"]
        for index in request["objects"]:
            arguments[index] = _as_object(arguments[index])
        observer = Observer(self._report)
        if self._is_agent:
            observer.open()
        self._session = request["context"]["session"]
        call = Call(observer)
        try:
            call.start(callee, arguments, Context(**request["context"]))
            if call.pending:
                self._event_loop().run_until_complete(call.finish())
            reply = {"value": call.value}
        except BaseException as error:
            reply = fault(error)
        observer.close()
        before, self._peak = self._peak, _peak_kb()
        reply.update(ms=call.elapsed_ms(), ttft_ms=call.ttft_ms, memory_kb=self._peak - before)
        if observer.watched:
            reply["observed"] = observer.as_record()
        try:
            return encode(reply)
        except Exception as error:
            reply.pop("value", None)
            return encode({**reply, **fault(unwritable(error))})

    def _load(self, request: dict[str, Any]) -> None:
        """An agent is looked for before its first call."""
        deps = None
        if "arguments" not in request:
            self._is_agent = True
            watch_loaded()
            AfterImport(ADAPTERS, watch_loaded)
            if request["deps"]:
                module, _, name = request["deps"].partition(":")
                deps = _find(import_module(module), name)
        self._callees[request["name"]] = Callee(_find(self._module, request["name"]), deps)
        if "arguments" not in request:
            self._kept = KeptMessages()

    def _has_leftovers(self) -> bool:
        if self._kept and self._kept.have_grown(self._session):
            return True
        tasks = import_own("asyncio").all_tasks(self._loop) if self._loop else ()
        files = (frame.f_code.co_filename for task in tasks for frame in task.get_stack())
        return bool(_threads_in_project() - self._lasting_threads) or any(map(is_in_project, files))

    def _report(self, message: dict[str, Any]) -> None:
        send(self._channel, b"+" + encode(message))

    def _event_loop(self) -> Any:
        """One loop for all calls, since async clients stay bound to their first."""
        if self._loop is None or self._loop.is_closed():
            asyncio = import_own("asyncio")
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop


def _threads_in_project() -> set[int]:
    """Not a library's own threads, nor a pool's idle ones."""
    found = set()
    frame: Any
    for thread, frame in sys._current_frames().items():
        while frame and not is_in_project(frame.f_code.co_filename):
            frame = frame.f_back
        if frame:
            found.add(thread)
    return found


def _find(value: Any, name: str) -> Any:
    for part in name.split("."):
        value = getattr(value, part)
    return value


def _as_object(fields: dict[str, Any]) -> Fields:
    if "tool_calls" in fields:
        fields["tool_calls"] = [Fields(**call) for call in fields["tool_calls"]]
        fields["usage"] = fields["usage"] and Fields(**fields["usage"])
    return Fields(**fields)


def _peak_kb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // _MAXRSS_PER_KB
