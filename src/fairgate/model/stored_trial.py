"""A trial as `report.json` holds it: one flat object, with the run's fields in it."""

from dataclasses import dataclass, fields
from typing import Any

from pydantic_core import core_schema

from fairgate.model.errors import Cause, Fault
from fairgate.model.items import Items
from fairgate.model.results import AssertionResult, Outcome, SideName, Trial
from fairgate.model.run import Run, Usage

_OF_THE_RUN = [field.name for field in fields(Run)]


@dataclass(slots=True, kw_only=True)
class _Stored(Run):
    outcome: Outcome
    cause: Cause | None = None
    message: str | None = None
    assertions: Items[AssertionResult] = ()
    trace_complete: bool = True
    side: SideName = "head"
    index: int = 0
    judge_usage: Usage | None = None
    tape: str | None = None


_DEFAULTS = {field.name: field.default for field in fields(_Stored)}


def flatten(trial: Trial) -> dict[str, Any]:
    flat = {"outcome": trial.outcome, "cause": trial.cause, "message": trial.message}
    rest = ("assertions", "trace_complete", "side", "index", "judge_usage", "tape")
    flat |= {name: getattr(trial, name) for name in rest}
    return flat | {name: getattr(trial.run, name) for name in _OF_THE_RUN}


def _serialized(trial: Trial, info: core_schema.SerializationInfo) -> dict[str, Any]:
    flat = flatten(trial)
    if info.exclude_defaults:
        return {name: value for name, value in flat.items() if value != _DEFAULTS[name]}
    return flat


def _trial(stored: _Stored) -> Trial:
    run = Run(*[getattr(stored, name) for name in _OF_THE_RUN])
    if not stored.trace_complete:
        run.trace_gap = run.trace_gap or "unread"
    fault = stored.fault or (stored.cause and Fault(stored.cause, stored.message or ""))
    return Trial(
        run,
        stored.outcome,
        stored.assertions,
        fault or None,
        stored.side,
        stored.index,
        stored.judge_usage,
        stored.tape,
    )


def schema(handler: Any) -> Any:
    return core_schema.no_info_after_validator_function(
        _trial,
        handler.generate_schema(_Stored),
        serialization=core_schema.plain_serializer_function_ser_schema(_serialized, info_arg=True),
    )
