"""Run fairgate and its peers in turn on the same work, as whole processes, and print ratios."""

import argparse
import json
import os
import platform
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from measure import Cost, leave_the_network, median, refusing_server, slow_server, timed
from tools import TOOLS_BY_NAME, Work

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


def rows(peers: Sequence[str], repeats: int) -> Iterator[Row]:
    def others(costs: dict[str, Cost]) -> str:
        return "; ".join(f"{name} {costs[name]}" for name in peers)

    for cases in (10, 1000, 10_000):
        costs = race(Work(cases), ["fairgate", *peers], repeats)
        ours, best = costs["fairgate"], min(costs[name] for name in peers)
        ratio = best.seconds / ours.seconds
        holds = ratio >= 2 and (cases < 10_000 or ours.megabytes <= costs[PEER].megabytes)
        yield f"{cases:,} cases", ours, others(costs), f"{ratio:.1f}x as fast", holds

    large = race(Work(100_000), ["fairgate"], repeats)["fairgate"]
    time, memory = large.seconds / ours.seconds, large.megabytes / ours.megabytes
    said = f"{time:.1f}x the time and {memory:.1f}x the memory of 10,000"
    yield "100,000 cases", large, "", said, max(time, memory) <= 12

    with slow_server() as url:
        costs = race(Work(2000, 64, url), ["fairgate", *peers], repeats)
    ideal = 2000 * ANSWER_SECONDS / 64
    ours, best = costs["fairgate"], min(costs[name] for name in peers)
    share = (ours.seconds - ideal) / (best.seconds - ideal)
    said = f"{share:.2f} of the peer's time above the ideal {ideal:.2f} s"
    yield "2,000 cases, 50 ms HTTP agent", ours, others(costs), said, share <= 0.5

    ours = race(Work(200, module="heavy_agent"), ["fairgate"], repeats)["fairgate"]
    ratio = ours.seconds / (IMPORT_SECONDS + 200 * ANSWER_SECONDS / 16)
    said = f"{ratio:.2f}x one import plus the ideal"
    yield "200 cases, 50 ms agent, 3 s import", ours, "", said, ratio <= 1.3

    with refusing_server() as url:
        ours = race(Work(1000, url=url), ["fairgate"], repeats, is_up=False)["fairgate"]
    yield "1,000 cases, agent down", ours, "", "not graded", ours.seconds <= 15


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--also", action="append", default=[], choices=["inspect-ai", "promptfoo"])
    parser.add_argument("--repeats", type=int, default=5, help="the median is shown")
    arguments = parser.parse_args()
    peers = [PEER, *arguments.also]
    if not os.environ.get("BENCHMARK_IS_ISOLATED"):
        for name in ("fairgate", *peers):
            TOOLS_BY_NAME[name].install()
    if not leave_the_network() and "promptfoo" in peers:
        parser.error("promptfoo calls home even with telemetry off, so it needs `unshare -rn`")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | fairgate | Peers | Result | Target |\n|---|---|---|---|---|")
    missed = False
    for *cells, holds in rows(peers, arguments.repeats):
        print("|", " | ".join([*map(str, cells), "met" if holds else "MISSED"]), "|", flush=True)
        missed |= not holds
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
