"""The commands and their flags. Nothing heavy is imported, so that `--help` is instant."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from fairgate.version import __version__

_EXIT_CODES = """\
exit codes:
  0  nothing blocks: the verdict is pass, skipped or ungraded
  1  a required assertion failed
  2  the manifest or the call is wrong
  3  too little was graded (`min_graded`), or the job could not be done
"""

_FLAGS: dict[str, dict[str, object]] = {
    "manifest": {
        "nargs": "?",
        "type": Path,
        "metavar": "MANIFEST",
        "help": "default: fairgate.yml at the repository's root, else in this folder",
    },
    "--manifest": {"type": Path, "help": "default: the report's, else fairgate.yml"},
    "--base": {"metavar": "REF", "help": "the branch to compare with (default: the default one)"},
    "--out": {
        "type": Path,
        "metavar": "DIR",
        "default": Path(".fairgate"),
        "help": "where report.json and comment.md go (default: .fairgate)",
    },
    "--suite": {"action": "append", "metavar": "S", "help": "run only this suite; may be repeated"},
    "--case": {
        "action": "append",
        "metavar": "S/ID",
        "help": "only this case; may be repeated",
    },
    "--shard": {"metavar": "I/N", "help": "run one part of N, for `fairgate merge` to join"},
    "--resume": {
        "type": Path,
        "metavar": "REPORT",
        "help": "run only what that run left ungraded, even if it was killed",
    },
    "--live": {"action": "store_true", "help": "replay nothing, and ignore `paths`"},
    "--replay": {"type": Path, "metavar": "REPORT", "help": "replay that run's tapes"},
    "--reason": {"required": True, "metavar": "TEXT", "help": "why this is intended"},
    "--until": {"metavar": "DATE", "help": "the last day, as YYYY-MM-DD (default: in 14 days)"},
    "--assertion": {"metavar": "NAME", "help": "the judge to check, if there are several"},
    "--trials": {"type": int, "default": 1, "metavar": "N", "help": "ask N times for each row"},
    "labels": {"type": Path, "metavar": "FILE", "help": "rows of `input`, `output` and `pass`"},
    "source": {"choices": ["trace", "promptfoo"], "help": "what the files hold"},
    "files": {"nargs": "+", "type": Path, "metavar": "FILE"},
    "--evals-from": {
        "choices": ["head", "base"],
        "default": "head",
        "help": "`base` grades this agent with the base's manifest and datasets",
    },
    "--junit": {"type": Path, "metavar": "FILE", "help": "also write JUnit XML"},
    "--html": {"type": Path, "metavar": "FILE", "help": "also write a self-contained page"},
    "--push": {"action": "store_true", "help": "send the baseline to `origin`"},
    "--key": {"help": "keeps baselines and comments apart (default: from the manifest's path)"},
    "--limit": {
        "type": int,
        "default": 20,
        "metavar": "N",
        "help": "commits to read (default: 20)",
    },
    "reports": {
        "nargs": "*",
        "type": Path,
        "metavar": "REPORT",
        "help": "each shard's report.json",
    },
    "saved": {
        "nargs": "?",
        "type": Path,
        "default": Path(".fairgate"),
        "metavar": "REPORT",
        "help": "a report.json, or the folder that holds it (default: the last run's)",
    },
    "report": {"type": Path, "metavar": "REPORT", "help": "a report.json"},
    "a": {"type": Path, "metavar": "A", "help": "a report.json"},
    "b": {"type": Path, "metavar": "B", "help": "another"},
    "agent": {"nargs": "?", "metavar": "MODULE:NAME", "help": "your agent's Python function"},
    "--action": {"metavar": "OWNER/REPO@REF", "help": "where the workflow finds this Action"},
}

_COMMANDS = {
    "init": ("write a starter manifest and workflow; overwrites nothing", "agent --action"),
    "run": (
        "run the suites, compare with the base's baseline, and gate",
        "manifest --base --out --suite --case --shard --resume --live --replay --evals-from "
        "--junit --html --key",
    ),
    "record": (
        "run the suites, and store the results as HEAD's baseline",
        "manifest --push --live --replay --shard --out --junit --html --key",
    ),
    "merge": (
        "join shards, and then gate or record",
        "reports --manifest --base --push --out --junit --html --key",
    ),
    "show": (
        "show a saved run, or one of its cases in full; runs nothing",
        "saved --case --junit --html",
    ),
    "regrade": (
        "grade a saved run with today's evals, and gate; calls no agent",
        "saved --manifest --base --out --junit --html",
    ),
    "accept": (
        "let what blocked a saved run merge, for a while",
        "saved --reason --case --until --manifest",
    ),
    "import": ("print traces or promptfoo tests as a dataset", "source files"),
    "judge-check": (
        "measure a judge against labelled outputs",
        "labels --assertion --trials --manifest",
    ),
    "publish": ("post a report's comment and check run, from GitHub Actions", "report --key"),
    "compare": ("show two reports side by side, with wins, losses and ties", "a b"),
    "history": (
        "show the pass rate along the base branch, and the least stable cases",
        "manifest --base --limit --key",
    ),
    "validate": ("check the manifest, and forecast its agent runs and their cost", "manifest"),
    "schema": ("print the manifest's JSON Schema", ""),
    "action": ("the GitHub Action's entry point", ""),
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="fairgate",
        description="Gate pull requests on an AI agent's evals. Start with `fairgate init`.",
        epilog=_EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"fairgate {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, flags) in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, allow_abbrev=False
        )
        for flag in flags.split():
            command.add_argument(flag, **_FLAGS[flag])  # type: ignore[arg-type]
    if not argv:
        parser.exit(2, parser.format_help())
    return parser.parse_args(argv)
