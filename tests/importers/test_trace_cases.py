"""Traces from production as cases."""

import json
import random
import subprocess
import sys
from contextlib import suppress

import pytest
import yaml

from fairgate.importers.trace_cases import import_traces
from fairgate.model.errors import UsageError
from fairgate.redact import Redactor

TRACE = "0af7651916cd43dd8448eb211c80319c"
ARGS = {"id": "A17"}
FIND = {"name": "find", "arguments": ARGS}


def span(id, parent, attributes, start=None, trace=TRACE, **more):
    def wrapped(value):
        return {"stringValue": value if isinstance(value, str) else json.dumps(value)}

    start = id * 10 if start is None else start
    return {
        "traceId": trace,
        "spanId": f"{id:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "span",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + 5),
        "attributes": [{"key": key, "value": wrapped(value)} for key, value in attributes.items()],
        **more,
    }


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def chat(*calls, messages=None):
    parts = [{"type": "tool_call", "id": id, "name": name, "arguments": ARGS} for id, name in calls]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": messages or [said("user", "Where is it?")],
        "gen_ai.output.messages": [{"role": "assistant", "parts": parts}],
    }


def tool(name, id="", arguments=ARGS):
    fields = {"name": name, "call.id": id, "call.arguments": arguments}
    return {f"gen_ai.tool.{key}": value for key, value in fields.items()}


@pytest.fixture
def imported(tmp_path):
    def run(*files, secrets=()):
        paths = [tmp_path / f"{number}.json" for number in range(len(files))]
        for path, file in zip(paths, files, strict=True):
            path.write_text(file if isinstance(file, str) else json.dumps(file))
        result = import_traces(paths, Redactor(secrets))
        return yaml.safe_load(result.dataset), result.notes

    return run


@pytest.fixture
def trajectory(imported):
    return lambda *spans: imported(otlp(*spans))[0][0]["assert"][0]["trajectory"]


def test_a_case_has_the_input_the_earlier_turns_and_the_calls(imported):
    turns = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("user", "0042")]
    model = chat(("1", "find"), messages=[said(*turn) for turn in turns])
    cases, notes = imported(otlp(span(1, 0, model), span(2, 0, tool("find", "1"))))
    assert not notes
    assert cases == [
        {
            "id": "trace-0af7651916cd",
            "input": "0042",
            "history": [
                {"role": "user", "content": "Hi"},
                {"role": "assistant", "content": "Hello"},
            ],
            "assert": [{"trajectory": [FIND]}],
            "metadata": {"trace_id": TRACE},
        }
    ]


@pytest.mark.parametrize("id", ["1", ""])
def test_a_call_on_nested_spans_counts_once_in_any_order_of_spans(trajectory, id):
    spans = [span(number, number - 1, chat((id, "find")), start=1) for number in (1, 2, 3)]
    spans += [span(4, 1, tool("find", id)), span(5, 4, tool("find", id)), span(6, 5, tool("find"))]
    for seed in range(5):
        random.Random(seed).shuffle(spans)
        assert trajectory(*spans) == [FIND]


def test_a_call_that_two_instrumentations_saw_counts_once_and_a_reused_id_again(trajectory):
    asks = chat(("1", "find"))
    assert trajectory(span(1, 0, asks), span(2, 0, asks, start=11), span(3, 0, asks)) == [FIND] * 2


def test_calls_without_a_tool_span_and_a_sub_agents_calls_are_listed_in_order(trajectory):
    steps = trajectory(
        span(1, 0, chat(("1", "delegate"))),
        span(2, 1, tool("delegate", "1")),
        span(3, 2, chat(("2", "find"))),
        span(4, 0, tool("log")),
        span(5, 0, chat(("3", "hand_over"))),
    )
    assert [step["name"] for step in steps] == ["delegate", "find", "log", "hand_over"]


ASKED = "llm.output_messages.0.message.tool_calls.0.tool_call.function"


@pytest.mark.parametrize(
    "spans",
    [
        [
            {
                "openinference.span.kind": "LLM",
                "llm.input_messages.0.message.role": "user",
                "llm.input_messages.0.message.contents.0.message_content.type": "text",
                "llm.input_messages.0.message.contents.0.message_content.text": "Where?",
                f"{ASKED}.name": "find",
                f"{ASKED}.arguments": ARGS,
            }
        ],
        [
            {"openinference.span.kind": "AGENT", "input.value": "Where?"},
            {
                "openinference.span.kind": "TOOL",
                "tool.name": "find",
                "input.value": {"args": [], "kwargs": ARGS},
            },
        ],
        [
            {
                "gen_ai.prompt.0.role": "user",
                "gen_ai.prompt.0.content": "Where?",
                "gen_ai.completion.0.tool_calls.0.name": "find",
                "gen_ai.completion.0.tool_calls.0.arguments": ARGS,
            }
        ],
        [
            {"ai.prompt": {"system": "Be brief.", "prompt": "Where?"}},
            {
                "ai.response.toolCalls": [
                    {"toolCallId": "1", "toolName": "find", "input": json.dumps(ARGS)}
                ]
            },
            {"ai.toolCall.name": "find", "ai.toolCall.id": "1", "ai.toolCall.args": ARGS},
        ],
    ],
)
def test_each_convention(imported, spans):
    (case,), _ = imported(otlp(*(span(at + 1, at, each) for at, each in enumerate(spans))))
    assert (case["input"], case["assert"]) == ("Where?", [{"trajectory": [FIND]}])


def test_a_run_may_be_spread_over_lines_and_files_with_ids_in_hex_or_base64(imported):
    lines = [otlp(span(1, 0, chat())), otlp(span(1, 0, chat(), trace=TRACE[:-1] + "d"))]
    elsewhere = otlp(span(2, 1, tool("find"), trace="CvdlGRbNQ92ESOshHIAxnA=="))
    cases, _ = imported("\ufeff" + "\r\n".join(map(json.dumps, lines)), [elsewhere, elsewhere])
    assert [case["assert"][0]["trajectory"] for case in cases] == [[FIND], []]
    assert len({case["id"] for case in cases}) == 2


def test_a_langfuse_export(imported):
    observation = {"id": "1", "type": "TOOL", "name": "find", "input": json.dumps(ARGS)}
    trace = {"id": "t", "input": json.dumps(json.dumps("Where?")), "observations": [observation]}
    (case,), _ = imported({"data": [trace]})
    assert (case["input"], case["assert"]) == ("Where?", [{"trajectory": [FIND]}])


def test_a_secret_is_redacted_and_not_compared(imported):
    login = tool("login", arguments={"user": "ann", "code": "open-sesame"})
    (case,), notes = imported(otlp(span(1, 0, chat()), span(2, 0, login)), secrets=["open-sesame"])
    steps = [{"name": "login", "arguments": {"user": "ann"}}]
    assert case["assert"] == [{"trajectory": steps, "arguments": {"login": "partial"}}]
    assert "login" in notes[0]


def test_a_run_without_an_input_is_named(imported):
    cases, notes = imported(otlp(span(1, 0, chat()), span(1, 0, tool("find"), trace="ab")))
    assert len(cases) == 1
    assert "0.json:1: trace ab is left out" in notes[0]


def test_spans_that_are_each_others_parents(trajectory):
    assert trajectory(span(1, 2, chat()), span(2, 1, tool("find"))) == [FIND]


@pytest.mark.parametrize(
    ("file", "problem"),
    [
        ("", "0.json:1: this file holds no spans"),
        ('{\n"resourceSpans": [,', "0.json:2: this is not valid JSON"),
        ('{"batches": []}\n{"a": 1}', "0.json:2: `the top level` should be OTLP/JSON"),
        (otlp({"name": "a"}), r"`resourceSpans\[0\].scopeSpans\[0\].spans\[0\]` should be a span"),
        (otlp(span(1, 0, {}, startTimeUnixNano="soon")), "whose start and end are times"),
        (otlp(span(1, 0, {})), "no span holds a run's input"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_its_file_line_and_cause(imported, file, problem):
    with pytest.raises(UsageError, match=problem):
        imported(file)


def test_no_damage_to_a_file_gives_a_traceback(imported):
    def damaged(value):
        if pick.random() < 0.02:
            return pick.choice([None, 1, "a", "{", [], {}, [1], [[]], {"values": 1}, {"a": {}}])
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return [damaged(item) for item in value] if isinstance(value, list | tuple) else value

    pick, read = random.Random(1), 0
    indexed = {"gen_ai.prompt.0.content": "a", "gen_ai.completion.0.tool_calls.0.name": "find"}
    for _ in range(300):
        attributes = [chat(("1", "find")), tool("find", "1"), indexed]
        spans = [
            span(at + 1, at, {}) | {"attributes": damaged(a)} for at, a in enumerate(attributes)
        ]
        seen = {"type": "GENERATION", "traceId": "t", "input": [said("user", "a")], "metadata": {}}
        with suppress(UsageError):
            read += bool(imported(damaged([otlp(*spans, span(4, 0, indexed)), seen])))
    assert read > 100


def test_real_traces_become_cases_that_load_and_run(shared_data, tmp_path):
    listed = json.loads((shared_data / "recordings.json").read_text())
    entries = [entry for entry in listed if entry.get("kind") == "trace"]
    result = import_traces([shared_data / entry["file"] for entry in entries], Redactor())
    cases = yaml.safe_load(result.dataset)
    assert [case["assert"] for case in cases] == [
        [{"trajectory": e["tool_calls"]}] for e in entries
    ]
    (tmp_path / "cases.yml").write_text(result.dataset)
    (tmp_path / "fairgate.yml").write_text(
        "version: 1\nagent: {python: 'agent:run'}\nsuites: [{name: s, cases: cases.yml}]"
    )
    calls = {case["input"]: entry["tool_calls"] for case, entry in zip(cases, entries, strict=True)}
    agent = f"def run(input): return dict(output='', tool_calls={calls!a}[input])"
    (tmp_path / "agent.py").write_text(agent)
    command = [sys.executable, "-m", "fairgate", "run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, f"All {len(entries)} cases pass" in done.stdout) == (0, True), done


def test_a_loop_whose_model_calls_are_separate_traces_is_one_case(imported):
    def step(number, done, *calls):
        messages = [said("user", "Hello"), said("assistant", "Hi"), said("user", "Where is it?")]
        for id, name in done:
            call = {"type": "tool_call", "id": id, "name": name, "arguments": ARGS}
            result = {"type": "tool_call_response", "id": id, "response": "ok"}
            messages += [
                {"role": "assistant", "parts": [call]},
                {"role": "user", "parts": [result]},
            ]
        return span(number, 0, chat(*calls, messages=messages), trace=f"{number}" * 32)

    find, refund, other = ("a", "find"), ("b", "refund"), ("c", "find")
    steps = [step(1, [], find), step(2, [find], refund), step(3, [find, refund])]
    cases, _ = imported(otlp(*steps, step(4, [], other)))
    assert [case["assert"][0]["trajectory"] for case in cases] == [
        [FIND, {"name": "refund", "arguments": ARGS}],
        [FIND],
    ]
    assert (cases[0]["input"], len(cases[0]["history"])) == ("Where is it?", 2)
