"""An agent that returns its whole history is graded on this turn alone."""

import pytest
from support.evaluating import trial_of, trials_of

from fairgate import Case, Conversation, FunctionAgent, MaxToolCalls


def turn(input, id):
    call = {"id": id, "function": {"name": f"do_{input}", "arguments": "{}"}}
    return [
        {"role": "user", "content": input},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": "ok"},
        {"role": "assistant", "content": "Done."},
    ]


def remembering(shape, new_ids=True):
    history = []

    async def agent(input):
        history.extend(turn(input, str(len(history) if new_ids else 0)))
        return shape(history)

    return FunctionAgent(agent)


def calls_of_each_turn(agent, inputs):
    cases = [Case(f"c{at}", input, session="s") for at, input in enumerate(inputs)]
    return [[call.name for call in trial.run.tool_calls] for trial in trials_of(agent, cases)]


def test_200_turns_make_200_calls():
    case = Case("c", "a", conversation=Conversation(turns=["a"] * 199))
    trial = trial_of(
        remembering(lambda history: {"messages": history}), MaxToolCalls(200), case=case
    )
    assert (trial.outcome, len(trial.run.tool_calls)) == ("pass", 200)


def listed(history):
    return [call for message in history for call in message.get("tool_calls", ())]


@pytest.mark.parametrize(
    "shape",
    [
        lambda history: history,
        lambda history: {"messages": history[-8:]},
        lambda history: {"messages": [{"role": "system", "content": len(history)}, *history]},
        lambda history: {"messages": [m for m in history if m["role"] != "user"]},
        lambda history: {"messages": history, "tool_calls": listed(history)},
        lambda history: {"messages": history, "tool_calls": listed(history[-4:])},
        lambda history: {"messages": history[-4:]},
    ],
)
@pytest.mark.parametrize(("inputs", "new_ids"), [("abcd", True), ("abcd", False), ("aaaa", True)])
def test_each_turn_has_only_its_own_calls(shape, inputs, new_ids):
    assert calls_of_each_turn(remembering(shape, new_ids), inputs) == [[f"do_{i}"] for i in inputs]


@pytest.mark.parametrize("inputs", ["aa", "ab"])
def test_an_agent_that_prompts_itself_within_a_turn_loses_no_call(inputs):
    async def agent(input):
        return {"messages": [*turn(input, "0"), *turn("check", "0")]}

    assert calls_of_each_turn(FunctionAgent(agent), inputs) == [
        [f"do_{i}", "do_check"] for i in inputs
    ]


def test_cases_of_different_sessions_share_no_history():
    agent = remembering(lambda history: {"messages": history})
    trials = trials_of(agent, 2, concurrency=1)
    assert [len(trial.run.tool_calls) for trial in trials] == [1, 2]
