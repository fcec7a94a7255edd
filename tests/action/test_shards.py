"""A matrix of shards, and the job that merges them."""

import json

from support.github_project import BREAKING, MANIFEST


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


def test_a_broken_manifest_is_posted_by_the_merge_alone(actions, github):
    pull = actions.pull_request({"fairgate.yml": MANIFEST.replace("suites", "suits")})
    assert (actions.run(pull, shard="1/2").exit_code, github.calls) == (2, [])
    assert merge(actions, pull, []).exit_code == 2
    assert "suits" in github.comments[0].body


def test_shards_that_gate_the_default_branch_are_not_recorded(actions, github):
    push = actions.push(BREAKING)
    assert merge(actions, push, shards_of(actions, push, mode="run")).exit_code == 1
    assert (len(github.checks), actions.origin.git("for-each-ref", "refs/notes")) == (1, "")
