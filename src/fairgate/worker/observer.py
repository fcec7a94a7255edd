"""The tool calls and tokens of one run, noted as they happen.

A framework's result lacks what its sub-agents did, and a run that raises or is killed has no
result. So each adapter hooks into its framework once, and tells the current run's observer.
"""

from __future__ import annotations

import sys
from contextvars import ContextVar

from .plain_data import jsonable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Message = dict[str, Any]

AWAITING = {"status": "stopped", "error": "the agent is waiting for approval or for input"}

_current: ContextVar[Observer | None] = ContextVar("fairgate_observer", default=None)
_open: set[Observer] = set()


class ObservedCall:
    def __init__(self, message: Message) -> None:
        self.message = message
        ((self.id, self.name),) = _calls_in(message)
        self.started = False
        self.result: Message | None = None


class Observer:
    """A worker passes `report`, which sends each message on before the run goes any further."""

    def __init__(self, report: Callable[[Message], None] | None = None) -> None:
        self.watched = False
        """Whether a framework's run was seen from its start."""
        self.missed = False
        self.output_tools: set[str] = set()
        """Tools that only carry a structured answer. They are none of the agent's."""
        self.usage: list[Message] = []
        self._calls: list[ObservedCall] = []
        self._pending: list[ObservedCall] = []
        self._report = report
        self._closed = False

    def open(self) -> None:
        _open.add(self)

    def make_current(self) -> None:
        _current.set(self)

    def close(self) -> None:
        _open.discard(self)
        self._closed, self._report = True, None

    def requested(self, message: Message) -> ObservedCall:
        """A model asked for the call that the message holds."""
        observed = ObservedCall(jsonable(message))
        self._calls.append(observed)
        self._pending.append(observed)
        if self._report:
            self._report(observed.message)
        return observed

    def started(self, id: Any, name: str, arguments: Any) -> ObservedCall:
        """A tool began. Code that calls one by hand often leaves out the id that the model gave."""
        for observed in self._pending[:]:
            if not observed.started and observed.name == name and id in (None, observed.id):
                break
        else:
            observed = self.requested(call(id or f"{name}-{len(self._calls)}", name, arguments))
        observed.started = True
        return observed

    def settle(self, observed: ObservedCall, content: Any, status: str) -> None:
        if observed.result is None:
            observed.result = result(observed.id, observed.name, jsonable(content), status)
            self._pending.remove(observed)
            if self._report:
                self._report(observed.result)

    def answered(self, message: Message) -> None:
        """A result, as `result` makes it. One for a call that is not waiting is passed over."""
        for observed in reversed(self._pending[:]):
            if observed.id == message["tool_call_id"] and message["name"] in (None, observed.name):
                self.settle(observed, message["content"], message["status"])
                return

    def as_record(self) -> dict[str, Any]:
        """A run record of the calls that no other record holds."""
        messages = [message for observed in self._reportable() for message in _pair(observed)]
        events = _if_all_counted(self.usage)
        return {"messages": messages, "events": events, "trace_complete": not self.missed}

    def complete(self, record: dict[str, Any]) -> dict[str, Any]:
        """Add to a framework's record what only the observer saw, and hand those calls over."""
        messages = record["messages"]
        listed: dict[tuple[Any, Any], list[int]] = {}
        results: dict[Any, list[Message]] = {}
        for at in reversed(range(len(messages))):
            for key in _calls_in(messages[at]):
                listed.setdefault(key, []).append(at)
            if messages[at].get("role") == "tool":
                results.setdefault(messages[at]["tool_call_id"], []).append(messages[at])
        added: dict[int, list[Message]] = {}
        after = 0 if messages and messages[0].get("role") == "user" else -1
        for observed in self._reportable():
            if not listed.get((observed.id, observed.name)):
                added.setdefault(after, []).extend(_pair(observed))
                continue
            after = listed[observed.id, observed.name].pop()
            told = results[observed.id].pop() if results.get(observed.id) else None
            if observed.result and not told:
                added.setdefault(after, []).append(observed.result)
            elif observed.result and told and told["status"] == "success":
                # What the model was told of an error may be in any words.
                told["status"] = observed.result["status"]
        record["messages"] = added.get(-1, []) + [
            each for at, message in enumerate(messages) for each in (message, *added.get(at, ()))
        ]
        record["events"] = _if_all_counted(self.usage or record["events"])
        # A result that was not watched hides sub-agents, which run only inside tools.
        record["trace_complete"] = not self.missed and (self.watched or not listed)
        self._calls, self.usage = [], []
        return record

    def _reportable(self) -> list[ObservedCall]:
        return [each for each in self._calls if each.started or each.name not in self.output_tools]


def notify(note: Callable[..., Any], *arguments: Any) -> Any:
    """Call `note(observer, ...)` for the current run, if any. It cannot disturb the agent."""
    observer = _current.get()
    if observer is None or observer._closed:
        # A thread of the agent's has no context, and a lasting task has an earlier run's. Only in
        # a worker, which has one run at a time, is it known whose work that is.
        for each in list(_open):
            if each._report:
                observer = each
            else:
                each.missed = True
    if observer is None or observer not in _open:
        return None
    try:
        return note(observer, *arguments)
    except Exception as error:
        observer.missed = True
        print(f"fairgate could not follow the framework's run: {error!r}", file=sys.stderr)
        return None


def call(id: Any, name: Any, arguments: Any) -> Message:
    function = {"name": name, "arguments": arguments}
    tool_call = {"id": id, "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [tool_call]}


def result(id: Any, name: Any, content: Any, status: str) -> Message:
    """`status` is `success`, `error` or `denied`."""
    return {"role": "tool", "tool_call_id": id, "name": name, "content": content, "status": status}


def usage(model: Any, read: int, written: int, **more: Any) -> Message:
    """The event for one model call, by which it is priced."""
    counts = {"input_tokens": read, "output_tokens": written, **more}
    return {"type": "usage", "model": model, "usage": counts}


def _if_all_counted(events: list[Message]) -> list[Message]:
    """Frameworks count zero where the provider reported nothing. A sum that misses a request
    would slip under a limit, so it is left unreported."""
    counts = (event["usage"] for event in events)
    return events if all(each["input_tokens"] or each["output_tokens"] for each in counts) else []


def _calls_in(message: Message) -> list[tuple[Any, Any]]:
    """Ids and names, in one of the Agents SDK's own items, in a block of unknown form, or in a
    message from `call`."""
    if "role" not in message:
        return [(message.get("call_id") or message.get("id"), message.get("name"))]
    if (
        "type" not in message
        and message["role"] == "assistant"
        and type(message["content"]) is list
    ):
        return [(None, None)]
    return [(each["id"], each["function"]["name"]) for each in message.get("tool_calls", ())]


def _pair(observed: ObservedCall) -> list[Message]:
    return [observed.message, observed.result] if observed.result else [observed.message]
