"""Baselines through the real `fairgate` command."""

import json
import socket
from datetime import UTC, datetime, timedelta

import pytest
from support.repos import Repo
from support.sandbox import Sandbox

AGENT = """\
import json

def answer(question):
    reply = json.load(open("src/replies.json")).get(question, "yes")
    if reply == "outage":
        raise ConnectionError("no route")
    return reply
"""
MANIFEST = """\
version: 1
agent: {python: "src.agent:answer"}
suites:
  - {name: s, assert: [equals], cases: "evals/*.csv"}
"""
CASES = "id,input,expected\na,a,yes\nb,b,yes\n"
PROJECT = {"fairgate.yml": MANIFEST, "evals/a.csv": CASES, "src/agent.py": AGENT}


def replies(**by_case):
    return {"src/replies.json": json.dumps(by_case)}


def fairgate(repo, *arguments, code=0):
    result = Sandbox(repo.path).fairgate(*arguments)
    assert result.code == code, result.stdout + result.stderr
    return result


def baseline(result):
    found = result.report["baseline"]
    return found and (found["commit"], found["distance"])


def changes(result):
    return {name: case["change"] for name, case in result.cases.items()}


def recorded(repo, commit):
    return {case["id"]: case for case in json.loads(repo.note(commit))["suites"][0]["cases"]}


@pytest.fixture
def repo(tmp_path, origin):
    return Repo.create(tmp_path / "work", PROJECT | replies(), origin=origin)


def test_a_depth_one_clone_is_compared_with_what_another_pushed(repo, origin, tmp_path):
    base = repo.commit(replies(b="no"))
    repo.push()
    fairgate(repo, "record", "--push")
    repo.commit(message="Not recorded")
    repo.switch("feature", "main")
    repo.commit(replies(a="no"))
    repo.push("main", "feature")
    clone = origin.clone(tmp_path / "clone", "--depth=1", "--branch=feature")
    result = fairgate(clone, "run", code=1)
    assert (result.report["base_branch"], baseline(result)) == ("main", (base, 1))
    assert changes(result) == {"a": "regressed", "b": "fixed"}
    assert base[:7] in fairgate(clone, "history").stdout
    assert (clone.noted(), clone.git("status", "--porcelain")) == (set(), "")


def test_another_base_its_evals_and_a_subfolder(tmp_path, origin):
    files = {f"app/[id]/{name}": text for name, text in (PROJECT | replies()).items()}
    repo = Repo.create(tmp_path / "work", files, origin=origin)
    repo.switch("release/2", "main")
    base = repo.commit()
    fairgate(repo, "record", "app/[id]/fairgate.yml")
    [ref] = repo.git("for-each-ref", "--format=%(refname)", "refs/notes").split()
    assert ref.startswith("refs/notes/fairgate/app-id-")
    repo.switch("feature", "release/2")
    without_b = CASES.replace("b,b,yes\n", "")
    repo.commit({"app/[id]/src/replies.json": '{"b": "no"}', "app/[id]/evals/a.csv": without_b})
    result = fairgate(repo, "run", "app/[id]", "--base=release/2", "--evals-from=base", code=1)
    assert baseline(result) == (base, 0)
    assert changes(result) == {"a": "same", "b": "regressed"}
    assert [change["kind"] for change in result.report["eval_changes"]] == ["case_removed"]


def test_keys_keep_baselines_apart(repo):
    fairgate(repo, "record", "--key=py3.12")
    assert repo.noted("refs/notes/fairgate/py3.12") == {repo.head}
    assert baseline(fairgate(repo, "run", "--key=py3.12")) == (repo.head, 0)
    other = fairgate(repo, "run")
    assert (baseline(other), other.report["baseline_problem"]) == (None, None)
    assert "no baseline yet" in other.stdout


def test_paths_skip_only_what_cannot_matter(repo):
    base = repo.commit({"fairgate.yml": MANIFEST + "paths: [src/**, uv.lok]\n"})
    fairgate(repo, "record")
    repo.commit({"README": "Words"})
    assert fairgate(repo, "record").report["verdict"] == "skipped"
    assert repo.noted() == {base}
    skipped = fairgate(repo, "run")
    assert skipped.report["verdict"] == "skipped"
    assert "uv.lok" in skipped.comment
    repo.write({"evals/untracked.csv": "id,input,expected\nc,c,yes\n"})
    assert changes(fairgate(repo, "run"))["c"] == "new"
    repo.commit({"evals/untracked.csv": None} | replies(a="no"))
    # The change is on the base branch by now, but no baseline has seen it.
    assert changes(fairgate(repo, "run", code=1))["a"] == "regressed"


def test_paths_that_match_no_file_skip_nothing(repo):
    repo.commit({"fairgate.yml": MANIFEST + "paths: [scr/**]\n"})
    fairgate(repo, "record")
    repo.write(replies(a="no"))
    assert "scr/**" in fairgate(repo, "run", code=1).report["warnings"][0]


def test_an_unreachable_origin_is_named_and_loses_nothing(repo):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        repo.git("remote", "set-url", "origin", f"http://127.0.0.1:{closed.getsockname()[1]}/r")
        result = fairgate(repo, "run")
        assert "origin could not be reached" in result.report["baseline_problem"]
        assert "no baseline yet" not in result.stdout.lower() + result.comment.lower()
        assert "stored here" in fairgate(repo, "record", "--push", code=3).stderr
    assert repo.noted() == {repo.head}


def test_nothing_misleading_is_stored(repo):
    repo.write(replies(a="outage", b="outage"))
    assert "src/replies.json" in fairgate(repo, "record", code=3).stderr
    repo.commit()
    assert "nothing was graded" in fairgate(repo, "record", code=3).stderr
    assert repo.noted() == set()


def test_an_ungraded_case_carries_its_result_for_fourteen_days(repo):
    first = repo.commit(replies(a="no"))
    fairgate(repo, "record")
    second = repo.commit(replies(a="outage"))
    fairgate(repo, "record")
    carried = recorded(repo, second)["a"]
    assert (carried["outcomes"], carried["carried_from"]) == ("f", first)
    long_ago = (datetime.now(UTC) - timedelta(days=15)).isoformat()
    since = f'"carried_since":"{carried["carried_since"]}"'
    repo.add_note(second, repo.note(second).replace(since, f'"carried_since":"{long_ago}"'))
    third = repo.commit()
    fairgate(repo, "record")
    assert recorded(repo, third)["a"]["outcomes"] == "u"


def test_jobs_that_race_and_then_a_force_push(repo, origin, tmp_path):
    first, second = repo.commit(), repo.commit(replies(a="no"))
    repo.push()
    jobs = [Sandbox(origin.checkout(tmp_path / commit, commit).path) for commit in (second, first)]
    started = [job.start("record", "--push") for job in jobs]
    assert [job.finish(each).code for job, each in zip(jobs, started, strict=True)] == [0, 0]
    assert origin.noted() == {first, second}
    repo.switch("main", first)
    repo.commit(message="Rewritten")
    repo.push()
    assert baseline(fairgate(repo, "run")) == (first, 1)


def test_unreadable_records_are_named_and_passed_over(repo):
    fairgate(repo, "record")
    good, corrupt, newer = repo.head, repo.commit(), repo.commit()
    repo.add_note(corrupt, repo.note(good)[:60])
    repo.add_note(newer, '{"format": 2}')
    result = fairgate(repo, "run")
    assert baseline(result) == (good, 2)
    for shown in (result.stdout + result.stderr, result.comment):
        assert "is corrupt" in shown
        assert "upgrade fairgate" in shown
    assert "upgrade fairgate" in fairgate(repo, "record", code=3).stderr
    assert repo.note(newer) == '{"format": 2}'


def test_keys_that_share_a_chosen_ref_keep_their_own_records(tmp_path):
    manifest = {"fairgate.yml": MANIFEST + "baseline_ref: refs/notes/evals\n"}
    repo = Repo.create(tmp_path / "repo", PROJECT | manifest | replies())
    fairgate(repo, "record")
    fairgate(repo, "record", "--key", "nightly")
    refs = repo.git("for-each-ref", "--format=%(refname)", "refs/notes").split()
    assert refs == ["refs/notes/evals", "refs/notes/evals-nightly"]
