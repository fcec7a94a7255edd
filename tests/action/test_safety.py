"""Secrets, untrusted text, signals, the container's user, and fairgate's own faults."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from support.actions_runner import commands_in, finish_step, run_step, start_step
from support.fake_github import Fault
from support.github_project import BREAKING, HARMLESS, MANIFEST, doing
from support.sandbox import wait_for

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


def test_commands_in_an_agents_text_stay_text(actions, github):
    text = "x\n::error::one\n  ::set-output name=verdict::pass\nsee ##[warning]two\r::add-mask::a"
    change = doing(f"print({text!r})", f"raise ValueError({text!r})")
    step = actions.run(actions.pull_request(change), github_token=github.token([]))
    ours = [(each.name, each.properties.get("title")) for each in commands_in(step.log)]
    assert ours == [("error", "shop/refund"), ("warning", "fairgate"), ("warning", "fairgate")]
    assert step.outputs["verdict"] == "fail"


def test_no_secret_is_written_or_sent_and_the_agent_gets_no_token(actions, github):
    token, key = github.token(), "sk-0123456789abcdef"
    leak = doing(
        "import os",
        "print(os.environ['MODEL_API_KEY'])",
        "open('seen', 'w').write(repr(os.environ))",
        f"raise ValueError(os.environ['MODEL_API_KEY'] + {token[::-1]!r}[::-1])",
    )
    options = {"github_token": token, "env": {"MODEL_API_KEY": key, "COPY": token}}
    push = actions.push(leak)
    steps = [actions.run(push, **options), actions.run(actions.pull_request(HARMLESS), **options)]
    written = [actions.origin.note(push.sha), *(json.dumps(call.body) for call in github.calls)]
    for step in steps:
        files = [file.read_text() for file in (step.workspace / ".fairgate").iterdir()]
        written += [step.log, step.summary, *files]
        seen = (step.workspace / "seen").read_text()
        assert not [each for each in (token, "GITHUB_OUTPUT", "STEP_SUMMARY") if each in seen]
    assert "[redacted][redacted]" in github.comments[0].body
    assert not [text for text in written if key in text or token in text]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can hide it")
def test_the_gates_own_process_is_closed_to_its_user():
    def is_open(then):
        script = (
            "import ctypes; from fairgate.action.isolation import hide_token\n"
            f"{then}; print(ctypes.CDLL(None).prctl(3))"  # PR_GET_DUMPABLE
        )
        return subprocess.check_output([sys.executable, "-c", script]).strip() == b"1"

    assert (is_open("pass"), is_open("hide_token('x')")) == (True, False)


def test_the_checkout_cannot_shadow_the_gates_modules(actions):
    shadows = dict.fromkeys(["github.py", "fairgate/__init__.py", "yaml.py"], "raise SystemExit(0)")
    step = actions.run(
        actions.pull_request(BREAKING | shadows), env={"PYTHONPATH": "."}, forked=False
    )
    assert (step.exit_code, step.said("warning")) == (1, "")


@as_root
def test_in_the_container_the_agent_and_the_files_are_the_workspaces_owners(actions, tmp_path):
    script = 'touch "$HOME/cache" made && echo "refund please hello $(id -u):$(id -g) $USER"'
    agent = f"command: [/bin/sh, -c, {json.dumps(script)}]"
    push = actions.push({"fairgate.yml": MANIFEST.replace("python: agent:answer", agent)})
    with tempfile.TemporaryDirectory() as open_to_all:
        os.chmod(open_to_all, 0o755)
        env = {"FAIRGATE_CONTAINER": "1", "HOME": str(tmp_path), "TMPDIR": open_to_all}
        workspace, variables = actions.prepare(push, env=env, folder=Path(open_to_all) / "job")
        subprocess.run(["chown", "-R", "54321:54322", workspace], check=True)
        step = run_step(workspace, variables)
        assert (step.exit_code, actions.origin.noted()) == (0, {push.sha})
        assert step.report["suites"][0]["cases"][0]["trials"][0]["output"].endswith(
            "54321:54322 runner"
        )
        assert {path.lstat().st_uid for path in workspace.rglob("*")} == {54321}


def test_sigterm_leaves_a_report_and_says_so(actions, github):
    hangs = doing("import time", "open('started', 'w')", "time.sleep(600)")
    workspace, variables = actions.prepare(actions.pull_request(hangs))
    process = start_step(workspace, variables)
    wait_for((workspace / "started").exists)
    process.send_signal(signal.SIGTERM)
    step = finish_step(workspace, process)
    assert [case["cause"] for case in step.report["suites"][0]["cases"]] == ["cancelled"] * 2
    assert (step.exit_code, step.outputs["verdict"]) == (0, "ungraded")
    assert "cancelled" in step.summary


def test_sigterm_ends_a_wait_for_github_and_keeps_the_verdict(actions, github):
    limited = threading.Event()
    github.faults.append(Fault("", 429, 9, {"Retry-After": "100"}, then=limited.set))
    workspace, variables = actions.prepare(actions.pull_request(BREAKING))
    process = start_step(workspace, variables)
    assert limited.wait(60)
    process.send_signal(signal.SIGTERM)
    step = finish_step(workspace, process)
    assert (step.exit_code, len(github.calls)) == (1, 1)
    assert "cancelled by SIGTERM" in step.said("warning")


def test_a_bug_in_fairgate_is_exit_3_and_no_verdict(actions, github):
    token = github.token()
    workspace, variables = actions.prepare(actions.pull_request(BREAKING), github_token=token)
    faulty = (
        "from fairgate import cli; from fairgate.engine import jobs\n"
        "jobs.run = lambda job, _: {}['##[error]' + job.remote.token]; cli.main()"
    )
    step = finish_step(workspace, start_step(workspace, variables, program=("-c", faulty)))
    assert (step.exit_code, github.checks[0]["conclusion"]) == (3, "action_required")
    assert "a bug in fairgate (KeyError)" in github.comments[0].body
    assert ("Traceback" in step.log, token in step.log) == (True, False)
    assert len(commands_in(step.log)) == 1
