"""Hand work to an agent's slots, under each case's deadline."""

import asyncio
import itertools
import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import anyio

from fairgate.agents.base import Agent, LoadFailure, Slot
from fairgate.llm.models import warm_up
from fairgate.model.cancellation import Cancellation
from fairgate.model.case import Context
from fairgate.model.errors import Fault, Ungraded
from fairgate.model.results import Trial
from fairgate.model.values import as_text
from fairgate.resources import Resources
from fairgate.runner import sessions
from fairgate.runner.attempt import Attempt, agent_error, conclude_trial
from fairgate.runner.keeping import FEEDBACK_CHARACTERS, keep
from fairgate.runner.launch import Launcher
from fairgate.runner.outage import Outage
from fairgate.runner.sheet import Entry, Work, not_run

_PROBES = 4


class _Station:
    """What the runner knows of one agent."""

    def __init__(self) -> None:
        self.idle: list[Slot] = []
        self.outage = Outage()
        self.cannot_start: Trial | None = None
        """The result of every case, once the agent has failed to start at all."""


class _Lane:
    """One of the concurrent places in which work is done, with a slot for each agent."""

    def __init__(self) -> None:
        self.slots: dict[int, Slot] = {}
        self.history: list[Mapping[str, Any]] = []
        self.lost_turn: str | None = None


class Runner:
    """Calls `finished(entry, index, trial)` as each trial ends. Runs on asyncio."""

    def __init__(
        self,
        resources: Resources,
        cancellation: Cancellation,
        finished: Callable[[Entry, int, Trial], None],
    ) -> None:
        self._resources = resources
        self._cancellation = cancellation
        self._finished = finished
        self._launcher = Launcher(resources)
        self._stations: defaultdict[int, _Station] = defaultdict(_Station)
        self._warm: set[int] = set()
        self._scopes: set[anyio.CancelScope] = set()
        run_id = os.urandom(8).hex()
        self._fresh_sessions = (f"eval-{run_id}-{number}" for number in itertools.count(1))

    async def run(self, work: Sequence[Work]) -> None:
        """Suites run one after another, but neighbours with one agent and one concurrency share
        their slots, so that the slow end of one leaves none idle."""
        loop = asyncio.get_running_loop()
        with self._cancellation.notifying(lambda: loop.call_soon_threadsafe(self._cancel_all)):
            for (_, concurrency), batch in itertools.groupby(work, _pool_of):
                await self._run_batch(list(batch), concurrency)

    def _cancel_all(self) -> None:
        for scope in self._scopes:
            scope.cancel()

    @contextmanager
    def _cancellable(self) -> Iterator[anyio.CancelScope]:
        with anyio.CancelScope() as scope:
            self._scopes.add(scope)
            try:
                yield scope
            finally:
                self._scopes.discard(scope)

    async def _run_batch(self, work: list[Work], concurrency: int) -> None:
        if not self._cancellation.reason:
            with self._cancellable():
                await self._get_ready(work)
        station = self._stations[id(work[0].entries[0].suite.agent)]
        while work and (work := await self._drain(work, concurrency, station.outage)):
            # Neighbouring cases often share a dependency, so ask a few far apart before giving up.
            chosen = {(len(work) - 1) * (step + 1) // _PROBES for step in range(_PROBES)}
            await self._drain([work[place] for place in sorted(chosen)], concurrency, Outage())
            work = [each for place, each in enumerate(work) if place not in chosen]
            if fault := station.outage.fault:
                skipped = self._not_run(fault)
                for each in work:
                    for entry in each.entries:
                        self._finish(entry, each.index, skipped)
                return

    async def _get_ready(self, work: Sequence[Work]) -> None:
        entries = [entry for each in work for entry in each.entries]
        agents = {id(entry.suite.agent): entry.suite.agent for entry in entries}
        for key, agent in agents.items():
            if not self._stations[key].idle and not self._stations[key].cannot_start:
                await self._start_agent(agent, self._stations[key])
        if all(self._stations[key].cannot_start for key in agents):
            return
        for entry in entries:
            if conversation := entry.prepared.conversation:
                warm_up(conversation.model, self._resources)
            for check in entry.prepared.checks:
                if id(check.assertion) not in self._warm:
                    self._warm.add(id(check.assertion))
                    await check.assertion.warm_up(self._resources)

    async def _start_agent(self, agent: Agent, station: _Station) -> None:
        """The first slot starts alone, so that its failure can only be the agent's."""
        try:
            await self._launcher.launch(agent)
            slot = agent.open_slot(self._resources)
            await slot.prepare()
            station.idle.append(slot)
        except Ungraded as fault:
            station.cannot_start = self._not_run(fault)
        except LoadFailure as failure:
            feedback = keep(str(failure), self._resources.redactor, FEEDBACK_CHARACTERS)
            station.cannot_start = conclude_trial([agent_error(agent, feedback)])
            station.cannot_start.run.ran = False

    async def _drain(self, work: Sequence[Work], concurrency: int, outage: Outage) -> list[Work]:
        """Run work until it is done or the agent is down, and give back what is left."""
        queue = deque(work)
        agent = work[0].entries[0].suite.agent
        starting: set[anyio.CancelScope] = set()

        async def serve(is_first: bool) -> None:
            lane = _Lane()
            if is_first or (queue and await self._try_to_open(agent, lane, starting)):
                while queue and not outage.fault:
                    await self._do(queue.popleft(), lane)
                for scope in starting:
                    scope.cancel()
                for key, slot in lane.slots.items():
                    self._stations[key].idle.append(slot)

        async with anyio.create_task_group() as lanes:
            for number in range(min(concurrency, len(queue))):
                lanes.start_soon(serve, number == 0)
        return list(queue)

    async def _try_to_open(
        self, agent: Agent, lane: _Lane, starting: set[anyio.CancelScope]
    ) -> bool:
        """A further lane takes no case until it is ready, and none at all if it cannot start."""
        if self._stations[id(agent)].cannot_start or self._cancellation.reason:
            return False
        with self._cancellable() as scope, suppress(Ungraded, LoadFailure):
            starting.add(scope)
            try:
                await self._slot(agent, lane)
                return True
            finally:
                starting.discard(scope)
        return False

    async def _do(self, work: Work, lane: _Lane) -> None:
        lane.history, lane.lost_turn = [], None
        for entry in work.entries:
            trial = await self._trial(entry, work.index, lane)
            if trial.outcome == "fail" and lane.lost_turn and trial.ran:
                trial = _excused(trial, lane.lost_turn)
            self._finish(entry, work.index, trial)

    def _finish(self, entry: Entry, index: int, trial: Trial) -> None:
        entry.put(index, trial)
        self._finished(entry, index, trial)

    async def _trial(self, entry: Entry, index: int, lane: _Lane) -> Trial:
        case, agent = entry.prepared.case, entry.suite.agent
        station = self._stations[id(agent)]
        attempt = None
        if not (station.cannot_start or self._cancelled(entry)):
            try:
                with self._cancellable() as scope, ExitStack() as held:
                    if case.cancellation:
                        wake = asyncio.get_running_loop().call_soon_threadsafe
                        held.enter_context(case.cancellation.notifying(lambda: wake(scope.cancel)))
                    slot = await self._slot(agent, lane)
                    context = self._context(entry, index, lane)
                    if case.session is not None:
                        owner = agent.session_owner()
                        held.enter_context(sessions.hold(owner, context.session, context.abandoned))
                    scope.deadline = anyio.current_time() + entry.prepared.timeout
                    attempt = Attempt(entry.prepared, agent, context, self._resources)
                    await attempt.make(slot)
            except (Ungraded, LoadFailure) as problem:
                lane.lost_turn = lane.lost_turn or entry.result.id
                # It loaded before, so this is a port or a lock still held, not a bug at import.
                restart = Ungraded(f"the agent could not be started again: {problem}", "crash")
                return self._not_run(problem if isinstance(problem, Ungraded) else restart)
        if not attempt:
            lane.lost_turn = lane.lost_turn or entry.result.id
            return station.cannot_start or not_run("cancelled", self._cancelled(entry) or "")
        if attempt.fault:
            attempt.fault.message += self._launcher.server_trouble(agent)
        trial = attempt.trial(self._cancelled(entry), slot.take_log())
        if context.abandoned:
            trial.run.cleanup_pending = agent.address() is None and not all(
                event.is_set() for event in context.abandoned
            )
        station.outage.note(None if attempt.run else attempt.fault)
        if case.session is not None:
            _remember(lane, entry, attempt)
        return trial

    def _cancelled(self, entry: Entry) -> str | None:
        own = entry.prepared.case.cancellation
        return self._cancellation.reason or (own.reason if own else None)

    async def _slot(self, agent: Agent, lane: _Lane) -> Slot:
        if not (slot := lane.slots.get(id(agent))):
            idle = self._stations[id(agent)].idle
            slot = idle.pop(0) if idle else agent.open_slot(self._resources)
            lane.slots[id(agent)] = slot
        await slot.prepare()
        return slot

    def _context(self, entry: Entry, index: int, lane: _Lane) -> Context:
        case = entry.prepared.case
        if case.session is None:
            session = next(self._fresh_sessions)
        else:
            # A later trial starts afresh, or it would see the first one's history.
            session = f"{case.session}-{index + 1}" if index else case.session
        deadline = time.time() + entry.prepared.timeout
        history = tuple(lane.history)
        return Context(
            entry.suite.name, case.id, index + 1, session, case.options, deadline, history
        )

    def _not_run(self, fault: Ungraded) -> Trial:
        message = keep(fault.message, self._resources.redactor, FEEDBACK_CHARACTERS)
        return not_run(fault.cause, message)


def _pool_of(work: Work) -> tuple[int, int]:
    suite = work.entries[0].suite
    return id(suite.agent), suite.concurrency


def _remember(lane: _Lane, entry: Entry, attempt: Attempt) -> None:
    if not (run := attempt.run):
        lane.lost_turn = lane.lost_turn or entry.result.id
    elif entry.prepared.conversation:
        lane.history += run.messages
    elif run.status == "completed":
        lane.history += [
            {"role": "user", "content": entry.prepared.case.input},
            {"role": "assistant", "content": as_text(run.output)},
        ]


def _excused(trial: Trial, lost_turn: str) -> Trial:
    """A failure after a turn was lost may be only the gap in the session's history."""
    if any(result.strict and result.outcome == "fail" for result in trial.assertions):
        return trial
    message = f"it failed after `{lost_turn}`, earlier in its session, was lost"
    return Trial(trial.run, "ungraded", (), Fault("session", message))
