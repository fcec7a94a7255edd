"""The composite action, run by act as a step of a real workflow. Run with scripts/check-host."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.actions_runner import Actions
from support.fake_github import FakeGitHub
from support.shipped import Scenarios

ROOT = Path(__file__).parents[2]
# An agent's own `build` may install `shop`.
PACKAGES = "python -m pip freeze --exclude=shop"
SURROUNDINGS = f'echo "$PATH"; command -v python; {PACKAGES}; env | grep -c ^FAIRGATE || :'
PASSED_ON = ("GITHUB_API_URL", "GITHUB_REF", "GITHUB_REPOSITORY", "GITHUB_SERVER_URL")


@pytest.fixture
def actions(tmp_path):
    with FakeGitHub() as github:
        yield Actions(github, tmp_path, {"README.md": "A shop"})


def run_job(actions, trigger, *, first=":", **inputs):
    """Returns act's exit code, the step's outputs and the log."""
    workspace, variables = actions.prepare(trigger)
    job = workspace.parent
    for name in ("host", "runtime", "src"):
        shutil.copytree(ROOT / name, job / "action" / name)
    always = {"if": "always()"}
    steps = [
        # act's stand-in for the checkout step leaves the repository behind.
        {"run": f"cp -a {workspace}/. ."},
        {"run": first},
        {"run": f"({SURROUNDINGS}) >{job}/before"},
        {"id": "gate", "uses": "OWNER/fairgate/host@main", "with": inputs},
        always | {"run": f"({SURROUNDINGS}) >{job}/after"},
        always | {"run": f"cp .fairgate/report.json {job.parent}"},
        always | {"run": f"echo '${{{{ toJSON(steps.gate.outputs) }}}}' >{job}/outputs"},
    ]
    workflow = {"on": trigger.name, "jobs": {"gate": {"runs-on": "here", "steps": steps}}}
    (job / "workflow.yml").write_text(json.dumps(workflow))
    # act's own settings and cache go under the job, and the only Docker socket it knows is absent.
    private = dict.fromkeys(("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"), str(job))
    private |= {"ACT_DISABLE_VERSION_CHECK": "1", "DOCKER_HOST": f"unix://{job}/no-docker"}
    done = subprocess.run(
        [
            "act",
            trigger.name,
            "--platform=here=-self-hosted",
            "--container-daemon-socket=-",
            "--no-cache-server",
            f"--workflows={job}/workflow.yml",
            f"--eventpath={variables['GITHUB_EVENT_PATH']}",
            f"--local-repository=OWNER/fairgate@main={job}/action",
            f"--secret=GITHUB_TOKEN={variables['INPUT_GITHUB-TOKEN']}",
            f"--env=SHA_REF={trigger.sha}",
            *(f"--env={name}={variables[name]}" for name in PASSED_ON),
        ],
        cwd=workspace,
        env=os.environ | private,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (job / "after").exists(), done.stdout
    assert (job / "after").read_text() == (job / "before").read_text()
    return done.returncode, json.loads((job / "outputs").read_text()), done.stdout


class TestOnTheRunner(Scenarios):
    @pytest.fixture
    def gate(self, actions, tmp_path):
        def gate(trigger, *, editable=False):
            venv = tmp_path / f"python-{trigger.run_id}"
            first = f'{sys.executable} -I -m venv {venv} && echo {venv}/bin >>"$GITHUB_PATH"'
            first += f" && {venv}/bin/pip install -e ." * editable
            code, _, log = run_job(actions, trigger, first=first)
            return code, json.loads((tmp_path / "report.json").read_text()), log

        return gate


def test_a_node_agent_is_recorded_and_gated(actions):
    files = {f"bot/{path.name}": path.read_text() for path in (ROOT / "examples/node").glob("*.*")}
    push = actions.push(files)
    code, outputs, log = run_job(actions, push, manifest="bot/fairgate.yml", key="bot")
    assert (code, outputs["verdict"]) == (0, "pass"), log
    assert actions.origin.noted("refs/notes/fairgate/bot") == {push.sha}

    worse = {"bot/agent.mjs": files["bot/agent.mjs"].replace("in transit", "lost")}
    trigger = actions.pull_request(worse)
    code, outputs, log = run_job(actions, trigger, manifest="bot/fairgate.yml", key="bot")
    assert code == 1, log
    counts = {"total": "4", "passed": "3", "failed": "1", "ungraded": "0"}
    assert outputs == {"verdict": "fail", "report": ".fairgate/report.json", **counts}
    assert [check["conclusion"] for check in actions.github.checks] == ["failure"]
    assert "1 regressed" in actions.github.comments[0].body


def test_a_python_agent_gets_the_python_of_the_job(actions, tmp_path):
    venv = tmp_path / "job-python"
    case = {"id": "a", "input": "a", "assert": [{"equals": str(venv)}]}
    suites = [{"name": "s", "cases": [case]}]
    broken = "raise SystemExit('the checkout shadowed a module')"
    files = {
        "fairgate.yml": json.dumps({"version": 1, "agent": {"python": "a:b"}, "suites": suites}),
        "a.py": "import sys\nb = lambda _: sys.prefix",
        "uv.toml": "not a setting",
        **dict.fromkeys(("fairgate/__init__.py", "pydantic.py", "venv.py"), broken),
    }
    first = f'{sys.executable} -I -m venv {venv} && echo {venv}/bin >>"$GITHUB_PATH"'
    code, outputs, log = run_job(actions, actions.pull_request(files), first=first)
    assert (code, outputs["verdict"]) == (0, "pass"), log
