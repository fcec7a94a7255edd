"""Python agents: run in workers of the project's own interpreter, or called in this process."""

import json
from collections.abc import Awaitable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import anyio
from pydantic import Field, field_validator

from fairgate.agents.base import Agent, LoadFailure, Slot, register
from fairgate.agents.record import receive_reply
from fairgate.model.case import Context
from fairgate.model.errors import Ungraded
from fairgate.model.run import Run
from fairgate.model.settings import Function, ImportPath
from fairgate.process import functions
from fairgate.process.workers import CallError, Pool, Returned, Worker, error_of
from fairgate.resources import Resources
from fairgate.worker.calling import Callee, jsonable


@register
class PythonAgent(Agent):
    """A function, or an object with `run`, called outside the gate's process."""

    kind = "python"

    python: ImportPath = Field(kw_only=False, description="The agent, as `module:name`.")
    interpreter: str | None = Field(
        default=None, description="The Python to run it in. Default: the nearest `.venv`."
    )
    fork: bool = Field(
        default=True, description="False makes each worker import the agent for itself."
    )

    def open_slot(self, resources: Resources) -> Slot:
        module, _, name = resources.expand(self.python).partition(":")
        pool = Pool.of(
            module,
            resources,
            self.interpreter,
            fork=self.fork,
            timeout=self.start_timeout,
            role="agent",
        )
        return _WorkerSlot(self, pool, name)


class _WorkerSlot(Slot):
    def __init__(self, agent: PythonAgent, pool: Pool, name: str) -> None:
        self._agent = agent
        self._pool = pool
        self._name = name
        self._worker: Worker | None = None

    async def prepare(self) -> None:
        if self._worker and self._worker.alive:
            return
        if dead := self._worker:
            self._worker = None
            await dead.stop()
        try:
            worker = await self._pool.acquire()
            with anyio.fail_after(self._agent.start_timeout):
                await worker.find(self._name)
        except CallError as error:
            raise error.not_its_fault or LoadFailure(error.text) from None
        except TimeoutError:
            waited = f"{self._agent.start_timeout:g} s"
            raise Ungraded(f"loading `{self._name}` took more than {waited}", "timeout") from None
        self._worker = worker

    async def run(self, input: Any, context: Context) -> Run:
        assert self._worker
        call = self._worker.call(self._name, [input], context)
        return await _run_of(call, self._agent, context)

    def take_log(self) -> str:
        return self._worker.log.take() if self._worker else ""

    @property
    def pid(self) -> int | None:
        return self._worker.pid if self._worker else None


class FunctionAgent(Agent):
    """A callable, or an object with `run`. It cannot be killed, unlike a `PythonAgent`."""

    kind = "function"

    function: Any = Field(kw_only=False)
    prompt: Function | None = None
    """Makes what the agent is sent from the case's input."""
    output: Function | None = None
    """Makes the output, or a run record, from what the agent returned."""

    @field_validator("function")
    @classmethod
    def _can_be_called(cls, function: Any) -> Any:
        try:
            Callee(function)
        except TypeError as error:
            raise ValueError(str(error)) from None
        return function

    def open_slot(self, resources: Resources) -> Slot:
        return _FunctionSlot(self, resources)

    def session_owner(self) -> object:
        return getattr(self.function, "__self__", self.function)


class _FunctionSlot(Slot):
    def __init__(self, agent: FunctionAgent, resources: Resources) -> None:
        self._agent = agent
        self._callee = Callee(agent.function)
        self._resources = resources

    async def run(self, input: Any, context: Context) -> Run:
        return await _run_of(self._call(input, context), self._agent, context)

    async def _call(self, input: Any, context: Context) -> Returned:
        # An agent that appends to its list of messages must not change the next trial's input.
        fresh = deepcopy(input) if isinstance(input, list | dict) else input
        prompt = await self._map("prompt", fresh, context)
        returned = await functions.call_in_process(self._callee, [prompt], context)
        value = await self._map("output", returned.value, context)
        try:
            plain = value if type(value) is str else json.loads(json.dumps(value, default=jsonable))
        except (TypeError, ValueError, RecursionError) as error:
            plain = {"output": None, "status": "error", "error": f"its reply is not JSON: {error}"}
        return Returned(plain, returned.ms, returned.ttft_ms)

    async def _map(self, name: str, value: Any, context: Context) -> Any:
        if not (mapper := getattr(self._agent, name)):
            return value
        try:
            return await functions.call(mapper, [value], context, self._resources)
        except CallError as error:
            raise Ungraded(f"the `{name}` mapper raised {error.summary}", "scorer") from None


async def _run_of(call: Awaitable[Returned], agent: Agent, context: Context) -> Run:
    """The run that a call to a Python agent amounts to."""
    try:
        returned = await call
    except CallError as error:
        if error.not_its_fault:
            raise error.not_its_fault from None
        return Run(
            status="error",
            error=error.text,
            refused=error.refused,
            trace_gap="error",
            latency_ms=error.ms,
        )
    if isinstance(returned.value, dict) and (raised := returned.value.get("raised")):
        failure = error_of(raised)
        if not isinstance(failure, CallError):
            raise failure
        if failure.not_its_fault:
            raise failure.not_its_fault
        returned.value["error"] = failure.text
    run = await receive_reply(returned.value, agent, context)
    ttft_ms = returned.ttft_ms if run.ttft_ms is None else run.ttft_ms
    return replace(run, latency_ms=returned.ms, memory_kb=returned.memory_kb, ttft_ms=ttft_ms)
