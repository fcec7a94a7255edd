import shutil
import socket
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/node"

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


def run_example(sandbox, old="", new=""):
    files = {path.name: path.read_text() for path in EXAMPLE.iterdir() if path.is_file()}
    assert old in files["agent.mjs"]
    files["agent.mjs"] = files["agent.mjs"].replace(old, new)
    result = sandbox.write(files).fairgate("run")
    assert not sandbox.processes()
    return result


def test_it_passes_its_evals(sandbox):
    result = run_example(sandbox)
    assert (result.code, list(result.outcomes.values())) == (0, ["pass"] * 4)


def test_a_bug_fails_the_cases_that_meet_it(sandbox):
    result = run_example(sandbox, "I cannot find ${id}", "I cannot find ${parcel}")
    assert result.code == 1
    assert [name for name, end in result.outcomes.items() if end != "pass"] == ["unknown-parcel"]
    assert "ReferenceError" in result.comment


def test_a_service_that_is_down_is_not_graded(sandbox):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        fetch = f'await fetch("http://127.0.0.1:{closed.getsockname()[1]}")'
        result = run_example(sandbox, "PARCELS[id]", fetch)
    assert (result.report["verdict"], result.code) == ("ungraded", 0)
    assert result.outcomes["on-its-way"] == "unavailable"
