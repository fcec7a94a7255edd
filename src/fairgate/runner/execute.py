"""Execute one case once, and say all that it did."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from fairgate.agents.base import Agent, LoadFailure, Slot
from fairgate.answers import Answers
from fairgate.deadline import Deadline
from fairgate.evals.prepared import PreparedCase
from fairgate.model.case import Context
from fairgate.model.errors import Fault, Ungraded
from fairgate.model.run import Run
from fairgate.runner import sessions
from fairgate.runner.conversation import Dialogue
from fairgate.runner.side import Side


async def execute(
    case: PreparedCase,
    side: Side,
    agent: Agent,
    slot: Slot,
    context: Context,
    deadline: Deadline,
    answers: Answers,
) -> Run:
    """It raises nothing: a run that gives no answer has a `fault`."""
    dialogue = case.conversation and Dialogue(case.conversation, context, side.resources, answers)
    run, fault, started = None, None, False
    try:
        with deadline:
            await slot.prepare()
            named = case.case.session is not None
            owner, name = agent.session_owner(), context.session
            with sessions.hold(owner, name, context.abandoned) if named else nullcontext():
                context.deadline, started = deadline.start(case.timeout), True
                if dialogue:
                    run = await dialogue.hold(case.case.input, slot)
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
        message = fault.message + side.server_trouble(agent)
        changes |= {"fault": replace(fault, message=message), "trace_gap": "cut_short"}
    if log := slot.take_log():
        changes["log"] = log
    return replace(run, **changes) if changes else run
