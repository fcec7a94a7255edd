import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.grading import calling, outcome, replying, trial_of

from fairgate import CommandAgent, FunctionAgent, ToolsForbidden, TraceBounds
from fairgate.agents.run_record import read_reply
from fairgate.model.run import Usage


def read(reply, **settings):
    return read_reply(reply, FunctionAgent(str, **settings))


def asks(*calls, content=None):
    listed = [{"id": id, "function": {"name": name, "arguments": "{}"}} for id, name in calls]
    return {"role": "assistant", "content": content, "tool_calls": listed}


def answers(id, content, **fields):
    return {"role": "tool", "tool_call_id": id, "content": content, **fields}


def results(run):
    return [(call.name, call.result) for call in run.tool_calls]


USER = {"role": "user", "content": "hello"}


@pytest.mark.parametrize("reply", ["text", None, 3, [{"output": 1}], {"status": "error"}])
def test_any_other_value_is_the_output_itself(reply):
    run = read(reply)
    assert (run.output, run.status) == (reply, "completed")


@pytest.mark.parametrize(
    ("fields", "status", "error"),
    [
        ({}, "completed", None),
        ({"error": ""}, "completed", None),
        ({"error": {"message": "no stock"}}, "error", "no stock"),
        ({"status": "error"}, "error", "the agent reported an error"),
        ({"status": "stopped"}, "stopped", "the agent stopped early"),
    ],
)
def test_only_a_completed_run_passes_and_has_a_whole_trace(fields, status, error):
    run = read({"output": "x", "tool_calls": [], **fields})
    assert (run.status, run.error, run.trace_complete) == (status, error, not error)
    assert trial_of(replying({"output": "x", **fields})).outcome == ("fail" if error else "pass")


def test_unavailable_is_ungraded_but_its_calls_count():
    reply = calling("rm", status="unavailable", error="provider down")
    trial = trial_of(replying(reply), ToolsForbidden("ls"))
    assert (trial.outcome, trial.cause, trial.message) == (
        "ungraded",
        "unavailable",
        "provider down",
    )
    assert trial_of(replying(reply), ToolsForbidden("rm")).outcome == "fail"


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"status": "ok"}, "status"),
        ({"tool_calls": "search"}, "tool_calls"),
        ({"tool_calls": [{"arguments": {}}]}, "tool_calls[0].name"),
        ({"messages": [USER, {"role": "bot"}]}, "messages[1].role"),
        ({"events": [{"delta": "x"}]}, "events[0].type"),
        ({"usage": {"input_tokens": -1}}, "usage.input_tokens"),
        ({"usage": {"cost": True}}, "usage.cost"),
        ({"ttft_ms": float("nan")}, "ttft_ms"),
        ({"trace_complete": "no"}, "trace_complete"),
    ],
)
def test_a_malformed_record_is_an_error_that_names_the_field(fields, place):
    run = read({"output": "x", **fields})
    assert (run.status, run.trace_complete) == ("error", False)
    assert f"`{place}` should be" in run.error


@pytest.mark.parametrize(
    ("fields", "failed"),
    [
        ({"error": "no"}, True),
        ({"denied": True}, True),
        ({"ok": False}, True),
        ({"ok": True, "result": {"ok": False}}, True),
        ({"result": {"success": False}}, True),
        ({"result": {"isError": True}}, True),
        ({"result": ' {"is_error": true}'}, True),
        ({"result": [{"type": "text", "text": '{"error": "no"}'}]}, True),
        ({"result": {"error": None, "ok": True}}, False),
        ({"result": {"error": "", "ok": 0}}, False),
        ({"result": {"rows": {"error": "a log line"}}}, False),
        ({"result": "Error: not found"}, False),
        ({"result": {"exit_code": 1}}, False),
    ],
)
def test_failure_is_read_from_the_call_and_the_top_of_its_result(fields, failed):
    assert read(calling({"name": "a", **fields})).tool_calls[0].failed is failed


def test_openai_messages():
    call = {"id": "1", "function": {"name": "find", "arguments": '{"id": 7}'}}
    broken = {"id": "2", "function": {"name": "pay", "arguments": '{"sum": '}}
    messages = [USER, {"role": "assistant", "content": "Wait.", "tool_calls": [call, broken]}]
    messages += [answers("2", "b"), answers("1", "a"), {"role": "assistant", "content": "Done."}]
    run = read({"messages": messages})
    assert (run.output, results(run)) == ("Done.", [("find", "a"), ("pay", "b")])
    assert [call.arguments for call in run.tool_calls] == [{"id": 7}, '{"sum": ']


def test_anthropic_messages():
    use = {"type": "tool_use", "id": "1", "name": "find", "input": {"id": 7}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "no", "is_error": True}
    said = [{"type": "thinking", "thinking": "Paris?"}, {"type": "text", "text": "Lyon"}]
    turns = [("assistant", [use]), ("user", [result]), ("assistant", said)]
    run = read({"messages": [USER, *({"role": r, "content": c} for r, c in turns)]})
    assert (run.output, run.reasoning) == ("Lyon", "Paris?")
    assert [(call.arguments, call.failed) for call in run.tool_calls] == [({"id": 7}, True)]


def test_responses_items():
    items = [
        {"type": "web_search_call", "id": "ws", "status": "completed"},
        {"type": "function_call", "id": "fc", "call_id": "1", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "a"},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Done."}]},
    ]
    run = read({"messages": items})
    assert (run.output, results(run)) == ("Done.", [("web_search", None), ("find", "a")])
    assert not any(call.pending for call in run.tool_calls)


def test_thinking_in_a_message_is_not_the_output():
    run = read({"messages": [{"role": "assistant", "content": "<think>Paris?</think>Lyon"}]})
    assert (run.output, run.reasoning) == ("Lyon", "Paris?")


@pytest.mark.parametrize("last", [asks(("1", "a")), {"type": "function_call", "name": "a"}])
def test_an_earlier_turns_answer_is_not_the_output(last):
    messages = [USER, {"role": "assistant", "content": "Hi"}, USER, last]
    assert read({"messages": messages}).output == ""


def test_given_fields_come_before_the_messages():
    run = read(calling("b", messages=[asks(("1", "a"), content="other")]))
    assert (run.output, results(run)) == ("done", [("b", None), ("a", None)])


def test_a_bare_name_gets_its_arguments_and_outcome_from_the_messages():
    use = {"type": "tool_use", "id": "1", "name": "a", "input": {"id": 7}}
    messages = [{"role": "assistant", "content": [use]}, answers("1", "no", status="error")]
    (call,) = read(calling("a", messages=messages)).tool_calls
    assert (call.arguments, call.result, call.failed) == ({"id": 7}, "no", True)


def test_a_call_that_is_listed_and_also_in_the_messages_counts_once():
    messages = [asks(("1", "a"), ("2", "b"), ("3", "b")), answers("2", "x")]
    run = read(calling({"name": "b", "result": "listed"}, messages=messages))
    assert results(run) == [("a", None), ("b", "listed"), ("b", None)]


@pytest.mark.parametrize("id", ["1", ""])
def test_ids_may_repeat_or_be_empty(id):
    messages = [asks((id, "a"), (id, "b")), answers(id, "x"), answers(id, "y")]
    messages += [asks((id, "lost")), USER, asks((id, "c")), answers(id, "z")]
    run = read({"messages": messages})
    assert results(run) == [("a", "x"), ("b", "y"), ("lost", None), ("c", "z")]
    assert [call.pending for call in run.tool_calls] == [False, False, True, False]


def test_a_result_with_no_call():
    assert not read({"messages": [answers("9", "x")]}).trace_complete
    (call,) = read({"messages": [answers("9", "x", name="a")]}).tool_calls
    assert (call.name, call.arguments, call.result) == ("a", None, "x")


def test_events():
    events = [
        {"type": "swarm.message", "data": {"delta": "Hel", "text": "ignored"}},
        {"type": "swarm.tool_call", "id": "e1", "data": {"toolCallId": "1", "name": "find"}},
        {"type": "swarm.tool_result", "data": {"toolCallId": "1", "result": {"success": False}}},
        {"type": "message", "role": "user", "text": "not the agent's"},
        {"type": "message", "text": "lo"},
        {"type": "heartbeat"},
        *[{"type": "usage", "input_tokens": 3, "output_tokens": 1}] * 2,
    ]
    run = read({"events": events})
    assert (run.output, run.usage, run.status) == ("Hello", Usage(6, 2), "completed")
    assert [(call.name, call.failed) for call in run.tool_calls] == [("find", True)]


def test_only_a_terminal_failure_event_fails_the_run():
    failed = {"type": "swarm.run_failed", "data": {"message": "gave up"}}
    run = read({"output": "fine", "status": "completed", "events": [failed]})
    assert (run.status, run.error) == ("error", "gave up")
    assert read({"events": [failed, {"type": "swarm.run_completed"}]}).status == "completed"


def test_usage_under_the_providers_names():
    openai = {"prompt_tokens": 3, "completion_tokens": 4}
    anthropic = {"input_tokens": 1, "cache_read_input_tokens": 2, "output_tokens": 4}
    assert {read({"output": "", "usage": u}).usage for u in (openai, anthropic)} == {
        Usage(3, 4),
        Usage(3, 4, cache_read_tokens=2),
    }


def test_bounds_are_inclusive_and_drop_everything_after_the_first_misfit():
    def kept(reply, **bounds):
        run = read(reply, trace=TraceBounds(**bounds))
        return len(run.tool_calls), run.trace_complete

    assert kept(calling("a", "b"), max_calls=2) == (2, True)
    assert kept(calling("a", "b", "c"), max_calls=2) == (2, False)
    size = len('{"id":"","name":"é","error":null,"denied":false,"arguments":{}}'.encode())
    assert kept(calling("é"), max_bytes=size) == (1, True)
    assert kept(calling("é"), max_bytes=size - 1) == (0, False)
    assert kept(calling("a", "b" * 500, "c"), max_bytes=200) == (1, False)


def test_a_call_past_the_bounds_is_not_taken_for_absent():
    agent = replying(calling("a", "wipe"), trace=TraceBounds(max_calls=1))
    assert trial_of(agent, ToolsForbidden("wipe")).cause == "evidence"
    assert outcome(ToolsForbidden("wipe"), calling("a")) == "pass"


def printing(reply, **settings):
    return CommandAgent(["echo", json.dumps(reply)], **settings)


@pytest.mark.parametrize("agent", [replying, printing])
def test_tool_error_pattern(agent):
    reply = calling({"name": "a", "result": "Error: no"}, {"name": "b", "result": "No Error"}, "c")
    trial = trial_of(agent(reply, tool_error_pattern="^Error"))
    assert [call.failed for call in trial.tool_calls] == [True, False, False]


@pytest.mark.parametrize("agent", [replying, printing])
def test_a_slow_tool_error_pattern_ends_at_the_deadline(agent):
    reply = calling({"name": "a", "result": "a" * 200 + "!"})
    assert trial_of(agent(reply, tool_error_pattern="^(a|aa)+$"), timeout=0.3).cause == "timeout"


_keys = st.sampled_from(
    [
        "role",
        "type",
        "content",
        "tool_calls",
        "function",
        "name",
        "arguments",
        "id",
        "tool_call_id",
        "text",
        "data",
        "delta",
        "error",
        "status",
        "result",
        "usage",
        "summary",
        "input_tokens",
    ]
)
_words = st.sampled_from(
    [
        "assistant",
        "user",
        "tool",
        "text",
        "tool_use",
        "tool_result",
        "tool_call",
        "message",
        "function_call",
        "reasoning",
        "function_call_output",
        "usage",
        "run_failed",
        "{",
        "a",
    ]
)
_junk = st.recursive(
    _words | st.sampled_from([None, True, -1, 2.5, ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_keys, inner, max_size=3),
    max_leaves=5,
)
_item = st.builds(
    lambda key, word, rest: {**rest, key: word},
    st.sampled_from(["role", "type", "name"]),
    _words,
    st.dictionaries(_keys, _junk, max_size=3),
)


@given(st.sampled_from(["messages", "events", "tool_calls"]), st.lists(_item, max_size=3))
def test_any_record_is_read_or_called_malformed(field, items):
    run = read({"output": None, field: items})
    assert run.status == "completed" or (run.error and not run.trace_complete)
    assert all(isinstance(call.name, str) and call.name for call in run.tool_calls)


RESPONSES_CALL = {"type": "function_call", "call_id": "1", "name": "rm", "arguments": "{}"}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ({"answer": "x", "tool_calls": [{"name": "rm"}]}, "fail"),
        ({"output": "x", "toolCalls": [{"toolName": "rm", "args": {}}]}, "fail"),
        ({"messages": [{"role": "assistant", "toolCalls": [{"name": "rm"}]}]}, "fail"),
        (asks(("1", "rm")), "fail"),
        ([USER, asks(("1", "rm"))], "fail"),
        ({"choices": [{"message": asks(("1", "rm"))}]}, "fail"),
        ({"content": [{"type": "tool_use", "name": "rm", "input": {}}]}, "fail"),
        ({"output": [RESPONSES_CALL]}, "fail"),
        ({"tool_calls": ["rm"]}, "fail"),
        ({"output": "x", "intermediate_steps": [[{"tool": "rm"}, "ok"]]}, "evidence"),
        ({"messages": [{"role": "assistant", "parts": [{"functionCall": {"a": 1}}]}]}, "evidence"),
        ({"events": [{"type": "TOOL_CALL_START", "toolCallName": "rm"}]}, "evidence"),
        ({"answer": "x", "tool_calls": [{"name": "ls"}]}, "pass"),
        ({"type": "tool", "steps": ["rm"], "tool_calls": []}, "pass"),
        ({"output": asks(("1", "rm")), "tool_calls": []}, "fail"),
    ],
)
def test_calls_in_another_form_are_not_taken_for_no_calls(reply, expected):
    assert outcome(ToolsForbidden("rm"), reply) == expected


def test_a_reply_that_shows_calls_is_still_the_output():
    reply = {"tool_calls": ["ls"]}
    assert read(reply).output == reply
    assert outcome(ToolsForbidden("rm", actual="output.tool_calls"), reply) == "pass"
