"""CPU seconds to render a report in which every case regressed, each with its own feedback.

Run from the repository's root: python benchmarks/rendering.py [CASES ...]
"""

import sys
import time
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.results import gate
from support.scenarios import RUN, check, escalates, recorded, suite_of

from fairgate import render

RENDERERS = (render.comment, render.terminal_summary, render.junit, render.html)


def measure(size: int) -> None:
    numbers = count()
    suite = suite_of("s", size, usual=lambda: escalates(check("contains", f"no {next(numbers)}")))
    report = gate(suite, base=recorded(suite_of("s", size)), **RUN)
    for renderer in RENDERERS:
        started = time.process_time()
        text = renderer(report)
        seconds = time.process_time() - started
        print(f"{size:>8,} cases  {renderer.__name__:<17}{seconds:7.3f} s {len(text):>13,} chars")


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (10, 10_000, 100_000)):
        measure(size)
