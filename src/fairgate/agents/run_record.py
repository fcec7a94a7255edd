"""Turn what an agent replied into a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fairgate.agents.agent import Agent, TraceBounds
from fairgate.faults.rules import from_reply
from fairgate.model.case_data import Context
from fairgate.model.errors import Fault, Refused
from fairgate.model.run import Run, ToolCall, TraceGap, Usage, whole_usage
from fairgate.model.values import as_text
from fairgate.prices import Prices
from fairgate.process.searching import Search, searched
from fairgate.resources import Resources
from fairgate.traces.calls import merge_calls, read_calls, within_bounds
from fairgate.traces.fields import (
    Fields,
    Malformed,
    amount,
    decoded,
    error_text,
    parsed_if_json,
    read_usage,
)
from fairgate.traces.history import count_repeated
from fairgate.traces.outputs import (
    Reading,
    is_conversation,
    is_model_reply,
    read_output,
    read_replies,
)
from fairgate.traces.reply import Reply
from fairgate.traces.transcript import CALL_LISTS, read_messages, role_of
from fairgate.traces.typed_events import read_chunks, read_events
from fairgate.traces.unread import has_unread_call

_DEFAULT_BOUNDS = TraceBounds.model_construct()
_PUBLISHED_PRICES = Prices()
_UNEXPLAINED = {
    "error": "the agent reported an error",
    "stopped": "the agent stopped early",
    "unavailable": "the agent reported that it is unavailable",
}


def is_record(reply: Any) -> bool:
    """Whether a reply describes a run. Any other value is the output, or a model's reply."""
    return isinstance(reply, dict) and (
        "output" in reply or "messages" in reply or "events" in reply
    )


@dataclass(slots=True)
class _PreviousTurn:
    session: tuple[str, int] | None = None
    messages: Sequence[Any] = ()
    listed: Sequence[Any] = ()


class RunReader:
    """Reads the replies that one slot gets, and leaves out what they repeat of earlier turns."""

    def __init__(self, agent: Agent, resources: Resources) -> None:
        self._agent = agent
        self._resources = resources
        self._previous = _PreviousTurn()

    async def read(self, reply: Any, context: Context) -> Run:
        """`read_reply`, and then the agent's `tool_error_pattern`, within the deadline."""
        run = read_reply(
            self._this_turn(_from_json_text(reply), context), self._agent, self._resources.prices
        )
        await mark_errors(run.tool_calls, self._agent.tool_error_pattern, context)
        return run

    def _this_turn(self, reply: Any, context: Context) -> Any:
        session = (context.session, context.trial)
        previous, self._previous = self._previous, _PreviousTurn()
        messages = reply.get("messages") if isinstance(reply, dict) else reply
        if not (isinstance(messages, list) and messages and role_of(messages[0])):
            return reply
        listed = reply.get("tool_calls") if isinstance(reply, dict) else None
        listed = listed if isinstance(listed, list) else []
        self._previous = _PreviousTurn(session, messages[:], listed[:])
        is_next_turn = previous.session == session and context.history
        if not (start := count_repeated(messages, previous.messages) if is_next_turn else 0):
            return reply
        if not isinstance(reply, dict):
            return messages[start:]
        reply = reply | {"messages": messages[start:]}
        # A list of calls beside a whole history may be of all turns too. It can lose no call
        # here, since the messages are shown to hold calls and this turn's are kept.
        count = len(previous.listed)
        if count and listed[:count] == previous.listed and has_unread_call(messages[:start]):
            reply["tool_calls"] = listed[count:]
        return reply


def read_reply(reply: Any, agent: Agent, prices: Prices = _PUBLISHED_PRICES) -> Run:
    reply = _from_json_text(reply)
    if isinstance(reply, str):
        return Run(reply, trace_gap="unread" if has_unread_call(reply) else "unreported")
    if is_record(reply) and not is_model_reply(reply):
        try:
            return _read_record(reply, agent, prices)
        except Malformed as problem:
            error = (
                f"the agent's run record is malformed: {problem}. "
                'If this object is the answer itself, reply {"output": <the object>}.'
            )
            return Run(reply.get("output"), "error", error, trace_gap="unread", refused=True)
    return _read_record({"output": reply}, agent, prices)


def _from_json_text(reply: Any) -> Any:
    """JSON text stands for its value if that reports calls, or is a model's reply."""
    if (value := decoded(reply)) is reply:
        return reply
    if is_record(value) and (
        any(isinstance(value.get(name), list) for name in CALL_LISTS)
        or is_conversation(value.get("messages"))
        or has_unread_call(value.get("events"), is_data=True)
    ):
        return value
    return value if is_model_reply(value) else reply


def _read_record(record: Fields, agent: Agent, prices: Prices) -> Run:
    streamed, events = read_chunks(record.get("events"))
    record = {**record, "events": events}
    output = record.get("output")
    of_output = read_output(output)
    readings = [*_readings(record, streamed), *filter(None, [of_output])]
    if of_output and of_output.text is not None:
        output = of_output.text
    elif output is None and (texts := [each.text for each in readings if each.text is not None]):
        output = next(filter(None, texts), "")
    status, error, fault = _ending(record, readings)
    calls: list[ToolCall] = []
    for reading in readings:
        calls = merge_calls(calls, reading.calls)
    calls, gap = bounded(calls, agent, _gap(record, readings, status, fault))
    return Run(
        output=output,
        status=status,
        error=error,
        tool_calls=calls,
        trace_gap=gap,
        messages=next((each.messages for each in readings if each.messages), ()),
        usage=_usage(record, readings, prices),
        ttft_ms=amount(record.get("ttft_ms"), "ttft_ms"),
        reasoning=next((each.reasoning for each in readings if each.reasoning), None),
        fault=fault,
    )


def _readings(record: Fields, streamed: Sequence[Reply]) -> Iterator[Reading]:
    """Each account of the run that a record gives."""
    for name in CALL_LISTS:
        if (listed := record.get(name)) is not None:
            yield Reading(calls=read_calls(parsed_if_json(listed), name), whole=True)
    if (messages := parsed_if_json(record.get("messages"))) is not None:
        yield Reading.of(read_messages(messages), whole=True, messages=messages)
    if streamed:
        yield read_replies(streamed)
    if (events := record.get("events")) is not None:
        yield Reading.of(read_events(events), whole=not streamed)


def _usage(record: Fields, readings: Sequence[Reading], prices: Prices) -> Usage | None:
    """The record's own, unless its single calls add up to the same and have a price."""
    model = record["model"] if isinstance(record.get("model"), str) else None
    sums = (
        whole_usage([prices.priced(name or model, usage) for name, usage in reading.usage])
        for reading in readings
    )
    summed = next(filter(None, sums), None)
    own = read_usage(record.get("usage"), "usage")
    if own is None or (own.cost is None and summed and summed.cost and summed.tokens == own.tokens):
        return summed
    return prices.priced(model, own)


def _ending(
    record: Fields, readings: Sequence[Reading]
) -> tuple[Literal["completed", "error", "stopped"], str | None, Fault | None]:
    status, error = record.get("status"), error_text(record.get("error"))
    if status not in (None, "completed", *_UNEXPLAINED):
        raise Malformed("status", "`completed`, `error`, `stopped` or `unavailable`")
    if status == "unavailable":
        return (
            "completed",
            None,
            Fault("unavailable", error or _UNEXPLAINED[status], "service_error"),
        )
    if reported := next((each.provider_error for each in readings if each.provider_error), None):
        found = from_reply(200, reported, "the model sent an error", lambda said, _: said)
        if isinstance(found, Refused):
            return "error", found.message, None
        return "completed", None, found.fault
    if failure := next((each.failure for each in readings if each.failure), None):
        return "error", error or failure, None
    if status == "completed" or not (status or error):
        return "completed", error, None
    ending: Literal["error", "stopped"] = "stopped" if status == "stopped" else "error"
    return ending, error or _UNEXPLAINED[ending], None


def _gap(
    record: Fields,
    readings: Sequence[Reading],
    status: str,
    fault: Fault | None,
) -> TraceGap | None:
    claimed = record.get("trace_complete")
    if not isinstance(claimed, bool | None):
        raise Malformed("trace_complete", "true or false")
    if fault:
        return "cut_short"
    if claimed is False or _has_unread(record, readings):
        return "unread"
    if claimed:
        return None
    if not any(each.whole for each in readings):
        return "unreported"
    # A run that failed may have died between making a call and writing it down.
    return None if status == "completed" else "error"


def _has_unread(record: Fields, readings: Sequence[Reading]) -> bool:
    rest = dict(record)
    listed = [rest.pop(name) for name in CALL_LISTS if name in rest]
    calls = [call for each in readings for call in each.calls]
    return (
        any(each.unread for each in readings)
        or has_unread_call(rest, calls)
        or has_unread_call(listed, calls, is_data=True)
    )


def bounded(
    calls: Sequence[ToolCall], agent: Agent, gap: TraceGap | None
) -> tuple[list[ToolCall], TraceGap | None]:
    """The calls that fit the agent's `trace` setting, and the gap that they leave."""
    bounds = agent.trace or _DEFAULT_BOUNDS
    kept = within_bounds(list(calls), bounds.max_calls, bounds.max_bytes)
    return kept, gap if len(kept) == len(calls) else "bounds"


async def mark_errors(calls: Sequence[ToolCall], pattern: str | None, context: Context) -> None:
    """Count a call as failed if its result matches the pattern."""
    if pattern is None:
        return

    def mark(search: Search) -> None:
        for call in calls:
            if not call.failed and call.result is not None:
                call.failed = search(pattern, as_text(call.result))

    await searched(mark, context)
