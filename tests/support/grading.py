"""Grade a canned reply through the Python API."""

import fairgate


def trial_of(agent, *assertions, timeout=60, threshold=None, **case):
    case = fairgate.Case(**{"id": "c", "input": "question", **case})
    suite = fairgate.Suite(
        name="s",
        agent=agent,
        cases=[case],
        assertions=assertions or [fairgate.NonEmpty(required=False)],
        timeout=timeout,
        threshold=threshold,
    )
    return fairgate.run(suite).suites[0].cases[0].trials[0]


def replying(reply, **settings):
    async def agent(input):
        return reply

    return fairgate.FunctionAgent(agent, **settings)


def grade(assertion, reply, **options):
    """The result of one assertion."""
    trial = trial_of(replying(reply), assertion, **options)
    assert len(trial.assertions) == 2, trial
    return trial.assertions[1]


def outcome(assertion, reply, **options):
    """`pass`, `fail`, or the cause of an ungraded result."""
    result = grade(assertion, reply, **options)
    return result.cause or result.outcome


def calling(*calls, **fields):
    """A run record. A call given as text is its name."""
    listed = [{"name": call} if isinstance(call, str) else call for call in calls]
    return {"output": "done", "tool_calls": listed, **fields}


def call(name, /, **arguments):
    return {"name": name, "arguments": arguments}
