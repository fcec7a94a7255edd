"""Reading each provider's streams and whole replies, sound or broken."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.evaluating import anthropic_at, ending, openai_at, trial_of
from support.servers import Pieces, Reply, Server, anthropic_stream, delta, events, openai_stream

from fairgate.agents.chat import AnthropicAgent, OpenAIAgent
from fairgate.assertions.text import Contains
from fairgate.traces.apis import ChatReader

DONE = "data: [DONE]\n\n"


def from_openai(reply, *assertions):
    with Server(reply) as server:
        return trial_of(OpenAIAgent(openai_at(server)), *assertions)


def from_anthropic(reply, *assertions):
    with Server(reply) as server:
        return trial_of(AnthropicAgent(anthropic_at(server)), *assertions)


def piece(arguments="", name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def block(index, **fields):
    return {"type": "content_block_start", "index": index, "content_block": fields}


def more(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


def calls(trial):
    return [(call.name, call.arguments) for call in trial.tool_calls]


@pytest.mark.parametrize(
    "reply",
    [
        openai_stream("Ly", "on"),
        events(delta(content="Lyon"), delta("stop")),
        events(delta(content="Lyon"), DONE),
        events({"choices": []}, ": keep-alive\n\n", delta("stop", content="Lyon"), DONE),
        events(f"data:{json.dumps(delta('stop', content='Lyon'))}\r\n\r\n"),
        openai_stream("Lyon", {"choices": [{"index": 1, "delta": {"content": "Paris"}}]}),
        openai_stream(delta(content=[{"type": "text", "text": "Lyon"}])),
        openai_stream(delta(refusal="Lyon")),
        {"choices": [{"message": {"content": "Lyon"}, "finish_reason": "stop"}]},
    ],
)
def test_the_dialects_of_compatible_servers(reply):
    assert from_openai(reply).output == "Lyon"


def test_a_character_split_between_chunks_and_unusual_line_ends_survive():
    text = "é\u2028界\x85"
    data = f"data: {json.dumps(delta('stop', content=text), ensure_ascii=False)}\n\n".encode()
    assert from_openai(Pieces(data[at : at + 1] for at in range(len(data)))).output == text


@pytest.mark.parametrize(
    ("read", "reply"),
    [
        (from_openai, openai_stream("<thi", "nk>Paris?</th", "ink>\nLyon")),
        (from_openai, openai_stream(delta(reasoning_content="Paris?"), "Lyon")),
        (from_openai, openai_stream(delta(reasoning="Paris?"), "Lyon")),
        (from_openai, {"choices": [{"message": {"content": "<think>Paris?</think>Lyon"}}]}),
        (from_openai, openai_stream("Paris?\n</th", "ink>\n\nLyon")),
        (from_anthropic, anthropic_stream(more(0, thinking="Paris?"), "Lyon")),
    ],
)
def test_reasoning_is_graded_only_on_request(read, reply):
    trial = read(reply, Contains("Paris"), Contains("Paris", actual="reasoning"))
    assert trial.output == "Lyon"
    assert [result.outcome for result in trial.assertions[1:]] == ["fail", "pass"]


def test_reasoning_that_never_ends_leaves_no_answer():
    assert from_openai(openai_stream("<think>Paris", finish="length")).output == ""


@pytest.mark.parametrize(
    "text", ["Use <think>x</think>", "Use\n<think>\n</think>\n.", "a </think> b"]
)
def test_a_think_tag_inside_an_answer_stays(text):
    assert from_openai(openai_stream(text)).output == text


@pytest.mark.parametrize(
    ("read", "reply"),
    [
        (from_openai, openai_stream(0.1, "a", "b")),
        (from_openai, openai_stream("<think>hm</think>", 0.1, "a", "b")),
        (from_openai, openai_stream(delta(reasoning="hm"), 0.1, piece("{}", "f"), "b")),
        (from_anthropic, anthropic_stream({"type": "ping"}, 0.1, "a", "b")),
    ],
)
def test_the_first_token_is_the_first_text_or_tool_call(read, reply):
    trial = read(reply)
    assert 100 <= trial.ttft_ms < trial.latency_ms


def test_later_tokens_do_not_move_the_first():
    reader = ChatReader()
    for now, text in [(10, ""), (20, "a"), (30, "b")]:
        reader.read_event("", json.dumps(delta(content=text)), now)
    assert reader.reply(40).ttft_ms == 20


def test_what_was_not_measured_or_reported_is_null():
    assert from_openai({"choices": [{"message": {"content": "a"}}]}).ttft_ms is None
    assert from_openai(openai_stream("a", usage=None)).usage is None
    assert from_openai(openai_stream("a", usage=(-1, "many"))).usage is None


def test_anthropic_counts_cached_input_and_the_last_output_total():
    stream = anthropic_stream("a", usage=(10, 7))
    counts = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 1}
    stream[:1] = events({"type": "message_start", "message": {"usage": counts}})
    usage = from_anthropic(stream).usage
    assert (usage.input_tokens, usage.output_tokens) == (100, 7)


@pytest.mark.parametrize(
    "pieces",
    [
        [piece('{"a"', "f", index=0), piece("{}", "g", index=1), piece(":1}", index=0)],
        [piece('{"a"', "f"), piece(":1}"), piece("{}", "g")],
        [piece('{"a":1}', "f", index=0, id="1"), piece("", "g", index=0, id="2")],
        [piece('{"a"', "f", id="1"), piece(":1}", "f", id="1"), piece(None, "g", id="2")],
        [piece({"a": 1}, "f", index=0), piece({}, "g", index=1)],
    ],
)
def test_tool_calls_are_put_together(pieces):
    assert calls(from_openai(openai_stream(*pieces))) == [("f", {"a": 1}), ("g", {})]


def test_arguments_that_are_not_json_are_kept_as_text():
    assert calls(from_openai(openai_stream(piece('{"a":', "f")))) == [("f", '{"a":')]


def test_anthropic_tool_calls_are_put_together():
    stream = anthropic_stream(
        block(1, type="tool_use", id="1", name="f", input={}),
        more(1, partial_json='{"a"'),
        more(1, partial_json=":1}"),
        {"type": "an_event_of_the_future"},
        block(2, type="tool_use", id="2", name="g", input={}),
    )
    assert calls(from_anthropic(stream)) == [("f", {"a": 1}), ("g", {})]


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


@pytest.mark.parametrize(
    ("read", "reply"),
    [
        (from_openai, openai_stream("Lyon", {"error": {"message": "upstream"}})),
        (from_openai, events(delta("stop", content="Lyon"), {"error": "late"}, DONE)),
        (from_openai, events(delta(content="Lyon"), "event: error\ndata: oops\n\n", DONE)),
        (from_openai, openai_stream("Lyon", {"object": "error", "message": "oops"})),
        (from_openai, openai_stream("Lyon", finish="error")),
        (from_openai, openai_stream("Lyon", {"choices": [{"error": {"code": 502}}]})),
        (from_openai, events(delta(content="Lyon"))),
        (from_openai, Reply(events(delta(content="Lyon")), cut=True)),
        (from_openai, events(delta(content="Lyon"), "data: {broken\n\n", DONE)),
        (from_openai, openai_stream("Lyon", delta(content=5))),
        (from_openai, openai_stream("Lyon", piece("{}"))),
        (from_openai, events(DONE)),
        (from_openai, {"error": {"message": "Lyon"}}),
        (from_openai, {"choices": []}),
        (from_openai, "<html>Lyon</html>"),
        (from_anthropic, anthropic_stream("Lyon", OVERLOADED)),
        (from_anthropic, Pieces(anthropic_stream("Lyon")[:-2])),
        (from_anthropic, openai_stream("Lyon")),
        (from_anthropic, OVERLOADED),
        (from_anthropic, {"content": "Lyon"}),
    ],
)
def test_a_200_that_holds_an_error_or_half_a_reply_is_never_graded(read, reply):
    trial = read(reply, Contains("Lyon"))
    assert (ending(trial), trial.output) == ("unavailable", None)


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "think>", "a", " ", "\n"])))
def test_how_a_stream_is_cut_changes_nothing(parts):
    def read(pieces):
        reader = ChatReader()
        for each in pieces:
            reader.read_event("", json.dumps(delta(content=each)), None)
        return reader.reply(0)

    assert read(parts) == read(["".join(parts)])
