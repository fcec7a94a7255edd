"""Which trials count as evidence when the two sides were not graded alike."""

import pytest
from support.results import ended, graded, record, result, suite, trial

from fairgate.gate.comparison import compare_suites
from fairgate.model.results import COMPLETED


def checks(**letters):
    return graded(*(result(name, letter) for name, letter in letters.items()))


def compared(before, after):
    return compare_suites([suite(after)], record(suite(before)))[0].cases[0]


def test_an_assertion_that_the_base_never_graded_is_judged_apart():
    evidence = compared([checks(a="p", b="u"), trial("u")], [checks(a="p", b="f")]).evidence
    assert (evidence.base_passes, evidence.here, evidence.fresh) == (1, "p", "f")


def test_an_outage_on_the_base_is_no_trial_even_when_no_assertion_is_shared():
    evidence = compared([checks(a="p"), trial("u")], [checks(b="p")]).evidence
    assert (evidence.base_passes, evidence.base_trials) == (1, 1)


def test_an_outage_here_is_no_pass_and_an_unshared_gap_hides_none():
    after = [checks(a="p", b="u"), trial("u")]
    assert compared([checks(a="p")], after).evidence.here == "pu"
    assert compared([checks(a="p")], [checks(b="u")]).evidence.here == "p"


@pytest.mark.parametrize(("before", "after"), [({"a": "p"}, {}), ({}, {"a": "p"})])
def test_cases_with_assertions_on_one_side_only_are_not_alike(before, after):
    assert not compared([checks(**before)], [checks(**after)]).alike


def test_finishing_is_not_a_new_assertion():
    unfinished = ended("ungraded", "agent_error", assertions=[result(COMPLETED, "u")])
    assert not compared("p", [unfinished]).incomplete
    assert compared([checks(a="p", b="p")], [checks(a="p")]).evidence.fresh == ""
