"""The real image, started as the runner starts it. Run with scripts/check-image."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from support import containers
from support.actions_runner import Actions, Step, outputs_in
from support.fake_github import FakeGitHub
from support.github_project import example
from support.sandbox import wait_for
from support.shipped import Scenarios

OWNER = (os.getuid(), os.getgid()) if os.getuid() else (1001, 118)
MOUNTS = {
    "workspace": containers.WORKSPACE,
    "temp": "/github/runner_temp",
    "temp/_github_home": "/github/home",
    "temp/_github_workflow": "/github/workflow",
    "temp/_runner_file_commands": "/github/file_commands",
}
FILES = {
    "GITHUB_EVENT_PATH": "temp/_github_workflow",
    "GITHUB_OUTPUT": "temp/_runner_file_commands",
    "GITHUB_STEP_SUMMARY": "temp/_runner_file_commands",
}
# fairgate itself could not even import this version.
OLD_JINJA = "2.11.3"
PROBE = """
import importlib.metadata, os

def answer(_):
    try:
        jinja = importlib.metadata.version("jinja2")
    except ImportError:
        jinja = None
    writable = [
        os.path.join(folder, name)
        for top in ("/opt/fairgate", "/usr/local/bin")
        for folder, folders, files in os.walk(top)
        for name in folders + files
        if os.access(os.path.join(folder, name), os.W_OK)
    ]
    tokens = [name for name, value in os.environ.items() if "ghs_" in value]
    return {"user": os.getuid(), "jinja": jinja, "writable": writable, "tokens": tokens}
"""
PYTHON_PROJECT = {
    "requirements.txt": f"jinja2=={OLD_JINJA}\n",
    "pyproject.toml": f"""
        [project]
        name = "shop"
        version = "1"
        requires-python = ">=3.11"
        dependencies = ["jinja2=={OLD_JINJA}"]
    """,
}
RUNNERS_VENV = {".venv/pyvenv.cfg": "home = /runner\n", ".venv/bin/python": Path("/runner/python")}
EDITABLE_VENV = {
    ".venv/pyvenv.cfg": "",
    ".venv/bin/python": Path("/opt/agent/venv/bin/python"),
    ".venv/lib/python3.13/site-packages/shop.pth": f"{containers.WORKSPACE}/src",
}


@pytest.fixture(scope="module")
def engine():
    engine = containers.chosen_engine()
    engine.fetch_base()
    started = time.monotonic()
    engine.build()
    seconds = time.monotonic() - started
    base, image = (containers.megabytes(engine, each) for each in (engine.base, containers.IMAGE))
    print(f"\nBuilt in {seconds:.1f} s: {image - base:.0f} MB above a base of {base:.0f} MB")
    return engine


@pytest.fixture
def actions(tmp_path):
    with FakeGitHub() as github:
        yield Actions(github, tmp_path, {".gitignore": ".venv\n"})


@contextmanager
def started(engine, workspace, variables):
    """The runner's mounts, less its Docker socket."""
    job = workspace.parent
    for folder in MOUNTS:
        (job / folder).mkdir(parents=True, exist_ok=True)
    for name, folder in FILES.items():
        file = Path(variables[name])
        file.rename(job / folder / file.name)
        variables[name] = f"{MOUNTS[folder]}/{file.name}"
    variables |= {"GITHUB_WORKSPACE": containers.WORKSPACE, "HOME": "/github/home"}
    variables |= {"RUNNER_TEMP": MOUNTS["temp"]}
    for path in job.rglob("*"):
        os.lchown(path, *OWNER)
    mounts = {job / outside: inside for outside, inside in MOUNTS.items()}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with engine.command(mounts, variables) as argv, subprocess.Popen(argv, **pipes) as process:
        yield process


def ended(process, workspace):
    log = process.communicate()[0].decode()
    commands = workspace.parent / FILES["GITHUB_OUTPUT"]
    outputs = outputs_in((commands / "output").read_text())
    foreign = [path for path in workspace.rglob("*") if path.lstat().st_uid != OWNER[0]]
    assert not foreign, "later steps could not change or remove these"
    return Step(process.returncode, log, outputs, (commands / "summary").read_text(), workspace)


def run(engine, actions, trigger, **options):
    workspace, variables = actions.prepare(trigger, **options)
    with started(engine, workspace, variables) as process:
        return ended(process, workspace)


def project(code=PROBE, **agent):
    suite = {"name": "s", "assert": ["non_empty"], "cases": [{"id": "a", "input": "a"}]}
    agent = agent if "command" in agent else {"python": "agent:answer", **agent}
    manifest = {"version": 1, "agent": agent, "suites": [suite]}
    return {"agent.py": code, "fairgate.yml": json.dumps(manifest)}


def output_of(step):
    assert (step.exit_code, step.outputs.get("verdict")) == (0, "pass"), step.log
    return step.report["suites"][0]["cases"][0]["trials"][0]["output"]


class TestInTheImage(Scenarios):
    @pytest.fixture
    def gate(self, engine, actions):
        def gate(trigger, *, editable=False):
            step = run(engine, actions, trigger, files=EDITABLE_VENV if editable else {})
            return step.exit_code, step.report, step.log

        return gate


def test_a_push_records_and_a_pull_request_is_gated(engine, actions):
    files, worse = example()
    push = actions.push(files)
    step = run(engine, actions, push)
    assert step.exit_code == 0, step.log
    assert actions.origin.noted() == {push.sha}

    step = run(engine, actions, actions.pull_request(worse))
    assert (step.exit_code, step.outputs["verdict"]) == (1, "fail"), step.log
    assert step.report["baseline"]["commit"] == push.sha
    assert "regressed" in step.summary

    step = run(engine, actions, actions.pull_request({"notes.md": "Harmless"}))
    assert (step.exit_code, step.outputs["verdict"]) == (0, "pass"), step.log
    assert [check["conclusion"] for check in actions.github.checks] == ["failure", "success"]
    assert len(actions.github.comments) == 1


@pytest.mark.parametrize(
    "build",
    [
        "uv lock && uv sync --frozen",
        "uv pip install -r requirements.txt",
        "pip install -r requirements.txt",
        "python -m pip install -r requirements.txt",
    ],
)
def test_the_agent_runs_in_what_its_build_installed(engine, actions, build):
    trigger = actions.pull_request(project(build=build) | PYTHON_PROJECT)
    step = run(engine, actions, trigger, files=RUNNERS_VENV)
    assert output_of(step) == {"user": OWNER[0], "jinja": OLD_JINJA, "writable": [], "tokens": []}
    assert len(actions.github.comments) == 1
    venv = step.workspace / ".venv"
    assert sorted(path.name for path in venv.rglob("*")) == ["bin", "python", "pyvenv.cfg"]
    assert (venv / "bin/python").readlink() == RUNNERS_VENV[".venv/bin/python"]


@pytest.mark.parametrize(
    "build",
    [
        "uv venv .venv && . .venv/bin/activate && uv pip install -r requirements.txt",
        "uv venv .venv && uv pip install -r requirements.txt",
        "uv venv --clear && uv sync",
    ],
)
def test_a_build_may_make_an_environment_of_its_own(engine, actions, build):
    step = run(engine, actions, actions.pull_request(project(build=build) | PYTHON_PROJECT))
    assert output_of(step)["jinja"] == OLD_JINJA


def test_a_command_finds_the_same_python(engine, actions):
    command = ["python", "-c", "import agent; print(agent.answer(0)['jinja'])"]
    files = project(command=command, build="uv sync") | PYTHON_PROJECT
    assert output_of(run(engine, actions, actions.pull_request(files))) == OLD_JINJA


def test_the_gate_runs_nothing_of_the_checkout_or_the_build(engine, actions):
    broken = "raise SystemExit('the checkout shadowed a module')"
    names = ("fairgate/__init__", "pydantic", "yaml", "jinja2", "github")
    build = 'ln -s /bin/false "$VIRTUAL_ENV/bin/git"'
    push = actions.push(project(build=build) | {f"{name}.py": broken for name in names})
    step = run(engine, actions, push, env={"PYTHONPATH": containers.WORKSPACE})
    assert output_of(step)["jinja"] is None
    assert actions.origin.noted() == {push.sha}


def test_git_works_for_the_agent_and_has_its_https_helper(engine, actions):
    script = 'git status --short && ! ldd "$(git --exec-path)/git-remote-https" | grep "not found"'
    trigger = actions.pull_request(project(command=["git", "rev-parse", "HEAD"], build=script))
    assert output_of(run(engine, actions, trigger)) == trigger.sha


@pytest.mark.parametrize(
    "files",
    [project(command=["node", "agent.mjs"]), project(build="npm ci"), project("import rich")],
)
def test_what_only_the_runner_has_names_the_composite(engine, actions, files):
    step = run(engine, actions, actions.pull_request(files))
    assert (step.exit_code, step.outputs["verdict"]) == (0, "ungraded"), step.log
    assert "fairgate/host" in step.summary


def test_the_init_passes_a_cancellation_on(engine, actions):
    code = "import time\ndef answer(_):\n    open('running', 'w').close()\n    time.sleep(600)"
    workspace, variables = actions.prepare(actions.pull_request(project(code)))
    with started(engine, workspace, variables) as process:
        wait_for((workspace / "running").exists)
        # Docker's client relays the signal. buildah does not, but there the init is its child.
        client = psutil.Process(process.pid)
        inits = (each for each in client.children(recursive=True) if each.name() == "tini")
        next(inits, client).send_signal(signal.SIGINT)
        step = ended(process, workspace)
    assert step.report["suites"][0]["cases"][0]["cause"] == "cancelled"
