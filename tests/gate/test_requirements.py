"""`require: {min_pass_rate, max_score_drop}`."""

import pytest
from support.results import gate, graded, play, record, result, suite, trial

from fairgate.model.run import Usage


def requirement(concluded):
    return concluded.suites[0].requirements[0]


def score(value, name="judge"):
    letter = "u" if value is None else "p"
    return graded(result(name, letter, score=value, required=False))


def both(check, judge):
    return graded(result("check", check), result("judge", judge))


@pytest.mark.parametrize(
    ("cases", "least", "outcome"),
    [
        ("pppf", 0.75, "pass"),
        ("pppf", 0.76, "fail"),
        ("pppfuuuu", 0.75, "pass"),
        ("pppfuuuu", 0.76, "fail"),
        ("ffff", 0, "pass"),
        ("uu", 0.5, "ungraded"),
    ],
)
@pytest.mark.parametrize("policy", ["strict", "regression"])
def test_min_pass_rate_is_over_graded_cases(cases, least, outcome, policy):
    concluded = gate(suite(*cases, min_pass_rate=least, policy=policy))
    assert requirement(concluded).outcome == outcome


def test_min_pass_rate_blocks_failures_that_the_baseline_would_excuse():
    base = record(suite("p" * 8, "f" * 8, "f" * 8))
    concluded = gate(suite(*"pff", policy="regression", min_pass_rate=0.5), base=base)
    assert concluded.verdict == "fail"
    assert requirement(concluded).feedback == "the pass rate is 33.33%; at least 50% is required"


def test_under_strict_a_case_passes_only_if_every_trial_does():
    cases = ("pf", "pp")
    assert requirement(gate(suite(*cases, trials=2, min_pass_rate=0.75))).outcome == "fail"
    varying = suite(*cases, trials=2, min_pass_rate=0.75, policy="regression")
    assert requirement(gate(varying)).outcome == "pass"


def test_re_runs_do_not_lift_the_pass_rate_but_a_recording_counts_every_trial():
    head = suite("fppp", "up", policy="regression", min_pass_rate=0.6)
    assert "is 50%" in requirement(gate(head)).feedback
    assert "is 87.5%" in requirement(gate(head, job="record")).feedback


@pytest.mark.parametrize(("least", "verdict"), [(0.8, "ungraded"), (0.81, "fail")])
def test_a_dead_judge_leaves_only_failures_graded_which_is_no_low_pass_rate(least, verdict):
    base = record(suite(*[[both("p", "p")] * 8] * 8, *[[both("f", "p")] * 8] * 2))
    cases = [[both("p", "u")]] * 8 + [[both("f", "u")]] * 2
    assert (
        gate(suite(*cases, policy="regression", min_pass_rate=least), base=base).verdict == verdict
    )


@pytest.mark.parametrize(
    ("after", "outcome"),
    [
        ([0.8, 0.8], "pass"),
        ([0.8, 0.79], "fail"),
        ([1.0, 1.0], "pass"),
        ([0.9, None], "ungraded"),
        ([0.7, None], "ungraded"),
        ([0.69, None], "fail"),
        ([None, None], "ungraded"),
    ],
)
def test_max_score_drop(after, outcome):
    base = record(suite([score(0.9)], [score(0.9)]))
    concluded = gate(suite(*[[score(each)] for each in after], max_score_drop=0.1), base=base)
    assert (requirement(concluded).outcome, concluded.verdict) == (outcome, outcome)


def test_max_score_drop_says_what_it_saw():
    base = record(suite([score(0.9)], [score(0.9)]))
    concluded = gate(suite([score(0.85)], [score(None)], max_score_drop=0.1), base=base)
    assert requirement(concluded).feedback == (
        "the mean score went from 0.900 to 0.850; it may drop by 0.1 at most, "
        "but scores are missing for 1 of the cases"
    )


def test_max_score_drop_needs_something_to_compare():
    assert gate(suite([score(0.9)], max_score_drop=0)).verdict == "ungraded"
    other = record(suite([score(1.0, "another judge")]))
    assert gate(suite([score(0.1)], max_score_drop=0), base=other).verdict == "ungraded"


def test_an_added_assertion_does_not_move_the_score():
    more = graded(*score(0.9).assertions[1:], result("extra", "f", required=False))
    assert gate(suite([more], max_score_drop=0), base=record(suite([score(0.9)]))).verdict == "pass"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([score(0.8)], "x", (0.8, 0)),
        ("x", [score(0.8)], (0, 0.8)),
        ([score(0.8), trial("x"), trial("u")], [score(0.6)] * 3 + [trial("x")], (0.4, 0.45)),
        ([score(0.8), trial("x")], "x", (0.4, 0)),
        ([graded()], [graded(), trial("x")], (1, 0.5)),
        ("x", "x", (0, 0)),
    ],
)
def test_an_error_of_the_agent_scores_nothing(before, after, expected):
    change = gate(suite(after), base=record(suite(before))).suites[0].score_change
    assert (change.base, change.head) == pytest.approx(expected)


def test_re_runs_do_not_move_the_score():
    head = suite([trial("u"), score(0.2), score(1.0)], policy="regression")
    assert gate(head, base=record(suite([score(0.5)]))).suites[0].score_change.head == 0.2


def test_a_dead_judge_beside_one_chance_error_is_no_drop_in_score():
    usual = [both("p", "p")] * 7 + [trial("x")]
    base = record(suite(*[usual] * 10))
    head = suite(
        "x", *[[both("p", "u")] for _ in range(9)], policy="regression", max_score_drop=0.2
    )
    assert play(head, base=base, agent=lambda _: "u").verdict == "ungraded"


def test_a_cases_score_is_the_mean_of_its_trials():
    assert gate(suite([score(0.2), score(0.6)])).graded_score == pytest.approx(0.4)


def test_a_crash_on_the_base_scores_zero_there():
    change = gate(suite([score(0.8)]), base=record(suite("x"))).suites[0].score_change
    assert (change.base, change.head) == (0, 0.8)


def test_a_graded_case_is_not_also_counted_as_lacking_its_score():
    base = record(suite([both("p", "p")]))
    concluded = gate(suite([both("f", "f"), both("p", "u")], max_score_drop=0.6), base=base)
    assert requirement(concluded).outcome == "fail"


@pytest.mark.parametrize(
    ("before", "after", "outcome", "said"),
    [
        (100, 138, "fail", "changed by +38%; it may rise by 20% at most"),
        (100, 120, "pass", "changed by +20%"),
        (100, 50, "pass", "changed by -50%"),
        (0, 1, "fail", "rose from nothing"),
        (0, 0, "pass", "is still nothing"),
        (None, 1, "ungraded", "no case has a"),
        (1, None, "ungraded", "no case has a"),
    ],
)
@pytest.mark.parametrize("name", ["max_token_increase", "max_cost_increase"])
def test_an_increase_is_measured_over_the_cases_that_both_sides_have(
    name, before, after, outcome, said
):
    def using(amount):
        return [graded(usage=Usage(amount, 0) if "token" in name else Usage(cost=amount))]

    head = suite(using(after), using(1000), **{name: 0.2})
    concluded = gate(head, base=record(suite(using(before))))
    [found] = concluded.suites[0].requirements
    assert (concluded.verdict, found.name, said in found.feedback) == (outcome, name, True)
