import os
import sys

import pytest

from fairgate.process.interpreter import activated, find_interpreter
from fairgate.resources import Resources


def make_venv(folder, *, installed_at=0, target=sys.executable):
    packages = folder / "lib/python3.13/site-packages"
    packages.mkdir(parents=True)
    os.utime(packages, (installed_at, installed_at))
    (folder / "bin").mkdir()
    (folder / "bin/python").symlink_to(target)
    return str(folder / "bin/python")


def test_the_order_outside_the_container(tmp_path):
    root, environment = tmp_path / "root", {}
    resources = Resources(root / "agent", root, environment)
    make_venv(tmp_path / ".venv")
    assert find_interpreter(None, resources) == sys.executable
    active = make_venv(tmp_path / "active")
    environment["VIRTUAL_ENV"] = str(tmp_path / "active")
    assert find_interpreter(None, resources) == active
    environment["FAIRGATE_PYTHON"] = make_venv(tmp_path / "default", installed_at=9)
    assert find_interpreter(None, resources) == environment["FAIRGATE_PYTHON"]
    for place in (root, root / "agent"):
        nearer = make_venv(place / ".venv")
        assert find_interpreter(None, resources) == nearer
    assert find_interpreter("${VIRTUAL_ENV}/bin/python", resources) == active


@pytest.mark.parametrize(
    ("local", "chosen"),
    [
        ({"installed_at": 1}, "default"),
        ({"installed_at": 3}, ".venv"),
        ({"installed_at": 3, "target": "/only/on/the/runner"}, "default"),
    ],
)
def test_the_container_takes_the_working_environment_that_was_filled_last(tmp_path, local, chosen):
    environment = {"FAIRGATE_PYTHON": make_venv(tmp_path / "default", installed_at=2)}
    make_venv(tmp_path / ".venv", **local)
    resources = Resources(tmp_path, tmp_path, environment, in_container=True)
    assert find_interpreter(None, resources) == str(tmp_path / chosen / "bin/python")


def test_activating_overrides_what_the_job_set_for_the_runner():
    job = {"FAIRGATE_PYTHON": "/agent/bin/python", "PATH": "/bin", "VIRTUAL_ENV": "/project/.venv"}
    assert activated(job) == job | {
        "PATH": "/agent/bin:/bin",
        "VIRTUAL_ENV": "/agent",
        "UV_PROJECT_ENVIRONMENT": "/agent",
    }
