"""Whole comments and summaries. `FAIRGATE_UPDATE_SNAPSHOTS=1` rewrites them, for reading."""

import os
from pathlib import Path

import pytest
from support.scenarios import LINKS, SCENARIOS, history
from support.untrusted import Rendered

from fairgate import render
from fairgate.gate import compare, instability

FOLDER = Path(__file__).with_name("snapshots")


def assert_as_kept(name, text):
    if os.environ.get("FAIRGATE_UPDATE_SNAPSHOTS"):
        (FOLDER / name).write_text(text, "utf-8")
    assert text == (FOLDER / name).read_text("utf-8")


@pytest.mark.parametrize("name", SCENARIOS)
def test_comment(name):
    markdown = render.comment(SCENARIOS[name](), LINKS)
    Rendered(markdown).assert_inert()
    assert_as_kept(f"{name}.md", markdown)


def test_a_forks_claim():
    assert_as_kept("fork.md", render.comment(SCENARIOS["clean"](), LINKS, claimed_by_fork=True))


@pytest.mark.parametrize(
    "name",
    [
        *("clean", "one_regression", "many_regressions", "total_outage", "noisy_with_a_drop"),
        *("blamed", "broken_build", "new_model", "accepted"),
    ],
)
def test_terminal(name):
    assert_as_kept(f"{name}.txt", render.terminal_summary(SCENARIOS[name]()) + "\n")


@pytest.mark.parametrize(
    ("name", "file"), [("one_regression", "case"), ("blamed_on_tape", "pairs")]
)
def test_a_case_in_full(name, file):
    suite, case = next(SCENARIOS[name]().cases())
    assert_as_kept(f"{file}.txt", render.case_in_full(suite, case) + "\n")


def test_history():
    records = history()
    assert_as_kept("history.txt", render.history(records, instability(records), "main") + "\n")


def test_two_reports_side_by_side():
    pairs = compare(SCENARIOS["clean"](), SCENARIOS["one_regression"]())
    assert_as_kept("compare.txt", render.matchups(pairs[:6], "old.json", "new.json") + "\n")
