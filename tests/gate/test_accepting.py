"""Accepted failures still run and show, and do not block. Anything else does."""

from dataclasses import replace
from datetime import timedelta
from random import Random

import pytest
from support.results import (
    EXCUSES,
    NO_CONTROL,
    NOW,
    case,
    checks,
    gate,
    graded,
    play,
    record,
    suite,
    trial,
)

from fairgate.gate import to_accept
from fairgate.model.evals import Accepted
from fairgate.model.report import Selection
from fairgate.model.run import Usage

TODAY = NOW.date()
ALWAYS, NEVER = "p" * 8, "f" * 8
SETUPS = [
    (policy, control) for policy in ("strict", "regression") for control in (NO_CONTROL, EXCUSES)
]


def entry(case=None, assertion=None, until=TODAY, **fields):
    return Accepted("suite", "a better model", until, case, assertion, **fields)


def states(concluded):
    return [each.state for each in concluded.accepted]


def steadily(here, before, accepted=(), **rules):
    """Both sides are deterministic."""
    base = record(suite(*[[each] * 8 for each in before]))
    head = suite(*[[each] for each in here], **rules)
    return play(
        head,
        base=base,
        agent=lambda c: c.trials[0],
        control=lambda c: before[int(c.id)],
        accepted=accepted,
    )


@pytest.mark.parametrize(("policy", "control"), SETUPS)
def test_an_upgrade_merges_after_one_accept_and_a_fourth_break_still_blocks(policy, control):
    before, rules = "ppp" + "f" * 5 + "p" * 12, {"policy": policy, "control": control}
    red = steadily("fff" + "p" * 17, before, **rules)
    assert [each.change for each in red.suites[0].cases[:8]] == ["regressed"] * 3 + ["fixed"] * 5
    accepted = to_accept(red, "a better model", TODAY)
    assert accepted == [entry(id, "check") for id in "012"]

    green = steadily("fff" + "p" * 17, before, accepted, **rules)
    found = green.suites[0].cases[0]
    assert (green.verdict, states(green), green.counts.agent_runs) == ("pass", ["used"] * 3, 20)
    assert (found.outcome, found.change, found.accepted) == ("fail", "regressed", accepted[:1])
    assert green.suites[0].pass_rate_change.head == 17 / 20

    fourth = steadily("fff" + "p" * 16 + "f", before, accepted, **rules)
    assert [each.id for _, each in fourth.cases() if each.blocking] == ["19"]


@pytest.mark.parametrize(("policy", "control"), SETUPS)
@pytest.mark.parametrize("broken", [1, 3, 14, 30])
@pytest.mark.parametrize(
    "failure", [trial("f"), trial("x"), checks(check="f", guard="f", strict=["guard"])]
)
def test_accepting_what_blocked_is_enough(policy, control, broken, failure):
    fine = checks(check="p", guard="p") if len(failure.assertions) > 2 else trial("p")
    here, before = [failure] * broken + [fine] * (40 - broken), [fine] * 40
    rules = {"policy": policy, "control": control, "min_pass_rate": 0.99}
    red = steadily(here, before, **rules)
    assert red.verdict == "fail"
    assert steadily(here, before, to_accept(red, "why", TODAY), **rules).verdict == "pass"


@pytest.mark.parametrize(("policy", "control"), SETUPS)
@pytest.mark.parametrize(("here", "name"), [(checks(a="f", b="f"), "b"), (trial("x"), "completed")])
def test_another_assertion_of_an_accepted_case_still_blocks(policy, control, here, name):
    fine = checks(a="p", b="p")
    concluded = steadily(
        [here, fine], [fine] * 2, [entry("0", "a")], policy=policy, control=control
    )
    assert concluded.suites[0].cases[0].blocked_by == [name]


@pytest.mark.parametrize("policy", ["strict", "regression"])
def test_an_accepted_failure_hides_no_ungraded_assertion(policy):
    concluded = steadily(
        [checks(a="f", b="u")], [checks(a="p", b="p")], [entry("0", "a")], policy=policy
    )
    assert concluded.verdict == "ungraded"


def test_an_accepted_hang_is_not_put_to_the_base():
    concluded = steadily("tp", "pp", [entry("0", "completed")], control=EXCUSES)
    assert (concluded.verdict, concluded.suites[0].cases[0].pairs) == ("ungraded", ())


@pytest.mark.parametrize(
    ("days", "verdict", "state"), [(0, "pass", "used"), (1, "fail", "run_out")]
)
def test_an_entry_holds_through_its_last_day(days, verdict, state):
    concluded = steadily(
        "fp", "pp", [entry("0", "check", TODAY - timedelta(days))], policy="regression"
    )
    assert (concluded.verdict, states(concluded)) == (verdict, [state])


@pytest.mark.parametrize(
    ("here", "accepted", "state"),
    [
        ("p", entry("0", "check"), "not_needed"),
        ("p", entry("0", "removed"), "not_needed"),
        ("p", entry("removed", "check"), "not_needed"),
        ("f", entry("removed", "check"), "not_needed"),
        ("p", replace(entry("0", "check"), suite="removed"), "not_needed"),
        ("p", entry(pass_rate=0.5), "not_needed"),
        ("u", entry(pass_rate=0.5), "not_seen"),
        ("u", entry("0", "check"), "not_seen"),
        ("x", entry("0", "check"), "not_seen"),
    ],
)
def test_an_entry_that_is_no_longer_needed_is_named(here, accepted, state):
    assert states(gate(suite(here), accepted=[accepted])) == [state]


def test_a_selection_says_nothing_of_the_rest():
    entries = [entry("other", "check"), entry(pass_rate=0.5)]
    assert (
        states(gate(suite("p"), accepted=entries, selection=Selection(cases=["0"])))
        == ["not_seen"] * 2
    )


@pytest.mark.parametrize(("policy", "state"), [("regression", "not_needed"), ("strict", "used")])
def test_once_the_baseline_fails_it_too_only_strict_needs_the_entry(policy, state):
    assert states(steadily("fp", "fp", [entry("0", "check")], policy=policy)) == [state]


@pytest.mark.parametrize("control", [NO_CONTROL, EXCUSES])
def test_an_accepted_pass_rate_allows_for_noise_but_not_for_a_further_drop(control):
    random = Random(1)

    def at(rate, accepted=()):
        head = suite(
            *["pf"[random.random() > rate] for _ in range(300)],
            policy="regression",
            control=control,
        )
        agent, on_base = (
            lambda _, each=each: "pf"[random.random() > each] for each in (rate, 0.625)
        )
        return play(head, base=base, agent=agent, control=on_base, accepted=accepted)

    base = record(suite(*["pppppfff"] * 300))
    [accepted] = to_accept(at(0.4), "cheaper", TODAY)
    assert accepted.pass_rate == pytest.approx(0.4, abs=0.06)
    for concluded in (at(0.4, [accepted]) for _ in range(4)):
        assert (concluded.verdict, states(concluded), concluded.counts.agent_runs) == (
            "pass",
            ["used"],
            300,
        )
    assert at(0.2, [accepted]).verdict == "fail"


def test_under_strict_an_accepted_pass_rate_is_exact_and_covers_no_case():
    def concluded(rate):
        return gate(suite("p", "f", min_pass_rate=0.9), accepted=[entry(pass_rate=rate)])

    assert [concluded(rate).suites[0].requirements[0].blocks for rate in (0.5, 0.51)] == [
        False,
        True,
    ]
    assert concluded(0.5).verdict == "fail"


def test_a_higher_cost_can_be_accepted():
    base, head = record(suite([graded(usage=Usage(1, 1, 1))])), [graded(usage=Usage(9, 9, 2))]
    limits = {"max_cost_increase": 0.5, "max_token_increase": 0.5}
    accepted = to_accept(gate(suite(head, **limits), base=base), "a better model", TODAY)
    assert accepted == [entry(assertion="max_token_increase"), entry(assertion="max_cost_increase")]
    assert gate(suite(head, **limits), base=base, accepted=accepted).verdict == "pass"
    assert gate(suite(head, **limits), base=base, accepted=accepted[:1]).verdict == "fail"


def test_only_the_cases_named_are_accepted():
    red = gate(suite(case("a/b", "f"), "f", "f", "p", min_pass_rate=1))
    found = to_accept(red, "a better model", TODAY, ["suite/a/b", "2", "3"])
    assert found == [entry("a/b", "check"), entry("2", "check")]
