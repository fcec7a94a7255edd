from dataclasses import replace

import pytest
from support.results import checks, ended, gate, graded, record, result, suite, trial

from fairgate.model.report import Counts, Paired
from fairgate.model.run import Usage


def scored(*scores, **fields):
    results = [result(f"s{i}", "p", score=score) for i, score in enumerate(scores)]
    return graded(*results, **fields)


def test_counts_keep_infrastructure_apart_from_failures():
    own_error = ended("ungraded", "agent_error")
    judged = graded(result("check", "u"))
    concluded = gate(suite("pp", "p", "fp", "u", "t", name="a"), suite("c", [own_error], [judged]))
    assert concluded.counts == Counts(
        total=8,
        passed=2,
        failed=1,
        ungraded=5,
        agent_runs=9,
        graded=3,
        timed_out=1,
        cancelled=1,
        infrastructure=2,
        assertions_passed=10,
        assertions_failed=1,
        assertions_ungraded=1,
    )
    assert [each.counts.timed_out for each in concluded.suites] == [1, 0]
    assert [each.counts.cancelled for each in concluded.suites] == [0, 1]


def test_averages_are_null_when_nothing_is_graded():
    concluded = gate(suite("u", [graded(result("a", "p"), result("b", "u"), latency_ms=5)]))
    [found] = concluded.suites
    assert (concluded.graded_score, found.graded_score) == (None, None)
    assert (found.mean_turns, found.median_latency_ms, found.pass_hat_k) == (None, None, {})
    assert set(found.assertion_scores.values()) == {None}


def test_each_graded_case_counts_once_in_a_mean():
    cases = [scored(1.0, 0.5)], [scored(0.0, 0.5), scored(0.5, 0.0)], [scored(0.1), trial("u")]
    concluded = gate(suite(*cases))
    [found] = concluded.suites
    assert [each.score for each in found.cases] == [0.75, 0.25, None]
    assert concluded.graded_score == found.graded_score == 0.5
    assert (found.assertion_scores["s0"], found.assertion_scores["s1"]) == (0.625, 0.375)


def test_finishing_is_the_score_only_when_nothing_else_is_asked():
    cases = gate(suite([graded()], "x", "f", "pu", policy="regression")).suites[0].cases
    assert [each.score for each in cases] == [1, 0, 0, 1]


def test_time_and_turns_cover_graded_trials_and_usage_covers_all():
    runs = [[graded(latency_ms=ms, turns=turns)] for ms, turns in [(1, 1), (2, 2), (9, 6)]]
    lost = ended("ungraded", "timeout", latency_ms=99, usage=Usage(3, 4), judge_usage=Usage(1, 1))
    [found] = gate(suite(*runs, [lost])).suites
    assert (found.median_latency_ms, found.mean_turns) == (2, 3)
    assert (found.usage.tokens, found.judge_usage.tokens) == (7, 2)


def test_pass_hat_k():
    assert gate(suite("p", "f")).suites[0].pass_hat_k == {}
    assert gate(suite("pp", "pf")).suites[0].pass_hat_k == {1: 0.75, 2: 0.5}
    found = gate(suite("ppp", "ppp", "ppf", "fu")).suites[0].pass_hat_k
    assert found == pytest.approx({1: (2 + 2 / 3) / 4, 2: (2 + 1 / 3) / 3, 3: 2 / 3})


def test_changes_cover_the_cases_graded_on_both_sides():
    def run(size):
        return scored(size / 100, latency_ms=size, usage=Usage(size, 0, size / 2))

    base = record(suite([run(10), run(30)], [run(20)], [run(50)], [run(90)], "u", [scored(0.3)]))
    head = suite([run(2)], [run(4)], [run(8), run(10)], "u", [run(70)], [run(45)])
    [found] = gate(head, base=base).suites
    assert found.latency_change == Paired(20, 4)
    assert found.tokens_change == Paired(90, 15)
    assert found.cost_change == Paired(45, 7.5)
    assert (found.score_change.base, found.score_change.head) == pytest.approx((0.3, 0.15))
    assert found.pass_rate_change.cases == 4


def test_a_case_whose_assertions_were_all_replaced_has_no_change_in_pass_rate():
    base = record(suite([graded(result("old", "f"))], "p"))
    [found] = gate(suite([graded(result("new", "f"))], "f"), base=base).suites
    change = found.pass_rate_change
    assert (change.base, change.head, change.cases) == (1, 0, 1)


def test_an_edited_case_is_left_out_of_the_change_in_pass_rate():
    before = [[checks(a="p", old=letter)] for letter in "pppf"]
    head = suite(*[[checks(a="p", new="f")]] * 4, "p")
    change = gate(head, base=record(suite(*before, "p"))).suites[0].pass_rate_change
    assert (change.base, change.head, change.cases) == (1, 1, 1)


def judged(letter, output, **others):
    verdict = replace(result("judge", letter), judged=True)
    advice = result("advice", "f", required=False)
    return graded(verdict, advice, *(result(*each) for each in others.items()), output=output)


@pytest.mark.parametrize(
    ("trials", "varies"),
    [
        ([judged("p", "a"), judged("f", "a")], True),
        ([judged("p", "a"), judged("f", "b")], False),
        ([judged("p", "a"), judged("f", "a"), judged("f", "b")], False),
        ([judged("p", "a", fast="p"), judged("f", "a", fast="f")], False),
        ([judged("f", "a"), judged("f", "a")], False),
    ],
)
def test_a_case_that_varies_only_because_its_judge_does_is_marked(trials, varies):
    assert gate(suite(trials)).suites[0].cases[0].judge_varies == varies
