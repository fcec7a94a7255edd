"""A pull request's run, through the real `fairgate action`."""

import socket

from support.actions_runner import commands_in
from support.fake_github import Fault
from support.github_project import (
    BREAKING,
    FILES,
    HARMLESS,
    MANIFEST,
    REFUND_LINE,
    doing,
    manifest_with,
    saying,
)


def test_a_push_records_and_every_kind_of_pull_request_edits_one_comment(actions, github):
    push = actions.push()
    recorded = actions.run(push, github_token=github.token(["contents"]), forked=False)
    assert (recorded.exit_code, actions.origin.noted()) == (0, {push.sha}), recorded.log
    assert "all 2 cases pass" in recorded.summary
    assert (github.calls, commands_in(recorded.log)) == ([], [])

    def gate(files):
        github.calls.clear()
        step = actions.run(actions.pull_request(files), forked=False)
        [comment], check = github.comments, github.checks[-1]
        assert (check["name"], check["head_sha"]) == ("fairgate", github.pulls[1].head_sha)
        assert comment.body == f"<!-- fairgate:default -->\n{check['output']['summary']}"
        assert step.summary.strip() == check["output"]["summary"].strip()
        assert len(github.calls) <= 5
        ids.add(comment.id)
        return step, check, comment.body

    ids = set()
    step, check, comment = gate(BREAKING)
    assert (step.exit_code, check["conclusion"]) == (1, "failure")
    assert "passed on `main`" in comment
    assert step.report["baseline"]["commit"] == push.sha
    counts = {"total": "2", "passed": "1", "failed": "1", "ungraded": "0"}
    assert step.outputs == {"verdict": "fail", "report": ".fairgate/report.json", **counts}
    [note] = check["output"]["annotations"]
    assert (note["path"], note["start_line"]) == ("fairgate.yml", REFUND_LINE)
    assert "1 case fails" in step.said("error")

    step, check, comment = gate(saying("a refund"))
    assert (step.exit_code, check["conclusion"], commands_in(step.log)) == (0, "success", [])
    assert "advisory" in comment

    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        connect = f"socket.create_connection({unanswered.getsockname()})"
        step, check, comment = gate(doing("import socket", connect))
    assert (step.exit_code, check["conclusion"]) == (0, "neutral")
    assert "could not be graded" in step.said("warning")
    assert [each["annotation_level"] for each in check["output"]["annotations"]] == ["warning"]

    step, check, comment = gate(doing("return {}['order']"))
    assert (step.exit_code, check["conclusion"]) == (1, "failure")
    assert "KeyError" in comment

    step, check, comment = gate({"fairgate.yml": MANIFEST.replace("input: refund", "inptu: x")})
    assert (step.exit_code, check["conclusion"], step.outputs) == (2, "action_required", {})
    assert "inptu" in comment
    assert step.annotations("error")[0].properties["file"] == "fairgate.yml"

    assert (len(ids), len(github.checks), actions.origin.noted()) == (1, 5, {push.sha})


def test_too_few_graded_cases_block(actions, github):
    change = manifest_with(suite="min_graded: 1") | doing("raise ConnectionError")
    step = actions.run(actions.pull_request(change))
    assert (step.exit_code, github.checks[0]["conclusion"]) == (3, "action_required")


def test_the_base_is_the_merges_first_parent_on_any_branch(actions, github):
    stale = actions.push(saying("no"), "release/2")
    moved = actions.push(saying("the refund, please"), "release/2")
    assert actions.run(moved, record_branches="release/*").exit_code == 0
    pull = actions.pull_request(BREAKING, base="release/2")
    pull.payload["pull_request"]["base"]["sha"] = stale.sha
    for checkout in (True, github.pulls[1].head_sha):
        report = actions.run(pull, checkout=checkout).report
        assert (report["baseline"]["commit"], report["base_branch"]) == (moved.sha, "release/2")


def test_a_checkout_of_other_code_gets_no_verdict(actions, github):
    step = actions.run(actions.pull_request(BREAKING), checkout="main")
    assert (step.exit_code, github.checks[0]["conclusion"]) == (2, "action_required")
    assert "Leave `ref` out" in step.said("error")


def test_an_older_run_leaves_the_newer_commits_comment(actions, github):
    older = actions.pull_request(HARMLESS)
    actions.run(actions.pull_request(BREAKING))
    newer = github.comments[0].body
    assert "newer commit" in actions.run(older).said("notice")
    assert [comment.body for comment in github.comments] == [newer]
    assert [check["conclusion"] for check in github.checks] == ["failure", "success"]


def test_a_change_outside_paths_is_skipped_and_starts_no_comment(actions, github):
    first = actions.push(manifest_with("paths: ['*.py']"))
    actions.run(first)
    step = actions.run(actions.pull_request(HARMLESS))
    assert (step.exit_code, step.outputs["verdict"]) == (0, "skipped")
    assert (github.checks[0]["conclusion"], github.comments) == ("skipped", [])
    merged = actions.run(actions.push(HARMLESS))
    assert (merged.exit_code, merged.outputs["verdict"]) == (0, "skipped")
    assert actions.origin.noted() == {first.sha}


def test_a_scheduled_recording_is_live_and_so_ignores_paths(actions):
    actions.run(actions.push(manifest_with("paths: ['*.py']")))
    merged = actions.push(HARMLESS)
    nightly = actions.trigger("schedule", merged.sha, merged.ref)
    assert actions.run(nightly, live="false").outputs["verdict"] == "skipped"
    assert actions.run(nightly).outputs["verdict"] == "pass"
    assert merged.sha in actions.origin.noted()
    pull = actions.pull_request({"notes.md": "Harmless"})
    assert actions.run(pull, live="true").outputs["verdict"] == "pass"


def test_comment_changes_waits_for_news_and_then_stays_true(actions, github):
    actions.push(manifest_with("comment: changes"))
    actions.run(actions.pull_request(HARMLESS))
    assert github.comments == []
    actions.run(actions.pull_request(BREAKING))
    actions.run(actions.pull_request(HARMLESS))
    [comment] = github.comments
    assert "2 cases pass" in comment.body


def test_comment_never_holds_for_a_broken_manifest_and_as_an_input(actions, github):
    broken = actions.run(actions.pull_request(manifest_with("comment: never\nsuits: []")))
    failing = actions.run(actions.pull_request(BREAKING), comment="never")
    assert (broken.exit_code, failing.exit_code) == (2, 1)
    assert [call.path.rpartition("/")[2] for call in github.calls] == ["check-runs"] * 2


def test_a_manifest_in_a_folder_keeps_its_own_comment_when_it_breaks(actions, github):
    files = {f"bots/{name}": text for name, text in FILES.items()}
    actions.run(actions.pull_request(files), manifest="./bots")
    actions.run(actions.pull_request(files | {"bots/fairgate.yml": "["}), manifest="./bots")
    [comment] = github.comments
    assert "could not do its job" in comment.body
    [name] = {check["name"] for check in github.checks}
    assert name.startswith("fairgate (bots-")


def test_the_bases_evals_can_be_insisted_on(actions):
    loosened = {"fairgate.yml": MANIFEST.replace("contains: refund", "contains: please")}
    assert actions.run(actions.pull_request(loosened | BREAKING), evals_from="base").exit_code == 1


def test_lost_replies_leave_one_comment_and_one_check(actions, github):
    github.faults += [
        Fault("POST .*/comments", landed=True),
        Fault("POST .*runs", 502, landed=True),
    ]
    step = actions.run(actions.pull_request(BREAKING))
    assert (step.exit_code, len(github.comments), len(github.checks)) == (1, 1, 1)
    assert (step.said("warning"), len(github.calls) <= 10) == ("", True)


def test_a_missing_permission_is_a_warning_that_names_its_line(actions, github):
    step = actions.run(actions.pull_request(HARMLESS), github_token=github.token([]))
    assert step.exit_code == 0
    assert "`pull-requests: write`" in step.said("warning")
    assert "`checks: write`" in step.said("warning")


def test_without_a_token_the_gate_still_holds_and_says_what_it_lacks(actions):
    step = actions.run(actions.pull_request(BREAKING), github_token="")
    assert (step.exit_code, "there is no token" in step.said("warning")) == (1, True)
    assert step.report["baseline_problem"] in step.said("warning")


def test_many_long_failures_fit_githubs_limits(actions, github):
    rows = "".join(f"case-{n},refund,答{n}\n" for n in range(2000))
    suite = "{name: big, assert: [equals], cases: big.csv}"
    manifest = f"version: 1\nagent: {{python: 'agent:answer'}}\nsuites: [{suite}]\n"
    files = {"fairgate.yml": manifest, "big.csv": f"id,input,expected\n{rows}"}
    step = actions.run(actions.pull_request(files | saying("返金できません。" * 100)))
    [comment], [check] = github.comments, github.checks
    assert comment.body.startswith("<!-- fairgate:default -->\n### ❌ 2,000 cases fail")
    assert len(comment.body.encode()) <= 60_000
    assert len(step.summary.encode()) <= 2**20
    assert (step.exit_code, len(check["output"]["annotations"])) == (1, 50)
