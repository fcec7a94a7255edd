"""Pairs of runs, one of the base commit and one of the pull request, settle what looks wrong."""

from dataclasses import replace
from itertools import cycle
from random import Random

import pytest
from support.results import (
    BLAMES_ONLY,
    EXCUSES,
    NO_CONTROL,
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

from fairgate.gate import next_trials
from fairgate.model.codec import decode_report, encode
from fairgate.model.results import COMPLETED
from fairgate.model.run import ModelCall

ALWAYS, NEVER, HALF = "p" * 8, "f" * 8, "pf" * 4
POLICIES = ["regression", "strict"]
CONTROLS = [EXCUSES, BLAMES_ONLY]


def again(case):
    return case.trials[0]


def only_first(answers, others="p"):
    """A side that gives these answers, in turn, for the case `0`."""
    stream = cycle(answers)
    return lambda case: next(stream) if case.id == "0" else others


def one_case(
    here, on_base, *, before=ALWAYS, control=EXCUSES, policy="regression", others="p", **rules
):
    """The report, and the result of one case beside 19 that pass here and in the baseline."""
    base = before and record(suite(before, *[ALWAYS] * 19))
    agent = only_first(here)
    first = [agent(case("0", ""))]
    head = suite(first, *"p" * 19, policy=policy, control=control, **rules)
    concluded = play(head, base=base, agent=agent, control=only_first(on_base, others))
    return concluded, concluded.suites[0].cases[0]


def counts(found):
    seen = found.side_by_side
    return seen.result, seen.base_passes, seen.head_passes, seen.pairs


def pairs(concluded):
    return sum(len(each.pairs) for _, each in concluded.cases())


def raises(message):
    return ended("fail", assertions=[replace(result(COMPLETED, "f"), feedback=message)])


def answers(letter, output=None, model=None):
    calls = [ModelCall(model)] if model else []
    return graded(result("check", letter), output=output, model_calls=calls)


@pytest.mark.parametrize("control", CONTROLS)
def test_a_case_that_only_the_base_passes_blocks(control):
    concluded, found = one_case("f", "p", control=control)
    assert (concluded.verdict, found.change, found.blocked_by) == ("fail", "regressed", ["check"])
    assert (counts(found), len(found.trials), pairs(concluded)) == (("blamed", 9, 0, 9), 5, 9)
    assert counts(decode_report(encode(concluded)).suites[0].cases[0]) == counts(found)


@pytest.mark.parametrize(
    ("before", "here"),
    [(ALWAYS, "p"), (ALWAYS, "ff" + "p" * 9), (HALF, "f"), (NEVER, "f"), (ALWAYS, "u")],
)
def test_nothing_is_asked_of_the_base_without_a_suspect(before, here):
    concluded, _ = one_case(here, "p", before=before)
    assert (concluded.exit_code, pairs(concluded)) == (0, 0)


def test_a_bad_spell_is_cleared_by_the_first_pairs():
    concluded, found = one_case("fffff" + "p" * 50, "p")
    assert (concluded.verdict, found.change, counts(found)) == (
        "pass",
        "flaky",
        ("cleared", 3, 3, 3),
    )


def test_one_stray_pass_does_not_clear_a_case_that_has_all_but_broken():
    concluded, found = one_case("f" * 11 + "p" + "f" * 50, "p")
    assert (concluded.verdict, counts(found)) == ("fail", ("blamed", 10, 1, 10))


def test_a_base_that_has_become_unsteady_still_shows_a_break():
    concluded, found = one_case("f", "fffffp" + "pf" * 20)
    assert (concluded.verdict, found.side_by_side.result) == ("fail", "blamed")


@pytest.mark.parametrize(("policy", "times"), [("regression", 6), ("strict", 3)])
def test_what_the_base_now_fails_too_is_the_environment(policy, times):
    concluded, found = one_case("f", "f", policy=policy, min_pass_rate=1)
    assert (concluded.conclusion, found.outcome, found.cause) == (
        "neutral",
        "ungraded",
        "environment",
    )
    assert (counts(found), found.score) == (("environment", 0, 0, times), None)
    assert (concluded.counts.failed, concluded.counts.infrastructure) == (0, 1)
    assert pairs(concluded) == times + 3


@pytest.mark.parametrize(("model", "named"), [("m-2", (["m-1"], ["m-2"])), ("m-1", ((), ()))])
def test_a_changed_model_is_named(model, named):
    now = [answers("f", model=model)]
    _, found = one_case(now, now, before=[answers("p", model="m-1")] * 8)
    assert (found.side_by_side.models_before, found.side_by_side.models_now) == named
    assert found.base.models == ["m-1"]
    assert found.message.endswith("from m-1 to m-2") == (model == "m-2")


@pytest.mark.parametrize("policy", POLICIES)
def test_a_control_that_might_hold_the_change_never_excuses(policy):
    concluded, found = one_case("f", "f", control=BLAMES_ONLY, policy=policy)
    assert (concluded.verdict, found.change) == ("fail", "regressed")
    assert concluded.suites[0].control == BLAMES_ONLY
    assert pairs(concluded) == (0 if policy == "strict" else 3)
    assert policy == "strict" or found.side_by_side.result == "both_fail"


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("others", "fxt")
def test_a_base_that_fails_a_case_that_passes_here_excuses_nothing(policy, others):
    concluded, _ = one_case("f", "f", others=others, policy=policy)
    control = concluded.suites[0].control
    assert (concluded.verdict, control.excuses) == ("fail", False)
    assert control.reason


@pytest.mark.parametrize("lacking", ["1", "10", "19"])
def test_a_base_that_fails_only_some_such_cases_excuses_nothing(lacking):
    head = suite(*"f" + "p" * 19, control=EXCUSES)
    concluded = play(
        head,
        base=record(suite(*"p" * 20)),
        agent=again,
        control=lambda c: "pf"[c.id in ("0", lacking)],
    )
    assert (concluded.verdict, f"`{lacking}`" in concluded.suites[0].control.reason) == (
        "fail",
        True,
    )


def test_a_case_that_passed_only_by_luck_does_not_discredit_the_base():
    head = suite("f", "p", control=EXCUSES)
    concluded = play(head, base=record(suite("p", "p")), agent=lambda _: "f", control=lambda _: "f")
    assert concluded.suites[0].cases[0].cause == "environment"


def test_one_unsteady_case_does_not_discredit_a_base_that_passes_the_next_steadiest():
    head, here = suite("f", "p", "p", control=EXCUSES), cycle("pf")
    concluded = play(
        head,
        base=record(suite(ALWAYS, ALWAYS, HALF)),
        agent=lambda case: next(here) if case.id == "1" else again(case),
        control=lambda case: "fp"[case.id == "2"],
    )
    assert concluded.suites[0].cases[0].cause == "environment"


def test_a_base_whose_other_runs_were_all_lost_is_not_shown_to_work():
    head = suite("f", "p", control=EXCUSES)
    side = only_first("f", others="u")
    assert play(head, base=record(suite("p", "p")), agent=side, control=side).verdict == "fail"


def test_a_case_of_another_suite_can_show_that_the_base_is_broken():
    def suites(first, control=NO_CONTROL):
        return suite(first, control=control), suite(case("b", "p"), name="b", control=control)

    base = record(*suites("p"))
    assert play(*suites("f", EXCUSES), base=base, agent=again, control=lambda _: "f").exit_code == 1
    assert play(*suites("f", EXCUSES), base=base, agent=again, control=again).exit_code == 0


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("here", "on_base", "excused"),
    [
        (trial("f"), raises("FileNotFoundError: index.db"), False),
        (raises("NameError: name 'x' is not defined"), raises("FileNotFoundError: a.db"), False),
        (raises("KeyError: 'total'"), raises("KeyError: 'API_URL'"), False),
        (raises("it answered 404"), raises("it answered 400"), False),
        (raises("exit 1\nNameError: x"), raises("exit 1\nOSError: y"), False),
        (raises("Bad JSON at 17 in /a/x.py"), raises("Bad JSON at 4 in /tmp/b/x.py"), True),
        (answers("f", "wrong"), answers("f", "I have no index"), False),
        (answers("f", "wrong", "m"), answers("f", "also wrong", "m"), True),
        (answers("f", "wrong"), answers("f", "wrong"), True),
    ],
)
def test_the_base_must_fail_in_the_same_way(policy, here, on_base, excused):
    concluded, found = one_case([here], [on_base], policy=policy)
    assert (concluded.exit_code, found.cause) == ((0, "environment") if excused else (1, None))


def test_wrong_answers_that_vary_by_themselves_need_not_be_equal():
    on_base = [answers("f", text) for text in "abc"]
    assert one_case([answers("f", "z")], on_base)[1].cause == "environment"


@pytest.mark.parametrize(("model", "exit_code"), [("m-1", 1), ("m-2", 0)])
def test_where_nothing_passes_only_a_new_model_explains_other_wrong_answers(model, exit_code):
    base = record(suite(*[[answers("p", "right", "m-1")]] * 2))
    head = suite(*[[answers("f", "wrong", model)]] * 2, control=EXCUSES)
    concluded = play(head, base=base, agent=again, control=lambda _: answers("f", "no file", model))
    assert concluded.exit_code == exit_code


@pytest.mark.parametrize("policy", POLICIES)
def test_a_base_that_fails_other_assertions_as_well_excuses_nothing(policy):
    before = [checks(a="p", b="p")] * 8
    found = one_case([checks(a="f", b="p")], [checks(a="f", b="f")], before=before, policy=policy)
    assert found[0].verdict == "fail"


@pytest.mark.parametrize("policy", POLICIES)
def test_drift_in_one_assertion_hides_no_break_of_another(policy):
    before = [checks(a="p", b="p")] * 8
    _, found = one_case(
        [checks(a="f", b="f")], [checks(a="f", b="p")], before=before, policy=policy
    )
    assert (found.blocking, "b" in found.blocked_by) == (True, True)


@pytest.mark.parametrize("control", [NO_CONTROL, *CONTROLS])
@pytest.mark.parametrize(
    ("here", "name"), [(checks(contains="f", polite="f"), "polite"), (trial("x"), COMPLETED)]
)
def test_a_case_that_fails_one_assertion_cannot_start_to_fail_another(control, here, name):
    known = checks(contains="f", polite="p")
    _, found = one_case([here], [known], before=[known] * 8, control=control)
    assert (found.blocking, found.change, found.blocked_by) == (True, "regressed", [name])
    assert one_case([known], [known], before=[known] * 8, control=control)[0].verdict == "pass"


@pytest.mark.parametrize("control", CONTROLS)
@pytest.mark.parametrize(
    "before", [None, "u" * 8, [checks(old="p")] * 8, case("0", ALWAYS, fingerprint="reworded"), "p"]
)
def test_an_edit_or_a_missing_baseline_hides_no_break(control, before):
    concluded, found = one_case("f", "p", before=before, control=control)
    assert (concluded.verdict, found.change, found.side_by_side.result) == (
        "fail",
        "regressed",
        "blamed",
    )


@pytest.mark.parametrize(
    ("before", "why"), [(None, "no_baseline"), ([checks(old="p")] * 8, "edited")]
)
def test_what_has_no_baseline_and_fails_on_both_sides_is_not_the_environment(before, why):
    concluded, found = one_case("f", "f", before=before)
    assert (concluded.verdict, found.outcome, found.unsettled) == ("ungraded", "fail", why)
    assert found.side_by_side.result == "both_fail"


@pytest.mark.parametrize("control", CONTROLS)
def test_fifty_cases_that_break_behind_an_edit_take_few_runs(control):
    base = record(suite(*[[checks(old="p")] * 8] * 50))
    head = suite(*"f" * 50, policy="regression", control=control)
    concluded = play(head, base=base, agent=again, control=lambda _: "p")
    assert (concluded.verdict, concluded.suites[0].pass_rate_change) == ("fail", None)
    assert concluded.counts.agent_runs + 2 * pairs(concluded) < 200


@pytest.mark.parametrize("on_base", ["p", "fp", "ffp", "u", "t"])
def test_under_strict_anything_short_of_three_in_three_blocks(on_base):
    concluded, found = one_case("f", on_base, policy="strict")
    assert (concluded.verdict, len(found.pairs) <= 3) == ("fail", True)


@pytest.mark.parametrize("before", [None, "f", HALF, [checks(old="p")]])
def test_under_strict_only_what_the_baseline_passed_can_be_excused(before):
    concluded, _ = one_case("f", "f", before=before, policy="strict")
    assert (concluded.verdict, pairs(concluded)) == ("fail", 0)


@pytest.mark.parametrize(("on_base", "blocking", "most"), [("p", 200, 10), ("f", 0, 600)])
def test_under_strict_many_failures_are_followed_until_ten_are_confirmed(on_base, blocking, most):
    head = suite(*"f" * 200, control=EXCUSES)
    concluded = play(head, base=record(suite(*"p" * 200)), agent=again, control=lambda _: on_base)
    assert (sum(each.blocking for _, each in concluded.cases()), pairs(concluded)) == (
        blocking,
        most,
    )


@pytest.mark.parametrize(("on_base", "exit_code"), [("p", 1), ("f", 0)])
def test_a_strict_assertion_follows_the_strict_policy(on_base, exit_code):
    before, here = [checks(["guard"], guard="p")] * 8, [checks(["guard"], guard="f")]
    concluded, _ = one_case(here, [checks(["guard"], guard=on_base)], before=before)
    assert concluded.exit_code == exit_code


def test_a_run_that_ends_before_its_pairs_blocks_under_strict_and_passes_under_neither():
    base = record(suite(ALWAYS, ALWAYS))
    assert gate(suite("f", "p", control=EXCUSES), base=base).verdict == "fail"
    assert (
        gate(suite("f" * 5, "p", policy="regression", control=EXCUSES), base=base).verdict
        == "ungraded"
    )


def test_the_baseline_decides_where_the_base_gives_no_answer():
    concluded, found = one_case("f", [ended("ungraded", "build", "no compiler\nlog", ran=False)])
    assert (concluded.verdict, len(found.pairs)) == ("fail", 3)
    assert concluded.suites[0].control.reason == "the base commit gave no answer (no compiler)"


def test_an_outage_on_both_sides_settles_nothing():
    concluded, found = one_case("fffff" + "u" * 50, "u")
    assert (concluded.verdict, found.unsettled) == ("ungraded", "outage")


def test_the_baseline_decides_where_max_runs_has_no_room_for_pairs():
    concluded, found = one_case("f", "p", max_runs=30)
    assert (found.blocking, pairs(concluded)) == (True, 0)


def test_running_out_of_runs_does_not_hand_drift_back_to_the_baseline():
    base = record(suite(*[ALWAYS] * 4, *[NEVER] * 8))
    head = suite(*"fff" + "p" * 9, policy="regression", control=EXCUSES, max_runs=50)
    concluded = play(head, base=base, agent=again, control=again)
    assert (concluded.verdict, concluded.counts.agent_runs + 2 * pairs(concluded) <= 50) == (
        "ungraded",
        True,
    )


def test_a_session_is_paired_whole():
    def talk(first, second, **rules):
        return suite(case("a", first, session="s"), case("b", second, session="s"), "p", **rules)

    head = talk("p", "f", policy="regression", control=EXCUSES)
    concluded = play(head, base=record(talk(ALWAYS, ALWAYS)), agent=again, control=lambda _: "p")
    assert [(len(each.pairs), each.blocking) for _, each in concluded.cases()] == [
        (9, False),
        (9, True),
        (0, False),
    ]


OWN_FAULTS = [
    ended("ungraded", "build", "cannot find -lfoo", ran=False),
    ended("ungraded", "timeout", "no answer in 60 s"),
    ended("ungraded", "crash", "killed by SIGSEGV"),
    ended("ungraded", "unavailable", "`serve` answered 500", evidence="own_server"),
    ended("ungraded", "unavailable", "no such model", evidence="missing_model"),
    ended("ungraded", "unavailable", "TimeoutError", evidence="own_time_limit"),
]
BUILD, HANG, CRASH = OWN_FAULTS[:3]


def faulting(fault, on_base, size=20, agent=again, base=None, control=EXCUSES, **rules):
    head = suite(*[[fault]] * size, control=control, **rules)
    return play(head, base=base, agent=agent, control=on_base)


@pytest.mark.parametrize("control", CONTROLS)
@pytest.mark.parametrize("size", [1, 20])
@pytest.mark.parametrize("fault", OWN_FAULTS)
def test_a_fault_that_the_base_does_not_have_fails_completed(control, size, fault):
    concluded = faulting(fault, lambda _: "f", size, control=control)
    assert (concluded.verdict, concluded.counts.failed, pairs(concluded)) == ("fail", size, 7)
    for _, found in concluded.cases():
        [failure] = found.trials[0].assertions
        assert (failure.name, failure.outcome, failure.feedback) == (
            COMPLETED,
            "fail",
            fault.message,
        )
        assert (found.blocked_by, found.cause, found.score) == ([COMPLETED], None, 0)
        assert (counts(found), found.side_by_side.fault) == (("blamed", 7, 0, 7), fault.fault)


@pytest.mark.parametrize(("false_alarm", "needed"), [(0.01, 9), (0.0001, 16)])
def test_the_evidence_for_a_fault_meets_false_alarm(false_alarm, needed):
    head = suite(*[[HANG]] * 20, policy="regression", control=EXCUSES)
    base = record(suite(*[ALWAYS] * 20))
    concluded = play(head, base=base, agent=again, control=lambda _: "p", false_alarm=false_alarm)
    assert (concluded.verdict, pairs(concluded)) == ("fail", needed)
    assert max(len(each.pairs) for _, each in concluded.cases()) == 1, "timeouts run side by side"


@pytest.mark.parametrize(("fault", "most"), [(BUILD, 1), (HANG, 15)])
def test_the_same_fault_on_both_sides_is_ungraded(fault, most):
    concluded = faulting(fault, again, 200)
    found = concluded.suites[0].cases[0]
    assert (concluded.conclusion, found.cause, pairs(concluded)) == ("neutral", fault.cause, most)
    assert counts(found) == ("both_fail", 0, 0, 1)


@pytest.mark.parametrize("on_base", "xtu")
def test_a_base_that_starts_shows_a_broken_build_whatever_becomes_of_its_case(on_base):
    assert faulting(BUILD, lambda _: on_base).verdict == "fail"


def test_a_base_that_raises_does_not_work():
    assert faulting(CRASH, lambda _: "x").verdict == "ungraded"


def test_a_fault_that_does_not_come_again_is_not_red():
    concluded = faulting(BUILD, lambda _: "p", agent=lambda _: "p")
    assert (concluded.verdict, pairs(concluded)) == ("ungraded", 1)
    assert concluded.suites[0].cases[0].side_by_side.result == "cleared"


@pytest.mark.parametrize(
    "fault",
    [
        ended("ungraded", "build", evidence="network", ran=False),
        ended("ungraded", "unavailable", evidence="service_error"),
        ended("ungraded", "unavailable"),
        ended("ungraded", "crash", evidence="out_of_resources"),
        ended("ungraded", "secret", evidence="missing_secret", ran=False),
        trial("c"),
        checks(judge="u"),
    ],
)
def test_an_outside_fault_is_never_put_to_the_base(fault):
    concluded = faulting(fault, lambda _: "p")
    assert (concluded.verdict, pairs(concluded)) == ("ungraded", 0)


def test_an_outage_of_the_base_neither_blames_nor_hides_a_fault():
    no_registry = ended("ungraded", "build", evidence="network", ran=False)
    assert pairs(concluded := faulting(BUILD, lambda _: no_registry)) == 3
    assert concluded.verdict == "ungraded"
    stream = iter([no_registry, *"p" * 20])
    assert faulting(BUILD, lambda _: next(stream)).verdict == "fail"


def test_cases_that_hang_on_both_sides_hide_no_new_hang_and_are_not_blamed():
    base = record(suite(*"t" * 30, "p"))
    concluded = faulting(HANG, lambda c: "p" if c.id == "30" else "t", 31, base=base)
    assert [each.id for _, each in concluded.cases() if each.blocking] == ["30"]


def test_one_slow_run_of_the_base_does_not_clear_a_hang():
    stream = iter("pppt" + "p" * 20)
    assert faulting(HANG, lambda _: next(stream), 1).verdict == "fail"


def test_a_stray_timeout_is_not_blamed_along_with_a_crash():
    head = suite([CRASH], [HANG], control=EXCUSES)
    concluded = play(head, base=None, agent=only_first([CRASH]), control=lambda _: "p")
    assert [each.blocking for _, each in concluded.cases()] == [True, False]


def test_a_fault_that_first_shows_in_a_pair_is_followed():
    concluded, found = one_case([trial("f")] * 5 + [CRASH] * 50, "p")
    assert (concluded.verdict, found.blocked_by[0]) == ("fail", COMPLETED)


def scorer_raised(required=True):
    lost = replace(result("mine", "u", required=required), cause="scorer", feedback="KeyError")
    return graded(result("check", "p"), lost)


def test_a_scorer_that_raises_only_here_fails_its_assertion():
    concluded = faulting(scorer_raised(), lambda _: checks(check="p", mine="f"))
    found = concluded.suites[0].cases[0]
    assert [each.outcome for each in found.trials[0].assertions] == ["pass", "pass", "fail"]
    assert (concluded.verdict, found.blocked_by) == ("fail", ["mine"])
    assert faulting(scorer_raised(), again).verdict == "ungraded"
    assert pairs(faulting(scorer_raised(required=False), again)) == 0


def test_a_session_that_faults_is_one_piece_of_evidence():
    head = suite(*[case(str(i), [HANG], session="s") for i in range(10)], control=EXCUSES)
    concluded = play(head, base=None, agent=again, control=lambda _: "p")
    assert {len(each.pairs) for _, each in concluded.cases()} == {7}


def noisy(seed, on_base, here, control=EXCUSES, suites=1, base_fails="f", **rules):
    """Sixty cases that passed 19 times in 20. The rates are those of each side now."""
    random = Random(seed)

    def draw(rate, failure="f"):
        return lambda _: "p" if random.random() < rate else failure

    def split(rate, trials, **more):
        cases = [case(str(i), map(draw(rate), range(trials))) for i in range(60)]
        return [
            suite(*cases[i::suites], name=str(i), policy="regression", **more)
            for i in range(suites)
        ]

    base, head = record(*split(0.95, 8)), split(here, 1, control=control, **rules)
    return play(*head, base=base, agent=draw(here), control=draw(on_base, base_fails))


@pytest.mark.parametrize("suites", [1, 3])
def test_a_drop_is_confirmed_side_by_side(suites):
    for seed in range(4):
        concluded = noisy(seed, 0.95, 0.65, suites=suites)
        worst = next(each for each in concluded.suites if each.verdict == "fail")
        seen = worst.side_by_side
        assert (worst.requirements[-1].outcome, seen.result) == ("fail", "blamed"), seed
        assert seen.base_passes > seen.head_passes


@pytest.mark.parametrize("suites", [1, 3])
def test_a_drop_that_the_base_shares_is_the_environment(suites):
    for seed in range(4):
        concluded = noisy(seed, 0.65, 0.65, suites=suites, min_pass_rate=0.85)
        assert concluded.conclusion == "neutral", seed
        assert {each.cause for each in concluded.suites[0].requirements} == {"environment"}, seed
        assert not concluded.suites[0].lower_unconfirmed


def test_a_drop_that_no_one_suite_shows_is_still_named():
    def suites(trials, **rules):
        return [suite(case(name, trials), name=name, **rules) for name in "abcdefghijkl"]

    head = suites("f", policy="regression", control=EXCUSES)
    concluded = play(*head, base=record(*suites(ALWAYS)), agent=again, control=lambda _: "p")
    assert any(one.blocks for each in concluded.suites for one in each.requirements)


def test_a_drop_on_top_of_drift_blocks():
    assert [noisy(seed, 0.75, 0.4).verdict for seed in range(4)] == ["fail"] * 4


def test_a_floor_that_the_baseline_missed_too_is_not_put_down_to_drift():
    assert noisy(0, 0.65, 0.65, min_pass_rate=0.99).verdict == "fail"


def test_a_shared_drop_is_not_excused_by_a_control_that_cannot_excuse():
    concluded = noisy(0, 0.65, 0.65, control=BLAMES_ONLY)
    assert (concluded.verdict, concluded.suites[0].side_by_side) == ("fail", None)


@pytest.mark.parametrize(("on_base", "base_fails"), [(0, "f"), (0.6, "x"), (0, "t")])
def test_a_broken_base_hides_no_drop(on_base, base_fails):
    for seed in range(3):
        assert noisy(seed, on_base, 0.6, base_fails=base_fails).verdict == "fail", seed


def test_a_broken_base_hides_no_drop_where_no_case_is_steady():
    head = suite(*"pffff" * 20, policy="regression", control=EXCUSES)
    stream, base = cycle("pfff"), record(suite(*[HALF] * 100))
    concluded = play(head, base=base, agent=lambda _: next(stream), control=lambda _: "f")
    assert (concluded.verdict, concluded.suites[0].control.excuses) == ("fail", False)


def test_a_drop_that_max_runs_cannot_settle_is_ungraded_or_left_to_the_baseline():
    assert noisy(0, 0.95, 0.5, max_runs=60).verdict == "fail"
    concluded = noisy(0, 0.7, 0.7, max_runs=160)
    assert "`max_runs`" in concluded.suites[0].requirements[-1].feedback
    assert concluded.counts.agent_runs + 2 * pairs(concluded) <= 160


def test_five_bad_replies_in_a_row_are_not_red():
    head = suite(*"f" * 5, *"p" * 45, policy="regression", control=EXCUSES)
    concluded = play(
        head, base=record(suite(*[ALWAYS] * 50)), agent=lambda _: "p", control=lambda _: "p"
    )
    found = concluded.suites[0]
    assert (concluded.conclusion, found.lower_unconfirmed) == ("neutral", True)
    assert found.side_by_side.result == "cleared"


def test_a_recording_asks_nothing_of_the_base():
    head = suite([HANG], "f", control=EXCUSES)
    assert next_trials([head], record(suite("p", "p")), 0.01, job="record") == []
