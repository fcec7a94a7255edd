"""How each tool is installed, given the same work, and asked which cases passed."""

import json
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import PROGRAMS, REPOSITORY, TOOLS, Argv, install_python, program

FAIRGATE = program("fairgate", "fairgate")
CHECKS = [{"contains": "asked"}, {"regex": r"order \d+"}, "equals"]


@dataclass(frozen=True)
class Work:
    cases: int
    concurrency: int = 16
    url: str | None = None
    module: str = "agent"

    def rows(self) -> list[dict[str, Any]]:
        asked = {f"case-{number}": f"order {number}" for number in range(self.cases)}
        return [
            {"id": k, "input": v, "expected": f"You asked about {v}."} for k, v in asked.items()
        ]

    def write(self, folder: Path) -> None:
        write_cases(folder, self.rows())

    def should_pass(self) -> set[str]:
        return {row["id"] for row in self.rows() if not row["input"].endswith("7")}


@dataclass(frozen=True)
class Tool:
    install: Callable[[], object]
    command: Callable[[Work, Path], Argv]
    result: str
    passed: Callable[[Any], set[str]]


def write_cases(folder: Path, rows: list[dict[str, Any]]) -> None:
    """With the agents beside them."""
    shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True, ignore=lambda *_: ["__pycache__"])
    (folder / "cases.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def write_manifest(folder: Path, agent: dict[str, Any], **suite: Any) -> None:
    whole = {"name": "speed", "concurrency": 16, "assert": CHECKS, "cases": "cases.jsonl", **suite}
    manifest = {"version": 1, "agent": agent, "suites": [whole]}
    (folder / "fairgate.yml").write_text(json.dumps(manifest))


def _fairgate(work: Work, folder: Path) -> Argv:
    agent = {"http": work.url} if work.url else {"python": f"{work.module}:answer"}
    write_manifest(folder, agent, concurrency=work.concurrency)
    return [FAIRGATE, "run"]


def _script(tool: str, name: str) -> Callable[[Work, Path], Argv]:
    python = program(tool, "python")
    return lambda work, _: [python, name, str(work.concurrency), *filter(None, [work.url])]


def _promptfoo(work: Work, folder: Path) -> Argv:
    (folder / "provider.py").write_text(
        "import agent\ndef call_api(text, *_): return {'output': agent.answer(text)}"
    )
    over_http = {
        "body": {"input": "{{prompt}}"},
        "method": "POST",
        "transformResponse": "json.output",
    }
    checks = {"contains": "asked", "regex": r"order \d+", "equals": "{{expected}}"}
    config = {
        "prompts": ["{{input}}"],
        "providers": [{"id": work.url, "config": over_http} if work.url else "file://provider.py"],
        "defaultTest": {"assert": [{"type": kind, "value": v} for kind, v in checks.items()]},
        "tests": [{"vars": row} for row in work.rows()],
    }
    (folder / "promptfooconfig.json").write_text(json.dumps(config))
    flags = f"eval --no-cache --no-table --no-progress-bar -j {work.concurrency} -o result.json"
    settings = [f"PROMPTFOO_CONFIG_DIR={folder}", "PROMPTFOO_FAILED_TEST_EXIT_CODE=1"]
    return ["env", *settings, TOOLS / "promptfoo/node_modules/.bin/promptfoo", *flags.split()]


_NPM = ["npm", "install", "--silent", "--no-audit", "--prefix", str(TOOLS / "promptfoo")]

TOOLS_BY_NAME = {
    "fairgate": Tool(
        lambda: install_python("fairgate", str(REPOSITORY)),
        _fairgate,
        ".fairgate/report.json",
        lambda found: {c["id"] for c in found["suites"][0]["cases"] if c["outcome"] == "pass"},
    ),
    "pydantic-evals": Tool(
        lambda: install_python("pydantic-evals", "--upgrade", "pydantic-evals", "httpx", "sniffio"),
        _script("pydantic-evals", "with_pydantic_evals.py"),
        "result.json",
        lambda found: {
            case["name"]
            for case in found["cases"]
            if [each["value"] for each in case["assertions"].values()] == [True] * 3
        },
    ),
    "inspect-ai": Tool(
        lambda: install_python("inspect-ai", "--upgrade", "inspect-ai", "httpx"),
        _script("inspect-ai", "with_inspect.py"),
        "result.json",
        set,
    ),
    "promptfoo": Tool(
        lambda: subprocess.run([*_NPM, "promptfoo"], check=True),
        _promptfoo,
        "result.json",
        lambda found: {r["vars"]["id"] for r in found["results"]["results"] if r["success"]},
    ),
}
