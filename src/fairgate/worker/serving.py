"""Answer calls to a module's functions: one JSON line each way."""

from __future__ import annotations

import json
import os
import resource
import socket
import sys
import time
from functools import reduce
from types import ModuleType, SimpleNamespace
from typing import Any

from .calling import Call, Callee, jsonable
from .exceptions import describe

_encode = json.JSONEncoder(default=jsonable, separators=(",", ":")).encode
_MAXRSS_PER_KB = 1024 if sys.platform == "darwin" else 1


class Fields(SimpleNamespace):
    """A case, a run or a tool call, as the gate's own classes would show it."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class Context(Fields):
    cancelled = False  # A worker is killed instead.

    @property
    def remaining(self) -> float:
        return max(0.0, float(self.deadline) - time.time())


def send(channel: socket.socket, message: dict[str, Any]) -> None:
    channel.sendall(_encode(message).encode() + b"\n")


def serve(channel: socket.socket, module: ModuleType) -> None:
    # A process that the agent forks must not keep the channel open, or answer on it.
    descriptor = channel.fileno()
    os.register_at_fork(after_in_child=lambda: os.dup2(os.open(os.devnull, os.O_RDWR), descriptor))
    channel.setblocking(True)
    server = _Server(module)
    for line in channel.makefile("rb"):
        channel.sendall(server.answer(json.loads(line)).encode() + b"\n")


class _Server:
    def __init__(self, module: ModuleType) -> None:
        self._module = module
        self._callees: dict[str, Callee] = {}
        self._loop: Any = None
        self._peak = _peak_kb()

    def answer(self, request: dict[str, Any]) -> str:
        name = request["name"]
        if name not in self._callees:
            try:
                self._callees[name] = Callee(reduce(getattr, name.split("."), self._module))
            except Exception as error:
                return _encode({"fault": describe(error)})
        if "arguments" not in request:
            return "{}"
        arguments = request["arguments"]
        for index in request["objects"]:
            arguments[index] = _as_object(arguments[index])
        call = Call()
        try:
            call.start(self._callees[name], arguments, Context(**request["context"]))
            if call.pending:
                self._event_loop().run_until_complete(call.finish())
            return _encode({"value": call.value, **self._measure(call)})
        except BaseException as error:
            return _encode({"fault": describe(error), **self._measure(call)})

    def _measure(self, call: Call) -> dict[str, Any]:
        before, self._peak = self._peak, _peak_kb()
        return {"ms": call.elapsed_ms(), "ttft_ms": call.ttft_ms, "memory_kb": self._peak - before}

    def _event_loop(self) -> Any:
        """One loop for all calls, since async clients stay bound to their first."""
        if self._loop is None or self._loop.is_closed():
            import asyncio

            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop


def _as_object(fields: dict[str, Any]) -> Fields:
    if "tool_calls" in fields:
        fields["tool_calls"] = [Fields(**call) for call in fields["tool_calls"]]
        fields["usage"] = fields["usage"] and Fields(**fields["usage"])
    return Fields(**fields)


def _peak_kb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // _MAXRSS_PER_KB
