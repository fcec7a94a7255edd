"""The adapters run in the project's interpreter, which may be old and may have nothing else."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import fairgate.worker

MODULES = sorted(Path(fairgate.worker.__file__).parent.rglob("*.py"))


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.stem)
def test_the_worker_is_python_3_9_and_imports_only_the_standard_library(module):
    imported = set()
    for node in ast.walk(ast.parse(module.read_text(), feature_version=(3, 9))):
        if isinstance(node, ast.Import):
            imported |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module)
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names


def test_a_projects_own_agents_module_is_not_taken_for_the_sdk(sandbox):
    own = "class Agent:\n    def run(self, text): return 'mine'\nagent = Agent()"
    sandbox.project("from agents import agent as answer", ["a"]).write({"agents.py": own})
    trial = sandbox.fairgate("run").cases["a"]["trials"][0]
    assert (trial["output"], trial["log"]) == ("mine", None)


def test_a_worker_starts_without_the_slow_modules(sandbox):
    code = "import sys\ndef answer(text): return list(sys.modules)"
    bare = subprocess.check_output([sys.executable, "-c", f"{code}\nprint(*answer(0))"], text=True)
    loaded = sandbox.project(code, ["a"]).fairgate("run").cases["a"]["trials"][0]["output"]
    slow = {"inspect", "typing", "socket", "threading", "random", "traceback", "asyncio"}
    assert not slow & {*loaded} - {*bare.split()}
