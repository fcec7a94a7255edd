"""What every shipped workflow promises. scripts/check-workflows lints them."""

from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
PATHS = [
    ROOT / "src/fairgate/cli/starter/workflow.yml",
    *sorted(ROOT.glob(".github/workflows/*.yml")),
    *sorted(ROOT.glob("examples/workflows/*.yml")),
]
WORKFLOWS = {path.name: yaml.load(path.read_text(), yaml.BaseLoader) for path in PATHS}
GATING = sorted(WORKFLOWS.keys() - {"ci.yml", "forks-publish.yml"})


def steps_using(workflow, action):
    steps = (step for job in workflow["jobs"].values() for step in job["steps"])
    return [step for step in steps if step.get("uses", "").startswith(action)]


@pytest.mark.parametrize("name", WORKFLOWS)
def test_only_the_record_job_can_write_to_the_repository(name):
    workflow = WORKFLOWS[name]
    assert workflow["permissions"] == {}
    for job_name, job in workflow["jobs"].items():
        assert (job["permissions"].get("contents") == "write") == (job_name == "record")
    for checkout in steps_using(workflow, "actions/checkout"):
        assert checkout["with"]["persist-credentials"] == "false"


@pytest.mark.parametrize("name", GATING)
def test_a_pull_request_cancels_its_older_runs_and_a_merge_does_not(name):
    workflow = WORKFLOWS[name]
    gate, record = workflow["jobs"]["gate"], workflow["jobs"]["record"]
    assert gate["permissions"]["contents"] == "read"
    assert (gate.get("concurrency") or workflow["concurrency"])["cancel-in-progress"] == "true"
    assert "concurrency" not in record
    if "concurrency" in workflow:
        assert workflow["concurrency"]["group"].endswith("|| github.run_id }}")


@pytest.mark.parametrize("name", GATING)
def test_nothing_skips_the_gate_of_a_pull_request(name):
    workflow = WORKFLOWS[name]
    gate = workflow["jobs"]["gate"]
    assert not workflow["on"]["pull_request"], "a filter leaves a required check pending"
    condition = gate["if"]
    if "needs" in gate:
        first, _, condition = condition.partition(" && ")
        assert first == "always()"
    assert condition in ("github.event_name != 'push'", "github.event_name == 'pull_request'")


def test_the_workflow_that_publishes_for_forks_runs_none_of_their_code():
    publish = WORKFLOWS["forks-publish.yml"]
    assert publish["on"]["workflow_run"]["workflows"] == [WORKFLOWS["forks.yml"]["name"]]
    used = [step.get("uses", "").split("@")[0] for step in publish["jobs"]["publish"]["steps"]]
    assert used == ["actions/download-artifact", "OWNER/fairgate"]
