import re
import subprocess
from dataclasses import replace
from typing import get_args

import pytest
from support import results, scenarios
from support.results import ended, gate
from support.scenarios import LINKS, RUN, SCENARIOS, check, escalates, recorded, run, suite_of
from support.untrusted import TRICKS, Rendered

from fairgate import render
from fairgate.model.errors import Cause, Evidence, Source
from fairgate.model.evals import EvalChange
from fairgate.model.report import ReplayCounts
from fairgate.model.results import AssertionResult, Control
from fairgate.model.run import Difference, ModelCall, ToolCall, Usage

FAILS = check("contains", "it lacks the word")


def comment_on(after, before=None, **fields):
    base = before and recorded(suite_of("s", 1, {"a": before}))
    return render.comment(gate(suite_of("s", 1, {"a": after}), base=base, **RUN | fields), LINKS)


@pytest.mark.parametrize("name", ["clean", "replayed"])
def test_a_clean_run_is_three_lines(name):
    assert len(render.comment(SCENARIOS[name](), LINKS).splitlines()) == 3


def test_what_the_failure_is_about_comes_first():
    other = {"output": "No.", "calls": [ToolCall("escalate")]}
    about_text = comment_on(run(FAILS, **other), run())
    assert about_text.index("<sub>Output") < about_text.index("<sub>Tool calls")
    renamed = run(FAILS, **other)
    renamed.assertions[2] = check("pays", "`issue_refund` was never called")
    about_calls = comment_on(renamed, run())
    assert about_calls.index("<sub>Tool calls") < about_calls.index("<sub>Output")


def test_what_a_baseline_did_not_keep_is_no_difference():
    calls = [ToolCall("note", {"text": "long " * 500, "rows": list(range(500))})]
    calls += [ToolCall("wide", {f"k{n}": n for n in range(80)}), ToolCall("raw", "x" * 5000)]
    calls += [ToolCall("step", {"n": n}) for n in range(300)]
    same = {"output": "A sentence. " * 2000, "calls": calls}
    assert "```diff" not in comment_on(run(FAILS, **same), run(**same))
    calls = [ToolCall("note", calls[0].arguments | {"text": "short"}), *calls[1:]]
    changed = comment_on(run(FAILS, **same | {"calls": calls}), run(**same))
    assert '+     text: "short"' in changed
    assert "rows:" not in changed


def test_an_expected_value_is_compared_when_there_is_no_baseline():
    wrong = check("contains", "it differs", detail={"expected": {"total": 20, "id": "A"}})
    assert "- total: 20\n+ total: 21\n" in comment_on(run(wrong, output={"id": "A", "total": 21}))


def test_an_advisory_failure_is_shown_with_its_reason_though_nothing_changed():
    markdown = comment_on(run(check("judge", "The reply is rude.", required=False)))
    assert markdown.startswith("### ✅")
    assert "1 case fails an advisory assertion" in markdown
    assert "`judge`: The reply is rude." in markdown


def test_an_advisory_judge_that_gave_no_answer_is_called_that():
    silent = AssertionResult("judge", False, "ungraded", None, "it answered 500", "judge", "judge")
    assert "1 advisory result was not graded: a judge" in comment_on(run(silent))


def test_a_gap_says_when_the_base_had_it_too():
    late = ended("ungraded", "timeout", "30 s passed")
    suite = suite_of("s", 2, {"a": late})
    markdown = render.comment(gate(suite, base=recorded(suite), **RUN))
    assert "the deadline passed (it was not graded on `main` either)" in markdown


def test_an_unreachable_store_is_not_a_missing_baseline():
    markdown = comment_on(escalates(), baseline_problem="the server refused")
    assert "could not be read, so nothing was compared: the server refused" in markdown
    assert "no baseline yet" not in markdown.lower()


def test_a_lone_case_after_a_group_has_its_own_heading():
    cases = {"a": escalates(), "b": escalates(), "c": run(FAILS)}
    markdown = render.comment(gate(suite_of("s", 3, cases), **RUN))
    assert [line for line in markdown.splitlines() if line.startswith("####")] == [
        "#### 2 cases in `s` fail `tools_called`",
        "#### 1 case in `s` fails `contains`",
    ]


def test_details_none_quotes_nothing_of_a_case_in_any_shared_medium():
    secret = "tangerine"
    said = {"output": secret, "calls": [ToolCall("find", {"q": secret})]}
    cases = {
        "fails": run(check("contains", secret, detail={"expected": secret}), **said),
        "crashes": ended("fail", assertions=[check("completed", f"{secret}\n{secret}")]),
        "gap": ended("ungraded", "unavailable", secret, log=secret),
        "late": ended("ungraded", "build", f"{secret}\n{secret}"),
        "advised": run(check("judge", secret, required=False), **said),
        "fixed": run(**said),
    }
    before = suite_of("s", 5, dict.fromkeys(cases, run(**said)) | {"fixed": cases["fails"]})
    suite = suite_of("s", 5, cases, details="none")
    for case in suite.cases:
        case.input = secret
    edit = EvalChange("expected_changed", "s", ["fails"], before=secret, after=secret)
    for base in (recorded(before), None):
        report = gate(suite, base=base, eval_changes=[edit], reporter_errors=[secret], **RUN)
        for medium in (render.comment, render.terminal_summary, render.junit, render.annotations):
            assert "s/fails" in str(medium(report))
            assert secret not in str(medium(report))
    assert all(secret not in render.progress_line("s", "a", trial) for trial in cases.values())


@pytest.mark.parametrize(
    ("path", "linked"),
    [
        ("evals/a b(1).csv", "evals/a%20b%281%29.csv?plain=1#L3"),
        ("../outside.yml", None),
        ("/etc/cases.yml", None),
    ],
)
def test_a_case_links_to_its_line_if_that_is_in_the_repository(path, linked):
    suite = suite_of("s", 1, usual=escalates)
    suite.cases[0].source = Source(path, 3)
    _, *links = Rendered(render.comment(gate(suite, **RUN), LINKS)).links
    blob = f"https://github.test/acme/shop/blob/{RUN['commit']}/"
    assert links == ([blob + linked] if linked else [])


def test_the_command_gives_a_shell_the_very_words():
    ids = [f"a{trick}b" for trick in TRICKS if "\0" not in trick and len(trick) < 50]
    ids += ["$(echo x)", "it's", "*", "!!", "two  spaces", "trailing ", "`"]
    script = "fairgate() { printf '%s\\0' \"$@\"; }\n"
    for id in ids:
        report = gate(suite_of("-s", 1, {id: escalates()}), **RUN)
        report = replace(report, manifest="my evals/gate.yml", key="py3.12")
        text = Rendered(render.comment(report)).text
        script += "".join(re.findall("fairgate (?:run|show) .*\n", text))
    given = subprocess.run(["bash"], input=script.encode(), capture_output=True, check=True)
    start, key = ("run", "my evals/gate.yml"), ("--key", "py3.12")
    assert given.stdout.decode().split("\0")[:-1] == [
        word
        for id in ids
        for case in [f"--case=-s/{id}"]
        for word in (*start, case, *key, "show", case, *start, *key)
    ]


@pytest.mark.parametrize(
    ("name", "news"),
    [
        ("clean", False),
        ("noisy", False),
        ("skipped", False),
        ("one_regression", True),
        ("total_outage", True),
        ("weakened_evals", True),
        ("replayed", False),
        ("request_ids", True),
        ("accepted", True),
        ("lower_but_not_confirmed", True),
    ],
)
def test_news_is_anything_but_all_as_it_was(name, news):
    assert render.has_news(SCENARIOS[name]()) == news


@pytest.mark.parametrize("details", ["full", "none"])
def test_what_a_failed_build_printed_is_in_the_log_and_not_in_the_comment(details):
    broken = ended("ungraded", "build", "`build` exited with code 1\n::error::no wheel", ran=False)
    report = gate(suite_of("s", 1, {"a": broken}, details=details), **RUN)
    assert render.terminal_summary(report).endswith("It printed\n    : :error::no wheel")
    text = render.comment(report)
    assert "`build` exited with code 1" in text
    assert "The job's log" in text
    assert "wheel" not in text


@pytest.mark.parametrize(("evidence", "refused"), [("key_refused", True), (None, False)])
def test_a_refused_key_is_not_called_an_outage(evidence, refused):
    text = comment_on(ended("ungraded", "unavailable", "it answered 401", evidence=evidence))
    assert ("refused the key" in text, "was unavailable" in text) == (refused, not refused)


def test_the_command_names_a_base_that_a_local_run_would_not_pick():
    assert "--case s/a --base release/1`" in comment_on(run(FAILS), base_branch="release/1")
    assert "--base" not in comment_on(run(FAILS))


def test_edits_say_what_was_edited_and_count_a_case_once():
    changes = [
        EvalChange("case_edited", "s", ["a"], subject="input"),
        EvalChange("case_edited", "s", ["a"], subject="options"),
        EvalChange("renamed", "s", before="old", after="s"),
        EvalChange("renamed", "s", ["a"], before="b", after="a"),
    ]
    text = comment_on(run(FAILS), eval_changes=changes)
    assert "the evals: 1 case edited." in text
    assert "Case edited in `s`: `a`, in `options`" in text
    assert "Suite `old` renamed to `s`" in text
    assert "Case `b` renamed to `a` in `s`" in text


def test_a_min_graded_that_is_set_is_to_be_raised():
    suite = suite_of("s", 4, {"a": ended("ungraded", "timeout")}, min_graded=0.5)
    assert "raise `min_graded`" in render.comment(gate(suite, **RUN))


def test_a_baseline_run_tells_cases_that_vary_from_those_that_fail():
    suite = suite_of("s", 3, {"a": run(FAILS)}, times=2, policy="regression")
    suite.cases[1].trials = [run(), run(FAILS)]
    assert "1 of 3 cases pass and 1 varies" in render.comment(gate(suite, job="record", **RUN))


@pytest.mark.parametrize(
    ("scenario", "options", "quoted"),
    [
        (scenarios.blamed, {}, ["Escalate orders", "`issue_refund` (1)", "colleague"]),
        (scenarios.broken_build, {}, ["langchain-shop"]),
        (scenarios.new_model, {}, ["was never called"]),
        (scenarios.new_model, {"standing": Control(reason="it said kiwi")}, ["kiwi"]),
        (scenarios.accepted, {}, ["go to a person"]),
    ],
)
def test_details_none_holds_for_the_control_replay_and_accepted_entries(scenario, options, quoted):
    shown, hidden = scenario(**options), scenario(**options, details="none")
    for text in quoted:
        assert text in render.comment(shown)
        for medium in (render.comment, render.terminal_summary, render.junit, render.annotations):
            assert text.split(" (")[0].strip("`") not in str(medium(hidden))


@pytest.mark.parametrize("name", SCENARIOS)
def test_only_a_red_comment_ends_with_the_command_that_accepts_it(name):
    report = SCENARIOS[name]()
    last = Rendered(render.comment(report)).text.strip().rpartition("\n")[2]
    red = report.verdict == "fail" and name not in ("merge", "shard", "broken_build")
    assert last.startswith("fairgate accept --reason") == red


@pytest.mark.parametrize(
    ("commit", "when"), [("base", "with no change to the code"), ("head", "at this commit")]
)
def test_a_recording_blames_only_a_commit_that_is_new(commit, when):
    base = results.record(results.suite("p"))
    report = gate(results.suite("fff"), base=base, job="record", commit=commit)
    assert render.comment(report).partition("\n")[0].endswith(f"1 regressed {when}")


@pytest.mark.parametrize(
    ("now", "named"), [(["new"], True), (["old"], False), (["old", "new"], False), ([], False)]
)
def test_a_recording_that_finds_drift_names_a_model_that_was_replaced(now, named):
    def suite(letter, models):
        run = {"model_calls": [ModelCall(model) for model in models]}
        return results.suite([results.checks(right=letter, run=run)])

    report = gate(suite("f", now), base=results.record(suite("p", ["old"])), job="record")
    assert (
        "`old` answered for the baseline, and `new` answers now" in render.comment(report)
    ) == named
    assert ("The model changed" in render.terminal_summary(report)) == named


@pytest.mark.parametrize(
    ("evidence", "why"),
    [("key_refused", "a service refused the key"), (None, "a judge or simulated user gave no")],
)
def test_an_ungraded_advisory_result_is_explained_by_its_evidence(evidence, why):
    tone = AssertionResult("tone", False, "ungraded", None, "", "tone", "judge", evidence=evidence)
    report = gate(results.suite([results.graded(results.result("right", "p"), tone)]))
    assert f"1 advisory result was not graded: {why}" in render.comment(report)


def test_a_blamed_case_is_shown_without_the_noise_of_its_other_trials():
    broken, noisy = (results.checks(broken="f", noisy=letter) for letter in "pf")
    works = results.checks(broken="p", noisy="p")
    later = iter([noisy])
    report = results.play(
        results.suite([broken], control=Control(runs=True), policy="regression"),
        base=results.record(results.suite([works] * 8, policy="regression")),
        agent=lambda _: next(later, broken),
        control=lambda _: works,
    )
    assert report.suites[0].cases[0].side_by_side.result == "blamed"
    assert "`broken`" in render.comment(report)
    assert "noisy" not in render.comment(report)


def test_a_pass_rate_that_is_lower_but_not_confirmed_is_yellow():
    heading = render.comment(SCENARIOS["lower_but_not_confirmed"]()).partition("\n")[0]
    assert heading.startswith("### 🟡 The pass rate of `refunds` is lower, but not confirmed")


def test_a_pass_rate_never_counts_cases_that_the_table_shows_failing():
    before = suite_of("s", 4, {"a": run(FAILS)}, times=8, policy="regression")
    stricter = run(replace(FAILS, fingerprint="edited"))
    after = suite_of("s", 4, {"a": stricter}, usual=lambda: stricter, policy="regression")
    text = render.comment(gate(after, base=recorded(before), **RUN))
    assert "| 0 of 4 |" in text
    assert "pass rate" not in text
    assert "over the 1 case that can be compared" in render.comment(SCENARIOS["edited_assertion"]())


@pytest.mark.parametrize("cause", get_args(Cause))
def test_every_cause_has_advice(cause):
    assert "- Next: " in comment_on(ended("ungraded", cause))


@pytest.mark.parametrize("evidence", get_args(Evidence))
def test_another_run_is_advised_only_where_it_could_help(evidence):
    text = comment_on(ended("ungraded", "unavailable", evidence=evidence))
    passing = ("service_error", "key_refused", "network", "exit_75", "gateway")
    assert ("the job again" in text) == (evidence in passing)


def test_live_calls_with_no_usage_are_not_called_free():
    trial = replace(ended("pass"), judge_replayed=Usage(500, 20, 0.5))
    text = comment_on(trial)
    assert ("Replay saved 0.50 USD" in text, "nothing" in text) == (True, False)


def test_the_text_to_ignore_is_in_view_however_long_the_request():
    texts = (f"{'word ' * 500}{id}" for id in ("req-1", "req-2"))
    ids = Difference("system", None, *texts, "req-[0-9]")
    report = replace(SCENARIOS["clean"](), replay=ReplayCounts(partly=1, to_ignore=[ids]))
    assert re.search(r"req-1` and `.*req-2`\. Add `req-\[0-9]`", render.comment(report))
