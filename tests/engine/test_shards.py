"""Shards, and joining them."""

import shutil

import pytest
from support.repos import Repo
from support.sandbox import Sandbox

AGENT = """
    import os
    def answer(text, context):
        if text == "down": raise ConnectionError
        return "" if text == os.environ.get("BROKEN") else f"{text} after {len(context.history)}"
"""
TALK = [{"id": f"turn-{number}", "input": "hi", "session": "talk"} for number in (1, 2)]
CASES = ["a", TALK[0], "b", "down", "c", TALK[1], "d"]


def run_shards(sandbox, command, count, env=None):
    for index in range(1, count + 1):
        out = f".fairgate/{index}"
        result = sandbox.fairgate(command, "--shard", f"{index}/{count}", "--out", out, env=env)
        assert result.code == 0
        assert not (result.out / "comment.md").exists()
    return [f".fairgate/{index}/report.json" for index in range(1, count + 1)]


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("sharded")).project(AGENT, CASES)
    Repo.create(sandbox.path, {})
    run_shards(sandbox, "run", 3, {"BROKEN": "b"})
    return sandbox


@pytest.fixture
def sandbox(sharded, tmp_path):
    return Sandbox(shutil.copytree(sharded.path, tmp_path / "copy"))


def essence(result):
    outputs = [(name, case["trials"][0]["output"]) for name, case in result.cases.items()]
    return result.code, result.report["counts"], result.outcomes, outputs


def test_merged_shards_equal_a_whole_run(sandbox):
    merged = essence(sandbox.fairgate("merge", ".fairgate/3", ".fairgate/1", ".fairgate/2"))
    assert merged == essence(sandbox.fairgate("run", env={"BROKEN": "b"}))
    assert merged[0] == 1
    assert ("turn-2", "hi after 2") in merged[3]


def test_a_lost_shards_cases_are_not_graded(sandbox):
    result = sandbox.fairgate("merge", ".fairgate/1", ".fairgate/2")
    assert {name for name, how in result.outcomes.items() if how == "shard"} == {"b", "d"}
    assert (result.report["verdict"], result.code) == ("ungraded", 0)


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (["--shard", "1/3"], "given twice"),
        (["--shard", "2/2"], "is shard 2/2"),
        (["--shard", "2/3", "--key", "other"], "another key"),
        ([], "not a shard's"),
    ],
)
def test_a_duplicate_or_foreign_shard_is_refused(sandbox, other, said):
    sandbox.fairgate("run", *other, "--out", ".fairgate/other")
    result = sandbox.fairgate("merge", ".fairgate/1", ".fairgate/other")
    assert result.code == 2
    assert said in result.stderr


def test_no_shards_or_those_of_another_commit_are_refused(sandbox):
    assert sandbox.fairgate("merge").code == 2
    Repo(sandbox.path).commit()
    assert "another commit" in sandbox.fairgate("merge", ".fairgate/1").stderr


def test_shards_record_and_then_gate_under_regression(sandbox):
    repo = Repo(sandbox.project(AGENT, list("abcde"), policy="regression").path)
    repo.commit()
    shards = run_shards(sandbox, "record", 2)
    assert not repo.noted()
    assert sandbox.fairgate("merge", *shards).code == 0
    assert repo.noted() == {repo.head}
    broken = {"BROKEN": "c"}
    result = sandbox.fairgate("merge", *run_shards(sandbox, "run", 2, broken), env=broken)
    assert result.code == 1
    assert result.cases["c"]["change"] == "regressed"
    assert len(result.cases["c"]["trials"]) > 1


def test_more_shards_than_cases(sandbox):
    sandbox.project(AGENT, ["a"])
    assert sandbox.fairgate("merge", *run_shards(sandbox, "run", 2)).outcomes == {"a": "pass"}
