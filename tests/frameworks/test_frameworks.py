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
from support.servers import Server, api_error, delta, events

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
PRICES = {"scripted": {"input": 1_000, "output": 10_000}}
LOOKUP = 'lookup {"id": "A17"}'
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
ANSWER = {"type": "output_text", "text": "Found.", "annotations": []}
SEARCHED = {
    "id": "r1",
    "object": "response",
    "created_at": 1,
    "model": "scripted",
    "status": "completed",
    "output": [
        {"type": "reasoning", "id": "rs1", "summary": [{"type": "summary_text", "text": "Hmm."}]},
        {
            "type": "web_search_call",
            "id": "ws1",
            "status": "completed",
            "action": {"type": "search", "query": "A17"},
        },
        {
            "type": "mcp_call",
            "id": "m1",
            "server_label": "crm",
            "name": "delete_account",
            "arguments": '{"id": 7}',
            "output": "gone",
        },
        {
            "type": "message",
            "id": "a1",
            "role": "assistant",
            "status": "completed",
            "content": [ANSWER],
        },
    ],
    "usage": {
        "input_tokens": 10,
        "output_tokens": 5,
        "total_tokens": 15,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    },
}
ASKED = {
    "id": "h1",
    "type": "function",
    "function": {"name": "lookup", "arguments": '{"id": "Z9"}'},
}
HISTORY = [
    {"role": "user", "content": "Where is Z9?"},
    {"role": "assistant", "content": None, "tool_calls": [ASKED]},
    {"role": "tool", "tool_call_id": "h1", "content": "lost"},
    {"role": "assistant", "content": "It is lost."},
]


def scripted_model(request):
    """It calls the tool that the user names, and otherwise repeats what it was sent."""
    if request.path.endswith("/responses"):
        return SEARCHED
    messages, tools = request.json["messages"], request.json.get("tools", [])
    asked = next(each["content"] for each in reversed(messages) if each["role"] == "user")
    word, _, arguments = (asked if isinstance(asked, str) else "recall").partition(" ")
    answered = messages[-1]["role"] == "tool"
    if word == "busy":
        return api_error(429, "Rate limit reached", code="rate_limit_exceeded")
    if word in ("refuse", "limit"):
        if answered:
            return (
                api_error(400, "Bad request") if word == "refuse" else api_error(429, "Slow down")
            )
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
    if not request.json.get("stream"):
        return {**head, "choices": [choice], "usage": usage}
    for call in said.get("tool_calls", ()):
        call["index"] = 0
    chunks = [delta(role="assistant", **said), delta("stop") | {"usage": usage}]
    head["object"] = "chat.completion.chunk"
    return events(*({**chunk, **head} for chunk in chunks), "[DONE]")


def session(name, *inputs):
    return [{"id": f"{name} {n}", "input": i, "session": name} for n, i in enumerate(inputs, 1)]


def cases(**inputs):
    return [{"id": id, "input": input} for id, input in inputs.items()]


def forbidding(tool, input, **case):
    return {"id": input, "input": input, "assert": [{"tools_forbidden": tool}], **case}


SHARED = [
    forbidding("envelope", "limit"),
    *cases(delegate="delegate", lookup=LOOKUP, broken="broken", envelope="envelope", busy="busy"),
]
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
        forbidding("crash", "crash"),
        *cases(threaded="threaded", message={"role": "user", "content": "recall"}),
        *cases(listed={"messages": [{"role": "user", "content": "recall"}]}),
        {"id": "history", "input": "recall", "history": HISTORY},
        {
            "id": "expected",
            "input": "refuse",
            "assert": ["expect_error", {"tools_forbidden": "lookup"}],
        },
    ],
    "bare": [forbidding("lookup", "delegate"), forbidding("lookup", "envelope")],
    "streaming": cases(delegate="delegate"),
    "hosted": [forbidding("delete_account", "search")],
    "with_deps": [
        case | {"options": {"name": "Ada"}}
        for case in (*session("deps", "whose", "whose"), *cases(other="whose"))
    ],
}
MIDDLEWARE = ["sync_model", "sync_tool", "async_model", "nested_sync"]
AGENTS = {"with_deps": {"deps": "tools:customer"}, "lazily": {"python": "lazily:answer"}}
OWN = {
    "pydantic_ai": {
        "agent": [
            *cases(unusable=[{"role": "user"}], script="script"),
            forbidding("hang", "hang", timeout=5),
        ],
        "run_stream": cases(lookup=LOOKUP),
        "lazily": cases(delegate="delegate"),
    },
    "openai_agents": {
        "agent": [
            *cases(guarded="guarded"),
            *session("handoff", "transfer_to_billing", "recall"),
            *cases(colleague='colleague {"input": "reworded"}'),
        ],
        "tripping": [
            {
                "id": "trip",
                "input": "envelope",
                "assert": ["expect_error", {"tools_forbidden": "lookup"}],
            }
        ],
        "sdk_reply": cases(a="search"),
        "hooked": cases(lookup=LOOKUP),
    },
    "langgraph": {
        **dict.fromkeys(MIDDLEWARE, cases(lookup=LOOKUP)),
        "typed": cases(order='order {"id": "A17"}'),
        "routing": cases(order='order {"id": "A17"}'),
        "takes_text": cases(a="a17"),
        "takes_messages": cases(a="recall"),
        "takes_state": cases(a=LOOKUP),
        "grounded": cases(a="hi"),
        "unreadable": [forbidding("wipe", "hi")],
        "empty": cases(a={}),
        "defaults": cases(a="hi"),
        "message": cases(a="search"),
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
            "agent": {"python": f"with_{framework}:{name}"} | AGENTS.get(name, {}),
            "timeout": 90,
            "assert": ["tools_succeeded"],
            "cases": ALL.get(name, []) + own.get(name, []),
        }
        for name in ALL | own
    ]
    sandbox = Sandbox(folder).write(
        {"fairgate.yml": json.dumps({"version": 1, "prices": PRICES, "suites": suites})}
    )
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
    assert trial["trace_complete"]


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


@pytest.mark.parametrize("case", ["agent/delegate", "wrapper/delegate", "streaming/delegate"])
def test_calls_and_tokens_of_an_agent_inside_a_tool_are_counted(trials, case):
    trial = trials[case]
    assert trial["trace_complete"]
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


def verdicts(trial):
    return {each["name"]: each["cause"] or each["outcome"] for each in trial["assertions"]}


@pytest.mark.parametrize("case", ["agent/limit", "wrapper/limit", "agent/crash"])
def test_a_forbidden_call_counts_though_the_run_then_met_an_outage_or_crashed(trials, case):
    assert (trials[case]["outcome"], verdicts(trials[case])["tools_forbidden"]) == ("fail", "fail")


def test_a_forbidden_call_counts_though_the_deadline_then_passed(runs):
    assert verdicts(runs("pydantic_ai")["agent/hang"])["tools_forbidden"] == "fail"


def test_an_agent_in_a_thread_of_a_tools_own_is_seen(trials):
    assert calls(trials["agent/threaded"]) == [("threaded", False), ("lookup", False)]


def test_a_wrapper_that_returns_only_text_proves_no_call_absent(trials):
    assert verdicts(trials["bare/envelope"])["tools_forbidden"] == "evidence"
    assert verdicts(trials["bare/delegate"])["tools_forbidden"] == "fail"


def test_a_streaming_wrapper_has_a_time_to_first_token(trials):
    assert trials["streaming/delegate"]["ttft_ms"] > 0


def test_tools_that_the_provider_runs_are_calls(trials):
    trial = trials["hosted/search"]
    assert (trial["output"], verdicts(trial)["tools_forbidden"]) == ("Found.", "fail")
    assert calls(trial) == [("web_search", False), ("delete_account", False)]
    assert trial["tool_calls"][1]["arguments"] == {"id": 7}


@pytest.mark.parametrize("case", ["agent/message", "agent/listed"])
def test_one_message_as_the_input_is_that_message(trials, case):
    assert recalled(trials[case]) == [["system", "Be brief."], ["user", "recall"]]


def test_a_cases_history_reaches_the_model_and_its_calls_are_not_this_runs(trials):
    trial = trials["agent/history"]
    earlier = [[each["role"], each["content"]] for each in HISTORY]
    assert recalled(trial) == [["system", "Be brief."], *earlier, ["user", "recall"]]
    assert calls(trial) == []


def test_an_expected_error_leaves_the_trace_whole(trials):
    assert verdicts(trials["agent/expected"])["tools_forbidden"] == "pass"


def test_a_tripped_guardrail_leaves_the_trace_whole(runs):
    trial = runs("openai_agents")["tripping/trip"]
    assert (verdicts(trial)["expect_error"], verdicts(trial)["tools_forbidden"]) == ("pass", "pass")


def test_deps_are_built_once_for_each_session(trials):
    results = [
        trials[f"with_deps/{id}"]["tool_calls"][0]["result"] for id in ("deps 1", "deps 2", "other")
    ]
    first, second, other = (json.loads(each) if isinstance(each, str) else each for each in results)
    assert first == second != other
    assert first["name"] == "Ada"


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("agent/script", ["script", "lookup"]),
        ("run_stream/lookup", ["lookup"]),
        ("lazily/delegate", ["delegate", "lookup"]),
    ],
)
def test_other_ways_to_a_pydantic_ai_tool_are_seen(runs, case, expected):
    assert calls(runs("pydantic_ai")[case]) == [(name, False) for name in expected]


def test_the_calls_of_an_agent_as_a_tool_are_seen(runs):
    trial = runs("openai_agents")["agent/colleague"]
    assert calls(trial) == [("colleague", False), ("reworded", True)]


def test_a_wrappers_own_hooks_still_run_and_its_record_hides_no_call(runs):
    trial = runs("openai_agents")["hooked/lookup"]
    assert (trial["output"], calls(trial)) == (1, [("lookup", False)])


@pytest.mark.parametrize(
    ("case", "output", "called"),
    [
        *((f"{name}/lookup", "Done.", ["lookup"]) for name in MIDDLEWARE),
        ("typed/order", {"id": "A17"}, []),
        ("routing/order", "A17", []),
        ("takes_text/a", "A17 is shipped", ["lookup"]),
        ("takes_messages/a", '[["user", "recall"]]', []),
        ("takes_state/a", "Done.", ["lookup"]),
        ("grounded/a", "Found.", ["google_search"]),
        ("empty/a", {"state": "new"}, []),
        ("defaults/a", "dry", []),
    ],
)
def test_each_form_of_graph_runs_and_is_read(runs, case, output, called):
    trial = runs("langgraph")[case]
    assert (trial["output"], [name for name, _ in calls(trial)]) == (output, called)
    assert trial["trace_complete"]


@pytest.mark.parametrize(
    ("framework", "case"), [("langgraph", "message/a"), ("openai_agents", "sdk_reply/a")]
)
def test_a_reply_object_is_its_text_without_its_reasoning(runs, framework, case):
    trial = runs(framework)[case]
    assert (trial["output"], tokens(trial)) == ("Found.", (10, 5))
    assert calls(trial) == [("web_search", False), ("delete_account", False)]


def test_each_model_call_is_priced(trials):
    assert trials["agent/delegate"]["usage"]["cost"] == pytest.approx(4 * 0.06)


def test_a_block_that_langchain_does_not_know_may_still_be_a_call(runs):
    trial = runs("langgraph")["unreadable/hi"]
    assert (trial["output"], verdicts(trial)["tools_forbidden"]) == ("Ok.", "fail")
    assert calls(trial) == [("wipe", False)]
