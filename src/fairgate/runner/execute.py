"""Execute one case once, and collect what it did into a `Run`."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from fairgate.agents.agent import Agent, LoadFailure, Slot
from fairgate.agents.run_record import bounded, mark_errors
from fairgate.answers import Answers
from fairgate.deadline import Deadline
from fairgate.evals.prepared import PreparedCase
from fairgate.model.case_data import Context
from fairgate.model.errors import Fault, Ungraded
from fairgate.model.run import Run
from fairgate.runner import sessions
from fairgate.runner.conversation import Dialogue
from fairgate.runner.side import Side
from fairgate.runner.taping import Taping


class RunAgain(Exception):
    """The run showed nothing of the agent, and a new one will."""

    def __init__(self, *, live: bool) -> None:
        self.live = live


async def execute(
    case: PreparedCase,
    side: Side,
    agent: Agent,
    slot: Slot,
    context: Context,
    deadline: Deadline,
    answers: Answers,
    taping: Taping,
) -> Run:
    """A run that gives no answer has a `fault`. It raises only `RunAgain`."""
    dialogue = case.conversation and Dialogue(case.conversation, context, side.resources, answers)
    gateway = side.state(agent).gateway
    run, fault, started, sender = None, None, False, None
    try:
        with deadline, ExitStack() as held:
            await slot.prepare()
            if case.case.session is not None:
                owner = agent.session_owner()
                held.enter_context(sessions.hold(owner, context.session, context.abandoned))
            if gateway:
                observing = gateway.observe(taping.recorder, case.case.input, context, slot.pid)
                sender = held.enter_context(observing)
            context.deadline, started = deadline.start(case.timeout), True
            if dialogue:
                run = await dialogue.run(case.case.input, slot)
            else:
                run = await slot.run(case.case.input, context)
    except Ungraded as error:
        fault = error.fault
    except LoadFailure as failure:
        # It loaded before, so this is a port or a lock still held, not a bug at import.
        fault = Fault("crash", f"the agent could not be started again: {failure}")
    if not started:
        return Run(fault=fault or deadline.fault, ran=False)

    changes: dict[str, Any] = {}
    # Work that blocks the event loop can come back after its deadline.
    if run is None or run.fault or not context.remaining:
        fault = fault or (run and run.fault) or deadline.fault
        if not run:
            run = (dialogue and dialogue.as_run()) or Run()
            run = replace(run, tool_calls=[*run.tool_calls, *slot.calls_so_far()])
        changes |= {"fault": await side.with_server_trouble(agent, fault), "trace_gap": "cut_short"}
    if log := slot.take_log():
        changes["log"] = log
    run = replace(run, **changes) if changes else run
    if not (gateway and sender):
        return taping.add_to(run)
    if not deadline.cancelled and (sender.ambiguous or sender.observation.old_state_refused):
        raise RunAgain(live=not sender.ambiguous)
    run = sender.observation.add_to(run)
    # What needs a secret that the run went without may have failed for the lack of it.
    for name, missing in side.state(agent).missing_secrets.items():
        if not (run.outage or gateway.is_model_key(name)):
            run = replace(run, outage=missing)
    volatile = gateway.volatile.find(sender.observation, context.suite, case.case)
    run = taping.add_to(run, volatile)
    calls, gap = bounded(run.tool_calls, agent, run.trace_gap)
    try:
        await mark_errors(calls, agent.tool_error_pattern, context)
    except Ungraded as error:
        run = replace(run, fault=run.fault or error.fault)
    return replace(run, tool_calls=calls, trace_gap=gap)
