"""Deal work to an agent's slots, and execute and grade each trial."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

import anyio

from fairgate.agents.agent import Agent, LoadFailure, Slot
from fairgate.answers import Answers
from fairgate.assertions.assertion import Grading
from fairgate.deadline import Deadline
from fairgate.faults.breaker import Breaker
from fairgate.grading import grade
from fairgate.llm.models import warm_up
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import Fault, Ungraded
from fairgate.model.results import Trial
from fairgate.model.run import Run
from fairgate.resources import Resources
from fairgate.runner.execute import RunAgain, execute
from fairgate.runner.sessions import Session
from fairgate.runner.side import Side, agent_breaker
from fairgate.runner.taping import Taping
from fairgate.runner.work import TrackedCase, Work

_PROBES = 4
_SECONDS_FOR_LEFTOVERS = 5
_SAW_NO_CALL = (
    "The gateway saw no model call, so it shows nothing of what the agent did. An agent passes it "
    "by if its code sets the base URL, or if fairgate does not start it."
)

OnTrial = Callable[[TrackedCase, Trial, bytes | None], None]
"""Also takes the content of the tape that `Trial.tape` names."""
_Slots = dict[int, Slot]
"""What one concurrent task holds, by agent. A session may span suites, and so agents."""


class Runner:
    """Runs work on one side, and calls `finished` as each trial ends."""

    def __init__(
        self, side: Side, graders: Resources, cancellation: Cancellation, finished: OnTrial
    ) -> None:
        """`graders` is where scorers and judges run, which is the head for both sides."""
        self._side = side
        self._graders = graders
        self._cancellation = cancellation
        self._finished = finished

    async def run(self, work: Sequence[Work]) -> None:
        """Suites run one after another, but neighbours with one agent and one concurrency share
        their slots, so that the slow end of one leaves none idle."""

        def pool(each: Work) -> tuple[int, int]:
            return id(self._agent(each)), each.cases[0].suite.concurrency

        for (_, concurrency), batch in itertools.groupby(work, pool):
            await self._run_batch(list(batch), concurrency)

    def _agent(self, work: Work) -> Agent:
        return self._side.agent_of(work.cases[0].suite)

    async def _run_batch(self, work: list[Work], concurrency: int) -> None:
        agent = self._agent(work[0])
        state = self._side.state(agent)
        if not self._cancellation.reason:
            with Deadline(self._cancellation):
                await self._start(work)
        await self._run_while_up(work, concurrency, state.breaker)
        if state.gateway and state.saw_model_call is False:
            self._side.note(_SAW_NO_CALL)

    async def _run_while_up(self, work: list[Work], concurrency: int, breaker: Breaker) -> None:
        while work and (work := await self._drain(work, concurrency, breaker)):
            # Neighbouring cases often share a dependency, so ask a few far apart before giving up.
            chosen = {(len(work) - 1) * (step + 1) // _PROBES for step in range(_PROBES)}
            await self._drain(
                [work[place] for place in sorted(chosen)], concurrency, agent_breaker()
            )
            work = [each for place, each in enumerate(work) if place not in chosen]
            if fault := breaker.opened_by:
                await self._give_up(work, concurrency, fault)
                return

    async def _give_up(self, work: Sequence[Work], concurrency: int, fault: Fault) -> None:
        """What replays needs no provider, and so is still run."""
        taped = []
        for each in work:
            if each.has_tapes and fault.is_external and self._side.tapes(self._agent(each)):
                taped.append(each)
            else:
                await self._run_work(each, {}, Run(fault=fault, ran=False))
        if taped:
            await self._drain(taped, concurrency, agent_breaker())

    async def _start(self, work: Sequence[Work]) -> None:
        side, cases = self._side, [case for each in work for case in each.cases]
        agents = {id(agent := side.agent_of(case.suite)): agent for case in cases}.values()
        for agent in agents:
            await side.start(agent, has_tapes=any(each.has_tapes for each in work))
        if not all(side.state(agent).failed_start for agent in agents):
            await warm_up_graders(cases, self._graders)
            for case in cases:
                if conversation := case.prepared.conversation:
                    warm_up(conversation.model, side.resources)

    async def _drain(self, work: Sequence[Work], concurrency: int, breaker: Breaker) -> list[Work]:
        """Run work until it is done or the agent is down, and give back what is left."""
        queue, agent = deque(work), self._agent(work[0])
        drained = Cancellation()

        async def take_work(is_first: bool) -> None:
            slots: _Slots = {}
            if is_first or (queue and await self._try_to_open(agent, slots, drained)):
                while queue and not breaker.opened_by:
                    await self._run_work(queue.popleft(), slots)
                drained.cancel()
                for key, slot in slots.items():
                    self._side.give_back(key, slot)

        async with anyio.create_task_group() as tasks:
            for number in range(min(concurrency, len(queue))):
                tasks.start_soon(take_work, number == 0)
        return list(queue)

    async def _try_to_open(self, agent: Agent, slots: _Slots, drained: Cancellation) -> bool:
        """A further slot takes no case until it is ready, and none at all if it cannot start."""
        if self._side.state(agent).failed_start or self._cancellation.reason:
            return False
        with Deadline(self._cancellation, drained), suppress(Ungraded, LoadFailure):
            await self._slot(agent, slots).prepare()
            return True
        return False

    def _slot(self, agent: Agent, slots: _Slots) -> Slot:
        if not (slot := slots.get(id(agent))):
            slot = slots[id(agent)] = self._side.take_slot(agent)
        return slot

    async def _run_work(self, work: Work, slots: _Slots, skipped: Run | None = None) -> None:
        done = 0
        while done < len(work.cases):
            session = Session(work.index, work.session_suffix)
            try:
                # A session that starts again repeats its earlier cases only for their state.
                for place, case in enumerate(work.cases):
                    gateway = self._side.state(self._side.agent_of(case.suite)).gateway
                    async with gateway.turn() if gateway else nullcontext():
                        trial, tape = await self._trial(case, work, session, slots, skipped)
                    if place == done:
                        done += 1
                        self._finished(case, trial, tape)
            except RunAgain as again:
                replays, suffix = work.replays and not again.live, f"{work.session_suffix}-again"
                work = replace(work, replays=replays, session_suffix=suffix)
            if gateway:
                await self._end_leftovers(slots)

    async def _end_leftovers(self, slots: _Slots) -> None:
        """The gateway would take what a case's leftover work sends for the next case's."""
        for slot in slots.values():
            with Deadline(self._cancellation) as scope:
                scope.deadline = anyio.current_time() + _SECONDS_FOR_LEFTOVERS
                await slot.end_leftovers()

    async def _trial(
        self, case: TrackedCase, work: Work, session: Session, slots: _Slots, skipped: Run | None
    ) -> tuple[Trial, bytes | None]:
        side = self._side
        prepared, agent = case.prepared, side.agent_of(case.suite)
        state, context, answers = side.state(agent), session.context(case), Answers()
        taping = Taping(side, case, work.replays)
        context.tape = taping if agent.gateway or prepared.conversation else None
        deadline = Deadline(self._cancellation, prepared.case.cancellation)
        run = skipped or state.failed_start
        if not run and deadline.cancelled:
            run = Run(fault=deadline.fault, ran=False)
        if not run and state.missing_secrets and not (work.replays and case.tape):
            run = Run(fault=next(iter(state.missing_secrets.values())), ran=False)
        if not run:
            slot = self._slot(agent, slots)
            run = await execute(prepared, side, agent, slot, context, deadline, answers, taping)
            if run.model_calls or (run.status == "completed" and not run.fault):
                state.saw_model_call = state.saw_model_call or bool(run.model_calls)
        context.tape = taping
        grading = Grading(
            prepared.case, run, context, self._graders, answers, side.name, side.resources
        )
        trial = await grade(case.suite, prepared, grading, deadline, work.index)
        # A replay says nothing of whether the provider is up.
        if run.ran and not (run.replay and run.replay.whole and state.breaker.opened_by):
            state.breaker.note(run.fault or (run.outage if trial.outcome == "ungraded" else None))
        if any(not each.is_set() for each in context.abandoned) and agent.address() is None:
            trial = replace(trial, run=replace(trial.run, cleanup_pending=True))
        return taping.finish(session.add(case, run, trial))


async def warm_up_graders(cases: Sequence[TrackedCase], graders: Resources) -> None:
    """Do slow set-up before any clock runs."""
    checks = (check for case in cases for check in case.prepared.checks)
    for assertion in {id(check.assertion): check.assertion for check in checks}.values():
        await assertion.warm_up(graders)
