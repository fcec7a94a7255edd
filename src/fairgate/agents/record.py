"""Turn what an agent replied into a run."""

from typing import Any

from fairgate.agents.base import Agent, TraceBounds
from fairgate.model.case import Context
from fairgate.model.errors import Ungraded
from fairgate.model.run import Run, total_usage
from fairgate.traces.calls import mark_errors, read_call, within_bounds
from fairgate.traces.fields import Fields, Malformed, amount, error_text, first, objects, read_usage
from fairgate.traces.transcript import (
    CALL_LISTS,
    Transcript,
    calls_shown,
    read_events,
    read_messages,
)

_DEFAULT_BOUNDS = TraceBounds.model_construct()
_UNEXPLAINED = {"error": "the agent reported an error", "stopped": "the agent stopped early"}


def is_record(reply: Any) -> bool:
    """Whether a reply describes a run. Any other value is the output itself."""
    return isinstance(reply, dict) and (
        "output" in reply or "messages" in reply or "events" in reply
    )


async def receive_reply(reply: Any, agent: Agent, context: Context) -> Run:
    """`read_reply`, and then the agent's `tool_error_pattern`, within the deadline."""
    run = read_reply(reply, agent)
    await mark_errors(run.tool_calls, agent.tool_error_pattern, context)
    return run


def read_reply(reply: Any, agent: Agent) -> Run:
    """Raises `Ungraded` if the agent says that it was unavailable."""
    if not is_record(reply):
        run = Run(reply)
        if shown := calls_shown(reply):
            _read_trace({}, [shown], agent.trace or _DEFAULT_BOUNDS, run)
        return run
    if reply.get("status") == "unavailable":
        reason = error_text(reply.get("error")) or "the agent reported that it is unavailable"
        raise Ungraded(reason, "unavailable")
    try:
        return _read_record(reply, agent.trace or _DEFAULT_BOUNDS)
    except Malformed as problem:
        error = (
            f"the agent's run record is malformed: {problem}. "
            'If this object is the answer itself, reply {"output": <the object>}.'
        )
        return Run(reply.get("output"), "error", error, trace_gap="unread", refused=True)


def _read_record(record: Fields, bounds: TraceBounds) -> Run:
    run = Run(record.get("output"), ttft_ms=amount(record.get("ttft_ms"), "ttft_ms"))
    run.usage = read_usage(record.get("usage"), "usage")
    transcripts = []
    if record.get("messages") is not None:
        transcripts.append(read_messages(record["messages"]))
        run.messages = record["messages"]
    if record.get("events") is not None:
        transcripts.append(read_events(record["events"]))
    for read in transcripts:
        if record.get("output") is None:
            run.output = run.output or read.output
        run.reasoning = run.reasoning or "\n".join(read.reasoning) or None
        run.usage = run.usage or total_usage(read.usage)
    _read_status(record, transcripts, run)
    _read_trace(record, transcripts, bounds, run)
    return run


def _read_status(record: Fields, transcripts: list[Transcript], run: Run) -> None:
    status = record.get("status")
    if status not in (None, "completed", "error", "stopped"):
        raise Malformed("status", "`completed`, `error`, `stopped` or `unavailable`")
    failure = transcripts[-1].failure if transcripts else None
    error = error_text(record.get("error")) or failure
    run.status = "error" if failure else status or ("error" if error else "completed")
    run.error = error or _UNEXPLAINED.get(run.status)


def _read_trace(
    record: Fields, transcripts: list[Transcript], bounds: TraceBounds, run: Run
) -> None:
    claimed = record.get("trace_complete")
    if not isinstance(claimed, bool | None):
        raise Malformed("trace_complete", "true or false")
    # A run that failed may have died between making a call and writing it down.
    complete = run.status == "completed" if claimed is None else claimed and run.status != "error"
    if (listed := first(record, *CALL_LISTS)) is not None:
        calls = [read_call(*each) for each in objects(listed, "tool_calls")]
    else:
        if not transcripts and (shown := calls_shown(record) or calls_shown(run.output)):
            transcripts = [shown]
        calls = max((read.trace.calls for read in transcripts), key=len, default=[])
        complete = complete and all(read.trace.complete for read in transcripts)
    run.tool_calls = within_bounds(calls, bounds.max_calls, bounds.max_bytes)
    run.trace_gap = None if complete and len(run.tool_calls) == len(calls) else "unread"
