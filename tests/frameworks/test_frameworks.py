"""Real agents of each framework, through the real command, against a model on loopback.

A framework takes seconds to import, so each has one run, whose cases the tests share.
"""

import json
import shutil
import uuid
from importlib.metadata import distributions
from pathlib import Path

import pytest
from support.sandbox import Sandbox
from support.servers import Server, api_error

PACKAGES = {
    "pydantic_ai": ["pydantic-ai-slim", "openai"],
    "openai_agents": ["openai-agents"],
    "langgraph": ["langgraph", "langchain", "langchain-openai"],
}
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "OTEL_SDK_DISABLED": "true",
}
LOOKUP = 'lookup {"id": "A17"}'
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def scripted_model(request):
    """It calls the tool that the user names, and otherwise repeats what it was sent."""
    messages, tools = request.json["messages"], request.json.get("tools", [])
    asked = next(each["content"] for each in reversed(messages) if each["role"] == "user")
    word, _, arguments = (asked if isinstance(asked, str) else "recall").partition(" ")
    answered = messages[-1]["role"] == "tool"
    if word == "busy":
        return api_error(429, "Rate limit reached", code="rate_limit_exceeded")
    if word == "refuse":
        if answered:
            return api_error(400, "Bad request")
        word = "envelope"
    if word == "order" and tools:
        word = tools[0]["function"]["name"]
    if word == "order":
        said = {"content": arguments}
    elif word == "recall":
        said = {"content": json.dumps([[each["role"], each.get("content")] for each in messages])}
    elif answered:
        said = {"content": "Done."}
    else:
        function = {"name": word, "arguments": arguments or "{}"}
        said = {"tool_calls": [{"id": uuid.uuid4().hex, "type": "function", "function": function}]}
    choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    head = {"id": uuid.uuid4().hex, "object": "chat.completion", "created": 1, "model": "scripted"}
    return {**head, "choices": [choice], "usage": usage}


def session(name, *inputs):
    return [{"id": f"{name} {n}", "input": i, "session": name} for n, i in enumerate(inputs, 1)]


def cases(**inputs):
    return [{"id": id, "input": input} for id, input in inputs.items()]


SHARED = cases(lookup=LOOKUP, broken="broken", envelope="envelope", busy="busy")
TALK = "broken", LOOKUP, "recall"
ALL = {
    "wrapper": [*SHARED, *session("wrapper", *TALK)],
    "structured": cases(order='order {"id": "A17"}'),
    "agent": [
        *SHARED,
        *session("agent", *TALK),
        *cases(reworded="reworded", invalid='lookup {"no": 1}', risky="risky", refuse="refuse"),
        *cases(fresh="recall", picture=[{"type": "text", "text": "recall"}, PICTURE]),
        {"id": "turns", "input": LOOKUP, "conversation": {"turns": ["envelope"]}},
        *session("crash", LOOKUP, "crash", "recall"),
    ],
}
OWN = {
    "pydantic_ai": {"agent": cases(unusable=[{"role": "user"}])},
    "openai_agents": {
        "agent": [*cases(guarded="guarded"), *session("handoff", "transfer_to_billing", "recall")]
    },
    "langgraph": {
        "agent": cases(delegate="delegate"),
        "remembering": session("kept", LOOKUP, "recall"),
        "pausing": cases(lookup=LOOKUP),
        "handwritten": cases(reworded="reworded"),
        "prebuilt": cases(lookup=LOOKUP),
        "pipeline": cases(find={"order": "A17"}),
    },
}


def run_project(framework, folder):
    """Each case's only trial, by `agent/id`."""
    for package in PACKAGES[framework]:
        if not any(distributions(name=package)):
            pytest.skip(f"{package} is not installed")
    shutil.copytree(Path(__file__).parent / "projects", folder, dirs_exist_ok=True)
    own = OWN.get(framework, {})
    suites = [
        {
            "name": name,
            "agent": {"python": f"with_{framework}:{name}"},
            "timeout": 90,
            "assert": ["tools_succeeded"],
            "cases": ALL.get(name, []) + own.get(name, []),
        }
        for name in ALL | own
    ]
    sandbox = Sandbox(folder).write({"fairgate.yml": json.dumps({"version": 1, "suites": suites})})
    with Server(scripted_model) as server:
        result = sandbox.fairgate("run", env={"MODEL_URL": server.url, **NO_TELEMETRY})
    assert result.code == 1, result.stdout + result.stderr
    return {
        f"{suite['name']}/{case['id']}": case["trials"][0]
        for suite in result.report["suites"]
        for case in suite["cases"]
    }


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    done = {}

    def of(framework):
        if framework not in done:
            done[framework] = run_project(framework, tmp_path_factory.mktemp(framework).resolve())
        return done[framework]

    return of


@pytest.fixture(params=PACKAGES)
def trials(request, runs):
    return runs(request.param)


def calls(trial):
    return [(call["name"], call["failed"]) for call in trial["tool_calls"]]


def tokens(trial):
    return trial["usage"]["input_tokens"], trial["usage"]["output_tokens"]


def recalled(trial):
    return json.loads(trial["output"])


either_way = pytest.mark.parametrize("agent", ["agent", "wrapper"])


@either_way
def test_output_tool_calls_and_usage_are_graded(trials, agent):
    trial = trials[f"{agent}/lookup"]
    assert (trial["outcome"], trial["output"], tokens(trial)) == ("pass", "Done.", (20, 10))
    (call,) = trial["tool_calls"]
    assert (call["name"], call["arguments"]) == ("lookup", {"id": "A17"})
    assert "shipped" in str(call["result"])


@pytest.mark.parametrize(
    "case",
    [
        *("agent/broken", "agent/reworded", "agent/invalid", "agent/envelope"),
        *("wrapper/broken", "wrapper/envelope"),
    ],
)
def test_a_tool_error_that_the_framework_handles_counts_as_failed(trials, case):
    assert trials[case]["output"] == "Done."
    assert [each["outcome"] for each in trials[case]["assertions"]] == ["pass", "fail"]


@either_way
def test_a_rate_limit_is_ungraded(trials, agent):
    assert trials[f"{agent}/busy"]["cause"] == "unavailable"


@either_way
def test_a_later_turn_is_graded_alone_but_remembers_the_earlier_ones(trials, agent):
    second, third = trials[f"{agent}/{agent} 2"], trials[f"{agent}/{agent} 3"]
    assert (second["outcome"], calls(second)) == ("pass", [("lookup", False)])
    assert (tokens(second), tokens(third), calls(third)) == ((20, 10), (10, 5), [])
    turn = ["user", "assistant", "tool", "assistant"]
    assert [role for role, _ in recalled(third)] == ["system", *turn, *turn, "user"]


def test_another_case_starts_afresh(trials):
    assert recalled(trials["agent/fresh"]) == [["system", "Be brief."], ["user", "recall"]]


def test_a_conversation_counts_each_call_once(trials):
    assert calls(trials["agent/turns"]) == [("lookup", False), ("envelope", True)]
    assert tokens(trials["agent/turns"]) == (40, 20)


def test_a_session_outlives_its_worker(trials):
    assert trials["agent/crash 2"]["cause"] == "crash"
    said = [content for _, content in recalled(trials["agent/crash 3"])]
    assert said == ["Be brief.", LOOKUP, "Done.", "recall"]


def test_a_picture_reaches_the_model(trials):
    text, picture = recalled(trials["agent/picture"])[-1][1]
    assert (text["text"], picture["image_url"]["url"]) == ("recall", PICTURE["image_url"]["url"])


def test_a_structured_answer_is_the_output_and_no_tool_call(trials):
    trial = trials["structured/order"]
    assert (trial["output"], calls(trial)) == ({"id": "A17"}, [])


def test_waiting_for_approval_is_a_stopped_run(trials):
    trial = trials["agent/risky"]
    assert (trial["outcome"], calls(trial)) == ("fail", [("risky", False)])
    assert "waiting for approval" in trial["assertions"][0]["feedback"]


def test_a_run_that_raises_fails_and_keeps_its_calls(trials):
    trial = trials["agent/refuse"]
    assert (trial["outcome"], calls(trial)) == ("fail", [("envelope", True)])
    assert "Bad request" in trial["assertions"][0]["feedback"].splitlines()[0]
    assert not trial["trace_complete"]


def test_what_an_adapter_cannot_handle_is_not_the_agents_failure(runs):
    assert runs("pydantic_ai")["agent/unusable"]["cause"] == "build"


def test_a_guardrail_denies_a_call(runs):
    assert runs("openai_agents")["agent/guarded"]["tool_calls"][0]["denied"]


def test_a_handoff_is_a_call_and_holds_for_the_next_turn(runs):
    trials = runs("openai_agents")
    assert calls(trials["agent/handoff 1"]) == [("transfer_to_billing", False)]
    assert recalled(trials["agent/handoff 2"])[0] == ["system", "Only billing."]


def test_a_graph_with_a_checkpointer_gets_each_message_once(runs):
    trial = runs("langgraph")["remembering/kept 2"]
    assert (len(recalled(trial)), calls(trial), tokens(trial)) == (6, [], (10, 5))


def test_a_graph_that_pauses_before_its_tools_has_stopped(runs):
    assert "waiting" in runs("langgraph")["pausing/lookup"]["assertions"][0]["feedback"]


def test_calls_and_tokens_of_a_nested_graph_are_counted(runs):
    trial = runs("langgraph")["agent/delegate"]
    assert (calls(trial), tokens(trial)) == ([("delegate", False), ("lookup", False)], (40, 20))
    assert trial["output"] == "Done."


def test_an_error_that_a_handwritten_node_catches_counts_as_failed(runs):
    assert calls(runs("langgraph")["handwritten/reworded"]) == [("reworded", True)]


def test_a_langchain_agent_is_a_graph(runs):
    trial = runs("langgraph")["prebuilt/lookup"]
    assert (trial["output"], calls(trial)) == ("Done.", [("lookup", False)])


def test_a_graph_without_messages_gives_its_state_and_its_calls(runs):
    trial = runs("langgraph")["pipeline/find"]
    assert trial["output"] == {"order": "A17", "state": "shipped"}
    assert calls(trial) == [("lookup", False)]
