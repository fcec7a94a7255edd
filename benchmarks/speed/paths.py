"""Time each other path as a whole process, at a usual size and at ten times that.

Needs the test dependencies, for the fake GitHub. Exits 1 if a path grows faster than its job.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from measure import REPOSITORY, Cost, median, slow_server, timed
from tools import CHECKS, Work, write_manifest

sys.path.append(str(REPOSITORY / "tests"))
from support.actions_runner import Actions
from support.fake_github import FakeGitHub
from support.repos import Repo

FAIRGATE = [sys.executable, "-m", "fairgate"]
MOST_GROWTH = 12


class Project:
    """A scratch repository. Each method below times one path in it."""

    def __init__(self, folder: Path, size: int) -> None:
        self.folder, self.size = folder, size

    def write(self, agent: Any = "short", cases: int | None = None, **suite: Any) -> None:
        Work(cases or self.size).write(self.folder)
        agent = {"python": f"wide_agents:{agent}"} if isinstance(agent, str) else agent
        write_manifest(self.folder, agent, **suite)

    def fairgate(self, *arguments: str, **variables: str) -> Cost:
        cost = timed([*FAIRGATE, *arguments], self.folder, SIZE=str(self.size), **variables)
        if arguments[0] in ("run", "record", "merge") and "--shard" not in arguments:
            self.check_graded(self.folder)
        return cost

    @staticmethod
    def check_graded(folder: Path) -> None:
        """Work that was not done would look quick."""
        counts = json.loads((folder / ".fairgate/report.json").read_text())["counts"]
        if counts["ungraded"] or counts["assertions_ungraded"]:
            raise SystemExit(f"not everything was graded: {counts}")

    def run(self, agent: Any = "short", **suite: Any) -> Cost:
        self.write(agent, **suite)
        return self.fairgate("run")

    def dataset(self, kind: str, command: str = "run") -> Cost:
        self.write()
        rows = Work(self.size).rows()
        with open(self.folder / f"cases.{kind}", "w") as file:
            if kind == "yml":
                own = [{**row, "assert": [{"contains": row["input"]}]} for row in rows]
                yaml.dump(own, file, yaml.CSafeDumper)
            else:
                csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
        write_manifest(self.folder, {"python": "agent:answer"}, cases=f"cases.{kind}")
        return self.fairgate(command)

    def model(self, *, judged: bool) -> Cost:
        with slow_server() as url:
            model = {"openai": {"model": "any", "base_url": url, "api_key": "unchecked"}}
            checks = [{"judge": "It is polite.", "model": model}] if judged else ["non_empty"]
            return self.run("short" if judged else model, concurrency=64, **{"assert": checks})

    def record(self, agent: str = "short", cases: int | None = None, **suite: Any) -> Cost:
        self.write(agent, cases, **suite)
        Repo.create(self.folder).commit()
        return self.fairgate("record")

    def regressed(self, *flags: str, **project: Any) -> Cost:
        self.record(**project)
        return self.fairgate("run", *flags, BROKEN="1")

    def edited_evals(self) -> Cost:
        self.record()
        self.write(**{"assert": CHECKS[:2]})
        return self.fairgate("run")

    def regression_policy(self) -> Cost:
        self.record(policy="regression")
        return self.fairgate("run")

    def long_outputs(self) -> Cost:
        return self.regressed(agent="long_output", cases=50, **{"assert": ["contains"]})

    def long_traces(self) -> Cost:
        calls = [{"name": "get", "arguments": {"id": n}} for n in range(self.size)]
        check = {"trajectory": calls, "match": "any_order", "arguments": "partial"}
        return self.regressed(agent="long_trace", cases=50, **{"assert": [check]})

    def merge(self) -> Cost:
        self.record()
        for part in "1234":
            self.fairgate("run", "--shard", f"{part}/4", "--out", part)
        return self.fairgate("merge", *"1234")

    def history(self) -> Cost:
        for _ in range(10):
            self.record()
        return self.fairgate("history")

    def api(self, manner: str) -> Cost:
        self.write()
        cost = timed([sys.executable, "with_api.py", manner], self.folder, codes=[0])
        self.check_graded(self.folder)
        return cost

    def action(self) -> Cost:
        self.write()
        files = {path.name: path.read_text() for path in self.folder.glob("*.*")}
        with FakeGitHub() as github:
            actions = Actions(github, self.folder / "github", files)
            for trigger, broken in ((actions.push(), ""), (actions.pull_request({"a": ""}), "1")):
                workspace, variables = actions.prepare(trigger)
                cost = timed([*FAIRGATE, "action"], workspace, BROKEN=broken, **variables)
            self.check_graded(workspace)
            if len(github.comments) != 1:
                raise SystemExit("the Action did not comment")
        return cost


PERSISTENT = {"command": [sys.executable, "wide_agents.py"], "persistent": True}
PATHS: list[tuple[str, str, int, Callable[[Project], Cost]]] = [
    ("Cases in JSON Lines", "cases", 1000, Project.run),
    ("Cases in YAML", "cases", 1000, partial(Project.dataset, kind="yml")),
    ("Cases in CSV", "cases", 1000, partial(Project.dataset, kind="csv")),
    ("`validate`, in YAML", "cases", 1000, lambda project: project.dataset("yml", "validate")),
    ("A one-shot command", "cases", 1000, partial(Project.run, agent={"command": ["cat"]})),
    ("A persistent command", "cases", 1000, partial(Project.run, agent=PERSISTENT)),
    ("A streamed 50 ms model, 64 at once", "cases", 500, partial(Project.model, judged=False)),
    ("A 50 ms judge, 64 at once", "cases", 500, partial(Project.model, judged=True)),
    ("One case as slow as all the rest", "cases", 160, partial(Project.run, agent="one_slow")),
    ("`record`", "cases", 1000, Project.record),
    ("Every case regressed", "cases", 1000, Project.regressed),
    ("The same, with `--html`", "cases", 1000, lambda each: each.regressed("--html", "r.html")),
    ("The same, with `--junit`", "cases", 1000, lambda each: each.regressed("--junit", "r.xml")),
    ("Every case's evals edited", "cases", 1000, Project.edited_evals),
    ("`policy: regression`", "cases", 1000, Project.regression_policy),
    ("50 long outputs, regressed", "characters", 100_000, Project.long_outputs),
    ("50 long traces, regressed", "calls", 200, Project.long_traces),
    ("`merge` of four shards", "cases", 1000, Project.merge),
    ("`history` of ten commits", "cases", 1000, Project.history),
    ("Python API, async agent", "cases", 1000, partial(Project.api, manner="async")),
    ("Python API, sync agent", "cases", 1000, partial(Project.api, manner="sync")),
    ("`fairgate action`, every case regressed", "cases", 1000, Project.action),
]


def measure(path: Callable[[Project], Cost], size: int) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        return path(Project(Path(scratch), size))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the paths whose name has this text")
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    arguments = parser.parse_args()
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    print("| Path | Usual size | At that size | At ten times | Growth |\n|---|--:|--:|--:|--:|")
    worst = 0.0
    for name, unit, size, path in PATHS:
        if arguments.only in name:
            usual, large = (
                median([measure(path, each) for _ in range(arguments.repeats)])
                for each in (size, 10 * size)
            )
            growth = large.seconds / usual.seconds
            worst = max(worst, growth, large.megabytes / usual.megabytes)
            print(f"| {name} | {size:,} {unit} | {usual} | {large} | {growth:.1f}x |", flush=True)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
