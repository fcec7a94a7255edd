"""A matrix of shards, and the job that merges them."""

import json

from support.github_project import BREAKING, HARMLESS, MANIFEST, manifest_with, saying
from support.shipped import Model


def shards_of(actions, trigger, **inputs):
    steps = [actions.run(trigger, shard=f"{index}/2", **inputs) for index in (1, 2)]
    assert [(step.exit_code, step.outputs["verdict"]) for step in steps] == [(0, "")] * 2
    return [step.report for step in steps]


def merge(actions, trigger, reports, **inputs):
    files = {f"shards/{n}/report.json": json.dumps(each) for n, each in enumerate(reports)}
    return actions.run(trigger, files=files, mode="merge", reports="shards/*/report.json", **inputs)


def test_shards_record_and_gate_only_when_merged(actions, github):
    push = actions.push()
    recording = shards_of(actions, push, key="matrix")
    assert actions.origin.git("for-each-ref", "refs/notes") == ""
    assert merge(actions, push, recording).exit_code == 0
    assert actions.origin.noted("refs/notes/fairgate/matrix") == {push.sha}

    pull = actions.pull_request(BREAKING)
    shards = shards_of(actions, pull, key="matrix")
    assert github.calls == []
    whole = merge(actions, pull, shards)
    assert (whole.exit_code, whole.outputs["passed"], whole.outputs["failed"]) == (1, "1", "1")
    assert "passed on `main`" in github.comments[0].body

    passing = [each for each in shards if not each["counts"]["failed"]]
    lost = merge(actions, pull, passing)
    assert (lost.exit_code, lost.outputs["ungraded"]) == (0, "1")
    assert github.checks[-1]["conclusion"] == "neutral"

    for reports, message in [
        ([*shards, shards[0]], "given twice"),
        ([shards[0], shards[1] | {"commit": push.sha}], "another commit"),
        ([each | {"job": "record"} for each in shards], "never records"),
        ([], "nothing to merge"),
    ]:
        refused = merge(actions, pull, reports, key="matrix")
        assert (refused.exit_code, github.checks[-1]["conclusion"]) == (2, "action_required")
        assert message in refused.said("error")
    assert (len(github.comments), {each["name"] for each in github.checks}) == (
        1,
        {"fairgate (matrix)"},
    )
    assert actions.origin.noted("refs/notes/fairgate/matrix") == {push.sha}


def test_under_details_none_what_a_job_uploads_holds_no_case_text(actions):
    private = {
        "fairgate.yml": manifest_with(suite="details: none")["fairgate.yml"].replace(
            "input: hello", "input: hello Ada Quill"
        )
    }
    actions.push(private)
    pull = actions.pull_request(saying("ask Bo Tarn"), fork=True)
    for options in ({"shard": "1/1"}, {"github_token": actions.github.token([])}):
        step = actions.run(pull, **options)
        assert step.outputs["failed"] == "1"
        uploaded = step.report_path.read_text() + step.summary + step.log
        assert "Quill" not in uploaded
        assert "Tarn" not in uploaded
        assert not any(step.report_path.parent.glob("tapes/*"))


def test_the_shards_tapes_are_stored_by_the_merge(actions):
    with Model() as model:
        push = actions.push(model.project())
        files = {}
        for index in (1, 2):
            out = actions.run(push, shard=f"{index}/2").report_path.parent
            for file in (out / "report.json", *out.glob("tapes/*")):
                files[f"shards/{index}/{file.relative_to(out)}"] = file.read_bytes()
        assert actions.run(push, files=files, mode="merge", reports="shards/*").exit_code == 0
        calls = len(model.requests)
        assert actions.run(actions.pull_request(HARMLESS)).outputs["verdict"] == "pass"
        assert len(model.requests) == calls


def test_a_broken_manifest_is_posted_by_the_merge_alone(actions, github):
    pull = actions.pull_request({"fairgate.yml": MANIFEST.replace("suites", "suits")})
    assert (actions.run(pull, shard="1/2").exit_code, github.calls) == (2, [])
    assert merge(actions, pull, []).exit_code == 2
    assert "suits" in github.comments[0].body


def test_shards_that_gate_the_default_branch_are_not_recorded(actions, github):
    push = actions.push(BREAKING)
    assert merge(actions, push, shards_of(actions, push, mode="run")).exit_code == 1
    assert (len(github.checks), actions.origin.git("for-each-ref", "refs/notes")) == (1, "")
