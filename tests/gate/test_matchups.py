import pytest
from support.results import case, gate, graded, result, suite

from fairgate.gate import compare


def turns(count, score=1.0):
    return [graded(result("check", "p", score=score), turns=count)]


@pytest.mark.parametrize(
    ("a", "b", "winner", "reason"),
    [
        ("p", "f", "a", "only A passed"),
        ("x", "p", "b", "only B passed"),
        ("f", "x", "tie", "both failed"),
        (turns(2, 0.8), turns(2, 0.9), "tie", "both passed"),
        (turns(2), turns(3), "a", "fewer turns: 2 against 3"),
        (turns(3), turns(1) + turns(2), "b", "fewer turns: 1.5 against 3"),
        ("p", "t", None, "not graded in B"),
        ("u", "f", None, "not graded in A"),
        ("u", "u", None, "not graded in A or B"),
        ("f", [graded()], None, "its required assertions differ between the reports"),
        ("p", case("0", "f", fingerprint="x"), None, "the case differs between the reports"),
    ],
)
def test_who_wins(a, b, winner, reason):
    [found] = compare(gate(suite(a)), gate(suite(b)))
    assert (found.winner, found.reason) == (winner, reason)


def test_cases_are_matched_through_renames_and_none_is_left_out():
    a = gate(suite(case("gone", "p"), case("old", "p", fingerprint="x")))
    b = gate(suite(case("added", "p"), case("new", "f", fingerprint="x"), name="moved"))
    found = [(m.suite, m.case_id, m.a and m.a.id, m.b and m.b.id, m.reason) for m in compare(a, b)]
    assert found == [
        ("suite", "gone", "gone", None, "only in A"),
        ("suite", "old", "old", "new", "only A passed"),
        ("moved", "added", None, "added", "only in B"),
    ]
