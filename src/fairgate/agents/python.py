"""Python agents: run in workers of the project's own interpreter, or called in this process."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import anyio
from pydantic import Field, model_validator

from fairgate.agents.agent import Agent, LoadFailure, Slot
from fairgate.agents.run_record import RunReader, bounded, mark_errors, read_reply
from fairgate.model.case_data import Context
from fairgate.model.errors import Ungraded
from fairgate.model.run import Run, ToolCall
from fairgate.model.settings import Function, ImportPath
from fairgate.process import functions
from fairgate.process.workers import CallError, Pool, Returned, Worker
from fairgate.resources import Resources
from fairgate.traces.calls import merge_calls
from fairgate.traces.messages import to_messages
from fairgate.worker.calling import Callee
from fairgate.worker.frameworks import unwritable, watch_loaded
from fairgate.worker.observer import Observer
from fairgate.worker.plain_data import encode


class PythonAgent(Agent):
    """A function, or an object with `run`, called outside the gate's process."""

    kind = "python"

    python: ImportPath = Field(kw_only=False, description="The agent, as `module:name`.")
    interpreter: str | None = Field(
        default=None, description="The Python to run it in. Default: the nearest `.venv`."
    )
    deps: ImportPath | None = Field(
        default=None,
        description="A `module:function` that builds each session's dependencies or context, for "
        "a framework's agent.",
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
        return _WorkerSlot(self, pool, name, resources)


class FunctionAgent(Agent):
    """A callable, or an object with `run`. It cannot be killed, unlike a `PythonAgent`."""

    kind = "function"

    function: Any = Field(kw_only=False)
    deps: Function | None = None
    """Builds each session's dependencies or context, for a framework's agent."""
    prompt: Function | None = None
    """Makes what the agent is sent from the case's input."""
    output: Function | None = None
    """Makes the output, or a run record, from what the agent returned."""

    @model_validator(mode="after")
    def _can_be_called(self) -> Self:
        try:
            Callee(self.function, self.deps)
        except TypeError as error:
            raise ValueError(str(error)) from None
        return self

    def open_slot(self, resources: Resources) -> Slot:
        return _FunctionSlot(self, resources)

    def session_owner(self) -> object:
        return getattr(self.function, "__self__", self.function)


class _PythonSlot(Slot):
    def __init__(self, agent: Agent, resources: Resources) -> None:
        self._settings = agent
        self._resources = resources
        self._reader = RunReader(agent, resources)
        self._is_framework = False
        self._answered = True

    async def _call(self, input: Any, context: Context) -> Returned:
        raise NotImplementedError

    def _observed(self) -> Mapping[str, Any] | None:
        """A run record of the framework's calls that the reply does not hold."""
        raise NotImplementedError

    def calls_so_far(self) -> Sequence[ToolCall]:
        observed = None if self._answered else self._observed()
        return read_reply(observed, self._settings).tool_calls if observed else ()

    async def run(self, input: Any, context: Context) -> Run:
        self._answered = False
        try:
            returned = await self._call(input, context)
        except CallError as error:
            if error.not_its_fault:
                raise error.not_its_fault from None
            run = Run(None, "error", error.text, trace_gap="unreported", refused=error.refused)
            run = replace(run, latency_ms=error.ms)
        else:
            run = await self._reader.read(returned.value, context)
            ttft_ms = returned.ttft_ms if run.ttft_ms is None else run.ttft_ms
            run = replace(
                run, latency_ms=returned.ms, memory_kb=returned.memory_kb, ttft_ms=ttft_ms
            )
        if observed := self._observed():
            run = await self._with_observed(run, observed, context)
        self._answered = True
        return run

    async def _with_observed(self, run: Run, observed: Mapping[str, Any], context: Context) -> Run:
        seen = read_reply(observed, self._settings, self._resources.prices)
        await mark_errors(seen.tool_calls, self._settings.tool_error_pattern, context)
        gap = run.trace_gap or seen.trace_gap
        if run.status == "error" and gap == "unreported":
            # A wrapper may have done more than its framework did.
            gap = seen.trace_gap or (None if self._is_framework else "error")
        calls, gap = bounded(merge_calls(run.tool_calls, seen.tool_calls), self._settings, gap)
        return replace(run, tool_calls=calls, trace_gap=gap, usage=run.usage or seen.usage)

    def _argument(self, input: Any, context: Context) -> Any:
        """A framework's adapter is handed the input as chat messages, and as a graph's state."""
        if not self._is_framework:
            return input
        messages = to_messages(input)
        history = to_messages(input, context.history)[: -len(messages)]
        state = input if isinstance(input, dict) and messages != [input] else None
        if state and "messages" in state:
            said = state["messages"]
            state = {**state, "messages": [] if said == [] else to_messages(said)}
        return {"input": input, "messages": messages, "history": history, "state": state}


class _WorkerSlot(_PythonSlot):
    def __init__(self, agent: PythonAgent, pool: Pool, name: str, resources: Resources) -> None:
        super().__init__(agent, resources)
        self._deps = resources.expand(agent.deps)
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
            with anyio.fail_after(self._settings.start_timeout):
                self._is_framework = await worker.find_agent(self._name, self._deps)
        except CallError as error:
            raise error.not_its_fault or LoadFailure(error.text) from None
        except TimeoutError:
            waited = f"{self._settings.start_timeout:g} s"
            raise Ungraded(f"loading `{self._name}` took more than {waited}", "timeout") from None
        self._worker = worker

    async def _call(self, input: Any, context: Context) -> Returned:
        assert self._worker
        return await self._worker.call(self._name, [self._argument(input, context)], context)

    def _observed(self) -> Mapping[str, Any] | None:
        return self._worker.observed() if self._worker else None

    async def end_leftovers(self) -> None:
        if self._worker and self._worker.alive:
            with suppress(Ungraded):  # It has ended by itself.
                if await self._worker.has_leftovers():
                    await self._worker.stop()

    def take_log(self) -> str:
        return self._worker.log.take() if self._worker else ""

    @property
    def pid(self) -> int | None:
        return self._worker.pid if self._worker else None


class _FunctionSlot(_PythonSlot):
    def __init__(self, agent: FunctionAgent, resources: Resources) -> None:
        super().__init__(agent, resources)
        self._agent = agent
        self._callee = Callee(agent.function, agent.deps)
        self._is_framework = self._callee.framework is not None
        self._observer = Observer()

    async def _call(self, input: Any, context: Context) -> Returned:
        self._observer = observer = Observer()
        # An agent that appends to its list of messages must not change the next trial's input.
        fresh = deepcopy(input) if isinstance(input, list | dict) else input
        argument = self._argument(await self._map("prompt", fresh, context), context)
        watch_loaded()
        observer.open()
        try:
            returned = await functions.call_in_process(self._callee, [argument], context, observer)
        finally:
            observer.close()
        value = await self._map("output", returned.value, context)
        try:
            plain = value if type(value) is str else json.loads(encode(value))
            return Returned(plain, returned.ms, returned.ttft_ms)
        except Exception as error:
            raise Ungraded(str(unwritable(error)), "evidence") from None

    def _observed(self) -> Mapping[str, Any] | None:
        return self._observer.as_record() if self._observer.watched else None

    async def _map(self, name: str, value: Any, context: Context) -> Any:
        if not (mapper := getattr(self._agent, name)):
            return value
        try:
            return await functions.call(mapper, [value], context, self._resources)
        except CallError as error:
            raise Ungraded(f"the `{name}` mapper raised {error.summary}", "scorer") from None
