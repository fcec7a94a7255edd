"""Runs with a read-only token, and the second workflow that posts their reports."""

import json
from dataclasses import replace

import pytest
from support.actions_runner import run_step
from support.fake_github import Fault
from support.github_project import BREAKING, HARMLESS, MANIFEST, REFUND_LINE

DOWNLOADED = "downloaded/report.json"


@pytest.fixture
def fork_run(actions, github):
    def run(files):
        trigger = actions.pull_request(files, fork=True)
        return trigger, actions.run(trigger, github_token=github.token([]))

    return run


@pytest.fixture
def publish(actions):
    def run(first, report, **options):
        text = report if isinstance(report, str) else json.dumps(report)
        options = {"reports": "downloaded/*.json", "files": {DOWNLOADED: text}} | options
        return actions.run(actions.workflow_run(first), checkout=False, **options)

    return run


def test_a_fork_is_gated_without_writes_and_then_published(fork_run, publish, github):
    trigger, first = fork_run(BREAKING)
    assert (first.exit_code, github.comments, github.checks) == (1, [], [])
    assert "1 case fails" in first.summary
    [error] = first.annotations("error")
    assert (error.properties["file"], error.properties["line"]) == (
        "fairgate.yml",
        f"{REFUND_LINE}",
    )
    assert ("read-only" in first.said("notice"), first.said("warning")) == (True, "")

    github.calls.clear()
    second = publish(trigger, first.report)
    [comment], [check] = github.comments, github.checks
    assert (second.exit_code, check["conclusion"]) == (0, "failure")
    assert "The fork claims: 1 case fails" in comment.body
    assert f"/actions/runs/{trigger.run_id}" in comment.body
    assert len(github.calls) <= 10


def test_dependabot_is_gated_and_a_missing_secret_is_named(actions, github):
    needing = MANIFEST.replace("agent:\n", "agent:\n  secrets: [MODEL_KEY]\n")
    trigger = replace(actions.pull_request({"fairgate.yml": needing}), actor="dependabot[bot]")
    step = actions.run(trigger, github_token=github.token([]), env={"MODEL_KEY": ""})
    assert (step.exit_code, step.outputs["verdict"]) == (0, "ungraded")
    assert "MODEL_KEY" in step.summary
    assert "MODEL_KEY" in step.log
    assert "not graded" in step.said("warning")
    assert "read-only" in step.said("notice")


def test_a_claim_chooses_neither_its_place_nor_a_green_check(actions, fork_run, publish, github):
    actions.pull_request(BREAKING, number=2)
    trigger, first = fork_run(HARMLESS)
    forged = {"commit": github.pulls[2].head_sha, "head_commit": None, "key": "security"}
    forged |= {"pull_request": 2, "base_branch": "elsewhere"}
    step = publish(trigger, first.report | forged, arguments=("publish", DOWNLOADED))
    [comment], [check] = github.comments, github.checks
    assert (comment.number, check["head_sha"]) == (1, github.pulls[1].head_sha)
    assert (check["name"], check["conclusion"]) == ("fairgate", "neutral")
    assert "elsewhere" not in comment.body
    assert (step.exit_code, step.outputs["verdict"]) == (0, "ungraded")


def test_a_claim_that_cannot_be_used_replaces_the_last_one(fork_run, publish, github):
    trigger, first = fork_run(HARMLESS)
    publish(trigger, first.report)
    for report, options, message in [
        ('{"format": 1, "verdict": "@team"}', {}, "is corrupt"),
        (first.report | {"head_commit": "a" * 40}, {}, "is not for commit"),
        (first.report, {"files": {}}, "no report matches"),
    ]:
        assert publish(trigger, report, **options).exit_code == 2
        [comment] = github.comments
        assert message in comment.body
        assert github.checks[-1]["conclusion"] == "action_required"


def test_an_oversized_claim_is_refused_unread(actions):
    second = actions.workflow_run(actions.pull_request(HARMLESS, fork=True))
    workspace, variables = actions.prepare(second, checkout=False, reports="report.json")
    with (workspace / "report.json").open("wb") as file:
        file.truncate(2**25 + 1)
    step = run_step(workspace, variables)
    assert (step.exit_code, "larger than 32 MiB" in step.said("error")) == (2, True)


def test_a_claim_for_a_commit_that_was_pushed_over_is_dropped(actions, publish, github):
    older = actions.pull_request(HARMLESS, fork=True)
    actions.pull_request(BREAKING, fork=True)
    assert (publish(older, "{}").exit_code, github.comments, github.checks) == (0, [], [])


def test_a_fork_run_that_could_write_is_not_published_again(actions, publish, github):
    trigger = actions.pull_request(HARMLESS, fork=True)
    step = publish(trigger, actions.run(trigger).report)
    assert ("its own results" in step.said("notice"), len(github.checks)) == (True, 1)


def test_our_own_report_is_published_by_key_and_must_arrive(actions, github):
    trigger = actions.pull_request(HARMLESS)
    report = actions.run(trigger, github_token=github.token([]), key="small").report
    files = {"a/report.json": json.dumps(report | {"key": "large"})}
    files |= {"b/report.json": json.dumps(report)}
    options = {"checkout": False, "files": files, "mode": "publish", "reports": "*"}

    assert "with its `key`" in actions.run(trigger, **options).said("error")
    assert actions.run(trigger, key="small", **options).exit_code == 0
    [check] = github.checks
    assert (check["name"], check["conclusion"]) == ("fairgate (small)", "success")
    assert "claims" not in github.comments[0].body

    github.faults.append(Fault("POST", 429, headers={"Retry-After": "3600"}))
    undelivered = actions.run(trigger, key="small", **options)
    assert (undelivered.exit_code, "429" in undelivered.said("error")) == (3, True)

    foreign = actions.run(actions.pull_request(BREAKING), key="small", **options)
    assert (foreign.exit_code, "is not for commit" in foreign.said("error")) == (2, True)
