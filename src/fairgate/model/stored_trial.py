"""A trial as it is stored: one flat JSON object, with the run's fields in it."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import Any

from pydantic_core import core_schema, to_json

from fairgate.model.errors import Cause, Fault
from fairgate.model.items import Items
from fairgate.model.results import AssertionResult, Outcome, SideName, Trial
from fairgate.model.run import Run, Usage

LARGE_FIELDS = ("output", "tool_calls", "messages", "model_calls", "reasoning", "log")


@dataclass(frozen=True, slots=True, kw_only=True)
class _Flat(Run):
    outcome: Outcome
    cause: Cause | None = None
    message: str | None = None
    assertions: Items[AssertionResult] = ()
    trace_complete: bool = True
    grading_fault: Fault | None = None
    """The trial's fault, where that is not the run's."""
    side: SideName = "head"
    index: int = 0
    judge_usage: Usage | None = None
    judge_replayed: Usage | None = None
    answers: dict[str, str] | None = None
    input_digest: str | None = None
    tape: str | None = None


_DEFAULTS = {field.name: field.default for field in fields(_Flat)}
_RUN = [field.name for field in fields(Run)]
_TRIAL = [field.name for field in fields(Trial) if field.name not in ("run", "fault")]
_ALWAYS_WRITTEN = frozenset(
    [
        "outcome",
        "output",
        "tool_calls",
        "usage",
        "assertions",
        "ran",
        "messages",
        "turns",
        "latency_ms",
        "ttft_ms",
        "memory_kb",
        "judge_usage",
        "log",
        "cleanup_pending",
    ]
)
_WRITTEN = [(name, ... if name in _ALWAYS_WRITTEN else _DEFAULTS[name]) for name in _TRIAL + _RUN]
_values = attrgetter(*_TRIAL, *(f"run.{name}" for name in _RUN))


def flatten(trial: Trial) -> dict[str, Any]:
    run, fault = trial.run, trial.fault
    flat: dict[str, Any] = {
        "outcome": trial.outcome,
        "cause": fault and fault.cause,
        "message": fault and fault.message,
        "trace_complete": run.trace_gap is None,
    }
    for (name, omitted), value in zip(_WRITTEN, _values(trial), strict=True):
        if value is not omitted and value != omitted:
            flat[name] = value
    if fault and fault != run.fault:
        flat["grading_fault"] = fault
    return flat


def encode_trial(trial: Trial) -> bytes:
    return to_json(flatten(trial), inf_nan_mode="null")


def _unflatten(flat: _Flat) -> Trial:
    of_run = {name: getattr(flat, name) for name in _RUN}
    if not flat.trace_complete:
        of_run["trace_gap"] = flat.trace_gap or "unread"
    fault = None
    if flat.cause:
        fault = flat.grading_fault or flat.fault or Fault(flat.cause, flat.message or "")
    return Trial(Run(**of_run), fault=fault, **{name: getattr(flat, name) for name in _TRIAL})


def _serialize(trial: Trial, info: core_schema.SerializationInfo) -> dict[str, Any]:
    flat = flatten(trial)
    if info.exclude_defaults:
        return {name: value for name, value in flat.items() if value != _DEFAULTS[name]}
    return flat


def schema(handler: Any) -> Any:
    return core_schema.no_info_after_validator_function(
        _unflatten,
        handler.generate_schema(_Flat),
        serialization=core_schema.plain_serializer_function_ser_schema(_serialize, info_arg=True),
    )


class _RunOnDisk(Run):
    """Its large fields are unset, and are read from storage whenever they are asked for."""

    __slots__ = ("_load",)

    def __getattr__(self, name: str) -> Any:
        if name not in LARGE_FIELDS:
            raise AttributeError(name)
        return getattr(self._load(), name)


def on_disk(trial: Trial, load: Callable[[], Run]) -> Trial:
    """The same trial, holding only its outcomes and measurements in memory."""
    run = object.__new__(_RunOnDisk)
    object.__setattr__(run, "_load", load)
    for name in _RUN:
        if name not in LARGE_FIELDS:
            object.__setattr__(run, name, getattr(trial.run, name))
    return replace(trial, run=run)
