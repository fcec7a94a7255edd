"""The `regression` policy, played round by round as the engine plays it."""

from collections import Counter
from itertools import cycle

import pytest
from support.results import (
    EXCUSES,
    case,
    checks,
    ended,
    gate,
    graded,
    play,
    record,
    result,
    suite,
    trial,
)

from fairgate.gate import PlannedRuns, next_trials, planned_runs
from fairgate.gate.statistics import Tally, streak_chance, streak_needed
from fairgate.model.evals import Rules

ALWAYS, NEVER, HALF = "p" * 8, "f" * 8, "pf" * 4


def asked(suites, base):
    return [(each.suite, each.case) for each in next_trials(suites, base, 0.01)]


def varying(*cases, **rules):
    return suite(*cases, policy="regression", **rules)


def again(case):
    """A deterministic agent."""
    return case.trials[0]


def saying(letters):
    stream = cycle(letters)
    return lambda _: next(stream)


def among_steady(before, first, agent=again, **rules):
    """The report, and the result of one case beside 19 that always pass."""
    base = record(varying(before, *[ALWAYS] * 19))
    concluded = play(varying(first, *"p" * 19, **rules), base=base, agent=agent)
    return concluded, concluded.suites[0].cases[0]


def no_drop(concluded, position=0):
    return concluded.suites[position].requirements[-1]


def test_a_clean_run_costs_one_trial_of_each_case():
    concluded, found = among_steady(ALWAYS, "p")
    assert (concluded.verdict, concluded.counts.agent_runs, found.change) == ("pass", 20, "same")
    assert (no_drop(concluded).outcome, concluded.suites[0].caveats) == ("pass", [])


@pytest.mark.parametrize("size", [1, 2, 5, 50, 500])
@pytest.mark.parametrize("failure", "fx")
def test_a_deterministic_agent_that_breaks_one_case_is_red(size, failure):
    base = record(varying(*[ALWAYS] * size))
    concluded = play(varying(failure, *"p" * (size - 1)), base=base, agent=again)
    first, *rest = concluded.suites[0].cases
    assert (concluded.verdict, first.blocking, first.change) == ("fail", True, "regressed")
    assert {(len(each.trials), each.blocking) for each in rest} <= {(1, False)}
    assert not concluded.suites[0].requirements


@pytest.mark.parametrize(
    ("before", "streak"), [(ALWAYS, 7), ("f" + "p" * 7, 11), ("ff" + "p" * 6, 17)]
)
def test_the_less_steady_a_case_was_the_longer_its_streak(before, streak):
    concluded, found = among_steady(before, "f")
    assert (concluded.verdict, len(found.trials)) == ("fail", streak)


def test_re_runs_come_singly_while_a_pass_is_likely_and_then_in_batches():
    base = record(varying("ff" + "p" * 6, *[ALWAYS] * 19))
    asked = [
        len(next_trials([varying("f" * n, *"p" * 19)], base, 0.01)) for n in (1, 2, 3, 4, 6, 14)
    ]
    assert asked == [1, 1, 1, 2, 4, 3]


def test_a_smaller_budget_asks_for_more_proof():
    base = record(varying(*[ALWAYS] * 20))
    concluded = play(varying("f", *"p" * 19), base=base, agent=again, false_alarm=0.0001)
    assert len(concluded.suites[0].cases[0].trials) == 16


def test_one_pass_clears_a_suspect():
    concluded, found = among_steady(ALWAYS, "f", saying("p"))
    assert (concluded.verdict, found.outcome, found.change) == ("pass", "fail", "flaky")
    assert not found.blocking
    assert found.unsettled is None


@pytest.mark.parametrize(
    ("before", "first", "change"),
    [
        (NEVER, "f", "same"),
        (HALF, "f", "flaky"),
        ("fff" + "p" * 5, "f", "flaky"),
        (HALF, "p", "same"),
        (NEVER, "p", "fixed"),
    ],
)
def test_cases_that_fail_on_the_base_do_not_block(before, first, change):
    concluded, found = among_steady(before, first)
    assert (concluded.verdict, found.change, found.blocking) == ("pass", change, False)


@pytest.mark.parametrize(("trials", "change"), [(1, "flaky"), (4, "flaky"), (5, "fixed")])
def test_where_cases_vary_one_lucky_pass_is_not_a_fix(trials, change):
    base = record(varying(NEVER, HALF, ALWAYS))
    concluded = gate(varying(*["p" * trials] * 3, trials=trials), base=base)
    assert concluded.suites[0].cases[0].change == change


@pytest.mark.parametrize(
    ("other", "later", "trials", "change"),
    [
        ("f", "p", 5, "fixed"),
        ("f", "f", 2, "flaky"),
        ("f", "u", 2, "flaky"),
        ("p", "p", 1, "flaky"),
    ],
)
def test_a_red_run_finds_out_what_it_fixed(other, later, trials, change):
    head, base = varying("p", other, "p"), record(varying(NEVER, ALWAYS, HALF))
    concluded = play(head, base=base, agent=lambda case: later if case.id == "0" else other)
    found = concluded.suites[0].cases[0]
    assert (len(found.trials), found.change) == (trials, change)


def test_one_recorded_failure_does_not_make_a_pass_a_fix():
    concluded = gate(varying("p", "p"), base=record(suite("f", "p")))
    assert concluded.suites[0].cases[0].change == "flaky"


def test_an_outage_leaves_a_suspect_unsettled():
    concluded, found = among_steady(ALWAYS, "f", saying("u"))
    assert (concluded.verdict, found.unsettled, found.change) == ("ungraded", "outage", None)
    assert [each.outcome for each in found.trials] == ["fail"] + ["ungraded"] * 3


def test_an_ungraded_trial_neither_extends_nor_ends_a_streak():
    concluded, found = among_steady(ALWAYS, "f", saying("uuf"))
    assert concluded.verdict == "fail"
    assert sum(each.outcome == "fail" for each in found.trials) == 7


@pytest.mark.parametrize("first", "utc")
def test_a_run_that_went_wrong_is_not_repeated(first):
    concluded, found = among_steady(ALWAYS, first)
    assert (concluded.verdict, found.outcome, len(found.trials)) == ("ungraded", "ungraded", 1)
    assert (found.change, found.unsettled) == (None, None)


@pytest.mark.parametrize(
    "stop", [trial("t"), trial("c"), ended("ungraded", "unavailable", ran=False)]
)
def test_a_suspect_that_times_out_or_cannot_start_is_not_run_again(stop):
    concluded, found = among_steady(ALWAYS, "f", lambda _: stop)
    assert (concluded.verdict, found.unsettled, len(found.trials)) == ("ungraded", "outage", 2)


@pytest.mark.parametrize(("required", "verdict"), [(True, "ungraded"), (False, "fail")])
def test_a_deadline_that_passes_while_grading_counts_if_it_cost_a_required_grade(required, verdict):
    late = result("slow", "u", required=required)
    late.cause = "timeout"
    before = [graded(result("a", "p"), result("slow", "p", required=required))] * 8
    assert among_steady(before, [graded(result("a", "f"), late)])[0].verdict == verdict


def test_one_graded_trial_is_enough_to_grade_a_case():
    assert gate(varying("up", trials=2), base=record(varying(ALWAYS))).verdict == "pass"


@pytest.mark.parametrize("base", [None, record(varying(NEVER, NEVER)), record(varying("u", "f"))])
def test_failures_with_no_usable_baseline_are_not_judged(base):
    concluded = play(varying("f", "p"), base=base, agent=again)
    found = concluded.suites[0].cases[0]
    assert (concluded.verdict, found.unsettled, found.blocking) == (
        "ungraded",
        "no_baseline",
        False,
    )
    assert concluded.counts.agent_runs == 2
    assert gate(varying("p", "p"), base=base).verdict == "pass"


def test_another_suite_that_passed_does_not_make_a_dead_baseline_usable():
    base = record(varying(NEVER, name="dead"), varying(case("other", ALWAYS)))
    assert gate(varying("f", name="dead"), base=base).verdict == "ungraded"
    fresh = play(varying(case("new", "f"), name="added"), base=base, agent=saying("p"))
    assert fresh.verdict == "pass"


@pytest.mark.parametrize(
    ("id", "fingerprint", "label"), [("added", None, "new"), ("0", "reworded", "edited")]
)
@pytest.mark.parametrize(("later", "settled"), [("fp", True), ("ffp", False)])
def test_a_new_or_edited_case_gets_three_tries(id, fingerprint, label, later, settled):
    first = case(id, "f", fingerprint=fingerprint)
    concluded, found = among_steady(ALWAYS, first, saying(later))
    assert (len(found.trials), found.change, found.blocking) == (3, label, False)
    assert (concluded.verdict, found.unsettled) == (
        ("pass", None) if settled else ("ungraded", label)
    )


def test_a_case_that_the_base_could_not_grade_has_nothing_to_compare_with():
    concluded, found = among_steady("u" * 8, "f")
    assert (concluded.verdict, found.unsettled, found.change) == ("ungraded", "no_baseline", None)


def test_adding_an_assertion_does_not_excuse_the_others():
    concluded, found = among_steady([checks(a="p")] * 8, [checks(a="f", b="p")])
    assert (concluded.verdict, found.change) == ("fail", "regressed")


@pytest.mark.parametrize("old", "pf")
def test_an_added_assertion_that_never_passes_is_neither_blamed_nor_excused(old):
    concluded, found = among_steady([checks(a=old)] * 8, [checks(a=old, b="f")])
    assert (concluded.verdict, found.unsettled, found.change) == ("ungraded", "edited", "edited")
    assert len(found.trials) == 3


def test_an_added_assertion_that_passes_leaves_a_known_failure_excused():
    concluded, found = among_steady([checks(a="f")] * 8, [checks(a="f", b="p")])
    assert (concluded.verdict, found.change) == ("pass", "edited")


def test_an_outage_ends_the_tries_of_an_added_assertion():
    later = checks(a="p", b="u")
    concluded, found = among_steady([checks(a="p")] * 8, [checks(a="p", b="f")], lambda _: later)
    assert (concluded.verdict, found.unsettled, len(found.trials)) == ("ungraded", "outage", 4)


def test_removing_the_assertion_that_failed_puts_the_rest_under_watch():
    assert among_steady([checks(a="p", b="f")] * 8, [checks(a="f")])[0].verdict == "fail"


def test_an_assertion_made_required_keeps_its_history():
    advisory = graded(result("a", "p", required=False))
    assert among_steady([advisory] * 8, [checks(a="f")])[0].verdict == "fail"


def test_errors_on_the_base_still_count_when_the_assertions_change():
    before = [checks(a="p"), trial("x")] * 4
    concluded, found = among_steady(before, [checks(a="f", b="p")])
    assert (concluded.verdict, found.unsettled) == ("ungraded", "no_baseline")


def test_an_error_here_counts_when_the_assertions_change():
    concluded, _ = among_steady([checks(a="p")] * 8, [checks(a="f", b="p")], saying("xu"))
    assert concluded.verdict == "fail"


@pytest.mark.parametrize(
    ("before", "change"), [("p" * 8, "regressed"), (HALF, "flaky"), (NEVER, "same")]
)
def test_one_sighting_of_a_strict_assertion_blocks(before, change):
    base = [checks(["guard"], guard=each) for each in before]
    concluded, found = among_steady(base, [checks(["guard"], guard="f")], lambda _: base[0])
    assert (concluded.verdict, found.blocking, found.change) == ("fail", True, change)
    assert gate(varying([checks(["guard"], guard="f")])).verdict == "fail"


def test_a_strict_assertion_blocks_only_by_its_own_required_failure():
    failing = graded(
        result("a", "f"),
        result("guard", "p", strict=True),
        result("advice", "f", required=False, strict=True),
    )
    assert among_steady([failing] * 8, [failing])[0].verdict == "pass"


def test_a_known_failure_does_not_hide_an_ungraded_assertion():
    concluded, found = among_steady([checks(a="f", judge="p")] * 8, [checks(a="f", judge="u")])
    assert (concluded.verdict, found.unsettled) == ("ungraded", "outage")


def test_a_failure_that_no_whole_trial_stands_beside_is_unsettled():
    first = [checks(a="f", judge="u"), checks(a="u", judge="p")]
    before = [checks(a=each, judge="p") for each in HALF]
    assert among_steady(before, first, trials=2)[1].unsettled == "outage"


def test_a_dead_judge_does_not_hide_a_broken_case():
    concluded, _ = among_steady([checks(a="p", judge="p")] * 8, [checks(a="f", judge="u")])
    assert concluded.verdict == "fail"


def test_a_dead_judge_does_not_turn_noise_into_a_drop():
    base = record(varying(*[[checks(a=each, judge="p") for each in HALF]] * 60))
    head = varying(*[[checks(a=each, judge="u")] for each in "pf" * 30])
    assert play(head, base=base, agent=again).verdict == "ungraded"


def test_a_judge_that_was_dead_on_the_base_does_not_hide_a_broken_case():
    before = [checks(a="p", judge="u")] * 8
    assert among_steady(before, [checks(a="f", judge="p")])[0].verdict == "fail"


def halves(passing, size=100, **rules):
    """A baseline at 50%, and a first round in which this many cases pass."""
    return record(varying(*[HALF] * size)), varying(
        *"p" * passing, *"f" * (size - passing), **rules
    )


def at_rate(percent):
    """An agent that passes this many of 100 cases in each round, but not the same ones."""
    return lambda case: "pf"[(int(case.id) + 41 * len(case.trials)) % 100 >= percent]


def test_a_plain_drop_is_red_after_one_round():
    base, head = halves(25)
    concluded = play(head, base=base, agent=again)
    assert (concluded.verdict, concluded.counts.agent_runs) == ("fail", 100)
    assert no_drop(concluded).feedback == "the pass rate fell by more than noise explains"
    assert not any(each.blocking for each in concluded.suites[0].cases)
    change = concluded.suites[0].pass_rate_change
    assert (change.base, change.head) == (0.5, 0.25)
    assert (change.low, change.high) == pytest.approx((-0.365, -0.135), abs=0.001)


@pytest.mark.parametrize(
    ("passing", "rounds", "verdict"),
    [(43, 1, "pass"), (42, 4, "ungraded"), (41, 5, "fail"), (38, 3, "fail"), (34, 2, "fail")],
)
def test_rounds_are_bought_while_a_drop_stays_plausible(passing, rounds, verdict):
    base, head = halves(passing)
    concluded = play(head, base=base, agent=at_rate(passing))
    assert (concluded.verdict, concluded.counts.agent_runs) == (verdict, 100 * rounds)
    assert list(concluded.suites[0].pass_hat_k) == list(range(1, rounds + 1) if rounds > 1 else [])


def test_no_round_is_bought_for_a_negligible_drop():
    base = record(varying(*[HALF] * 10, *[ALWAYS] * 490))
    assert next_trials([varying(*"pp", *"f" * 8, *"p" * 490)], base, 0.01) == []


def test_planned_trials_count_as_rounds():
    base = record(varying(*[HALF] * 100))
    head = varying(*["ppf"] * 20, *["pff"] * 80, trials=3)
    assert Counter(asked([head], base)) == {(0, index): 1 for index in range(100)}


def test_a_net_gain_is_not_called_a_drop():
    base = record(varying(*[ALWAYS] * 30, *[NEVER] * 35))
    head = varying(*["fp"] * 30, *["p"] * 35)
    concluded = play(head, base=base, agent=saying("p"))
    assert (concluded.verdict, concluded.counts.agent_runs) == ("pass", 95)


def test_a_drop_names_the_cases_that_it_is_made_of_and_follows_only_ten():
    base = record(varying(*[ALWAYS] * 30, *[HALF] * 2, *["f" + "p" * 7] * 2, ALWAYS))
    concluded = play(varying(*"f" * 34, "fp"), base=base, agent=again)
    cases = concluded.suites[0].cases
    assert [each.blocking for each in cases] == [True] * 30 + [False] * 5
    assert [each.change for each in cases[29:]] == [
        "regressed",
        "flaky",
        "flaky",
        None,
        None,
        "flaky",
    ]
    assert [len(each.trials) > 1 for each in cases[:34]] == [True] * 10 + [False] * 24
    assert not any(each.unsettled for each in cases)


@pytest.mark.parametrize(
    "red",
    [
        suite(case("other", "f"), name="red"),
        varying(case("other", [checks(["guard"], guard="f")]), name="red"),
        varying(case("other", "f"), name="red", min_pass_rate=1),
        varying(case("other", "fp"), name="red", min_pass_rate=1, control=EXCUSES),
    ],
)
def test_no_round_is_bought_once_the_run_is_red(red):
    base, head = halves(41)
    assert (0, 0) not in asked([head, red], base)
    concluded = gate(head, red, base=base)
    assert [each.verdict for each in concluded.suites] == ["ungraded", "fail"]
    assert "fails anyway" in no_drop(concluded).feedback


def test_a_suspect_that_was_not_followed_keeps_its_suite_from_passing():
    base = record(
        varying(*[ALWAYS] * 10), varying(case("a", "f" + "p" * 7), case("b", NEVER), name="b")
    )
    head = varying(*["f" * 20] * 10), varying(case("a", "f"), case("b", "p"), name="b")
    assert next_trials(head, base, 0.01) == []
    assert [each.verdict for each in gate(*head, base=base).suites] == ["fail", "ungraded"]


def test_an_outage_cannot_clear_a_possible_drop():
    base, head = halves(41)
    concluded = play(head, base=base, agent=saying("u"))
    assert (concluded.verdict, concluded.counts.agent_runs) == ("ungraded", 200)
    assert "too few re-runs were graded" in no_drop(concluded).feedback


def test_a_run_that_ends_with_questions_open_does_not_pass():
    base, head = halves(41)
    assert no_drop(gate(head, base=base)).outcome == "ungraded"
    concluded = gate(varying("f", *"p" * 99), base=record(varying(*[ALWAYS] * 100)))
    assert (concluded.verdict, concluded.suites[0].cases[0].unsettled) == ("ungraded", "outage")


@pytest.mark.parametrize(("most", "runs", "verdict"), [(499, 400, "ungraded"), (500, 500, "fail")])
def test_max_runs_buys_only_whole_rounds(most, runs, verdict):
    base, head = halves(41, max_runs=most)
    concluded = play(head, base=base, agent=at_rate(41))
    assert (concluded.verdict, concluded.counts.agent_runs) == (verdict, runs)
    assert ("`max_runs`" in no_drop(concluded).feedback) == (verdict == "ungraded")


@pytest.mark.parametrize(("most", "unsettled"), [(5, "max_runs"), (25, "max_runs"), (26, None)])
def test_max_runs_with_a_suspect_unsettled_is_ungraded(most, unsettled):
    concluded, found = among_steady(ALWAYS, "f", max_runs=most)
    assert (found.unsettled, concluded.counts.agent_runs) == (unsettled, max(most, 20))
    assert concluded.verdict == ("ungraded" if unsettled else "fail")


def test_a_small_max_runs_goes_to_the_likeliest_suspect():
    base = record(varying("ff" + "p" * 6, "f" + "p" * 7, *[ALWAYS] * 18))
    concluded = play(varying(*"fff", *"p" * 17, max_runs=31), base=base, agent=again)
    assert [each.blocking for each in concluded.suites[0].cases[:3]] == [False, False, True]


def split(letters, suites=5):
    ids = range(len(letters))
    return [
        varying(*[case(str(i), letters[i]) for i in ids[first::suites]], name=f"s{first}")
        for first in range(suites)
    ]


def test_a_drop_too_small_to_show_in_any_suite_shows_in_all_together():
    base = record(*split([HALF] * 100), varying(case("steady", ALWAYS)))
    head = *split("p" * 40 + "f" * 60), varying(case("steady", "p"))
    concluded = play(*head, base=base, agent=lambda c: at_rate(40)(c) if c.id.isdigit() else "p")
    assert [each.verdict for each in concluded.suites] == ["fail"] * 5 + ["pass"]
    assert "of all the suites together" in no_drop(concluded).feedback


def test_a_drop_in_one_suite_is_blamed_on_it_alone():
    base = record(*split([HALF] * 100, 2))
    concluded = play(*split("fp" * 24 + "ff" * 26, 2), base=base, agent=again)
    assert [each.verdict for each in concluded.suites] == ["fail", "pass"]
    assert "together" not in no_drop(concluded).feedback


def test_a_session_is_run_again_whole_even_across_suites():
    def talk(first, second, third):
        return (
            varying(
                case("a", first, session="s"), case("alone", first), case("b", second, session="s")
            ),
            suite(case("c", third, session="s"), case("apart", third, session="t"), name="later"),
        )

    base = record(*talk(ALWAYS, ALWAYS, "p"))
    assert sorted(asked(talk("p", "f", "p"), base)) == [(0, 0), (0, 2), (1, 0)]
    assert sorted(asked(talk("f", "f", "p"), base)) == [(0, 0), (0, 1), (0, 2), (1, 0)]
    assert asked(talk("p", "f", "t"), base) == [(0, 1)]


def test_max_runs_counts_the_whole_session():
    def talk(first, second, **rules):
        return varying(case("a", first, session="s"), case("b", second, session="s"), **rules)

    concluded = play(talk("p", "f", max_runs=9), base=record(talk(ALWAYS, ALWAYS)), agent=again)
    assert (concluded.verdict, concluded.counts.agent_runs) == ("ungraded", 8)


def test_one_bad_session_is_one_piece_of_evidence():
    def talk(letters):
        return varying(*[case(str(i), letters, session="s") for i in range(30)])

    concluded = play(talk("f"), base=record(talk(ALWAYS)), agent=saying("p"))
    assert no_drop(concluded).feedback == "the pass rate is lower, but not confirmed"


@pytest.mark.parametrize(
    ("before", "caveat"),
    [
        (["p"], "too few trials or cases to show any regression"),
        (["p"] * 30 + ["f"], "For 30 of 31 cases"),
        ([ALWAYS], "too few cases to show a drop"),
    ],
)
def test_a_thin_baseline_says_what_it_cannot_show(before, caveat):
    concluded = gate(varying(*"p" * len(before)), base=record(varying(*before)), false_alarm=0.001)
    [found] = concluded.suites[0].caveats
    assert caveat in found
    assert concluded.verdict == "pass"


def test_a_thin_baseline_does_not_excuse_a_failure():
    concluded, found = among_steady("p", "f")
    assert (concluded.verdict, found.unsettled, len(found.trials)) == ("ungraded", "no_baseline", 3)
    blind = play(varying("f"), base=record(varying("pf")), agent=again)
    assert (blind.verdict, no_drop(blind).feedback) == (
        "ungraded",
        "the baseline is too thin to tell",
    )


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        (ALWAYS, NEVER, "regressed"),
        (ALWAYS, "p" + "f" * 7, "regressed"),
        (ALWAYS, "pp" + "f" * 6, "flaky"),
        ("f" + "p" * 7, NEVER, "regressed"),
        ("ff" + "p" * 6, NEVER, "flaky"),
        ("f" + "p" * 7, "ff", "flaky"),
        (ALWAYS, "ff", None),
        (NEVER, ALWAYS, "fixed"),
    ],
)
def test_a_recording_says_what_regressed_from_the_trials_in_hand(before, after, change):
    base = record(varying(before, *[HALF] * 199))
    concluded = gate(varying(after, *[HALF] * 199), base=base, job="record")
    assert concluded.suites[0].cases[0].change == change
    assert (
        no_drop(concluded).outcome == "pass" if change != "regressed" else concluded.exit_code == 1
    )


def test_a_first_recording_asks_nobody_to_record():
    concluded = gate(varying(HALF), job="record")
    assert (concluded.verdict, concluded.suites[0].cases[0].unsettled) == ("ungraded", None)


def test_a_recording_weighs_all_its_trials_at_once():
    base = record(varying(*[HALF] * 50))
    concluded = gate(varying(*["ppp" + "f" * 5] * 50), base=base, job="record")
    assert (no_drop(concluded).outcome, concluded.suites[0].pass_rate_change.head) == (
        "fail",
        0.375,
    )


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (Rules(trials=2), (100, 100, 100, 100)),
        (Rules("regression"), (50, 70, 340, 400)),
        (Rules("regression", max_runs=60), (50, 60, 60, 400)),
        (Rules("regression", max_runs=10), (50, 50, 50, 400)),
        (Rules("regression", trials=10), (500, 502, 590, 500)),
    ],
)
def test_planned_runs(rules, expected):
    assert planned_runs(rules, 50) == PlannedRuns(*expected)


def test_a_thin_baseline_in_which_the_case_failed_too_leaves_no_doubt():
    base = record(varying("f", "p"))
    concluded = play(varying("f", "p"), base=base, agent=again)
    assert "too few trials or cases" in concluded.suites[0].caveats[0]
    assert concluded.verdict == "pass"


def test_a_suite_with_no_cases_is_ungraded():
    assert gate(varying(), base=record(varying(ALWAYS))).verdict == "ungraded"


def test_a_timeout_does_not_halt_the_cases_that_have_no_session():
    base = record(varying(*[ALWAYS] * 5))
    concluded = play(varying("t", "f", *"ppp"), base=base, agent=again)
    assert [each.blocking for each in concluded.suites[0].cases[:2]] == [False, True]


def test_a_failure_beside_a_timeout_is_not_run_again():
    late = checks(check="f", judge="u")
    late.assertions[2].cause = "timeout"
    concluded, found = among_steady(ALWAYS, [late])
    assert (concluded.verdict, len(found.trials)) == ("ungraded", 1)


def test_once_the_run_is_red_the_likeliest_suspects_are_followed_and_no_others():
    base = record(varying(*["p" * 7 + "f"] * 5, *[ALWAYS] * 10))
    wanted = asked([varying(*"f" * 15), suite("p", "f", name="strict")], base)
    assert wanted == [(0, index) for index in range(5, 15)]


def test_rounds_wait_for_the_suspects_of_every_suite():
    def suites(steady, noisy):
        named = [case(f"n{index}", each) for index, each in enumerate(noisy)]
        return [varying(*steady), varying(*named, name="noisy")]

    base = record(*suites([ALWAYS] * 2, [HALF] * 20))
    assert len(next_trials(suites("pp", "ffffp" * 4), base, 0.01)) >= 20
    assert asked(suites("fp", "ffffp" * 4), base) == [(0, 0)]


def test_a_clear_look_at_all_suites_does_not_close_the_question_of_one():
    def suites(first, second):
        named = [case(f"n{index}", each) for index, each in enumerate(second)]
        return [varying(*first), varying(*named, name="better")]

    base = record(*suites([HALF] * 20, [HALF] * 20))
    concluded = play(*suites("f" * 18 + "pp", "p" * 20), base=base, agent=again)
    assert [each.verdict for each in concluded.suites] == ["fail", "pass"]


def test_a_recording_does_not_call_a_net_gain_a_drop():
    base = record(varying(*[ALWAYS] * 20, *["f"] * 30))
    concluded = gate(varying(*[HALF] * 20, *["p"] * 30), base=base, job="record")
    assert no_drop(concluded).outcome == "pass"


@pytest.mark.parametrize(("depth", "change"), [(1, "flaky"), (2, "fixed")])
def test_one_pass_is_a_fix_only_where_the_baseline_was_seen_to_be_steady(depth, change):
    concluded = gate(varying("p", "p"), base=record(varying("f" * depth, "p" * depth)))
    assert concluded.suites[0].cases[0].change == change


def test_a_streak_is_from_one_to_forty_failures_long():
    allowance = streak_chance(3, 3, 40)
    assert (
        streak_needed(Tally(3, 3), allowance),
        streak_needed(Tally(3, 3), allowance * 0.99),
    ) == (40, None)
    assert streak_needed(Tally(100, 100), 0.1) == 1


def test_a_possible_drop_is_followed_unless_the_run_has_failed():
    base, head = record(varying(*[HALF] * 20)), varying(*"ffffp" * 4)
    assert "ended before that was settled" in no_drop(gate(head, base=base)).feedback
    assert "fails anyway" in no_drop(gate(head, suite("f", name="red"), base=base)).feedback


def test_one_failure_in_a_strict_suite_saves_the_rounds_of_another():
    base = record(varying(*[HALF] * 20))
    assert next_trials([varying(*"ffffp" * 4), suite("p", "p", name="strict")], base, 0.01)
    assert not next_trials([varying(*"ffffp" * 4), suite("p", "f", name="strict")], base, 0.01)
