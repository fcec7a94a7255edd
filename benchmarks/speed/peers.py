"""Run fairgate and its peers in turn on the same work, as whole processes, and print ratios."""

import argparse
import json
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from measure import (
    Cost,
    leave_the_network,
    median,
    program,
    refusing_server,
    requests_to,
    slow_server,
    timed,
)
from project import Project
from tools import FAIRGATE, TOOLS_BY_NAME, Work

PEER = "pydantic-evals"
IMPORT_SECONDS, ANSWER_SECONDS = 3, 0.05

Row = tuple[str, Cost, str, str, bool]


def race(work: Work, names: Sequence[str], repeats: int, *, is_up: bool = True) -> dict[str, Cost]:
    costs: dict[str, list[Cost]] = {name: [] for name in names}
    for _ in range(repeats):
        for name in names:
            tool = TOOLS_BY_NAME[name]
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                work.write(folder)
                costs[name].append(timed(tool.command(work, folder), folder))
                passed = tool.passed(json.loads((folder / tool.result).read_text()))
            if passed != (work.should_pass() if is_up else set()):
                raise SystemExit(f"{name} got other answers for {work}")
    return {name: median(each) for name, each in costs.items()}


def pull_requests() -> Iterator[Sequence[str]]:
    """48 airline cases of six model calls that take 1 s each. The waits dwarf any noise."""
    changes = {
        "A refactor": "refactor",
        "A tool's result changes in one case in ten": "tool",
        "The system prompt changes": "prompt",
    }
    with tempfile.TemporaryDirectory() as scratch, slow_server(1) as url:
        project = Project(Path(scratch), 48, [FAIRGATE]).on_model(url)

        def counted(work: Callable[[], Cost]) -> tuple[str, str]:
            before = requests_to(url)
            return f"{work().seconds:.1f} s", str(requests_to(url) - before)

        project.record()
        # It runs every case live whatever changed, so one run stands for each pull request.
        argv = [program(PEER, "python"), "airline_with_pydantic_evals.py"]
        theirs = counted(lambda: timed(argv, project.folder, [0], **project.variables))
        for name, change in changes.items():
            project.pull_request(change)
            yield name, *counted(lambda: project.fairgate("run", codes=[0])), *theirs


def rows(peers: Sequence[str], repeats: int) -> Iterator[Row]:
    def others(costs: dict[str, Cost]) -> str:
        return "; ".join(f"{name} {costs[name]}" for name in peers)

    # A short run is cheap to repeat, and noise weighs most on it.
    for cases, times, target in ((10, 3, 3), (1000, 1, 3), (10_000, 1, 4)):
        costs = race(Work(cases), ["fairgate", *peers], times * repeats)
        ours, best = costs["fairgate"], min(costs[name] for name in peers)
        ratio = best.seconds / ours.seconds
        holds = ratio >= target and (cases < 10_000 or ours.megabytes <= costs[PEER].megabytes)
        yield f"{cases:,} cases", ours, others(costs), f"{ratio:.1f}x as fast", holds

    large = race(Work(100_000), ["fairgate"], 1)["fairgate"]
    time, memory = large.seconds / ours.seconds, large.megabytes / ours.megabytes
    said = f"{time:.1f}x the time and {memory:.1f}x the memory of 10,000"
    yield "100,000 cases", large, "", said, max(time, memory) <= 12

    with slow_server() as url:
        costs = race(Work(2000, 64, url), ["fairgate", *peers], repeats)
    ideal = 2000 * ANSWER_SECONDS / 64
    ours, best = costs["fairgate"], min(costs[name] for name in peers)
    share = (ours.seconds - ideal) / (best.seconds - ideal)
    said = f"{share:.2f} of the peer's time above the ideal {ideal:.2f} s"
    yield "2,000 cases, 50 ms HTTP agent", ours, others(costs), said, share <= 0.25

    ours = race(Work(200, module="heavy_agent"), ["fairgate"], 1)["fairgate"]
    ratio = ours.seconds / (IMPORT_SECONDS + 200 * ANSWER_SECONDS / 16)
    said = f"{ratio:.2f}x one import plus the ideal"
    yield "200 cases, 50 ms agent, 3 s import", ours, "", said, ratio <= 1.3

    with refusing_server() as url:
        ours = race(Work(1000, url=url), ["fairgate"], repeats, is_up=False)["fairgate"]
    yield "1,000 cases, agent down", ours, "", "not graded", ours.seconds <= 15


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--also", action="append", default=[], choices=["inspect-ai", "promptfoo"])
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    arguments = parser.parse_args()
    peers = [PEER, *arguments.also]
    if not os.environ.get("BENCHMARK_IS_ISOLATED"):
        for name in ("fairgate", *peers):
            TOOLS_BY_NAME[name].install()
    if not leave_the_network() and "promptfoo" in peers:
        parser.error("promptfoo calls home even with telemetry off, so it needs `unshare -rn`")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Pull request | fairgate | Model calls | pydantic-evals | Model calls |")
    print("|---|--:|--:|--:|--:|")
    for cells in pull_requests():
        print("|", " | ".join(cells), "|", flush=True)
    print("\n| Work | fairgate | Peers | Result | Target |\n|---|--:|--:|---|---|")
    missed = False
    for *figures, holds in rows(peers, arguments.repeats):
        print("|", " | ".join([*map(str, figures), "met" if holds else "MISSED"]), "|", flush=True)
        missed |= not holds
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
