"""A project beside the baseline and the report that release 0.1 wrote for it. Never remake them."""

import json
import shutil
from pathlib import Path

import pytest
from support.repos import Repo

RELEASED = Path(__file__).with_name("release_0_1")
OUTCOMES = dict.fromkeys(["numbers", "tools", "scored", "row"], "pass") | {"raises": "fail"}


@pytest.fixture
def project(sandbox):
    shutil.copytree(RELEASED, sandbox.path, dirs_exist_ok=True)
    return sandbox


def fingerprints(assertions):
    return {each["name"]: each["fingerprint"] for each in assertions if each["name"] != "completed"}


def test_its_baseline_still_matches_every_case_and_assertion(project):
    repo = Repo.create(project.path, {})
    record = json.loads((RELEASED / "record.json").read_text()) | {"commit": repo.head}
    repo.add_note(repo.head, json.dumps(record))

    result = project.fairgate("run")

    assert result.outcomes == OUTCOMES
    assert {case["change"] for case in result.cases.values()} == {"same"}
    for old in (case for suite in record["suites"] for case in suite["cases"]):
        new = result.cases[old["id"]]["trials"][0]
        assert fingerprints(new["assertions"]) == fingerprints(old["assertions"])


def test_its_report_is_shown_and_graded_again(project):
    (project.path / "agent.py").unlink()
    assert "lookup_order" in project.fairgate("show", "report.json", "--case", "s/tools").stdout
    assert project.fairgate("regrade", "report.json").outcomes == OUTCOMES
    manifest = project.path / "fairgate.yml"
    manifest.write_text(manifest.read_text().replace("delete_account", "lookup_order"))
    assert project.fairgate("regrade", "report.json").outcomes == OUTCOMES | {"tools": "fail"}
