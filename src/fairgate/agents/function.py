"""An agent that is a callable in this process, for the Python API."""

import json
from collections.abc import Awaitable
from copy import deepcopy
from typing import Any

from pydantic import Field, field_validator

from fairgate.agents.base import Agent, Slot
from fairgate.agents.record import receive_reply
from fairgate.model.case import Context
from fairgate.model.errors import Ungraded
from fairgate.model.run import Run
from fairgate.model.settings import Function
from fairgate.process import functions
from fairgate.process.in_process import call_in_process
from fairgate.process.outcome import CallError, Returned
from fairgate.resources import Resources
from fairgate.worker.calling import Callee, jsonable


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
        return await read_call(self._call(input, context), self._agent, context)

    async def _call(self, input: Any, context: Context) -> Returned:
        # An agent that appends to its list of messages must not change the next trial's input.
        fresh = deepcopy(input) if isinstance(input, list | dict) else input
        prompt = await self._map("prompt", fresh, context)
        returned = await call_in_process(self._callee, [prompt], context)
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


async def read_call(call: Awaitable[Returned], agent: Agent, context: Context) -> Run:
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
    run = await receive_reply(returned.value, agent, context)
    run.latency_ms = returned.ms
    run.memory_kb = returned.memory_kb
    if run.ttft_ms is None:
        run.ttft_ms = returned.ttft_ms
    return run
