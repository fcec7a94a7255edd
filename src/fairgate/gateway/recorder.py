"""Replay one trial's requests from its tape, and make its new tape."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from fairgate.gateway.clock import Clock, Period, period_since
from fairgate.gateway.requests import ModelRequest, NormalRequest, setting_aside
from fairgate.gateway.tapes import RecordedReply, Tape, TapeEntry, UnusableTape
from fairgate.model.run import Difference

_PERIODS_KEPT = 4


@dataclass(slots=True)
class Recorder:
    offered: bytes | None
    ignore: Sequence[str]
    since: float
    """When the agent started, after which it may have read the clock."""
    tapes_agent: bool = True
    known_calls: dict[str, str] = field(default_factory=dict)
    """The tool's name for each call id that the provider has made in this trial."""
    differences: list[Difference] | None = None
    """Of the agent's first request that differed. From there on, the agent's requests are live."""
    problem: str | None = None
    """What was wrong with the offered tape, or with the new one."""
    has_tape: bool = False
    _agent_asked: bool = False
    _tape: Tape = field(default_factory=Tape)
    _unused: dict[bytes, deque[TapeEntry]] = field(default_factory=dict)
    _replayed: list[TapeEntry] = field(default_factory=list)
    _recorded: list[TapeEntry] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.offered is None:
            return
        try:
            self._tape, self.has_tape = Tape.load(self.offered), True
        except UnusableTape as problem:
            self._discard(problem)
        for entry in self._tape.entries:
            self._unused.setdefault(entry.id, deque()).append(entry)

    @property
    def agent_was_compared(self) -> bool:
        return self.has_tape and self._agent_asked

    def replay(
        self, request: ModelRequest, *, by_agent: bool, optional: bool = False
    ) -> RecordedReply | None:
        """Equal requests get their replies in the recorded order. Others may come in any order.

        An `optional` request that has no reply does not make the trial live."""
        if by_agent:
            is_taped = self.tapes_agent and any(entry.by_agent for entry in self._tape.entries)
            if self.differences or not is_taped:
                return None
        if not self.has_tape:
            return None
        then = self._tape.periods
        normal = self._normal(request, [*then, period_since(self.since)])
        try:
            # A fixed date in a prompt may have become today's since it was recorded.
            reply = self._take(normal, by_agent) or self._take(
                self._normal(request, then), by_agent
            )
        except UnusableTape as problem:
            self._discard(problem)
            return None
        self._agent_asked |= by_agent and bool(reply or not optional)
        if by_agent and not (reply or optional):
            unused = {id(entry) for entries in self._unused.values() for entry in entries}
            left = [each for each in self._tape.entries if each.by_agent and id(each) in unused]
            self.differences = self._tape.differences(normal, left)
        return reply

    def normal(self, request: ModelRequest) -> NormalRequest:
        return self._normal(request, self._periods())

    def record(self, request: NormalRequest, reply: RecordedReply, *, by_agent: bool) -> None:
        self._recorded.append(self._tape.encrypt(request, reply, by_agent))

    def finish(self, *, keep_new: bool) -> bytes | None:
        """The trial's tape: the offered one itself, if all was replayed from it."""
        if not (self._recorded or self.differences):
            return self.offered if self._replayed and self.has_tape else None
        if not (self._recorded and keep_new):
            return None
        periods = self._periods()[-_PERIODS_KEPT:]
        try:
            return Tape(self._tape.salt, periods, self._replayed + self._recorded).dump()
        except UnusableTape as problem:
            self.problem = f"A new tape {problem}, and was not kept."
            return None

    def _periods(self) -> list[Period]:
        # A replayed reply may hold the date of its recording, which later requests then repeat.
        return [*(self._tape.periods if self._replayed else ()), period_since(self.since)]

    def _normal(self, request: ModelRequest, periods: Sequence[Period]) -> NormalRequest:
        return NormalRequest(request, setting_aside(Clock(periods), self.ignore), self.known_calls)

    def _take(self, request: NormalRequest, by_agent: bool) -> RecordedReply | None:
        entries = self._unused.get(self._tape.id_of(request))
        if not entries or entries[0].by_agent != by_agent:
            return None
        reply = self._tape.decrypt(request, entries[0])
        self._replayed.append(entries.popleft())
        return reply

    def _discard(self, problem: UnusableTape) -> None:
        self.has_tape, self.problem = False, f"A tape {problem}, so its case ran live."
