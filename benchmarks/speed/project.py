"""A scratch repository with the airline suite, and fairgate's commands in it."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from measure import Argv, Cost, timed
from programs import airline
from tools import Work, write_cases, write_manifest

AGENT = {"python": "airline:answer"}
CHECKS = [
    {"trajectory": None, "match": "any_order"},
    {"tools_forbidden": ["cancel_reservation"]},
    {"contains": "economy"},
]


class Project:
    def __init__(self, folder: Path, size: int, command: Argv) -> None:
        self.folder, self.size, self.command = folder, size, command
        self.variables = {"SIZE": str(size), "GIT_CONFIG_GLOBAL": os.devnull}
        self.rows = list(map(airline.case, range(min(size, 10_000))))
        (folder / ".gitignore").write_text("__pycache__\n")
        self.git("init", "--initial-branch=main")
        self.write()

    def write(self, agent: dict[str, Any] = AGENT, **suite: Any) -> Self:
        write_cases(self.folder, self.rows)
        write_manifest(self.folder, agent, **{"assert": CHECKS} | suite)
        return self

    def plain(self, function: str, cases: int, checks: list[Any], **suite: Any) -> Self:
        """One-line cases, for the agents at the extremes."""
        self.rows = Work(cases).rows()
        return self.write({"python": f"wide_agents:{function}"}, **{"assert": checks} | suite)

    def on_model(self, url: str) -> Self:
        self.variables |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "unchecked-key"}
        return self.write({"python": "airline:through_model", "gateway": "openai"})

    def git(self, *arguments: str) -> None:
        author = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
        subprocess.run(
            ["git", *author, *arguments],
            cwd=self.folder,
            env=os.environ | self.variables,
            check=True,
            capture_output=True,
        )

    def commit(self) -> None:
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Change")

    def record(self) -> Cost:
        self.commit()
        return self.fairgate("record")

    def pull_request(self, change: str) -> None:
        self.git("switch", "--force-create", "change", "main")
        (self.folder / "change").write_text(change)
        self.commit()

    def fairgate(self, *arguments: str, codes: Sequence[int] = (0, 1)) -> Cost:
        cost = timed([*self.command, *arguments], self.folder, codes, **self.variables)
        if arguments[0] in ("run", "record", "merge", "regrade") and "--shard" not in arguments:
            check_graded(self.folder)
        return cost


def check_graded(folder: Path) -> None:
    """Work that was not done would look quick."""
    with open(folder / ".fairgate/report.json") as report:
        start = report.read(2**22).partition('"counts":')[2]
    counts = json.JSONDecoder().raw_decode(start)[0]
    if counts["ungraded"] or counts["assertions_ungraded"]:
        raise SystemExit(f"not everything was graded: {counts}")
