"""A project in a scratch folder, and the real `fairgate` command run in it."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

FAIRGATE = [sys.executable, "-m", "fairgate"]


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str
    out: Path

    @property
    def report(self):
        return json.loads((self.out / "report.json").read_text())

    @property
    def comment(self):
        return (self.out / "comment.md").read_text()

    @property
    def cases(self):
        return {case["id"]: case for suite in self.report["suites"] for case in suite["cases"]}

    @property
    def outcomes(self):
        """By case id: `pass`, `fail`, or the cause of an ungraded case."""
        return {name: case["cause"] or case["outcome"] for name, case in self.cases.items()}


@dataclass
class Sandbox:
    path: Path

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(textwrap.dedent(text))
        return self

    def project(self, code, cases, *, agent=None, top=None, **suite):
        """One suite, `s`, for the `answer` in `code`. A case given as text is its id and input."""
        rows = [{"id": each, "input": each} if isinstance(each, str) else each for each in cases]
        agent = agent or {}
        kind = {} if agent.keys() & {"python", "command", "http"} else {"python": "agent:answer"}
        suites = [{"name": "s", "assert": ["non_empty"], "cases": rows, **suite}]
        manifest = {"version": 1, "agent": kind | agent, "suites": suites, **(top or {})}
        return self.write({"agent.py": code, "fairgate.yml": json.dumps(manifest, indent=1)})

    def start(self, *arguments, env=None):
        return subprocess.Popen(
            [*FAIRGATE, *map(str, arguments)],
            cwd=self.path,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process):
        stdout, stderr = process.communicate()
        assert "this is a bug" not in stderr, stderr
        given = process.args
        out = given[given.index("--out") + 1] if "--out" in given else ".fairgate"
        return Result(process.returncode, stdout, stderr, self.path / out)

    def fairgate(self, *arguments, env=None):
        return self.finish(self.start(*arguments, env=env))

    def lines(self, name):
        file = self.path / name
        return file.read_text().split() if file.exists() else []

    def processes(self):
        """Those still alive whose working directory is this folder."""
        return [
            process
            for process in psutil.process_iter(["cwd", "status"])
            if process.info["cwd"] == str(self.path) and process.info["status"] != "zombie"
        ]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
