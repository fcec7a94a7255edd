"""The readers of the four model APIs."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgate.model.run import Usage
from fairgate.traces.apis import api_for, read_reply

CHAT, RESPONSES, ANTHROPIC = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI = "/v1beta/models/m:streamGenerateContent?alt=sse"


def whole(path, body):
    return read_reply(api_for(path), [(5, json.dumps(body).encode())], "application/json")


def streamed(path, *events):
    """Each event comes 10 ms after the one before."""
    chunks = [(10 * at, f"data: {json.dumps(e)}\n\n".encode()) for at, e in enumerate(events, 1)]
    return read_reply(api_for(path), chunks, "text/event-stream; charset=utf-8")


def calls(found):
    return [(call.name, call.arguments) for call in found.calls]


def gemini(*parts, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **candidate}]}


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/openai/deployments/d/chat/completions?api-version=1", "chat"),
        ("/v1beta/openai/chat/completions/", "chat"),
        ("responses", "responses"),
        ("/messages?beta=true", "anthropic"),
        ("/v1/projects/p/publishers/anthropic/models/claude:streamRawPredict", "anthropic"),
        ("/v1/models/m:generateContent", "gemini"),
        (GEMINI, "gemini"),
        ("/v1/messages/count_tokens", None),
        ("/v1/threads/t/messages", None),
        ("/v1/responses/resp_1", None),
        ("/v1/embeddings", None),
    ],
)
def test_the_path_names_the_api(path, name):
    assert getattr(api_for(path), "name", None) == name


def test_a_responses_stream():
    call = {"type": "function_call", "call_id": "1", "name": "find", "arguments": ""}
    events = [
        {"type": "response.created", "response": {"model": "m-1"}},
        {"type": "response.reasoning_summary_text.delta", "delta": "hm"},
        {"type": "response.output_text.delta", "delta": "Wait."},
        {"type": "response.output_item.added", "output_index": 2, "item": call},
        {"type": "response.function_call_arguments.delta", "output_index": 2, "delta": '{"a":1}'},
    ]
    broken = streamed(RESPONSES, *events)
    assert (broken.finished, calls(broken)) == (False, [("find", {"a": 1})])
    usage = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}}
    reply = streamed(
        RESPONSES, *events, {"type": "response.completed", "response": {"usage": usage}}
    )
    assert (reply.text, reply.reasoning, reply.model, reply.ttft_ms) == ("Wait.", "hm", "m-1", 30)
    assert (reply.finished, reply.unread, calls(reply)) == (True, False, [("find", {"a": 1})])
    assert reply.usage == Usage(9, 2, cache_read_tokens=4)


def test_a_gemini_stream_as_events_or_as_one_list():
    usage = {"promptTokenCount": 9, "candidatesTokenCount": 2, "thoughtsTokenCount": 30}
    events = [
        gemini({"text": "hm", "thought": True}) | {"modelVersion": "g-1"},
        gemini({"text": "Wait."}, {"functionCall": {"name": "find", "args": {"a": 1}}}),
        gemini({"functionCall": {"name": "ls"}}, finishReason="STOP") | {"usageMetadata": usage},
    ]
    for reply in (streamed(GEMINI, *events), whole(GEMINI, events)):
        assert (reply.text, reply.reasoning, reply.model) == ("Wait.", "hm", "g-1")
        assert calls(reply) == [("find", {"a": 1}), ("ls", {})]
        assert (reply.usage, reply.finished, reply.unread) == (Usage(9, 32), True, False)
    assert not streamed(GEMINI, *events[:2]).finished


SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "u"}]}
CODE = [{"executableCode": {"code": "1"}}, {"codeExecutionResult": {"outcome": "OUTCOME_OK"}}]


@pytest.mark.parametrize(
    ("path", "body", "call"),
    [
        (ANTHROPIC, {"content": [SEARCH, FOUND]}, ("web_search", {"query": "q"})),
        (
            RESPONSES,
            {"output": [{"type": "web_search_call", "status": "completed", "action": {"q": 1}}]},
            ("web_search", {"q": 1}),
        ),
        (
            RESPONSES,
            {"output": [{"type": "mcp_call", "name": "rm", "arguments": "{}", "output": "ok"}]},
            ("rm", {}),
        ),
        (GEMINI, gemini(*CODE), ("code_execution", {"code": "1"})),
        (
            GEMINI,
            gemini(groundingMetadata={"webSearchQueries": ["q"]}),
            ("google_search", {"queries": ["q"]}),
        ),
        *(
            (GEMINI, gemini(groundingMetadata=grounding), call)
            for grounding, call in [
                ({"imageSearchQueries": ["q"]}, ("google_search", {"queries": ["q"]})),
                ({"retrieval_queries": ["q"]}, ("file_search", {"queries": ["q"]})),
                ({"groundingChunks": [{"retrievedContext": {"text": "t"}}]}, ("file_search", {})),
                ({"groundingChunks": [{"maps": {"uri": "u"}, "web": None}]}, ("google_maps", {})),
            ]
        ),
        (
            CHAT,
            {"choices": [{"message": {"content": "a", "annotations": [{"type": "url_citation"}]}}]},
            ("web_search", {}),
        ),
        (
            RESPONSES,
            {"output": [{"type": "program", "call_id": "c", "code": "1"}]},
            ("program", {"code": "1"}),
        ),
    ],
)
def test_a_tool_that_the_provider_ran_is_a_call_that_waits_for_nothing(path, body, call):
    reply = whole(path, body)
    assert (calls(reply), reply.calls[0].pending, reply.unread) == ([call], False, False)


RM = {"tool_calls": [{"function": {"name": "rm", "arguments": "{}"}}]}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"choices": [{"message": {"content": "a"}}, {"message": RM}]}),
        (CHAT, {"choices": [{"message": {"executed_tools": [{"type": "search"}]}}]}),
        (CHAT, {"choices": [{"message": {"tool_calls": [{"function": {"arguments": "{}"}}]}}]}),
        (CHAT, "<html>"),
        (RESPONSES, {"status": "queued", "output": []}),
        (ANTHROPIC, {"content": [{"type": "tool_execution", "target": "rm"}]}),
        (GEMINI, gemini({"toolCall": {"toolType": "MAPS"}})),
        (GEMINI, gemini(groundingMetadata={"groundingChunks": [{"shop": {"uri": "u"}}]})),
    ],
)
def test_what_may_be_a_call_and_is_not_read_is_said_to_be_unread(path, body):
    assert whole(path, body).unread


def test_a_byte_order_mark_hides_no_event():
    event = json.dumps({"choices": [{"delta": RM}]})
    chunks = [(1, f"\ufeffdata: {event}\n\ndata: [DONE]\n\n".encode())]
    assert calls(read_reply(api_for(CHAT), chunks, "text/event-stream")) == [("rm", {})]


ERROR = {"code": "server_error", "message": "boom"}


@pytest.mark.parametrize(
    "reply",
    [
        streamed(CHAT, {"choices": [{"delta": {"content": "a"}}]}, {"error": ERROR}),
        streamed(RESPONSES, {"type": "response.failed", "response": {"error": ERROR}}),
        streamed(RESPONSES, {"type": "error", **ERROR}),
        whole(RESPONSES, {"status": "failed", "error": ERROR, "output": []}),
        streamed(ANTHROPIC, {"type": "error", "error": ERROR}),
        streamed(GEMINI, gemini({"text": "a"}), {"error": ERROR}),
    ],
)
def test_an_error_inside_a_200(reply):
    assert "boom" in reply.error


def test_a_request_may_hold_results_without_their_calls():
    body = {"input": [{"type": "function_call_output", "call_id": "7", "output": "done"}]}
    request = api_for(RESPONSES).read_request(body)
    assert (request.calls, [(r.id, r.result) for r in request.results]) == ([], [("7", "done")])
    assert not api_for(RESPONSES).read_request({"input": "hello"}).unread


_keys = ["choices", "message", "delta", "content", "tool_calls", "function", "type", "output"]
_keys += ["candidates", "parts", "functionCall", "name", "index", "response", "item", "usage"]
_types = ["text", "tool_use", "function_call", "message", "response.completed", "message_start"]
_junk = st.recursive(
    st.sampled_from([None, 0, 1, True, "", *_types]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_keys), inner, max_size=4)
    ),
    max_leaves=8,
)


@given(st.sampled_from([CHAT, RESPONSES, ANTHROPIC, GEMINI]), _junk)
def test_no_body_makes_a_reader_raise(path, body):
    api = api_for(path)
    request = api.read_request({api.messages_key: body})
    for found in (whole(path, body), streamed(path, body), request):
        assert all(isinstance(call.name, str) and call.name for call in found.calls)


@pytest.mark.parametrize("size", [2**20, 13])
def test_recorded_runs(shared_data, size):
    listed = json.loads((shared_data / "recordings.json").read_text())
    runs = [entry for entry in listed if entry.get("kind") == "cassette"]
    assert runs
    for entry in runs:
        replies = []
        for exchange in json.loads((shared_data / entry["file"]).read_text()):
            api, response = api_for(exchange["request"]["url"]), exchange["response"]
            body = response["body"].encode()
            chunks = [(at, body[at : at + size]) for at in range(0, len(body), size)]
            replies.append(read_reply(api, chunks, response["content_type"]))
        expected = [(call["name"], call["arguments"]) for call in entry["tool_calls"]]
        assert [call for reply in replies for call in calls(reply)] == expected
        assert [len(reply.calls) for reply in replies] == entry["tool_calls_per_reply"]
        assert all(r.finished and r.model and r.usage.tokens and not r.unread for r in replies)
        assert replies[-1].text
        last = api.read_request(exchange["request"]["body"])
        assert (calls(last), last.results, last.unread) == (expected, [], False)
        assert all(call.result is not None for call in last.calls)
