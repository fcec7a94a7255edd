"""The adapters run in the project's interpreter, which may be old and may have nothing else."""

import ast
import sys
from pathlib import Path

import pytest

import fairgate.worker
from fairgate.worker.frameworks import adapt, to_record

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


def test_a_projects_own_agents_module_is_not_taken_for_the_sdk():
    own = type("Agent", (), {"__module__": "agents"})()
    reply = {"messages": [{"role": "assistant", "content": "Hi"}]}
    assert (adapt(own), to_record(own), to_record(reply)) == (None, own, reply)
