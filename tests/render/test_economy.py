"""Rendering reads only the runs that it shows, and loads only what it needs."""

import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import pytest
from support.results import gate
from support.scenarios import RUN, escalates, recorded, suite_of

from fairgate import render
from fairgate.model.run import Run

LARGE = ("output", "tool_calls", "messages", "model_calls", "log", "reasoning")


@pytest.fixture
def watched():
    """A report of 300 regressions and 300 passes, and the runs whose large fields were read."""
    read = set()

    class Watched(Run):
        def __getattribute__(self, name):
            if name in LARGE:
                read.add(id(self))
            return super().__getattribute__(name)

    failing = {f"order-{number}": escalates() for number in range(1, 301)}
    report = gate(suite_of("s", 600, failing), base=recorded(suite_of("s", 600)), **RUN)
    for _, case in report.cases():
        (trial,) = case.trials
        run = Watched(**{field.name: getattr(trial.run, field.name) for field in fields(Run)})
        case.trials = [replace(trial, run=run)]
    return report, read


@pytest.mark.parametrize(
    ("view", "shown"),
    [(render.comment, 4), (render.terminal_summary, 1), (render.junit, 0), (render.annotations, 0)],
)
def test_only_the_runs_that_are_shown_are_read(watched, view, shown):
    report, read = watched
    view(report)
    assert len(read) == shown


def test_the_page_reads_one_run_for_each_piece(watched):
    report, read = watched
    for number, _ in enumerate(render.html_pieces(report)):
        assert len(read) <= number
    assert len(read) == 600


def test_a_clean_run_loads_nothing_for_diffs_or_other_formats():
    script = """if True:
        import sys
        from support.scenarios import clean
        from fairgate import render
        render.comment(clean()), render.terminal_summary(clean())
        print(*sys.modules)
    """
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1])
    unused = {"difflib", "html", "xml", "fairgate.traces", "fairgate.render.html_page"}
    assert unused & set(loaded.decode().split()) == set()
