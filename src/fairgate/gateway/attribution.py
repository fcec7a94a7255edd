"""Which trial a request belongs to."""

import os
import re
import sys
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fairgate.gateway.observation import Observation
from fairgate.gateway.requests import conversation_of
from fairgate.model.errors import Fault
from fairgate.model.values import strings_in

WORKERS, SERVERS = "workers", "servers"
"""The two addresses that outlast a trial. Any other is a trial's own token."""

_REMEMBERED_TRIALS = 256
_SHORTEST_PHRASE, _LONGEST_PHRASE = 8, 200


@dataclass(slots=True, eq=False)
class Sender:
    """A trial that is under way."""

    token: str
    """Its own address, and the id of its trace."""
    observation: Observation
    pid: int | None
    """Of its worker or persistent command."""
    session: str
    input: str
    ambiguous: bool = False
    """A request came that may have been this trial's or another's."""

    @property
    def phrases(self) -> list[str]:
        """What a request of its own is likely to repeat."""
        latest = next(reversed(self.observation.recorder.known_calls), "")
        return [self.input] * bool(self.input) + [latest] * (len(latest) >= _SHORTEST_PHRASE)


class _Ended(NamedTuple):
    pid: int | None
    session: str
    phrases: Sequence[str]


class Attribution:
    """The runner's thread opens and closes trials, and the server's asks."""

    def __init__(self, *, ends_leftovers: bool) -> None:
        """`ends_leftovers` says that a worker is replaced if a case leaves work running in it."""
        self._ends_leftovers = ends_leftovers
        self.tells_apart: bool | None = None
        """Whether every request shows its trial. Null until one has been seen."""
        self._prefix = os.urandom(4).hex()
        self._open: dict[str, Sender] = {}
        self._ended: deque[_Ended] = deque(maxlen=_REMEMBERED_TRIALS)

    def open(self, observation: Observation, pid: int | None, session: str, input: Any) -> Sender:
        longest = max(strings_in(input), key=len, default="").strip()[:_LONGEST_PHRASE]
        sender = Sender(self._prefix + os.urandom(12).hex(), observation, pid, session, longest)
        self._open[sender.token] = sender
        return sender

    def close(self, sender: Sender) -> None:
        del self._open[sender.token]
        sender.observation.close()
        if self.tells_apart is None and sender.observation.saw_calls:
            self.tells_apart = True
        self._ended.append(_Ended(sender.pid, sender.session, sender.phrases))

    def fail(self, observation: Observation | None, fault: Fault) -> None:
        """Without an observation, the fault goes to every trial that is under way."""
        open_now = [sender.observation for sender in tuple(self._open.values())]
        for each in [observation] if observation else open_now:
            each.fault = fault

    def find(
        self,
        address: str,
        traceparent: str,
        body: Any,
        lineage: Callable[[Sequence[int]], Sequence[int] | None],
    ) -> tuple[Observation | None, bool]:
        """Its trial, and whether its text says that it is an earlier trial's after all. A request
        that is made while the agent loads, or after its trial has ended, has none.

        `lineage` gives the sending process and its ancestors, from the likeliest processes."""
        senders = dict(self._open)
        token = traceparent[3:35] if address in (WORKERS, SERVERS) else address
        if token.startswith(self._prefix) or not senders:
            return senders[token].observation if token in senders else None, False
        if address == WORKERS and sys.platform == "linux":
            by_pid = {sender.pid: sender for sender in senders.values() if sender.pid}
            if (pids := lineage(list(by_pid))) is not None:
                if sender := next((by_pid[pid] for pid in pids if pid in by_pid), None):
                    is_sure = self._ends_leftovers and pids[0] == sender.pid
                    late = not is_sure and self._is_late(body, [sender], sender.pid)
                    return sender.observation, late
                if not pids or os.getpid() in pids:
                    return None, False
        first, *others = running = list(senders.values())
        if not (late := self._is_late(body, running, None)):
            self.tells_apart = False
            for sender in running if others else ():
                sender.ambiguous = True
        return None if others else first.observation, late

    def _is_late(self, body: Any, senders: Sequence[Sender], pid: int | None) -> bool:
        """Work that an earlier case left running shares its process with the next case. Only the
        request's text then tells them apart: it quotes the earlier case, and not the present."""
        if _quotes(body, [phrase for sender in senders for phrase in sender.phrases]):
            return False
        sessions = {sender.session for sender in senders}
        earlier = [
            phrase
            for each in tuple(self._ended)
            if pid in (None, each.pid) and each.session not in sessions
            for phrase in each.phrases
        ]
        # A system prompt may give another case's input as an example.
        return bool(earlier) and _quotes(conversation_of(body), earlier)


def _quotes(value: Any, phrases: Sequence[str]) -> bool:
    def has(text: str, phrase: str) -> bool:
        if len(phrase) < _SHORTEST_PHRASE:
            return text == phrase
        # `order 1` is not quoted in `order 12`.
        return phrase in text and (
            text == phrase or bool(re.search(re.escape(phrase) + r"(?!\d)", text))
        )

    return any(has(text, phrase) for text in strings_in(value) for phrase in phrases)
