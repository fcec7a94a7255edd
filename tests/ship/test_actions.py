"""The two actions, and what they install."""

import dataclasses
import re
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fairgate.action.inputs import Inputs, read_inputs, read_token
from fairgate.resources import agent_environment

ROOT = Path(__file__).parents[2]
CONTAINER = yaml.safe_load((ROOT / "action.yml").read_text())
HOST = yaml.safe_load((ROOT / "host/action.yml").read_text())
HOST_STEP = HOST["runs"]["steps"][-1]
SAMPLES = {"mode": "run", "shard": "1/2", "evals-from": "base", "comment": "never", "live": "true"}


def variable_on_the_host(name):
    (variable,) = (k for k, v in HOST_STEP["env"].items() if v == f"${{{{ inputs.{name} }}}}")
    return variable


def test_both_actions_have_the_inputs_that_fairgate_reads():
    read = {field.name.replace("_", "-") for field in dataclasses.fields(Inputs)}
    assert CONTAINER["inputs"] == HOST["inputs"]
    assert set(CONTAINER["inputs"]) == read | {"github-token"}


@pytest.mark.parametrize("name", CONTAINER["inputs"])
def test_an_input_reaches_fairgate_and_not_the_agent(name):
    for variable in (f"INPUT_{name.upper()}", variable_on_the_host(name)):
        environment = {variable: SAMPLES.get(name, "given")}
        if name == "github-token":
            assert read_token(environment) == "given"
        else:
            field = name.replace("-", "_")
            assert getattr(read_inputs(environment), field) != getattr(Inputs(), field)
        assert agent_environment(environment) == {}


def test_both_actions_have_the_same_outputs():
    assert HOST["outputs"] == {
        name: output | {"value": f"${{{{ steps.{HOST_STEP['id']}.outputs.{name} }}}}"}
        for name, output in CONTAINER["outputs"].items()
    }


def test_the_pins_satisfy_the_project():
    """If this fails, run scripts/pin."""
    text = (ROOT / "runtime/requirements.txt").read_text()
    pins = re.findall(r"^([\w-]+)==(\S+)", text, re.MULTILINE)
    for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        needed = Requirement(line)
        versions = [version for name, version in pins if name == canonicalize_name(needed.name)]
        assert versions, f"{line} is not pinned"
        assert all(version in needed.specifier for version in versions), line


@pytest.mark.parametrize("name", ["requirements.txt", "uv.txt"])
def test_pins_are_exact_and_hashed_and_name_no_index(name):
    text = (ROOT / "runtime" / name).read_text().replace("\\\n", "")
    entries = [line for line in text.splitlines() if not line.startswith("#")]
    assert entries
    for entry in entries:
        assert re.fullmatch(r"[\w-]+==[\w.]+( ;[^/]+?)?( +--hash=sha256:\w{64})+", entry), entry
