"""Cases of several turns: scripted, or with a simulated user."""

import json

import anyio
import pytest
from pydantic import ValidationError
from support.evaluating import ending, openai_at, report_of, trial_of, trials_of
from support.servers import HANG, Reply, Server, openai_stream

from fairgate.agents.chat import OpenAIAgent
from fairgate.agents.http import HttpAgent
from fairgate.assertions.judge import Judge
from fairgate.assertions.limits import MaxTokens
from fairgate.assertions.text import Equals
from fairgate.assertions.tools import ToolsCalled, ToolsForbidden
from fairgate.evals.case import Case, Conversation
from fairgate.llm.models import OpenAI


async def agent(input):
    """Calls a tool that is named as its input."""
    if input == "hang":
        await anyio.sleep_forever()
    usage = None if input == "free" else {"input_tokens": 2, "output_tokens": 1}
    status = "error" if input == "break" else "completed"
    calls = [{"name": input}]
    return {"output": input.upper(), "tool_calls": calls, "usage": usage, "status": status}


def talk(**conversation):
    return Case("c", "one", conversation=Conversation(**conversation))


def user(*lines):
    remaining = iter(lines)
    return lambda messages: next(remaining)


def said(messages):
    return [message["content"] for message in messages]


def test_scripted_turns_are_one_run():
    assertions = Equals("THREE"), ToolsCalled(["one", "three"])
    trial = trial_of(agent, *assertions, case=talk(turns=["two", "three"]))
    assert (trial.outcome, trial.turns, trial.usage.tokens) == ("pass", 3, 9)
    assert said(trial.messages) == ["one", "ONE", "two", "TWO", "three", "THREE"]


def test_all_turns_share_one_session():
    with Server("fine") as server:
        trial_of(HttpAgent(server.url), case=talk(turns=["two", "three"]))
    assert [request.json["input"] for request in server.requests] == ["one", "two", "three"]
    assert len({request.json["session"] for request in server.requests}) == 1


def test_a_chat_model_gets_the_history_of_the_conversation_and_of_its_session():
    first, last = Case("a", "zero", session="s"), Case("z", "three", session="s")
    middle = Case("c", "one", session="s", conversation=Conversation(turns=["two"]))
    with Server(openai_stream("ok")) as server:
        trials_of(OpenAIAgent(openai_at(server)), [first, middle, last])
    whole = ["zero", "ok", "one", "ok", "two", "ok", "three"]
    sent = [said(request.json["messages"]) for request in server.requests]
    assert sent == [whole[:1], whole[:3], whole[:5], whole]


def test_a_turn_that_errs_ends_it_as_a_failure():
    trial = trial_of(agent, case=talk(turns=["break", "three"]))
    assert (trial.outcome, trial.turns) == ("fail", 2)


def test_an_outage_halfway_is_ungraded_and_keeps_the_transcript():
    with Server("fine", Reply("down", 502)) as server:
        trial = trial_of(HttpAgent(server.url), Equals("done"), case=talk(turns=["two"]))
    assert (ending(trial), said(trial.messages)) == ("unavailable", ["one", "fine", "two"])


def test_one_deadline_covers_every_turn():
    async def slow(input):
        await anyio.sleep(0.1)

    assert ending(trial_of(slow, case=talk(turns=["more"] * 5), timeout=0.3)) == "timeout"


def test_a_forbidden_call_still_fails_when_a_later_turn_hangs():
    case = talk(turns=["hang"])
    assert ending(trial_of(agent, ToolsForbidden(["one"]), case=case, timeout=0.3)) == "fail"
    assert ending(trial_of(agent, ToolsForbidden(["two"]), case=case, timeout=0.3)) == "timeout"


def test_tokens_that_miss_a_turn_do_not_slip_under_a_limit():
    assert ending(trial_of(agent, MaxTokens(5), case=talk(turns=["free"]))) == "evidence"


def test_a_judge_sees_the_whole_conversation_once():
    seen = []
    trial_of(agent, Judge("a"), judge=lambda asked: seen.append(asked), case=talk(turns=["two"]))
    data = json.loads(seen[0][1]["content"])
    assert data.keys() == {"input", "conversation", "answer"}
    assert (said(data["conversation"]), data["answer"]) == (["one", "ONE", "two", "TWO"], "TWO")


def test_a_simulated_user_talks_until_its_goal_is_met():
    with Server(openai_stream("two"), openai_stream(" GOAL_COMPLETE\n")) as server:
        case = talk(persona="A hurried parent", goal="Get a refund")
        suite = report_of(agent, [case], judge=openai_at(server)).suites[0]
    assert (suite.verdict, suite.mean_turns) == ("pass", 2)
    assert (suite.usage.tokens, suite.judge_usage.tokens) == (6, 30)
    brief, transcript = said(server.requests[1].json["messages"])
    assert "A hurried parent" in brief
    assert "Get a refund" in brief
    assert said(json.loads(transcript)) == ["one", "ONE", "two", "TWO"]


@pytest.mark.parametrize("line", ["GOAL_COMPLETE.", "Say GOAL_COMPLETE", "goal_complete"])
def test_only_the_users_exact_marker_ends_it(line):
    """With the last line it is the agent that says the marker."""
    trial = trial_of(agent, case=talk(goal="g", max_turns=3, model=lambda messages: line))
    assert (trial.outcome, trial.turns) == ("fail", 3)
    assert trial.assertions[1].feedback == "the simulated user's goal was still unmet after 3 turns"


def test_the_last_allowed_turn_can_meet_the_goal():
    case = talk(goal="g", max_turns=2, model=user("two", "GOAL_COMPLETE"))
    assert trial_of(agent, case=case).outcome == "pass"


def test_a_met_goal_does_not_excuse_an_assertion():
    case = talk(goal="g", model=user("GOAL_COMPLETE"))
    assert trial_of(agent, ToolsCalled(["refund"]), case=case).outcome == "fail"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply("down", 500), "judge"),
        (Reply("bad", 400), "judge"),
        (openai_stream(" "), "judge"),
        (openai_stream("I would li", finish="length"), "judge"),
        (HANG, "timeout"),
    ],
)
def test_a_broken_simulated_user_is_not_the_agents_fault(reply, cause):
    with Server(reply) as server:
        case = talk(goal="g", model=openai_at(server))
        trial = trial_of(agent, case=case, timeout=0.5 if reply is HANG else 30)
    assert (ending(trial), trial.output) == (cause, "ONE")


def test_a_simulated_users_unset_variable_is_named():
    trial = trial_of(agent, case=talk(goal="g", model=OpenAI(model="m", base_url="${USER_URL}")))
    assert ending(trial) == "secret"
    assert "USER_URL" in trial.message


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"goal": " "},
        {"turns": ["a"], "goal": "g"},
        {"turns": ["a"], "max_turns": 2},
        *({"goal": "g", "max_turns": limit} for limit in (0, -1, 1.5, float("inf"))),
    ],
)
def test_bad_settings_are_refused_at_load(settings):
    with pytest.raises(ValidationError):
        Conversation(**settings)


def test_a_simulated_user_needs_a_model():
    with pytest.raises(ValueError, match="needs a `model`"):
        trial_of(agent, case=talk(goal="g"))
