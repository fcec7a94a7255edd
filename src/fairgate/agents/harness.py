"""A host application's own agent, run under the one identity that the host has verified."""

import inspect
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints

from fairgate.agents.agent import Agent, Slot, TraceBounds
from fairgate.agents.python import FunctionAgent
from fairgate.agents.run_record import mark_errors
from fairgate.model.case_data import Context
from fairgate.model.errors import Ungraded
from fairgate.model.run import Run, ToolCall
from fairgate.model.values import as_text
from fairgate.resources import Resources
from fairgate.traces.calls import merge_calls, read_call, size_of
from fairgate.worker.calling import Callee

Identity = Annotated[str, StringConstraints(strict=True, pattern=r"\S")]

_STATUSES = {"failed": "error", "awaiting_input": "stopped", "awaiting-input": "stopped"}


class HarnessUnsupportedError(Exception):
    """A case asks for another identity, or for an option that the harness does not have."""


class _ObservedCalls:
    """One run's tool calls. The first that does not fit is dropped, with all that follow."""

    def __init__(self, bounds: TraceBounds, keeps_results: bool) -> None:
        self.calls: list[ToolCall] = []
        self.complete = True
        self._room = bounds.max_bytes
        self._max_calls = bounds.max_calls
        self._keeps_results = keeps_results
        self._lock = threading.Lock()

    def add(self, call: ToolCall) -> None:
        call.arguments = None
        # Kept only until `tool_error_pattern` has been tried on it.
        wanted = self._keeps_results and call.result is not None
        call.result = as_text(call.result) if wanted else None
        with self._lock:
            self._room -= size_of(call)
            if self._room < 0 or len(self.calls) == self._max_calls:
                self.complete = False
            else:
                self.calls.append(call)


@dataclass(frozen=True, slots=True)
class HarnessRun:
    """What the host's agent is handed beside the input. Each run has its own."""

    user_id: str
    tenant_id: str
    run_mode: Any
    session: str
    history: Sequence[Mapping[str, Any]]
    context: Context
    """Has the deadline, and `cancelled`."""
    _observer: _ObservedCalls = field(repr=False)

    def observe(
        self,
        name: str,
        *,
        id: str = "",
        result: Any = None,
        error: Any = None,
        denied: bool = False,
    ) -> None:
        """Note a tool call that has settled. It may be called from any thread, and never raises."""
        try:
            error = repr(error) if isinstance(error, BaseException) else error
            fields = {"name": name, "id": id, "result": result, "error": error, "denied": denied}
            self._observer.add(read_call(fields, "call"))
        except Exception:
            self._observer.complete = False


def _takes_a_run(host: Any) -> Any:
    try:
        inspect.signature(Callee(host).function).bind("input", "run")
    except TypeError:
        raise ValueError("should be a `function(input, run)`, or have such a `run`") from None
    return host


class Harness(Agent):
    """Wraps a host's `agent(input, run)`, or an object with such a `run`. It closes nothing."""

    kind = "harness"

    harness: Annotated[Any, AfterValidator(_takes_a_run)] = Field(
        kw_only=False, description="The host's configured agent."
    )
    user_id: Identity = Field(description="The user that the host has verified.")
    tenant_id: Identity = Field(description="The tenant that the host has verified.")
    trace: TraceBounds = Field(
        default_factory=lambda: TraceBounds(max_calls=128, max_bytes=65_536),
        description="Bounds on the record of tool calls.",
    )

    def session_owner(self) -> object:
        return getattr(self.harness, "__self__", self.harness)

    def open_slot(self, resources: Resources) -> Slot:
        return _HarnessSlot(self, resources)

    def admit(self, options: Mapping[str, Any]) -> None:
        """Raises `HarnessUnsupportedError` for options that the host would have to ignore."""
        for name, value in options.items():
            if value is None or name == "run_mode":
                continue
            if name not in ("user_id", "tenant_id"):
                raise HarnessUnsupportedError(f"the harness has no option `{name}`")
            if value != getattr(self, name):
                raise HarnessUnsupportedError(f"`{name}` is not the one that the host verified")


class _HarnessSlot(Slot):
    def __init__(self, harness: Harness, resources: Resources) -> None:
        self._harness = harness
        self._host = Callee(harness.harness).function
        self._resources = resources
        self._observer: _ObservedCalls | None = None

    def calls_so_far(self) -> Sequence[ToolCall]:
        calls = self._observer.calls[:] if self._observer else []
        return [replace(call, result=None) for call in calls]

    async def run(self, input: Any, context: Context) -> Run:
        pattern = self._harness.tool_error_pattern
        self._observer = observer = _ObservedCalls(self._harness.trace, pattern is not None)
        run = await self._call_host(input, context, observer)
        if run.tool_calls:
            observed, observer = observer, _ObservedCalls(self._harness.trace, pattern is not None)
            for call in merge_calls(observed.calls[:], run.tool_calls):
                observer.add(replace(call))
            observer.complete &= observed.complete
        # The copy is safe from whatever the host observes after the run.
        calls = observer.calls[:]
        await mark_errors(calls, pattern, context)
        for call in calls:
            call.result = None
        gap = run.trace_gap
        if gap in (None, "unreported", "error") and not observer.complete:
            gap = "bounds"
        elif gap == "unreported":  # The host reports through `observe`.
            gap = "error" if run.status == "error" else None
        self._observer = None
        return replace(run, tool_calls=calls, trace_gap=gap, messages=())

    async def _call_host(self, input: Any, context: Context, observer: _ObservedCalls) -> Run:
        harness = self._harness

        def invoke(input: Any) -> Any:
            harness.admit(context.options)
            run = HarnessRun(
                harness.user_id,
                harness.tenant_id,
                context.options.get("run_mode"),
                context.session,
                context.history,
                context,
                observer,
            )
            return self._host(input, run)

        plain = FunctionAgent(function=invoke, output=_with_our_status)
        return await plain.open_slot(self._resources).run(input, context)


async def _with_our_status(reply: Any) -> Any:
    status = reply.get("status") if isinstance(reply, dict) else None
    if status == "cancelled":
        raise Ungraded("the host cancelled the run", "cancelled")
    if isinstance(status, str) and status in _STATUSES:
        # A run that waits for input has still observed every call that it made.
        whole = {} if status == "failed" else {"trace_complete": True}
        return {"output": None, **whole, **reply, "status": _STATUSES[status]}
    return reply
