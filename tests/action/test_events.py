"""What each event leads to, through the real `fairgate action`."""

import re

import pytest
from support.actions_runner import start_step
from support.github_project import BREAKING, HARMLESS, doing, saying

MARKS_ITS_RUN = doing("open('ran', 'w')", "return 'a refund, please'")


@pytest.mark.parametrize("name", ["workflow_dispatch", "schedule"])
def test_the_default_branch_is_recorded_with_its_failures(actions, name):
    push = actions.push(BREAKING)
    step = actions.run(actions.trigger(name, push.sha, push.ref))
    assert (step.exit_code, actions.origin.noted()) == (0, {push.sha})
    assert "1 of 2 cases pass" in step.summary


def test_a_merges_summary_says_what_regressed_and_an_outage_is_not_recorded_as_a_result(actions):
    actions.run(actions.push())
    assert "1 regressed" in actions.run(actions.push(BREAKING)).summary
    assert actions.run(actions.push(doing("raise TimeoutError"))).exit_code == 0
    cases = actions.run(actions.pull_request(saying("refund"))).report["suites"][0]["cases"]
    assert [case["change"] for case in cases] == ["fixed", "same"]


def test_a_merge_queue_gets_a_check_against_its_base(actions, github):
    base = actions.push()
    actions.run(base)
    group = actions.merge_group(BREAKING)
    step = actions.run(group)
    assert (step.exit_code, step.report["baseline"]["commit"]) == (1, base.sha)
    assert ([check["head_sha"] for check in github.checks], github.comments) == ([group.sha], [])
    assert actions.origin.noted() == {base.sha}


def test_what_a_stored_baseline_had_to_leave_out_is_a_warning(actions):
    push = actions.push()
    assert "left out" not in actions.run(push).log
    note = actions.origin.git("notes", "--ref", "fairgate/default", "show", push.sha)
    program = (
        "from fairgate import cli; from fairgate.baseline import store; "
        f"store.LARGEST_RECORD = {len(note) - 20}; cli.main()"
    )
    step = start_step(*actions.prepare(push), program=("-c", program))
    log = step.communicate()[0].decode()
    assert step.returncode == 0, log
    assert re.search(r"(?m)^::warning .*cases were left out", log)


def test_a_push_to_another_branch_is_gated_and_not_recorded(actions, github):
    push = actions.push(BREAKING, "topic")
    assert (actions.run(push).exit_code, github.checks[0]["head_sha"]) == (1, push.sha)
    assert "`record-branches` does not list it" in actions.run(push, mode="record").said("warning")
    assert actions.origin.git("for-each-ref", "refs/notes") == ""


@pytest.mark.parametrize(
    ("name", "ref", "payload", "inputs", "exit_code", "message"),
    [
        ("push", "refs/tags/v1", {}, {}, 0, "a tag"),
        ("push", "refs/heads/main", {"deleted": True}, {}, 0, "deleted"),
        ("pull_request_target", "refs/heads/main", {}, {"mode": "run"}, 2, "does not run under"),
        ("workflow_run", "refs/heads/main", {}, {"mode": "run"}, 2, "is refused"),
        ("pull_request", "refs/pull/1/merge", {}, {"mode": "record"}, 2, "never records"),
    ],
)
def test_events_that_run_no_agent(actions, github, name, ref, payload, inputs, exit_code, message):
    trigger = actions.trigger(name, actions.push(MARKS_ITS_RUN).sha, ref, **payload)
    step = actions.run(trigger, **inputs)
    assert step.exit_code == exit_code
    assert message in step.said("error" if exit_code else "notice")
    assert not (step.workspace / "ran").exists()
    assert (github.calls, actions.origin.git("for-each-ref", "refs/notes")) == ([], "")


def test_a_baseline_that_cannot_be_stored_fails_the_job(actions, github):
    step = actions.run(actions.push(HARMLESS), github_token=github.token([]))
    assert step.exit_code == 3
    assert "contents: write" in step.said("error")
    assert "contents: write" in step.summary


def test_a_job_without_a_checkout_is_told_so(actions):
    step = actions.run(actions.push(), checkout=False)
    assert (step.exit_code, "check the repository out" in step.said("error")) == (2, True)
