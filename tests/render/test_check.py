import pytest
from support.scenarios import SCENARIOS

from fairgate import render


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("clean", "All 50 cases pass"),
        ("total_outage", "No verdict: nothing could be graded (does not block)"),
        ("too_few_graded", "Blocked: too few cases were graded (0 of 50)"),
        ("failing_on_the_base_too", "1 case fails a required assertion, as on main"),
    ],
)
def test_title(name, title):
    assert render.title(SCENARIOS[name]()) == title


def test_a_failure_is_annotated_on_its_own_line():
    (note,) = render.annotations(SCENARIOS["one_regression"]())
    assert (note.path, note.line, note.level) == ("evals/refunds.yml", 14, "failure")
    assert note.message.splitlines() == [
        "refunds/late-parcel passed on main and fails here",
        "tools_called: `issue_refund` was never called",
        "fairgate run --case refunds/late-parcel",
    ]


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("clean", []),
        ("noisy", []),
        ("merge", []),
        ("shard", []),
        ("total_outage", ["warning"]),
        ("too_few_graded", ["failure"]),
        ("noisy_with_a_drop", ["failure"]),
        ("many_regressions", ["failure"] * 50),
    ],
)
def test_only_what_blocks_is_a_failure_and_one_request_holds_all(name, levels):
    assert [note.level for note in render.annotations(SCENARIOS[name]())] == levels
