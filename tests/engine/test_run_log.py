"""A large job keeps its runs on disk, and gives the same results as a small one."""

import json
import tracemalloc

import pytest
from support.repos import Repo

from fairgate.cli import execute
from fairgate.engine import earlier, run_log

AGENT = """
    def answer(text):
        calls = [{"name": "lookup", "arguments": {"id": text}, "result": "x" * 2000}]
        return {"output": text + "." * 20_000, "tool_calls": calls}
"""


@pytest.fixture
def large(monkeypatch, sandbox):
    """Makes every job count as large."""
    monkeypatch.setattr(run_log, "BYTES_KEPT_IN_MEMORY", 0)
    monkeypatch.setattr(earlier, "BYTES_READ_AT_ONCE", 0)
    monkeypatch.chdir(sandbox.path)
    return sandbox


def test_runs_on_disk_reach_the_report_the_baseline_and_later_jobs(large, capsys):
    repo = Repo.create(large.project(AGENT, ["a", "b"], trials=2).path, {})
    assert execute(["record"]) == 0
    assert json.loads(repo.note(repo.head))["suites"][0]["cases"][1]["output"].startswith("b...")
    for shard in "12":
        assert execute(["run", "--shard", f"{shard}/2", "--out", f".fairgate/{shard}"]) == 0
    assert execute(["merge", ".fairgate/1", ".fairgate/2"]) == 0
    assert execute(["regrade"]) == 0
    report = json.loads((large.path / ".fairgate/report.json").read_text())
    outputs = [[each["output"] for each in case["trials"]] for case in report["suites"][0]["cases"]]
    assert outputs == [[name + "." * 20_000] * 2 for name in "ab"]
    assert execute(["show", "--case", "s/b"]) == 0
    assert 'lookup(id="b")' in capsys.readouterr().out


def test_memory_does_not_grow_with_the_runs(large):
    def peak(trials):
        large.project(AGENT, ["a"], trials=trials)
        tracemalloc.start()
        try:
            assert (execute(["run"]), execute(["show"])) == (0, 0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(220) - peak(20) < 200 * 5_000


def test_a_report_that_may_be_uploaded_holds_no_details_of_a_private_suite(sandbox):
    cases = [{"id": "a", "input": "Ms Private", "assert": [{"equals": "Mr Private"}]}]
    sandbox.project(AGENT, cases, details="none")
    shard = sandbox.fairgate("run", "--shard", "1/1", "--out", "shard")
    for file in shard.out.rglob("*.json*"):
        assert "Private" not in file.read_text()
    assert sandbox.fairgate("merge", "shard").outcomes == {"a": "fail"}
