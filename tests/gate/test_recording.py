from dataclasses import replace
from datetime import timedelta

import pytest
from support.results import (
    BLAMES_ONLY,
    EXCUSES,
    NO_CONTROL,
    NOW,
    case,
    checks,
    ended,
    gate,
    graded,
    play,
    record,
    replayed,
    report,
    result,
    suite,
    taped,
    trial,
)

from fairgate.gate import instability, to_record, why_not_recordable
from fairgate.model.record import RecordedAssertion, RecordedTape, TrendPoint, Unstable
from fairgate.model.run import ModelCall, ToolCall


def first(recorded):
    return recorded.suites[0].cases[0]


def after(days):
    return NOW + timedelta(days=days)


def test_every_trial_is_kept_as_a_letter():
    kept = first(record(suite("pfux")))
    assert (kept.outcomes, kept.cause) == ("pfuf", None)
    assert kept.assertions == [
        RecordedAssertion("completed", "completed", True, "ppuf", 2 / 3),
        RecordedAssertion("check", "check", True, "pfuu", 0.5),
    ]
    assert [each.name for each in first(record(suite("pf"))).assertions] == ["check"]


def test_the_excerpt_is_from_a_run_that_passed_if_there_is_one():
    bad, good = (graded(result("a", letter), output={"said": letter}) for letter in "fp")
    assert first(record(suite([bad, good]))).output == '{"said": "p"}'
    assert first(record(suite([trial("u"), bad]))).output == '{"said": "f"}'
    assert first(record(suite("p"))).output is None


def test_excerpts_are_short_and_hold_no_tool_results():
    arguments = {"k" * 900: "v" * 900} | {str(number): number for number in range(30)}
    calls = [ToolCall("tool", arguments, result="private", error="e" * 900, failed=True)]
    calls += [ToolCall("plain", "a" * 900, denied=True)] * 60
    kept = first(record(suite([graded(output="o" * 9000, tool_calls=calls)])))
    call, plain = kept.tool_calls[:2]
    assert (len(kept.output), len(kept.tool_calls), len(call.arguments)) == (2000, 50, 20)
    assert call.arguments["k" * 499 + "…"] == "v" * 499 + "…"
    assert (call.arguments["3"], call.result, len(call.error), call.failed) == (3, None, 500, True)
    assert (len(plain.arguments), plain.denied) == (500, True)


def test_details_none_keeps_no_text_even_from_a_carried_result():
    run = [graded(output="private", tool_calls=[ToolCall("tool", "private")])]
    assert "private" not in repr(record(suite(run, details="none")))
    assert "private" not in repr(record(suite("u", details="none"), ancestor=record(suite(run))))


def test_an_ungraded_case_carries_its_result_for_fourteen_days():
    origin = record(suite("p"), commit="a")
    second = record(suite("t"), commit="b", now=after(7), ancestor=origin)
    third = record(suite("u"), commit="c", now=after(14), ancestor=second)
    kept = first(third)
    assert (kept.outcomes, kept.cause) == ("p", "unavailable")
    assert (kept.carried_from, kept.carried_since) == ("a", NOW)
    found = gate(suite("f"), base=third).suites[0].cases[0]
    assert (found.change, found.base.carried_from) == ("regressed", "a")
    expired = first(record(suite("u"), commit="d", now=after(14.1), ancestor=third))
    assert (expired.outcomes, expired.carried_from) == ("u", None)


def test_a_result_is_carried_by_fingerprint():
    origin = record(suite(case("old", "f", fingerprint="x"), case("edited", "p")))
    now = suite(case("new", "u", fingerprint="x"), case("edited", "u", fingerprint="y"))
    cases = record(now, ancestor=origin).suites[0].cases
    assert [(each.id, each.outcomes) for each in cases] == [("new", "f"), ("edited", "u")]


def test_what_counts_as_ungraded_follows_the_policy():
    origin = record(suite("ff"))
    assert first(record(suite("pu"), ancestor=origin)).outcomes == "ff"
    assert first(record(suite("pu", policy="regression"), ancestor=origin)).outcomes == "pu"
    assert first(record(suite("u"), ancestor=record(suite("t")))).carried_from is None


def test_recording_again_replaces_graded_results_only():
    origin = record(suite("f", "f", "f"), commit="a")
    once = record(suite("p", "p", "u"), commit="b", ancestor=origin)
    twice = record(suite("f", "u", "u"), commit="b", now=after(1), previous=once)
    found = [(each.outcomes, each.carried_from) for each in twice.suites[0].cases]
    assert found == [("f", None), ("p", None), ("f", "a")]
    assert [(point.commit, point.pass_rate) for point in twice.trend] == [("a", 0), ("b", 0.5)]
    both = record(suite("f", "u", "u"), commit="b", previous=once, ancestor=origin)
    assert both.suites == twice.suites


def test_the_trend_is_bounded_and_leaves_out_what_was_carried():
    latest = None
    for number in range(35):
        latest = record(suite("p", "p", "p"), commit=str(number), ancestor=latest)
    latest = record(suite("pfu", "p", "u"), commit="last", ancestor=latest)
    assert (len(latest.trend), latest.trend[-1]) == (30, TrendPoint("last", NOW, 0.75, 2, 3))


def unloaded(cause):
    return [ended("ungraded", cause, "no such module", ran=False)]


@pytest.mark.parametrize(
    ("ran", "reason"),
    [
        (report(suite("f", "u")), None),
        (report(suite("p"), interrupted=True), "the run was cancelled before it finished"),
        (report(suite("p", "c")), "the run was cancelled before it finished"),
        (report(suite("u", "pt")), "nothing was graded"),
        (report(suite("pu", policy="regression")), None),
        (
            report(suite("p"), suite(unloaded("build"), unloaded("shard"), name="b")),
            "the agent of suite `b` never loaded: no such module",
        ),
        (report(suite([ended("fail", ran=False)])), "the agent of suite `suite` never loaded"),
        (report(suite("p"), suite(unloaded("shard"), name="b")), None),
        (report(suite("p"), suite(unloaded("unavailable"), name="b")), None),
        (report(suite("p"), suite(unloaded("timeout"), name="b")), None),
    ],
)
def test_runs_that_would_mislead_are_not_recorded(ran, reason):
    assert why_not_recordable(ran) == reason


def test_only_a_commit_can_be_recorded():
    with pytest.raises(ValueError, match="commit"):
        to_record(report(suite("p"), commit=None), NOW, ancestor=None, previous=None)


def test_the_cases_that_flip_most_are_the_least_stable():
    newest_first = [record(suite("ff", "pp", "pf", "ff")), record(suite("pp", "pp", "puf", "ff"))]
    assert instability(newest_first) == [
        Unstable("suite", "2", 2, 4, 3),
        Unstable("suite", "0", 2, 4, 1),
    ]
    assert instability([]) == []


def test_instability_reads_trials_oldest_first():
    assert instability([record(suite("fp")), record(suite("pp"))])[0].flips == 2


def test_instability_follows_renames_but_not_edits_or_carried_results():
    oldest = record(suite(case("old", "p", fingerprint="x"), "p", "p", "p", name="before"))
    carried = record(suite(case("old", "u", fingerprint="x")), ancestor=oldest)
    newest = suite(
        case("new", "f", fingerprint="x"),
        case("1", "f", fingerprint="reworded"),
        [graded(result("another", "f"))],
        "x",
    )
    found = instability([record(newest), carried, oldest])
    assert found == [Unstable("suite", "3", 1, 2, 1), Unstable("suite", "new", 1, 2, 1)]


def merge(before, one, later="", *, control=EXCUSES, **rules):
    """How many trials a merge runs, and what it stores. `before` is the ancestor's only case."""
    ancestor = before and record(suite(before))
    stream = iter(later)
    head = suite([one], policy="regression", control=control, **rules)
    play(head, base=ancestor, agent=lambda _: next(stream), job="record")
    stored = record(head, commit="merge", now=after(1), ancestor=ancestor)
    return len(head.cases[0].trials), first(stored)


@pytest.mark.parametrize(
    ("before", "trials", "runs", "window", "inherited"),
    [
        ("fppppppp", "p", 1, "pppppppp", 7),
        ("pfpfpfpf", "p", 1, "fpfpfpfp", 7),
        ("pppppppp", "fp", 2, "pppppppf", 7),
        ("pppppppp", "fffpf", 5, "pppppppf", 7),
        ("pppppppp", "ffffffff", 8, "ffffffff", 0),
        ("ffffffpp", "pppppppp", 8, "pppppppp", 0),
        ("pupppppp", "p", 1, "pppppppp", 7),
        ("pppppppp", "up", 1, "pppppppp", 0),
        ("pf", "pfpfpf", 6, "pfpfpfpf", 2),
        ("", "pfpfpfpf", 8, "pfpfpfpf", 0),
        ("", "upfpfpfp", 8, "upfpfpfp", 0),
        ("", "uuu", 3, "uuu", 0),
        ("", "c", 1, "u", 0),
    ],
)
def test_a_merge_adds_one_trial_to_the_window(before, trials, runs, window, inherited):
    made, kept = merge(before or None, trials[0], trials[1:])
    assert (made, kept.outcomes, kept.inherited) == (runs, window, inherited)
    assert [each.outcomes for each in kept.assertions] in ([window], [])


@pytest.mark.parametrize(
    "rules", [{"control": NO_CONTROL}, {"control": BLAMES_ONLY}, {"max_score_drop": 0.1}]
)
def test_where_the_baseline_decides_it_is_all_of_one_commit(rules):
    made, kept = merge("p" * 8, "p", "fpfpfpf", **rules)
    assert (made, kept.outcomes, kept.inherited) == (8, "pfpfpfpf", 0)


def test_an_edit_starts_a_new_window():
    made, kept = merge([checks(old="p")] * 8, "p", "p" * 7)
    assert (made, [each.name for each in kept.assertions]) == (8, ["check"])


def test_an_assertion_that_plainly_changed_is_topped_up():
    now = checks(a="f", b="f")
    made, kept = merge([checks(a="f", b="p")] * 8, now, [now] * 7)
    assert (made, [each.outcomes for each in kept.assertions]) == (8, ["f" * 8] * 2)


def test_each_assertion_keeps_its_place_in_the_window():
    before = [
        graded(result("check", each), result("gone", "p", required=False)) for each in "pf" * 4
    ]
    raised = {each.name: each.outcomes for each in merge(before, "x", "p")[1].assertions}
    assert raised == {"completed": "pppppppf", "check": "fpfpfpfu"}
    assert merge(before, "x", "uuu")[1].assertions[2].outcomes == "pppppppu"
    kept = merge("pfpfpfpx", graded(result("check", "p"), result("new", "f", required=False)))[1]
    rows = {each.name: each.outcomes for each in kept.assertions}
    assert rows == {"completed": "ppppppfp", "check": "fpfpfpup", "new": "uuuuuuuf"}


@pytest.mark.parametrize("control", [EXCUSES, NO_CONTROL])
def test_an_unchanged_replay_adds_nothing_and_its_tape_grows_no_younger(control):
    made, kept = merge(taped("fppppppp"), replayed("f", "f"), control=control)
    assert (made, kept.outcomes, kept.inherited, kept.carried_from) == (1, "fppppppp", 8, None)
    assert kept.tape == RecordedTape("tape", NOW, "fail", ["check"], 0)


def test_another_ending_on_the_same_tape_starts_a_new_window():
    made, kept = merge(taped("p" * 8), replayed("f", "p"), "pf" * 4)
    assert (made, kept.inherited, kept.tape.outcome, kept.tape.recorded_at) == (8, 0, "fail", NOW)


def test_advice_that_changed_on_the_same_tape_is_not_reported_again():
    good, bad = (graded(result("advice", each, required=False)) for each in "pf")
    assert merge(taped([good] * 8), replayed(bad, "p"))[1].assertions[0].outcomes == "uuuuuuuf"


def test_the_tape_is_the_first_graded_trials_whatever_its_outcome():
    trials = [replace(trial(letter), tape=letter) for letter in "ufp"]
    assert first(record(suite(trials, policy="regression"))).tape.id == "f"
    assert first(record(suite(trials, policy="regression", details="none"))).tape is None


def test_only_one_run_of_a_case_is_read():
    class Unread:
        def __getattr__(self, name):
            assert name not in ("output", "tool_calls", "model_calls", "messages"), name

    shown = graded(result("check", "p"), model_calls=[ModelCall("b"), ModelCall("a"), ModelCall()])
    others = [replace(trial(letter), run=Unread()) for letter in "fp"]
    assert first(record(suite([others[0], shown, others[1]]))).models == ["a", "b"]


def test_a_failure_keeps_the_excerpt_of_a_pass_in_the_window():
    good, bad = (graded(result("check", letter), output=letter) for letter in "pf")
    assert merge([good, bad] * 4, bad)[1].output == "p"


def test_recording_a_commit_again_adds_to_its_own_window():
    def once(letter, **records):
        return record(suite(letter, policy="regression", control=EXCUSES), commit="b", **records)

    origin = record(suite("pf" * 4), commit="a")
    kept = first(once("f", ancestor=origin, previous=once("p", ancestor=origin)))
    assert (kept.outcomes, kept.inherited) == ("pfpfpfpf", 6)


def test_a_session_is_topped_up_whole():
    def talk(trials, id, **rules):
        return suite(case("a", trials, session="s"), case(id, trials, session="s"), trials, **rules)

    head = talk("p", "new", policy="regression", control=EXCUSES)
    play(head, base=record(talk("p" * 8, "old")), agent=lambda _: "p", job="record")
    assert [len(each.trials) for each in head.cases] == [8, 8, 1]


def test_instability_counts_an_inherited_trial_once():
    origin = record(suite("pfpfpfpf"), commit="a")
    later = record(suite("p", policy="regression", control=EXCUSES), ancestor=origin)
    assert [instability(each)[0].trials for each in ([later, origin], [later])] == [9, 8]
