"""Which trials count as evidence when the two sides were not graded alike."""

import pytest
from support.results import checks, ended, gate, record, result, suite, trial

from fairgate.gate.aligning import align
from fairgate.model.results import COMPLETED


def compared(before, after):
    return align([suite(after)], record(suite(before)))[0].cases[0]


def test_an_assertion_that_the_base_never_graded_is_judged_apart():
    found = compared([checks(a="p", b="u"), trial("u")], [checks(a="p", b="f")])
    assert (found.base.passes, found.shared, found.added) == (1, ("pass",), ("fail",))


def test_an_outage_on_the_base_is_no_trial_even_when_no_assertion_is_shared():
    assert compared([checks(a="p"), trial("u")], [checks(b="p")]).base == (1, 1)


def test_an_outage_here_is_no_pass_and_an_unshared_gap_hides_none():
    after = [checks(a="p", b="u"), trial("u")]
    assert compared([checks(a="p")], after).shared == ("pass", "ungraded")
    assert compared([checks(a="p")], [checks(b="u")]).shared == ("pass",)


@pytest.mark.parametrize(("before", "after"), [({"a": "p"}, {}), ({}, {"a": "p"})])
def test_cases_with_assertions_on_one_side_only_are_not_alike(before, after):
    concluded = gate(suite([checks(**after)]), base=record(suite([checks(**before)])))
    assert concluded.suites[0].pass_rate_change is None


def test_finishing_is_not_a_new_assertion():
    unfinished = ended("ungraded", "agent_error", assertions=[result(COMPLETED, "u")])
    assert not compared("p", [unfinished]).incomplete
    assert compared([checks(a="p", b="p")], [checks(a="p")]).added == ()


def test_a_failure_beside_a_lost_grade_is_no_trial_on_either_side():
    """The passes of such trials are lost, so counting their failures would make up a change."""
    whole, partly = checks(a="p", judge="p"), [checks(a=each, judge="u") for each in "pf"]
    for before, after in [([whole], [whole, *partly]), ([whole, *partly], [whole])]:
        change = gate(suite(after, policy="regression", trials=3), base=record(suite(before)))
        rates = change.suites[0].pass_rate_change
        assert (rates.base, rates.head) == (1, 1)
