"""A gate that runs out of memory has no verdict, so it never exits 1."""

import subprocess
import sys

import pytest
from support.sandbox import FAIRGATE

from fairgate.cli import commands, execute

MANIFEST = """
    version: 1
    agent: {python: "agent:answer"}
    suites: [{name: s, cases: cases.jsonl, assert: [non_empty]}]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces `ulimit -v`")
def test_a_dataset_that_does_not_fit_gives_exit_3(sandbox):
    sandbox.write({"fairgate.yml": MANIFEST, "agent.py": "def answer(text): return text"})
    (sandbox.path / "cases.jsonl").write_text(f'{{"input": "{"x" * 2**26}"}}\n')
    limited = ["sh", "-c", 'ulimit -v 120000 && exec "$@"', "sh", *FAIRGATE, "run"]
    result = subprocess.run(limited, cwd=sandbox.path, capture_output=True, text=True)
    assert result.returncode == 3, result.stderr
    assert "no verdict on the agent" in result.stderr


class PanicException(BaseException):
    """As a Rust library raises when it cannot allocate."""


@pytest.mark.parametrize("error", [PanicException, MemoryError])
def test_an_allocation_that_fails_in_a_library_gives_exit_3(error, monkeypatch, capsys):
    def dispatch(arguments):
        raise error

    monkeypatch.setattr(commands, "dispatch", dispatch)
    assert execute(["run"]) == 3
    assert "no verdict on the agent" in capsys.readouterr().err
