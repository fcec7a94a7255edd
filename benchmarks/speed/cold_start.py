"""Time what every job pays: installing fairgate, and a first run, which has no bytecode yet.

Needs the test dependencies, for the fake GitHub.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from measure import REPOSITORY, timed

sys.path.append(str(REPOSITORY / "tests"))
from support.actions_runner import Actions
from support.fake_github import FakeGitHub
from support.github_project import example


def main() -> None:
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    files, worse = example()
    with tempfile.TemporaryDirectory() as scratch, FakeGitHub() as github:
        folder = Path(scratch)
        for name in ("src", "runtime"):
            shutil.copytree(REPOSITORY / name, folder / name, ignore=lambda *_: ["__pycache__"])
        install = ["sh", "runtime/install", sys.executable, folder / "gate"]
        print(f"Installing: {timed(install, folder, codes=[0]).seconds:.1f} s")
        actions = Actions(github, folder / "github", files)
        actions.run(actions.push(), forked=False)
        gate = [folder / "gate/venv/bin/python", "-I", "-m", "fairgate", "action"]
        for run in ("First", "Second"):
            workspace, variables = actions.prepare(actions.pull_request(worse))
            print(f"{run} run: {timed(gate, workspace, codes=[1], **variables).seconds:.1f} s")


if __name__ == "__main__":
    main()
