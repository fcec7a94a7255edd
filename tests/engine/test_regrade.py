"""`show` and `regrade` work from the saved runs, and call no agent."""

import json
import shutil

import pytest
from support.servers import Server, openai_stream

AGENT = """
    def answer(text, context):
        with open("calls", "a") as log: print(context.case_id, file=log)
        if text == "raises": raise ValueError("no such order")
        calls = [{"name": "lookup", "arguments": {"id": text}, "result": "found " * 9000}]
        return {"output": text * 60_000 if text == "long" else text, "tool_calls": calls}
"""


def evals(sandbox, cases, *assertions, **more):
    return sandbox.project(AGENT, cases, **{"assert": list(assertions)}, **more)


def regraded(sandbox, *arguments):
    before = sandbox.lines("calls")
    result = sandbox.fairgate("regrade", *arguments)
    assert sandbox.lines("calls") == before
    return result


def test_a_changed_assertion_or_expected_value_gives_the_new_verdict(sandbox):
    cases = [{"id": "a", "input": "yes", "expected": "no"}]
    assert evals(sandbox, cases, "equals").fairgate("run").code == 1
    evals(sandbox, [cases[0] | {"expected": "yes"}], "equals")
    assert (regraded(sandbox).code, regraded(sandbox).outcomes) == (0, {"a": "pass"})
    evals(sandbox, cases, {"tools_forbidden": "lookup"}, {"not_contains": None})
    assert (regraded(sandbox).code, regraded(sandbox).outcomes) == (1, {"a": "fail"})


def test_a_changed_input_is_ungraded_and_its_run_is_not_lost(sandbox):
    evals(sandbox, ["a", "b", "c"], "non_empty").fairgate("run")
    edited = [{"id": "a", "input": "other"}, {"id": "renamed", "input": "b"}, "new"]
    evals(sandbox, edited, "non_empty")
    assert regraded(sandbox).outcomes == {"a": "evidence", "renamed": "pass", "new": "evidence"}
    evals(sandbox, ["a", "b", "c"], "non_empty")
    assert regraded(sandbox).outcomes == dict.fromkeys("abc", "pass")


def test_a_changed_turn_leaves_the_rest_of_its_session_ungraded(sandbox):
    turns = [{"id": name, "input": name, "session": "one"} for name in "abc"]
    evals(sandbox, turns, "non_empty").fairgate("run")
    turns[1]["input"] = "other"
    evals(sandbox, turns, "non_empty")
    assert regraded(sandbox).outcomes == {"a": "pass", "b": "evidence", "c": "evidence"}


@pytest.mark.parametrize(
    ("assertion", "outcome"),
    [
        ({"regex": "^(long)+$"}, "pass"),  # It was graded on the whole output.
        ({"regex": "^(?:long)+$"}, "evidence"),
        ({"not_contains": "short"}, "evidence"),
        ({"contains": "longlong"}, "pass"),
        ({"trajectory": [{"name": "lookup", "arguments": {"id": "long"}}]}, "pass"),
        ({"contains": "lost", "actual": "tool_calls[0].result"}, "evidence"),
        ({"verify": ["true"]}, "evidence"),
    ],
)
def test_what_was_cut_settles_only_what_it_can(sandbox, assertion, outcome):
    evals(sandbox, ["long"], {"regex": "^(long)+$"}).fairgate("run")
    assert regraded(evals(sandbox, ["long"], assertion)).outcomes == {"long": outcome}


def test_an_error_is_graded_again(sandbox):
    assert evals(sandbox, ["raises"], "non_empty").fairgate("run").outcomes == {"raises": "fail"}
    evals(sandbox, ["raises"], {"expect_error": "no such order"})
    assert regraded(sandbox).outcomes == {"raises": "pass"}


def test_a_judge_is_asked_only_what_it_has_not_answered(sandbox):
    replies = iter(["garbage"])

    def judge(request):
        return openai_stream(next(replies, '{"score": 0.8}'))

    with Server(judge) as server:

        def asked(rubric, command="regrade", **options):
            top = {"judge": {"openai": {"model": "m", "base_url": server.url}}}
            evals(sandbox, ["a"], {"judge": rubric, "required": True, **options}, top=top)
            before = len(server.requests)
            return sandbox.fairgate(command).outcomes["a"], len(server.requests) - before

        assert asked("polite", "run") == ("judge", 1)
        assert asked("polite") == ("pass", 1)
        assert asked("polite") == ("pass", 0)
        assert asked("polite", threshold=0.9) == ("fail", 0)
        assert asked(["polite", "brief"]) == ("pass", 1)
    assert sandbox.lines("calls") == ["a"]


def test_a_downloaded_report_is_enough(sandbox):
    first = evals(sandbox, ["a"], "non_empty").fairgate("run")
    (sandbox.path / "artifact").mkdir()
    shutil.move(first.out / "report.json", sandbox.path / "artifact")
    shutil.rmtree(first.out)
    evals(sandbox, ["a"], {"contains": "b"})
    assert regraded(sandbox, "artifact").outcomes == {"a": "fail"}


def test_show_renders_the_saved_run(sandbox):
    ran = evals(sandbox, ["a", "raises"], "non_empty").fairgate("run")
    shown = sandbox.fairgate("show", "--html", "page.html", "--junit", "junit.xml")
    assert (shown.code, ran.stdout.startswith(shown.stdout)) == (0, True)
    assert "<failure" in (sandbox.path / "junit.xml").read_text()
    assert "no such order" in (sandbox.path / "page.html").read_text()
    assert "no such order" in sandbox.fairgate("show", "--case", "s/raises").stdout
    unknown = sandbox.fairgate("show", "--case", "raises")
    assert (unknown.code, "did you mean `s/raises`" in unknown.stderr) == (2, True)
    assert sandbox.lines("calls") == ["a", "raises"]


@pytest.mark.parametrize("command", ["show", "regrade"])
def test_with_no_saved_run_the_message_says_so(sandbox, command):
    result = evals(sandbox, ["a"], "non_empty").fairgate(command)
    assert (result.code, ".fairgate cannot be read" in result.stderr) == (2, True)


def test_the_airline_runs_are_graded_again(sandbox, shared_data):
    data = shared_data / "tau-airline"
    agent = f"""
        import json
        runs = {{r["case_id"]: r for r in map(json.loads, open("{data}/runs.jsonl"))}}
        def answer(input, context): return {{"messages": runs[context.case_id]["messages"]}}
    """
    runs = {run["case_id"]: run for run in map(json.loads, (data / "runs.jsonl").open())}
    sandbox.write({"cases.jsonl": (data / "cases.jsonl").read_text()})

    def verdicts(command, assertion):
        suites = [{"name": "s", "cases": "cases.jsonl", "assert": [assertion]}]
        sandbox.project(agent if command == "run" else "", [], top={"suites": suites})
        return sandbox.fairgate(command).outcomes

    assert "fail" in verdicts("run", {"trajectory": None, "match": "within"}).values()
    second = verdicts("regrade", {"tools_forbidden": "cancel_reservation"})
    assert second == {
        id: "fail" if '"cancel_reservation"' in json.dumps(run["messages"]) else "pass"
        for id, run in runs.items()
    }
