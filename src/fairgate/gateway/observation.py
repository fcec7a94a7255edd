"""What the gateway saw of one trial, and what that adds to its run."""

import re
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from fairgate.gateway.exchanges import Exchange, ExchangeResult, gateway_fault
from fairgate.gateway.recorder import Recorder
from fairgate.gateway.requests import Part
from fairgate.gateway.tapes import RecordedReply
from fairgate.gateway.unseen import TextLoop, may_call_tools
from fairgate.model.errors import Fault
from fairgate.model.run import ModelCall, Run, ToolCall, Usage, whole_usage
from fairgate.model.values import as_text
from fairgate.resources import Resources
from fairgate.traces.calls import OUTPUT_TOOL, merge_calls, pair_calls

_REFUSALS = (400, 404, 409, 410, 422)
_OUTPUT_RESULT = re.compile(r"Final result processed|Output tool not used|validation error")


@dataclass(frozen=True, slots=True)
class _Seen:
    call: ModelCall
    started_ms: float
    recorded_at_ms: float | None
    """When a replayed call was made in its own trial."""
    url: str
    requested: Any
    """The model that was asked for."""
    generates: bool
    """It was answered with text or calls, and so has tokens to count."""


class Observation:
    """The server's thread adds to it until the runner's closes it."""

    def __init__(self, recorder: Recorder, resources: Resources, secrets: Sequence[str]) -> None:
        self.recorder = recorder
        self.calls: list[ToolCall] = []
        self.first_request: Sequence[Part] = ()
        """If it was live."""
        self.results: dict[bytes, Part] = {}
        """The tools' results in its live requests, each once."""
        self.old_state_refused = False
        """The provider refused a live request that followed replayed ones."""
        self.fault: Fault | None = None
        """The gateway's own, or the lack of a key. No run is graded after it."""
        self._resources = resources
        self._secrets = secrets
        self._opened = time.perf_counter()
        self._lock = threading.Lock()
        self._closed = False
        self._in_flight: list[Exchange] = []
        self._seen: list[_Seen] = []
        self._outages: dict[bytes, ExchangeResult] = {}
        self._unread = False
        self._text_loop = TextLoop()

    @property
    def saw_calls(self) -> bool:
        return bool(self._seen)

    def begin(self, exchange: Exchange) -> None:
        """Gives the exchange its recorded reply, if it has one."""
        with self._lock:
            if self._closed:
                return
            self._in_flight.append(exchange)
            request, optional = exchange.request, exchange.seems_late
            if recorded := self.recorder.replay(request, by_agent=True, optional=optional):
                exchange.replay(recorded)

    def end(self, exchange: Exchange) -> None:
        with self._lock:
            if exchange in self._in_flight:
                self._in_flight.remove(exchange)
                self._take(exchange, client_left=True)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._in_flight:
                self._take(self._in_flight.pop(0), client_left=False)

    def _take(self, exchange: Exchange, client_left: bool) -> None:
        try:
            reading = exchange.read(self._resources)
            if reading.silent and not client_left:
                reading = reading._replace(outage=None)
            if exchange.seems_late and not exchange.recorded:
                if reading.outage:
                    self._outages[b""] = reading
                return
            if not exchange.recorded:
                self._note_live(exchange, reading)
            self._note_calls(exchange, reading)
        except Exception as error:
            self.fault = gateway_fault(f"could not read a call: {type(error).__name__}: {error}")

    def _note_live(self, exchange: Exchange, reading: ExchangeResult) -> None:
        outage = reading.outage
        if outage and outage.evidence in ("gateway", "missing_secret"):
            self.fault = self.fault or outage
        if exchange.status in _REFUSALS and exchange.api and not (outage and outage.lasting):
            self.old_state_refused |= any(seen.call.replayed for seen in self._seen)
        if not (self.recorder.tapes_agent or outage or self._outages):
            return
        request = self.recorder.normal(exchange.request)
        if not self._seen:
            self.first_request = request.parts
        self.results |= {
            part.encode(): part for part in request.parts if part.kind == "tool_result"
        }
        if outage:
            self._outages[request.digest] = reading
        elif reading.whole:
            self._outages.pop(request.digest, None)
            if self.recorder.tapes_agent and exchange.may_be_taped(reading.reply, self._secrets):
                reply = RecordedReply(
                    exchange.status,
                    exchange.content_type,
                    exchange.body,
                    exchange.latency_ms,
                    reading.reply.ttft_ms if reading.reply else None,
                    round(self._started_ms(exchange) + _replayed_ms(self._seen), 1),
                )
                self.recorder.record(request, reply, by_agent=True)

    def _note_calls(self, exchange: Exchange, reading: ExchangeResult) -> None:
        request, api, reply = exchange.request, exchange.api, reading.reply
        body = request.body if isinstance(request.body, dict) else {}
        if api and any(call.pending for call in self.calls):
            asked = api.read_request(body)
            _add_results(self.calls, asked.calls, asked.results)
        answered = 200 <= exchange.status < 300 and not reading.outage
        generates = answered and bool(api or may_call_tools(request.url))
        if reply:
            self.calls += reply.calls
            self.recorder.known_calls.update((call.id, call.name) for call in reply.calls)
            self._unread |= reply.unread
            self._text_loop.note(body, reply)
        else:
            self._unread |= generates
        call = replace(
            reply.model_call() if reply else ModelCall(),
            status=exchange.status,
            latency_ms=exchange.latency_ms,
            replayed=bool(exchange.recorded),
        )
        started = self._started_ms(exchange)
        recorded_at = exchange.recorded.started_ms if exchange.recorded else None
        self._seen.append(
            _Seen(call, started, recorded_at, request.url, body.get("model"), generates)
        )

    def _started_ms(self, exchange: Exchange) -> float:
        return (exchange.started - self._opened) * 1000

    def add_to(self, run: Run) -> Run:
        """The run with all that was seen. Where no call was, the agent's own account stands."""
        seen = sorted(self._seen, key=attrgetter("started_ms"))
        if not seen:
            return replace(run, fault=self.fault or run.fault, outage=self._outage(run))
        calls = [replace(each.call, usage=self._priced(each)) for each in seen]
        usage = whole_usage(
            [call.usage for call, each in zip(calls, seen, strict=True) if each.generates]
        )
        gap = run.trace_gap
        if any(each.generates for each in seen) and gap in (None, "unreported", "error"):
            # An agent that reports its calls vouches for those that the gateway could not read.
            unread = self._unread or self._text_loop.is_likely(run.turns)
            gap = "unread" if unread and gap else None
        seen_calls = [call for call in self.calls if not _is_the_answer(call, run)]
        outage = self._outage(run)
        # A server that answers 500 for an outage has no fault of its own.
        ended_by_it = run.fault.cause != "cancelled" if run.fault else self._had_no_live_answer()
        return replace(
            run,
            tool_calls=merge_calls(run.tool_calls, seen_calls),
            trace_gap=gap,
            model_calls=calls,
            usage=_fuller(usage, run.usage),
            latency_ms=run.latency_ms and round(run.latency_ms + _replayed_ms(seen), 3),
            ttft_ms=self._ttft_ms(run, seen),
            outage=outage,
            fault=self.fault or (outage if outage and ended_by_it else run.fault),
        )

    def _priced(self, seen: _Seen) -> Usage | None:
        if not seen.call.usage:
            return None
        requested = seen.requested if isinstance(seen.requested, str) else None
        prices = self._resources.prices
        return prices.priced(seen.call.model, seen.call.usage, requested=requested, url=seen.url)

    def _outage(self, run: Run) -> Fault | None:
        # At a deadline some call is nearly always under way, whoever used up the time.
        stopped = run.fault and run.fault.cause in ("timeout", "cancelled", "crash")
        outages = [each.outage for each in self._outages.values() if not (each.silent and stopped)]
        return outages[0] if outages else None

    def _had_no_live_answer(self) -> bool:
        """Whether it left its tape, and no model then answered. Such a run shows nothing new."""
        live = [seen for seen in self._seen if not seen.call.replayed]
        return bool(self.recorder.differences) and not any(seen.generates for seen in live)

    def _ttft_ms(self, run: Run, seen: Sequence[_Seen]) -> float | None:
        if run.ttft_ms is None:
            return next((each.call.ttft_ms for each in seen if each.generates), None)
        before = [each for each in seen if each.started_ms <= run.ttft_ms]
        if before and (last := before[-1].call).replayed and last.ttft_ms is not None:
            before[-1] = replace(before[-1], call=replace(last, latency_ms=last.ttft_ms))
        return round(run.ttft_ms + _replayed_ms(before), 3)


def _add_results(
    calls: list[ToolCall], history: Sequence[ToolCall], results: Sequence[ToolCall]
) -> None:
    """Settle pending calls from a request. Both are read from their ends, so that a repeated call
    does not take an earlier one's result."""
    places = [place for place in reversed(range(len(calls))) if calls[place].pending]
    pending = [calls[place] for place in places]
    names = {call.id: call.name for call in pending}
    ended = [call for call in reversed(history) if not call.pending]
    ended += [
        replace(each, name=names[each.id]) for each in results if each.id and each.id in names
    ]
    for position, index in pair_calls(pending, ended).items():
        call, other = pending[index], ended[position]
        if (call.id and call.id == other.id) or (call.arguments or {}) == (other.arguments or {}):
            calls[places[index]] = replace(other, id=call.id, arguments=call.arguments)


def _replayed_ms(seen: Sequence[_Seen]) -> float:
    """The recorded time during which at least one of the replayed calls was under way."""
    spans = [
        (start, start + (each.call.latency_ms or 0))
        for each in seen
        if (start := each.recorded_at_ms) is not None
    ]
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def _is_the_answer(call: ToolCall, run: Run) -> bool:
    """Frameworks ask for a structured answer by offering the model a tool that is never run."""
    was_not_run = call.pending or _OUTPUT_RESULT.search(as_text(call.error or call.result)[:200])
    is_pydantic_ais = bool(OUTPUT_TOOL.fullmatch(call.name) and was_not_run)
    is_output = call.pending and bool(call.arguments) and call.arguments == run.output
    # Under any other name it counts as a call, unless the agent's own full account leaves it out.
    return is_pydantic_ais or (is_output and run.trace_gap is None)


def _fuller(seen: Usage | None, reported: Usage | None) -> Usage | None:
    """An agent may also call a model that does not pass the gateway, or know what it pays."""
    if not (seen and reported):
        return seen or reported
    if seen.tokens is None or (reported.tokens or 0) > seen.tokens:
        return reported
    knows_cost = reported.cost is not None and reported.tokens in (None, seen.tokens)
    return replace(seen, cost=reported.cost) if knows_cost else seen
