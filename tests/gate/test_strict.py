"""The `strict` policy, and what every verdict shares."""

from dataclasses import replace

import pytest
from support.results import NOW, case, ended, gate, graded, record, report, result, suite, trial

from fairgate.gate import conclude, next_trials
from fairgate.model.record import Baseline
from fairgate.model.report import AdvisoryChange, BaselineInfo, BaseResult
from fairgate.model.run import ToolCall


def only(concluded):
    [(_, found)] = concluded.cases()
    return found


@pytest.mark.parametrize(
    ("trials", "outcome", "cause", "conclusion", "exit_code"),
    [
        ("p", "pass", None, "success", 0),
        ("ppp", "pass", None, "success", 0),
        ("f", "fail", None, "failure", 1),
        ("x", "fail", None, "failure", 1),
        ("ppf", "fail", None, "failure", 1),
        ("uf", "fail", None, "failure", 1),
        ("u", "ungraded", "unavailable", "neutral", 0),
        ("ptu", "ungraded", "timeout", "neutral", 0),
    ],
)
def test_every_trial_must_pass(trials, outcome, cause, conclusion, exit_code):
    concluded = gate(suite(trials))
    found = only(concluded)
    assert (found.outcome, found.cause, found.blocking) == (outcome, cause, outcome == "fail")
    assert found.message == (cause and f"it was {cause}")
    assert (found.change, found.unsettled, found.base) == (None, None, None)
    assert (concluded.verdict, concluded.conclusion) == (outcome, conclusion)
    assert concluded.exit_code == exit_code


def test_the_worst_suite_decides():
    suites = [suite("p", name="a"), suite("u", name="b"), suite("f", "u", name="c")]
    assert [each.verdict for each in gate(*suites).suites] == ["pass", "ungraded", "fail"]
    assert [gate(*suites[:n]).verdict for n in (1, 2, 3)] == ["pass", "ungraded", "fail"]


def test_nothing_at_all_is_no_pass():
    assert gate().verdict == "ungraded"
    assert gate(suite()).verdict == "ungraded"


def test_an_interrupted_run_can_fail_but_not_pass():
    assert gate(suite("p"), interrupted=True).verdict == "ungraded"
    assert gate(suite("f", "c"), interrupted=True).verdict == "fail"


@pytest.mark.parametrize("letter", "fu")
def test_an_advisory_assertion_never_decides(letter):
    assert gate(suite([graded(result("tone", letter, required=False))])).verdict == "pass"


@pytest.mark.parametrize(
    ("cases", "least", "exit_code"),
    [
        ("uuuu", 0, 0),
        ("pppu", 0.75, 0),
        ("pppu", 0.76, 3),
        ("pppp", 1, 0),
        ("fuuu", 1, 1),
        ("p" * 7 + "u" * 93, 0.07, 0),
    ],
)
def test_min_graded_makes_missing_results_block(cases, least, exit_code):
    assert gate(suite(*cases, min_graded=least)).exit_code == exit_code


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ("p", "p", "same"),
        ("p", "f", "regressed"),
        ("p", "x", "regressed"),
        ("pp", "pf", "regressed"),
        ("f", "p", "fixed"),
        ("x", "p", "fixed"),
        ("f", "f", "same"),
        ("x", "f", "same"),
        ("ff", "pf", "same"),
        ("pf", "p", "flaky"),
        ("pf", "f", "flaky"),
        ("u", "f", None),
        ("u", "p", None),
        ("p", "u", None),
    ],
)
def test_the_baseline_explains_but_excuses_nothing(before, after, change):
    base = record(suite(before))
    found = only(gate(suite(after), base=base))
    assert found.change == change
    assert found.blocking == (found.outcome == "fail")
    assert next_trials([suite(after)], base, 0.01) == []


def test_new_and_edited_cases_are_not_compared():
    base = record(suite(case("old", "p")))
    head = suite(case("old", "f", fingerprint="another input"), case("added", "f"))
    cases = gate(head, base=base).suites[0].cases
    assert [(each.change, each.base) for each in cases] == [("edited", None), ("new", None)]


def test_a_case_is_followed_through_a_rename_and_a_move():
    base = record(suite(case("before", "p", fingerprint="same"), name="a"))
    found = only(gate(suite(case("after", "f", fingerprint="same"), name="b"), base=base))
    assert (found.change, found.base.id) == ("regressed", "before")


def test_swapped_ids_follow_the_content():
    base = record(suite(case("1", "p", fingerprint="x"), case("2", "f", fingerprint="y")))
    head = suite(case("1", "f", fingerprint="y"), case("2", "p", fingerprint="x"))
    assert [each.change for each in gate(head, base=base).suites[0].cases] == ["same", "same"]


@pytest.mark.parametrize(
    ("earlier", "chosen"),
    [
        ([("s", "other", "a"), ("s", "id", "b")], 1),
        ([("t", "id", "a"), ("s", "other", "a")], 1),
        ([("t", "other", "a"), ("u", "id", "a")], 1),
        ([("t", "id", "b"), ("u", "other", "a")], 1),
        ([("s", "other", "b"), ("u", "id", "b")], 1),
        ([("t", "other", "b"), ("s", "another", "b")], 1),
        ([("t", "one", "b"), ("t", "two", "b")], 0),
    ],
)
def test_of_cases_with_one_input_the_most_alike_is_the_partner(earlier, chosen):
    suites = [
        suite(case(id, [graded(result(check, "p"), output=str(place))], fingerprint="x"), name=name)
        for place, (name, id, check) in enumerate(earlier)
    ]
    head = suite(case("id", [graded(result("a", "p"))], fingerprint="x"), name="s")
    assert only(gate(head, base=record(*suites))).base.output == str(chosen)


def test_a_copy_of_a_case_is_new():
    head = suite(case("copy", "p", fingerprint="x"), case("one", "p", fingerprint="x"))
    cases = gate(head, base=record(suite(case("one", "p", fingerprint="x")))).suites[0].cases
    assert [each.change for each in cases] == ["new", "same"]


def checks(**letters):
    return [graded(*(result(name, letter) for name, letter in letters.items()))]


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ({"a": "p"}, {"a": "p", "b": "f"}, "edited"),
        ({"a": "p"}, {"a": "f", "b": "p"}, "regressed"),
        ({"a": "p", "b": "f"}, {"a": "p"}, "edited"),
        ({"a": "f"}, {"b": "p"}, "edited"),
        ({"a": "f"}, {"a": "p", "b": "p"}, "fixed"),
        ({"a": "p", "b": "u"}, {"a": "f", "b": "p"}, "regressed"),
        ({"a": "p", "b": "u"}, {"a": "p", "b": "f"}, None),
        ({"a": "p", "b": "p"}, {"a": "f", "b": "u"}, "regressed"),
    ],
)
def test_only_assertions_graded_on_both_sides_are_compared(before, after, change):
    base = record(suite(checks(**before), "p"))
    assert gate(suite(checks(**after), "p"), base=base).suites[0].cases[0].change == change


def test_a_crash_that_still_lists_a_strict_assertion_is_no_edit():
    guard = result("guard", "p", strict=True)
    crash = ended("fail", assertions=[result("completed", "f"), guard])
    wrong = graded(guard, result("a", "f"))
    assert only(gate(suite([crash]), base=record(suite([wrong])))).change == "same"
    assert only(gate(suite([wrong]), base=record(suite([crash])))).change == "same"
    assert only(gate(suite([crash]))).score == 0


def test_the_base_result_uses_the_names_of_today():
    calls = [ToolCall("lookup", {"id": 1})]
    old = graded(result("a", "f"), result("b", "p"), output="then", tool_calls=calls)
    base = record(suite([old, trial("u"), old]))
    now = graded(replace(result("a", "f"), name="renamed"), result("b", "p"))
    found = only(gate(suite([now]), base=base)).base
    assert found == BaseResult("0", "fail", 0, 2, None, None, ["renamed"], "then", calls)
    private = only(gate(suite([now], details="none"), base=base)).base
    assert (private.output, private.tool_calls) == (None, None)


@pytest.mark.parametrize(
    ("policy", "before", "after", "expected"),
    [
        ("strict", "p", "f", ("pass", "fail")),
        ("strict", "fu", "p", ("fail", "pass")),
        ("strict", "pp", "pf", ("pass", "fail")),
        ("strict", "p", "p", None),
        ("strict", "u", "f", None),
        ("strict", "p", "u", None),
        ("strict", "pf", "p", None),
        ("regression", "pp", "pf", None),
        ("regression", "pp", "ff", ("pass", "fail")),
    ],
)
def test_advisory_changes_leave_out_noise(policy, before, after, expected):
    def advised(letters):
        trials = [graded(result("tone", each, required=False)) for each in letters]
        return suite(trials, policy=policy)

    changes = only(gate(advised(after), base=record(advised(before)))).advisory_changes
    assert list(changes) == ([AdvisoryChange("tone", *expected)] if expected else [])


def test_a_required_assertion_is_no_advisory_change():
    assert not only(gate(suite("f"), base=record(suite("p")))).advisory_changes


def test_concluding_again_forgets_the_earlier_baseline():
    base = record(suite("p"))
    first = conclude(report(), [suite("f")], Baseline(base, 3))
    assert (first.baseline, first.trend) == (BaselineInfo("base", 3, NOW), base.trend)
    assert conclude(first, first.suites, None) == gate(suite("f"))
