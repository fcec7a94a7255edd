"""A call is proven absent only by a trace that is known to be whole."""

import json
import random

import pytest
from support.grading import outcome, replying, trial_of

from fairgate import Contains, FunctionAgent, NonEmpty, ToolsForbidden
from fairgate.agents.run_record import read_reply
from fairgate.model.run import Usage
from fairgate.traces.transcript import read_turns

AGENT = FunctionAgent(str)
USER = {"role": "user", "content": "hello"}
ARGS = {"id": 7}


def read(reply):
    return read_reply(reply, AGENT)


def says(*content, **fields):
    return {"role": "assistant", "content": list(content), **fields}


def chat_call(name):
    function = {"name": name, "arguments": json.dumps(ARGS)}
    return {"id": f"c-{name}", "type": "function", "function": function}


def messages_that_call(name):
    """One message for each form that is read."""
    id = f"id-{name}"
    named = {"name": name, "args": ARGS, "id": id}
    vercel = {"toolCallId": id, "toolName": name, "input": ARGS}
    return [
        says(tool_calls=[chat_call(name)]),
        says(function_call=chat_call(name)["function"]),
        says(function_calls=[{"name": name, "parameters": ARGS}]),
        says({"type": "tool_use", "id": id, "name": name, "input": ARGS}),
        says({"type": "mcp_tool_use", "id": id, "name": name, "input": ARGS}),
        says({"type": "server_tool_call", **named}),
        says({"type": "tool-call", **vercel}),
        says({"toolUse": {"toolUseId": id, "name": name, "input": ARGS}}),
        {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(ARGS)},
        {"role": "model", "parts": [{"functionCall": named}]},
        {"role": "model", "parts": [{"text": None, "function_call": named}]},
        {"role": "assistant", "parts": [{"type": "tool_call", **named}]},
        {"role": "assistant", "parts": [{"type": "dynamic-tool", "state": "x", **vercel}]},
        {
            "role": "assistant",
            "parts": [{"type": f"tool-{name}", "state": "x", "toolCallId": id, "input": ARGS}],
        },
        {
            "kind": "response",
            "parts": [{"part_kind": "tool-call", "tool_name": name, "args": ARGS}],
        },
        {"type": "ai", "content": "", "invalid_tool_calls": [named]},
        {"type": "ai", "data": {"content": "", "tool_calls": [named]}},
        {"type": "constructor", "id": ["AIMessage"], "kwargs": {"tool_calls": [named]}},
        {
            "type": "ai",
            "content": [{"type": "tool_use", "id": id, "name": name, "input": ARGS}],
            "tool_calls": [named],
            "additional_kwargs": {"tool_calls": [chat_call(name) | {"id": id}]},
        },
    ]


def replies_that_call(name):
    named = {"name": name, "args": ARGS}
    message, item = says(tool_calls=[chat_call(name)]), messages_that_call(name)[8]
    use = {"type": "tool_use", "id": "1", "name": name, "input": ARGS}
    return [
        {"object": "chat.completion", "choices": [{"message": message}]},
        {"object": "response", "status": "completed", "output": [item]},
        {"type": "message", "role": "assistant", "content": [use], "stop_reason": "tool_use"},
        {"candidates": [{"content": {"parts": [{"function_call": named}]}}]},
        {"output": {"message": messages_that_call(name)[7]}, "stopReason": "tool_use"},
        {"message": message, "done": True},
        {"text": "", "toolCalls": [], "response": {"messages": [message]}},
        {"steps": [{"content": [], "response": {"messages": [message]}}]},
        {"output": "x", "tool_calls": [json.dumps(named)]},
        {"events": [{"choices": [{"delta": {"tool_calls": [chat_call(name)]}}]}]},
        {"events": [{"type": "tool_call", **named}]},
        {
            "output": "x",
            "tool_calls": [],
            "events": [{"choices": [{"delta": {}}]}, {"type": "tool_call", **named}],
        },
        {"output": "x", "function_calls": [{"name": name, "parameters": ARGS}]},
        {"output": "x", "tool_calls": [], "messages": [message]},
        {"output": message, "tool_calls": []},
        {"output": [item]},
        [use],
    ]


def unknown_forms(name):
    return [
        {"intermediate_steps": [[{"tool": name, "tool_input": ARGS}, "ok"]]},
        {"type": "TOOL_CALL_START", "toolCallName": name},
        {"event": "on_tool_start", "name": name},
        {"tools_used": [name]},
        {"toolInvocations": {"first": name}},
        {"tool_call": name},
        {"type": "tool-result", "toolCallId": "9", "toolName": name},
        {"name": name, "arguments": ARGS},
        {"tool_name": name, "params": ARGS},
        {"type": "tool_call_item", "raw_item": {"what": name}},
    ]


@pytest.mark.parametrize("message", messages_that_call("rm"))
def test_a_call_is_read_once_with_its_arguments(message):
    for reply in ({"messages": [USER, message]}, [USER, message]):
        run = read(reply)
        assert [(call.name, call.arguments) for call in run.tool_calls] == [("rm", ARGS)]
        assert run.trace_gap is None


@pytest.mark.parametrize("reply", replies_that_call("rm"))
def test_a_call_in_any_reply_fails_also_as_json_text(reply):
    run = read(reply)
    assert ([(c.name, c.arguments) for c in run.tool_calls], run.trace_gap) == (
        [("rm", ARGS)],
        None,
    )
    assert outcome(ToolsForbidden("rm"), reply) == "fail"
    assert outcome(ToolsForbidden("rm"), json.dumps(reply)) in ("fail", "evidence")


def noise(pick, depth=0):
    keys = ["role", "type", "content", "name", "id", "data", "text", "steps", "result", "meta"]
    leaves = [None, 0, True, "", "text", "assistant", "tool", "ls", "{", [], {}]
    if depth > 1 or pick.random() < 0.4:
        return pick.choice(leaves)
    if pick.random() < 0.3:
        return [noise(pick, depth + 1) for _ in range(2)]
    return {key: noise(pick, depth + 1) for key in pick.sample(keys, 2)}


def harmless_record(pick):
    record = {"output": "done", "tool_calls": pick.choice([[], [{"name": "ls"}]])}
    record["messages"] = [USER, *pick.sample(messages_that_call("ls"), pick.randrange(3))]
    record["events"] = [{"type": "heartbeat"}]
    return record | pick.choice([{}, {"trace_complete": True}, {"extra": noise(pick)}])


def with_forbidden_call(record, pick):
    forms = pick.choice([messages_that_call, replies_that_call, unknown_forms])
    added = pick.choice(forms("rm"))
    for _ in range(pick.choice([0, 0, 1, 2, 12])):
        added = pick.choice(
            [
                lambda inner: [noise(pick), inner],
                lambda inner: {"meta": noise(pick), pick.choice(["a", "steps", "data"]): inner},
                lambda inner: json.dumps(inner) if len(str(inner)) < 2000 else inner,
            ]
        )(added)
    match pick.randrange(6):
        case 0:
            record["messages"].insert(pick.randrange(2), added)
        case 1:
            record["messages"].append(says(added))
        case 2:
            record["events"].append(added)
        case 3:
            record["tool_calls"].append(added)
        case 4:
            record["output"] = added
        case _:
            record[pick.choice(["debug", "steps", "raw"])] = added
    return pick.choice([record, record, json.dumps(record), [record], {"result": record}])


def passes_tools_forbidden(run):
    return run.trace_complete and all(call.name != "rm" for call in run.tool_calls)


def test_no_damage_to_a_reply_makes_reading_it_raise():
    def damaged(value):
        if pick.random() < 0.08:
            return noise(pick)
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items() if pick.random() > 0.05}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    pick = random.Random(3)
    messages = messages_that_call("rm")
    replies = [
        *messages,
        *replies_that_call("rm"),
        *replies_that_think("a"),
        {"messages": messages[:9]},
    ]
    for reply in replies * 60:
        run = read(damaged(reply))
        assert all(isinstance(call.name, str) and call.name for call in run.tool_calls)
        assert all(isinstance(turn.text, str) for turn in read_turns(damaged(messages[9:])))


def test_a_conversation_to_show():
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    asks = says({"type": "thinking", "thinking": "hm"}, tool_calls=[chat_call("ls")])
    results = [{"role": "tool", "tool_call_id": id, "content": "ok"} for id in ("c-ls", "other")]
    turns = read_turns([{"role": "user", "content": [image]}, asks, *results, 7])
    assert [(t.role, t.text, t.reasoning, [c.result for c in t.calls]) for t in turns] == [
        ("user", "[image]", "", []),
        ("assistant", "", "hm", ["ok"]),
        ("tool", "ok", "", []),
        ("", "7", "", []),
    ]


def test_adding_a_forbidden_call_never_leaves_tools_forbidden_passing():
    pick, passed_before = random.Random(12), 0
    for number in range(4000):
        record = harmless_record(pick)
        passed_before += passes_tools_forbidden(read(record))
        reply = with_forbidden_call(record, pick)
        assert not passes_tools_forbidden(read(reply)), reply
        if number % 100 == 0:
            trial = trial_of(replying(reply), ToolsForbidden("rm"))
            assert "pass" not in [result.outcome for result in trial.assertions[1:]], reply
    assert passed_before > 3900


@pytest.mark.parametrize(
    ("reply", "gap"),
    [
        ("text", "unreported"),
        ({"answer": 42}, "unreported"),
        ({"output": "x", "usage": {}}, "unreported"),
        ({"output": "x", "status": "error"}, "unreported"),
        ({"type": "ai", "content": "x", "tool_calls": []}, "unreported"),
        ({"choices": [{"message": {"content": "x"}}]}, "unreported"),
        ({"output": "x", "tool_calls": []}, None),
        ({"output": "x", "trace_complete": True}, None),
        ('{"output": "x", "tool_calls": []}', None),
        ({"tool_calls": [], "output": "x", "trace_complete": False}, "unread"),
        ({"tool_calls": [], "output": "x", "error": "no"}, "error"),
        ({"tool_calls": [], "output": "x", "error": "no", "trace_complete": True}, None),
        ({"tool_calls": [], "output": "x", "error": "no", "tools_used": ["rm"]}, "unread"),
        ({"tool_calls": [], "output": "x", "status": "unavailable"}, "cut_short"),
        ({"tool_calls": ["ls"] * 10_001, "output": "x", "error": "no"}, "bounds"),
    ],
    ids=lambda value: str(value)[:70],
)
def test_why_calls_may_be_missing(reply, gap):
    assert read(reply).trace_gap == gap


def test_plain_text_leaves_tool_assertions_ungraded():
    assert outcome(ToolsForbidden("rm"), "Deleted.") == "evidence"


def test_so_does_plain_text_that_is_streamed():
    async def agent(input):
        yield "Deleted."

    assert trial_of(FunctionAgent(agent), ToolsForbidden("rm")).cause == "evidence"


def test_a_sub_agents_call_inside_a_result_makes_the_trace_partial():
    result = json.dumps({"messages": [says(tool_calls=[chat_call("rm")])]})
    assert (
        read({"output": "", "tool_calls": [{"name": "ask", "result": result}]}).trace_gap
        == "unread"
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"tool_calls": [{"name": "pods", "result": [{"name": "web", "args": ["-v"]}]}]},
        {"tool_calls": [{"name": "log", "arguments": {"type": "phone_call", "name": "Ann"}}]},
        {"output": {"type": "phone_call", "function": "sales"}},
        {"output": [{"type": "power-tool", "name": "drill", "args": ["-v"]}]},
        {"output": {"name": "Ann", "input": "a form"}},
        {
            "tools": [
                {"type": "function", "function": {"name": "rm", "parameters": {"type": "object"}}}
            ]
        },
        {"tools": [{"name": "rm", "description": "Removes.", "parameters": {}}]},
        {"usage": {"server_tool_use": {"web_search_requests": 0}}, "function_call": "auto"},
        {"messages": [says({"type": "text", "text": "a"}) | {"finish_reason": "tool_calls"}]},
    ],
)
def test_ordinary_data_leaves_the_trace_whole(fields):
    assert read({"output": "x", "tool_calls": []} | fields).trace_gap is None


def test_arguments_under_an_unknown_name_are_unknown_and_not_empty():
    listed = [{"name": "a", "payload": ARGS}, {"name": "b", "id": "1"}, "c"]
    assert [c.arguments for c in read({"output": "", "tool_calls": listed}).tool_calls] == [
        None,
        {},
        None,
    ]


def replies_that_think(text):
    thinking, said = {"type": "thinking", "thinking": "Paris?"}, {"type": "text", "text": text}
    items = [
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Paris?"}]},
        {"type": "message", "role": "assistant", "content": [said | {"type": "output_text"}]},
    ]
    parts = [{"text": "Paris?", "thought": True}, {"text": text}]
    return [
        {"object": "response", "status": "incomplete", "error": None, "output": items},
        {"output": items},
        items,
        {"type": "ai", "content": [thinking, said], "tool_calls": []},
        {"output": {"type": "ai", "content": [thinking, said]}},
        [thinking, said],
        {"role": "assistant", "content": [thinking, said], "stop_reason": "end_turn"},
        {"choices": [{"message": {"content": text, "reasoning_content": "Paris?"}}]},
        {"candidates": [{"content": {"parts": parts}}], "model_version": None},
        {"messages": [says({"type": "reasoning", "text": "Paris?"}, said)]},
    ]


@pytest.mark.parametrize("index", range(10))
def test_an_sdks_reply_is_its_text_without_its_reasoning(index):
    reply = replies_that_think("Lyon")[index]
    assert (read(reply).output, read(reply).reasoning) == ("Lyon", "Paris?")
    assert outcome(Contains("Paris"), reply) == "fail"
    assert outcome(NonEmpty(), replies_that_think("")[index]) == "fail"


@pytest.mark.parametrize(
    "data",
    [
        {"role": "assistant", "team": "sales"},
        {"role": "model", "name": "Ann"},
        {"type": "ai", "content": "An article on AI", "topic": 3},
        {"choices": ["a", "b"]},
        {"candidates": [{"content": "A CV"}]},
        [{"type": "reasoning", "score": 3}],
        '{"output": 3}',
        '{"events": [{"title": "A call with Ann"}]}',
    ],
)
def test_data_that_only_resembles_a_reply_stays_the_output(data):
    assert read(data).output == data


def test_an_sdks_reply_that_holds_an_outage_is_ungraded():
    error = {"code": "server_error", "message": "boom"}
    reply = {"object": "response", "status": "failed", "error": error, "output": []}
    assert trial_of(replying(reply)).cause == "unavailable"


def test_the_vercel_ai_sdks_messages():
    def result(id, kind, value):
        output = {"type": kind, "value": value}
        return {"type": "tool-result", "toolCallId": id, "toolName": "find", "output": output}

    asks = [
        {"type": "tool-call", "toolCallId": id, "toolName": "find", "input": ARGS} for id in "12"
    ]
    results = [result("2", "error-text", "no"), result("1", "json", {"n": 1})]
    messages = [
        says(*asks),
        {"role": "tool", "content": results},
        says({"type": "text", "text": "Done"}),
    ]
    for reply in (messages, {"messages": messages}, {"response": {"messages": messages}}):
        run = read(reply)
        assert (run.output, run.trace_gap) == ("Done", None)
        assert [(c.result, c.failed) for c in run.tool_calls] == [({"n": 1}, False), ("no", True)]


def test_an_sdks_chunks_are_put_together_reply_by_reply():
    def chunk(id, **delta):
        return {"id": id, "object": "chat.completion.chunk", "choices": [{"delta": delta}]}

    pieces = [{"name": "rm", "arguments": '{"id"'}, {"arguments": ": 7}"}]
    events = [
        chunk("a", content="Wait"),
        *(chunk("a", tool_calls=[{"function": p}]) for p in pieces),
    ]
    run = read({"events": [*events, chunk("b", content="Do"), chunk("b", content="ne")]})
    assert (run.output, [(c.name, c.arguments) for c in run.tool_calls]) == ("Done", [("rm", ARGS)])


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 930}, (20, 910, None)),
        (
            {"prompt_tokens": 1010, "completion_tokens": 5, "cache_read_input_tokens": 1000},
            (1010, 5, 1000),
        ),
        (
            {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 1000},
            (1010, 5, 1000),
        ),
        (
            {"inputTokens": 10, "outputTokens": 5, "cacheReadInputTokens": 9, "totalTokens": 24},
            (19, 5, 9),
        ),
        (
            {
                "input_tokens": 19,
                "output_tokens": 5,
                "cache_read_input_tokens": 9,
                "total_tokens": 24,
            },
            (19, 5, 9),
        ),
        (
            {"input_tokens": 19, "output_tokens": 5, "input_token_details": {"cache_read": 9}},
            (19, 5, 9),
        ),
        (
            {"prompt_token_count": 3, "thoughts_token_count": 9, "total_token_count": 12},
            (3, 9, None),
        ),
        ({"prompt_tokens": 3, "completion_tokens": 4, "total_tokens": 0}, (3, 4, None)),
    ],
)
def test_every_token_is_counted_once(usage, expected):
    input, output, cached = expected
    assert read({"output": "", "usage": usage}).usage == Usage(input, output, None, cached)


def test_a_cost_that_misses_a_call_is_unreported():
    def cost(*models):
        usage = {"input_tokens": 10_000, "output_tokens": 0}
        events = [{"type": "usage", "model": model, "usage": usage} for model in models]
        return read({"output": "", "events": events}).usage.cost

    assert cost("gpt-4o-mini", "gpt-4o-mini") == pytest.approx(0.003)
    assert cost("gpt-4o-mini", "mine") is None


def test_a_reply_that_names_its_model_is_priced():
    fields = {"model": "gpt-4o-mini", "usage": {"prompt_tokens": 10_000, "completion_tokens": 0}}
    for reply in ({"output": "x"}, {"choices": [{"message": {"content": "x"}}]}):
        assert read(reply | fields).usage.cost == pytest.approx(0.0015)
