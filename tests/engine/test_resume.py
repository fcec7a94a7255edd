"""Nothing that was paid for is lost."""

import signal

import pytest
from support.repos import Repo
from support.sandbox import wait_for

STALLS = """
    import os, subprocess, time
    def answer(text):
        with open("calls", "a") as log: print(text, file=log)
        if text == "stalls" and not os.path.exists("mended"):
            subprocess.Popen(["sleep", "600"])
            open("stalled", "w").close()
            time.sleep(600)
        return "" if text == "wrong" else text
"""
CASES = ["right", "wrong", "stalls", "later"]
WHOLE = {"right": "pass", "wrong": "fail", "stalls": "pass", "later": "pass"}


def interrupt(sandbox, number, command="run"):
    process = sandbox.start(command)
    wait_for((sandbox.path / "stalled").exists)
    process.send_signal(number)
    result = sandbox.finish(process)
    wait_for(lambda: not sandbox.processes())
    sandbox.write({"mended": ""})
    return result


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_report_that_can_be_resumed(sandbox, number):
    result = interrupt(sandbox.project(STALLS, CASES, timeout=600), number)
    assert result.outcomes == WHOLE | {"stalls": "cancelled", "later": "cancelled"}
    assert result.code == 1
    assert sandbox.fairgate("run", "--resume", ".fairgate/report.json").outcomes == WHOLE
    assert sandbox.lines("calls") == ["right", "wrong", "stalls", "stalls", "later"]


def test_a_killed_run_leaves_no_process_and_no_stale_verdict_and_can_be_resumed(sandbox):
    sandbox.project(STALLS, CASES, timeout=600).write({".fairgate/report.json": "stale"})
    result = interrupt(sandbox, signal.SIGKILL)
    assert not (result.out / "report.json").exists()
    with (result.out / "journal.jsonl").open("a") as journal:
        journal.write('{"suite": "s", "cut sh')
    assert sandbox.fairgate("run", "--resume", ".fairgate/report.json").outcomes == WHOLE
    assert sandbox.lines("calls") == ["right", "wrong", "stalls", "stalls", "later"]


def test_a_cancelled_run_stores_no_baseline(sandbox):
    repo = Repo.create(sandbox.project(STALLS, CASES, timeout=600).path, {})
    result = interrupt(sandbox, signal.SIGTERM, "record")
    assert result.code == 3
    assert "cancelled" in result.stderr
    assert not repo.noted()


@pytest.mark.parametrize(
    ("change", "commits", "said"),
    [
        ({"agent.py": "def answer(text): return 1"}, True, "another commit"),
        ({"agent.py": "def answer(text): return 1"}, False, "other uncommitted changes"),
        ({"cases.csv": "id,input\na,edited"}, False, "other evals"),
    ],
)
def test_only_the_same_commit_and_evals_are_resumed(sandbox, change, commits, said):
    suites = [{"name": "s", "cases": "cases.csv"}]
    sandbox.project("def answer(text): return text", [], top={"suites": suites})
    repo = Repo.create(sandbox.path, {})
    before = sandbox.write({"cases.csv": "id,input\na,b"}).fairgate("run").report
    (repo.commit if commits else repo.write)(change)
    result = sandbox.fairgate("run", "--resume", ".fairgate")
    assert result.code == 2
    assert said in result.stderr
    assert result.report == before


def test_a_session_is_resumed_whole(sandbox):
    cases = [{"id": name, "input": name, "session": "one"} for name in ("right", "stalls")]
    interrupt(sandbox.project(STALLS, ["later", *cases], timeout=600), signal.SIGTERM)
    assert sandbox.fairgate("run", "--resume", ".fairgate").code == 0
    assert sandbox.lines("calls") == ["later", "right", "stalls", "right", "stalls"]
