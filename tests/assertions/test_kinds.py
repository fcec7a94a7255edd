"""What holds for every kind."""

import subprocess
import sys

import fairgate
from fairgate.assertions import KINDS

AGENT = """
    def answer(input):
        if input == "raise":
            raise ValueError("no such order")
        return input

    def is_long(case, run):
        return len(run.output) > 3
"""
GOOD = {
    "output": '{"n": 1}',
    "tool_calls": [{"name": "find"}],
    "usage": {"input_tokens": 1, "output_tokens": 1, "cost": 0.1},
    "ttft_ms": 1,
}
BAD = {
    "output": " ",
    "tool_calls": [{"name": "wipe", "error": "no"}] * 2,
    "usage": {"input_tokens": 9, "output_tokens": 9, "cost": 9},
    "ttft_ms": 9000,
}
VALUES = {
    "equals": {"n": 1},
    "contains": "n",
    "not_contains": " ",
    "regex": r"\d",
    "non_empty": True,
    "json_match": {"n": 1},
    "json_schema": {"required": ["n"]},
    "expect_error": "no such",
    "max_latency": "1m",
    "max_ttft": "1s",
    "max_tokens": 2,
    "max_cost": 0.1,
    "tools_called": "find",
    "tools_forbidden": "wipe",
    "max_tool_calls": 1,
    "tools_succeeded": True,
    "trajectory": ["find"],
    "python": "agent:is_long",
    "verify": ["grep", "-q", "find"],
}


def examples(kind):
    """An input and a value that pass, and a pair that fails."""
    good = {"expect_error": "raise", "not_contains": "x"}.get(kind, GOOD)
    return {
        "pass": (good, VALUES[kind]),
        "fail": (BAD, 1e-9 if kind == "max_latency" else VALUES[kind]),
    }


def test_each_kind_grades_alike_from_a_manifest_and_from_python(sandbox, monkeypatch):
    assert VALUES.keys() == KINDS.keys() - {"judge", "similar"}
    rows = [(f"{k} {end}", k, *pair) for k in VALUES for end, pair in examples(k).items()]
    written = [{"id": id, "input": input, "assert": [{k: value}]} for id, k, input, value in rows]
    result = sandbox.project(AGENT, written, **{"assert": []}).fairgate("run")
    assert result.outcomes == {id: id.split()[1] for id, *_ in rows}

    monkeypatch.chdir(sandbox.path)
    cases = [
        fairgate.Case(id, input, assertions=[getattr(fairgate, KINDS[kind].__name__)(value)])
        for id, kind, input, value in rows
    ]
    suite = fairgate.Suite(name="s", agent=fairgate.PythonAgent("agent:answer"), cases=cases)
    for case in fairgate.run(suite).suites[0].cases:
        ours = case.trials[0].assertions[-1]
        theirs = result.cases[case.id]["trials"][0]["assertions"][-1]
        assert (ours.outcome, ours.score) == (theirs["outcome"], theirs["score"])
        assert ours.feedback == theirs["feedback"] or case.id == "max_latency fail"


def test_values_are_compared_and_shown_as_they_were_typed(sandbox):
    manifest = """
        version: 1
        agent: {python: "agent:answer"}
        suites:
          - name: s
            cases:
              - {id: word, input: "oh no", assert: [contains: no]}
              - {id: date, input: "2024-01-15", assert: [equals: 2024-01-15]}
              - {id: number, input: "1.10", assert: [equals: 1.10, regex: 1.10]}
              - {id: bare, input: "1.10", expected: 1.10, assert: [equals, contains]}
              - {id: 007, input: "1.1", assert: [equals: 1.10, contains: [1.20]]}
    """
    result = sandbox.write({"agent.py": AGENT, "fairgate.yml": manifest}).fairgate("run")
    assert result.outcomes == dict.fromkeys(["word", "date", "number", "bare"], "pass") | {
        "007": "fail"
    }
    _, equals, contains = result.cases["007"]["trials"][0]["assertions"]
    assert equals["outcome"] == "fail"
    assert contains["feedback"] == "the output does not contain `1.20`"
    assert "- 1.10\n" in result.comment


def test_the_common_kinds_load_nothing_heavy():
    script = """
import sys, fairgate as f
checks = [f.Equals("x"), f.Contains("x"), f.NotContains("y"), f.NonEmpty(), f.MaxLatency(60),
          f.ToolsCalled([]), f.ToolsForbidden("a"), f.ToolsSucceeded(), f.Trajectory([])]
agent = lambda x: {"output": x, "tool_calls": []}
report = f.run(f.Suite(name="s", agent=agent, cases=[f.Case("c", "x")], assertions=checks))
heavy = {"regex", "jsonschema", "jmespath", "httpx", "aiohttp", "pydantic_ai", "langgraph"}
print(report.verdict, *heavy & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "pass\n"
