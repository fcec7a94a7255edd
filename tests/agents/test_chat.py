"""What the `openai` and `anthropic` agents send, and what their endpoints' errors mean."""

import pytest
from pydantic import ValidationError
from support.evaluating import anthropic_at, ending, openai_at, report_of, trial_of, trials_of
from support.servers import (
    Reply,
    Server,
    anthropic_stream,
    api_error,
    certificate,
    delta,
    events,
    openai_stream,
)

from fairgate.agents.chat import AnthropicAgent, OpenAIAgent
from fairgate.assertions.limits import MaxCost, MaxTokens, MaxTtft
from fairgate.assertions.tools import ToolsCalled, ToolsForbidden
from fairgate.evals.case import Case
from fairgate.llm.clients import Client
from fairgate.llm.models import OpenAI

pytestmark = pytest.mark.usefixtures("short_waits")

ASKED = {"role": "user", "content": "question"}
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOL = {"name": "find", "description": "Finds it.", "parameters": SCHEMA}
PARTS = [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]


def to_openai(case=None, tools=(), path="", **settings):
    with Server(openai_stream("hi")) as server:
        model = openai_at(server, base_url=server.url + path, **settings)
        environment = {"KEY": "sesame", "OPENAI_API_KEY": "the-providers-own"}
        trial = trial_of(OpenAIAgent(model, tools=tools), case=case, environment=environment)
    assert trial.output == "hi"
    return server.requests[0]


def to_anthropic(case=None, tools=(), path="", **settings):
    with Server(anthropic_stream("hi")) as server:
        model = anthropic_at(server, base_url=server.url + path, **settings)
        assert trial_of(AnthropicAgent(model, tools=tools), case=case).output == "hi"
    return server.requests[0]


def test_an_openai_request():
    request = to_openai(api_key="${KEY}", system="Be brief.", tools=[TOOL])
    assert request.headers["authorization"] == "Bearer sesame"
    assert request.json == {
        "model": "m",
        "stream": True,
        "stream_options": {"include_usage": True},
        "messages": [{"role": "system", "content": "Be brief."}, ASKED],
        "tools": [{"type": "function", "function": TOOL}],
    }


def test_an_anthropic_request():
    request = to_anthropic(api_key="sesame", system="Be brief.", tools=[TOOL])
    assert request.headers["x-api-key"] == "sesame"
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert request.json == {
        "model": "m",
        "stream": True,
        "max_tokens": 16384,
        "system": "Be brief.",
        "messages": [ASKED],
        "tools": [{"name": "find", "description": "Finds it.", "input_schema": SCHEMA}],
    }


@pytest.mark.parametrize(
    ("send", "given", "path"),
    [
        (to_openai, "/v1", "/v1/chat/completions"),
        (to_openai, "/v1/chat/completions/", "/v1/chat/completions"),
        (
            to_openai,
            "/deployments/d?api-version=1",
            "/deployments/d/chat/completions?api-version=1",
        ),
        (to_anthropic, "", "/v1/messages"),
        (to_anthropic, "/gateway/v1/", "/gateway/v1/messages"),
        (to_anthropic, "/v1/messages", "/v1/messages"),
    ],
)
def test_a_base_url_as_people_write_it(send, given, path):
    assert send(path=given).path == path


def test_request_adds_replaces_and_removes():
    given = {"headers": {"Anthropic-Version": "next"}, "top_k": 3, "max_tokens": 9, "stream": None}
    request = to_anthropic(request=given)
    assert request.headers.get_all("anthropic-version") == ["next"]
    assert request.json == {"model": "m", "top_k": 3, "max_tokens": 9, "messages": [ASKED]}
    assert "stream_options" not in to_openai(request={"stream": False}).json


def test_a_cases_options_are_parameters():
    case = Case("c", "question", options={"temperature": 1})
    assert to_openai(case, request={"temperature": 0}).json["temperature"] == 1


def test_bad_settings_are_refused_at_load():
    with pytest.raises(ValidationError, match="cannot set `messages`"):
        OpenAI(model="m", request={"messages": []})
    with pytest.raises(ValidationError, match="each tool should be"):
        OpenAIAgent({"model": "m"}, tools=[{"title": "find"}])


@pytest.mark.parametrize(
    ("input", "messages"),
    [
        (PARTS, [{"role": "user", "content": PARTS}]),
        ([ASKED, ASKED], [ASKED, ASKED]),
        ({"messages": [ASKED]}, [ASKED]),
        (ASKED, [ASKED]),
        ({"order": "é"}, [{"role": "user", "content": '{"order": "é"}'}]),
        ("{{x}} ${KEY}", [{"role": "user", "content": "{{x}} ${KEY}"}]),
    ],
)
def test_any_input_becomes_messages(input, messages):
    assert to_openai(Case("c", input)).json["messages"] == messages


def test_anthropic_takes_system_messages_at_the_top():
    case = Case("c", [{"role": "system", "content": "Two."}, ASKED])
    body = to_anthropic(case, system="One.").json
    assert (body["system"], body["messages"]) == ("One.\n\nTwo.", [ASKED])


def test_the_providers_key_goes_to_no_other_host():
    assert "authorization" not in to_openai().headers


def test_at_the_provider_its_usual_variable_is_needed(monkeypatch, tmp_path):
    tls, trusted = certificate(tmp_path)
    with Server(openai_stream("hi"), tls=tls) as server:
        monkeypatch.setattr(Client, "default_url", f"{server.url}/v1")
        agent, environment = OpenAIAgent({"model": "m"}), {"SSL_CERT_FILE": trusted}
        assert ending(trial_of(agent, environment=environment)) == "secret"
        trial_of(agent, environment=environment | {"OPENAI_API_KEY": "sesame"})
    assert [request.headers["authorization"] for request in server.requests] == ["Bearer sesame"]


def test_a_session_continues_its_history_and_no_other_case_sees_it():
    cases = [Case("a", "one", session="s"), Case("b", "two", session="s"), Case("c", "three")]
    with Server(openai_stream("<think>hm</think>hi")) as server:
        trials_of(OpenAIAgent(openai_at(server)), cases)
    sent = [[turn["content"] for turn in request.json["messages"]] for request in server.requests]
    assert sent == [["one"], ["one", "hi", "two"], ["three"]]


def test_tool_calls_tokens_and_the_first_token_reach_the_assertions():
    call = delta(tool_calls=[{"index": 0, "function": {"name": "find", "arguments": "{}"}}])
    with Server(openai_stream(call, usage=(10, 5))) as server:
        assertions = ToolsCalled(["find"]), MaxTtft(30), MaxTokens(15), MaxTokens(14)
        trial = trial_of(OpenAIAgent(openai_at(server)), *assertions)
    assert [ending(result) for result in trial.assertions[1:]] == ["pass", "pass", "pass", "fail"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (api_error(400, "Unsupported parameter"), "fail"),
        (api_error(422, "Unprocessable"), "fail"),
        (api_error(400, "You have reached your specified API usage limits."), "unavailable"),
        *((api_error(code, "no"), "unavailable") for code in (401, 403, 404, 408, 429, 500, 529)),
        (openai_stream("half", 3600), "timeout"),
    ],
)
def test_what_each_ending_means(reply, expected):
    with Server(reply) as server:
        seconds = 0.3 if expected == "timeout" else 30
        assert ending(trial_of(OpenAIAgent(openai_at(server)), timeout=seconds)) == expected


def test_a_refused_key_stops_the_run_and_is_not_shown():
    with Server(api_error(401, "Wrong key: sk-abcdefgh")) as server:
        report = report_of(OpenAIAgent(openai_at(server, api_key="sk-abcdefgh")), 100)
    assert report.counts.ungraded == 100
    assert "(credentials refused): Wrong key: [redacted]" in report.suites[0].cases[-1].message
    assert len(server.requests) < 10


FOUND = {"type": "function_call", "call_id": "1", "name": "find", "arguments": '{"id": "7"}'}
RESPONSE = events({"type": "response.completed", "response": {"output": [FOUND]}})
EARLIER = [
    ASKED,
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "0", "function": {"name": "find", "arguments": '{"id": "6"}'}}],
    },
    {"role": "tool", "tool_call_id": "0", "content": "none"},
]


def test_a_responses_request_takes_what_was_written_for_chat_completions():
    request = {
        "max_completion_tokens": 50,
        "reasoning_effort": "low",
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
        "tool_choice": {"type": "function", "function": {"name": "find"}},
    }
    with Server(RESPONSE) as server:
        model = openai_at(server, api="responses", system="Be brief.", request=request)
        trial = trial_of(OpenAIAgent(model, tools=[TOOL]), case=Case("c", PARTS, history=EARLIER))
    assert [(call.name, call.arguments) for call in trial.run.tool_calls] == [("find", {"id": "7"})]
    parts = [
        {"type": "input_text", "text": "What?"},
        {"type": "input_image", "image_url": "data:,"},
    ]
    assert server.requests[0].path == "/responses"
    assert server.requests[0].json == {
        "model": "m",
        "stream": True,
        "store": False,
        "max_output_tokens": 50,
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}},
        "tool_choice": {"type": "function", "name": "find"},
        "tools": [{"type": "function", "strict": False, **TOOL}],
        "input": [
            {"role": "system", "content": "Be brief."},
            ASKED,
            FOUND | {"call_id": "0", "arguments": '{"id": "6"}'},
            {"type": "function_call_output", "call_id": "0", "output": "none"},
            {"role": "user", "content": parts},
        ],
    }


def test_calls_in_a_cases_history_reach_both_other_apis():
    case = Case("c", "question", history=EARLIER)
    assert to_openai(case).json["messages"] == [*EARLIER, ASKED]
    assert [message["content"] for message in to_anthropic(case).json["messages"][1:3]] == [
        [{"type": "tool_use", "id": "0", "name": "find", "input": {"id": "6"}}],
        [{"type": "tool_result", "tool_use_id": "0", "content": "none"}],
    ]


@pytest.mark.parametrize(
    ("tools", "settings", "path"),
    [
        ([TOOL], {}, "/v1/responses"),
        ([], {}, "/v1/chat/completions"),
        ([TOOL], {"api": "chat"}, "/v1/chat/completions"),
        ([TOOL], {"request": {"seed": 1}}, "/v1/chat/completions"),
    ],
)
def test_at_openai_tools_go_to_the_responses_api(monkeypatch, tmp_path, tools, settings, path):
    tls, trusted = certificate(tmp_path)
    with Server(RESPONSE, tls=tls) as server:
        monkeypatch.setattr(Client, "default_url", f"{server.url}/v1")
        agent = OpenAIAgent({"model": "m", "api_key": "sesame", **settings}, tools=tools)
        trial_of(agent, environment={"SSL_CERT_FILE": trusted})
    assert server.requests[0].path == path


def test_thinking_that_uses_up_the_tokens_fails_with_the_stop_reason():
    thought = {"content": [{"type": "thinking", "thinking": "hm"}], "stop_reason": "max_tokens"}
    with Server(thought) as server:
        trial = trial_of(AnthropicAgent(anthropic_at(server)))
    assert trial.outcome == "fail"
    assert "`max_tokens`" in trial.assertions[0].feedback


CALLS_RM = delta(tool_calls=[{"index": 0, "function": {"name": "rm", "arguments": "{}"}}])


@pytest.mark.parametrize(
    "reply",
    [
        Reply(events(CALLS_RM), cut=True),
        openai_stream(CALLS_RM, {"error": {"code": 502}}),
        openai_stream(CALLS_RM, 3600),
    ],
)
def test_a_forbidden_call_counts_though_the_reply_never_ends(reply):
    with Server(reply) as server:
        trial = trial_of(OpenAIAgent(openai_at(server)), ToolsForbidden("rm"), timeout=1)
    assert trial.outcome == "fail"


def test_the_model_that_answered_is_noted_and_priced():
    usage = {"prompt_tokens": 10_000, "completion_tokens": 1000}
    reply = {"model": "gpt-4o-mini", "choices": [{"message": {"content": "a"}}], "usage": usage}
    with Server(reply) as server:
        trial = trial_of(OpenAIAgent(openai_at(server)), MaxCost(0.0022), MaxCost(0.002))
    assert [ending(result) for result in trial.assertions[1:]] == ["pass", "fail"]
    (call,) = trial.run.model_calls
    assert (call.model, call.usage.cost) == ("gpt-4o-mini", pytest.approx(0.0021))
