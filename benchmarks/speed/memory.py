"""Record large runs eight times over, and read them back. Exits 1 if a job passes its limit."""

import argparse
import sys
import tempfile
from pathlib import Path

from project import Project


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int, nargs="*", default=[1500, 10_000])
    parser.add_argument("--python", default=sys.executable, help="one that has fairgate")
    arguments = parser.parse_args()
    print("| Cases | `record` | A pull request's `run` | Limit |\n|--:|--:|--:|---|")
    missed = False
    for cases in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch:
            project = Project(Path(scratch), cases, [arguments.python, "-m", "fairgate"])
            checks = ["contains", {"max_tool_calls": 30}, {"tools_called": ["get"]}]
            recorded = project.plain("large_run", cases, checks, policy="regression").record()
            project.pull_request("refactor")
            gated = project.fairgate("run")
        limit = 300 if cases <= 1500 else 600
        holds = max(recorded.megabytes, gated.megabytes) <= limit
        print(f"| {cases:,} | {recorded} | {gated} | {limit} MB, {'met' if holds else 'MISSED'} |")
        missed |= not holds
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
