"""Trials that replay the baseline's tape, and what they cost."""

from dataclasses import replace
from itertools import cycle

import pytest
from support.results import (
    BLAMES_ONLY,
    EXCUSES,
    NO_CONTROL,
    case,
    checks,
    gate,
    play,
    record,
    replayed,
    suite,
    taped,
    trial,
)

from fairgate.gate import is_unchanged, next_trials, paid_for
from fairgate.model.report import Paid, ReplayCounts, SentLive
from fairgate.model.results import Pair
from fairgate.model.run import Difference, ModelCall, Usage

ALWAYS, HALF = taped("p" * 8), taped("fp" * 4)


def varying(*cases, **rules):
    return suite(*cases, policy="regression", **rules)


def worse(on_base, live="p", *, control=EXCUSES, policy="regression", base_live="p"):
    """A case that fails on a tape that it passed, beside three that are unchanged."""
    stream = cycle(on_base)
    head = suite([replayed("f", "p")], *[[replayed("p", "p")]] * 3, policy=policy, control=control)
    concluded = play(
        head,
        base=record(suite(*[ALWAYS] * 4)),
        agent=lambda _: live,
        control=lambda _: base_live,
        on_tape=lambda case: next(stream) if case.id == "0" else case.trials[0],
    )
    return concluded, concluded.suites[0].cases[0]


@pytest.mark.parametrize("control", [NO_CONTROL, EXCUSES])
def test_what_ends_as_recorded_is_not_run_again_however_unlucky_its_tape(control):
    base = record(varying(*[taped("f" + "p" * 7)] * 30, ALWAYS))
    head = varying(
        *[[replayed("f", "f")]] * 30,
        [replayed("p", "p")],
        control=control,
        min_pass_rate=0.8,
        max_score_drop=0,
    )
    assert next_trials([head], base, 0.01) == []
    concluded = gate(head, base=base)
    found = concluded.suites[0]
    assert (concluded.verdict, found.caveats, {each.change for each in found.cases}) == (
        "pass",
        [],
        {"same"},
    )
    assert (found.pass_rate_change.base, found.pass_rate_change.head) == (1 / 31, 1 / 31)
    assert concluded.replay == ReplayCounts(31, sent_live=[], to_ignore=[])


def test_a_failure_on_another_runs_tape_is_a_sample():
    head = varying([replayed("f", "f", tape="another")], "p")
    assert play(head, base=record(varying(ALWAYS, ALWAYS)), agent=lambda _: "f").verdict == "fail"


def test_a_trial_that_went_live_part_way_is_a_sample():
    head = varying([replayed("f", "p", whole=False)], "p")
    concluded = play(head, base=record(varying(ALWAYS, ALWAYS)), agent=lambda _: "f")
    found = concluded.suites[0].cases[0]
    assert (found.blocking, found.replay, len(found.trials)) == (True, "partly", 5)


@pytest.mark.parametrize("control", [EXCUSES, BLAMES_ONLY])
@pytest.mark.parametrize(("policy", "pairs"), [("regression", 9), ("strict", 1)])
def test_a_worse_ending_is_confirmed_on_the_tape_with_no_live_run(control, policy, pairs):
    concluded, found = worse([replayed("p", "p")], live="u", control=control, policy=policy)
    seen = found.side_by_side
    assert (concluded.verdict, found.change, found.replay, len(found.trials)) == (
        "fail",
        "regressed",
        "worse",
        1,
    )
    assert (seen.result, seen.on_tape, seen.base_passes, seen.pairs) == (
        "blamed",
        True,
        pairs,
        pairs,
    )


@pytest.mark.parametrize("policy", ["regression", "strict"])
@pytest.mark.parametrize(("live", "verdict"), [("p", "pass"), ("f", "fail"), ("u", "ungraded")])
def test_where_the_base_ends_worse_too_the_case_runs_live(policy, live, verdict):
    assert worse([replayed("f", "p")], live, policy=policy)[0].verdict == verdict


@pytest.mark.parametrize("policy", ["regression", "strict"])
def test_what_fails_on_both_sides_taped_and_live_is_the_environment(policy):
    assert worse([replayed("f", "p")], "f", policy=policy, base_live="f")[1].cause == "environment"


def test_under_strict_only_a_control_that_can_excuse_sets_a_taped_failure_aside():
    assert worse([replayed("f", "p")], policy="strict", control=BLAMES_ONLY)[0].verdict == "fail"
    assert worse([replayed("x", "p")], policy="strict")[0].verdict == "fail"


@pytest.mark.parametrize(
    "on_base",
    [[replayed("p", "p", whole=False)], [replayed("p", "p"), replayed("f", "p")], [trial("u")]],
)
def test_any_doubt_on_the_tape_sends_the_case_live(on_base):
    concluded, found = worse(on_base)
    assert (concluded.verdict, len(found.trials)) == ("pass", 2)


@pytest.mark.parametrize(("live", "verdict"), [("p", "pass"), ("f", "fail"), ("u", "ungraded")])
def test_with_no_control_a_worse_ending_runs_live(live, verdict):
    assert worse([], live, control=NO_CONTROL)[0].verdict == verdict


def test_a_recorded_failure_that_now_fails_another_assertion_is_worse():
    known, now = checks(a="f", b="p"), checks(a="f", b="f")
    base = record(varying(taped([known] * 8), ALWAYS))
    head = varying([replayed(now, "f")], "p", control=EXCUSES)
    concluded = play(head, base=base, agent=None, on_tape=lambda _: replayed(known, "f"))
    assert concluded.suites[0].cases[0].blocked_by == ["b"]


def test_a_better_ending_on_the_same_tape_is_a_fix():
    concluded = gate(varying([replayed("p", "f")], "p"), base=record(varying(HALF, HALF)))
    assert (concluded.suites[0].cases[0].change, concluded.replay.changed) == ("fixed", 1)


@pytest.mark.parametrize("control", [NO_CONTROL, EXCUSES])
def test_replayed_cases_do_not_dilute_a_drop_in_the_live_ones(control):
    base = record(varying(*[HALF] * 1020))
    head = varying(*"f" * 20, *[[replayed("f", "f")]] * 1000, control=control)
    stream = cycle("ppf")
    concluded = play(head, base=base, agent=lambda _: "f", control=lambda _: next(stream))
    assert concluded.verdict == "fail"
    assert not any(len(each.trials) > 1 or each.pairs for each in concluded.suites[0].cases[20:])


def test_is_unchanged():
    trials = [replayed("f", "f"), replayed("f", "p"), replayed("p", "p", whole=False), trial("p")]
    assert [is_unchanged(each) for each in trials] == [True, False, False, False]


def costing(one, cost, *calls, **fields):
    return replace(one, run=replace(one.run, usage=Usage(cost=cost), model_calls=calls), **fields)


def test_each_call_is_paid_for_once_or_saved():
    calls = [ModelCall(usage=Usage(cost=4), replayed=True), ModelCall(usage=Usage(cost=8))]
    live = costing(trial("p"), 1, judge_usage=Usage(cost=16))
    whole = costing(replayed("p", "p"), 2, judge_replayed=Usage(cost=32))
    partly = costing(replayed("p", "p", whole=False), 12, *calls)
    at_once = costing(replayed("p", "p", whole=False), 64)
    paired = case("paired", [live])
    paired.pairs = [Pair(live, whole)]
    suites = [suite(paired, [whole], [partly], [at_once])]
    assert [paid_for(each) for each in (live, whole, partly, at_once, trial("p"))] == [
        17,
        0,
        8,
        64,
        0,
    ]
    assert gate(*suites).paid == Paid(*(Usage(cost=each) for each in (73, 16, 17, 72)))
    assert gate(*suites, regraded=True).paid.agent is None
    assert gate(suite("p")).paid is gate(suite("p")).replay is None


@pytest.mark.parametrize("details", ["full", "none"])
def test_what_sent_cases_live_is_counted(details):
    system, tool = (
        Difference("system", None, "req-1", "req-2", r"req-\d"),
        Difference("tool", "refund"),
    )
    cases = [
        [replayed("p", "p", False, differences=each)] for each in ([system, tool, tool], [tool])
    ]
    assert gate(suite(*cases, "p", details=details)).replay == ReplayCounts(
        partly=2,
        no_tape=1,
        sent_live=[SentLive("tool", "refund", 2), SentLive("system", None, 1)],
        to_ignore=[system] if details == "full" else [],
    )
