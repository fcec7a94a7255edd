"""Progress on stderr: a bar on a terminal, and plain lines in a log."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fairgate.engine.evaluate import ProgressObserver
from fairgate.model.results import Trial
from fairgate.render import progress_line
from fairgate.runner.work import TrackedCase

_LINES = 100
_SECONDS_BETWEEN_COUNTS = 10
_SECONDS_BEFORE_BAR = 0.3


class _Tally(ProgressObserver):
    def __init__(self) -> None:
        self.total = 0
        self.done = 0
        self.outcomes: Counter[str] = Counter()

    def planned(self, trials: int) -> None:
        self.total += trials

    def finished(self, case: TrackedCase, trial: Trial) -> None:
        self.done += 1
        self.outcomes[trial.outcome] += 1

    def __str__(self) -> str:
        passed, failed, ungraded = (self.outcomes[key] for key in ("pass", "fail", "ungraded"))
        return (
            f"{self.done:,} of {self.total:,} runs: "
            f"{passed:,} passed, {failed:,} failed, {ungraded:,} not graded"
        )


class _Lines(_Tally):
    """A line for each run of a small job. A large one gets its first faults, and counts."""

    def __init__(self) -> None:
        super().__init__()
        self._printed = 0
        self._counted = time.monotonic()

    def finished(self, case: TrackedCase, trial: Trial) -> None:
        super().finished(case, trial)
        is_news = self.total <= _LINES or trial.outcome != "pass"
        if is_news and trial.ran and self._printed < _LINES:
            self._printed += 1
            line = progress_line(case.suite.name, case.result.id, trial)
            _log(f"{line} on the base" if trial.side == "base" else line)
        elif time.monotonic() - self._counted > _SECONDS_BETWEEN_COUNTS:
            self._counted = time.monotonic()
            _log(str(self))


def _log(line: str) -> None:
    with suppress(OSError):  # A log that has closed must not stop the run.
        print(line, file=sys.stderr)


@contextmanager
def show_progress(*, lines: bool = True) -> Iterator[ProgressObserver]:
    if not sys.stderr.isatty():
        yield _Lines() if lines else ProgressObserver()
        return
    tally, ended = _Tally(), threading.Event()
    drawing = threading.Thread(target=_draw, args=(tally, ended), daemon=True)
    drawing.start()
    try:
        yield tally
    finally:
        ended.set()
        drawing.join()


def _draw(tally: _Tally, ended: threading.Event) -> None:
    if ended.wait(_SECONDS_BEFORE_BAR):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns: Any = (BarColumn(24), "{task.description}", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        while not ended.wait(0.1):
            bar.update(task, description=str(tally), completed=tally.done, total=tally.total)
