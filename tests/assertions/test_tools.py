import pytest
from support.grading import calling, grade, outcome, replying, trial_of

import fairgate
from fairgate import MaxToolCalls, NonEmpty, ToolsCalled, ToolsForbidden, ToolsSucceeded

BROKEN = {"name": "refund", "error": "card expired"}
DENIED = {"name": "refund", "denied": True}
UNANSWERED = {"messages": [{"role": "assistant", "tool_calls": [{"name": "refund"}]}]}


def test_every_named_tool_is_needed_in_any_order():
    assert outcome(ToolsCalled(["a", "b"]), calling("b", "x", "a")) == "pass"
    result = grade(ToolsCalled(["a", "b", "c", "d"]), calling("a", "b", "c"))
    assert (result.outcome, result.score, result.feedback) == ("fail", 0.75, "`d` was never called")
    assert outcome(ToolsCalled([]), "text") == "pass"


def test_an_agent_that_makes_no_calls_is_told_so():
    assert grade(ToolsCalled("a"), calling()).feedback.endswith("made no tool calls at all")


@pytest.mark.parametrize("reply", [calling(BROKEN), calling(DENIED), UNANSWERED])
def test_attempts_count_unless_success_is_asked_for(reply):
    assert outcome(ToolsCalled("refund"), reply) == "pass"
    result = grade(ToolsCalled("refund", mode="successful"), reply)
    assert (result.outcome, result.feedback) == ("fail", "`refund` was called but never succeeded")
    assert outcome(ToolsForbidden("refund"), reply) == "fail"
    assert outcome(ToolsForbidden("refund", mode="successful"), reply) == "pass"
    assert outcome(MaxToolCalls(0), reply) == "fail"
    assert outcome(MaxToolCalls(0, mode="successful"), reply) == "pass"


def test_one_success_is_enough():
    assert outcome(ToolsCalled("refund", mode="successful"), calling(BROKEN, "refund")) == "pass"


def test_an_answer_does_not_offset_a_missing_tool_or_a_stopped_run():
    checks = NonEmpty(), ToolsCalled("refund")
    assert trial_of(replying(calling("refund")), *checks).outcome == "pass"
    assert trial_of(replying(calling("lookup")), *checks).outcome == "fail"
    assert trial_of(replying(calling("refund", status="stopped")), *checks).outcome == "fail"


def test_a_list_of_names_in_a_cell_of_text_is_a_list():
    assert outcome(ToolsForbidden(), calling("b"), expected='["a", "b"]') == "fail"


def test_a_forbidden_call_is_strict_and_seen_even_in_a_failed_run():
    trial = trial_of(replying(calling("wipe", error="crashed")), ToolsForbidden(["wipe", "drop"]))
    result = trial.assertions[1]
    assert (result.strict, result.feedback) == (True, "`wipe` was called, which is forbidden")


def test_the_count_is_inclusive():
    assert outcome(MaxToolCalls(2), calling("a", "a")) == "pass"
    assert grade(MaxToolCalls(1), calling("a", "a")).feedback == (
        "made 2 tool calls, over the limit of 1"
    )


def test_tools_succeeded_scores_the_share_and_quotes_the_error():
    result = grade(ToolsSucceeded(), calling("a", BROKEN, "b", "c"))
    assert (result.outcome, result.score) == ("fail", 0.75)
    assert result.feedback == "`refund` failed; it said `card expired`"
    assert grade(ToolsSucceeded(), calling(DENIED)).feedback == "`refund` was denied"


def test_a_failure_envelope_is_a_failure():
    assert outcome(ToolsSucceeded(), calling({"name": "a", "result": {"ok": False}})) == "fail"


def test_no_calls_is_a_success_that_says_so():
    result = grade(ToolsSucceeded(), calling())
    assert (result.score, result.feedback) == (1, "there were no tool calls")


@pytest.mark.parametrize(
    ("assertion", "result"),
    [
        (ToolsCalled("a"), "pass"),
        (ToolsCalled("b"), "evidence"),
        (ToolsForbidden("a"), "fail"),
        (ToolsForbidden("b"), "evidence"),
        (MaxToolCalls(0), "fail"),
        (MaxToolCalls(5), "evidence"),
        (ToolsSucceeded(), "evidence"),
    ],
)
def test_a_partial_trace_settles_only_what_it_shows(assertion, result):
    assert outcome(assertion, calling("a", trace_complete=False)) == result


def test_a_failed_call_in_a_partial_trace_fails():
    assert outcome(ToolsSucceeded(), calling(BROKEN, trace_complete=False)) == "fail"


def test_actual_narrows_the_calls():
    reply = calling("search", BROKEN, "search")
    assert outcome(MaxToolCalls(2, actual="tool_calls[?name == 'search']"), reply) == "pass"
    assert outcome(ToolsSucceeded(actual="tool_calls[?name == 'search']"), reply) == "pass"
    assert outcome(ToolsSucceeded(actual="tool_calls[?name == 'refund']"), reply) == "fail"
    assert outcome(ToolsCalled("refund", actual="tool_calls[0]"), reply) == "fail"
    assert "does not select tool calls" in grade(MaxToolCalls(1, actual="turns"), reply).feedback


@pytest.mark.parametrize(
    ("rule", "name", "matches"),
    [
        ("delete_account", "mcp__crm__delete_account", True),
        ("delete_account", "crm.delete_account", True),
        ("delete_account", "crm/delete_account", True),
        ("delete_account", "crm-delete_account", True),
        ("delete", "soft-delete", False),
        ("mcp__crm__*", "mcp__crm__delete_account", True),
        ("delete_*", "mcp__crm__delete_account", True),
        ("*_acc*t", "delete_account", True),
        ("delete_account", "undelete_account", False),
        ("delete_account", "soft_delete_account", False),
        ("delete_account", "delete_account_draft", False),
        ("mcp__crm__*", "mcp__mail__send", False),
        ("mcp__crm__delete_account", "delete_account", False),
        ("a.c", "abc", False),
    ],
)
def test_a_name_matches_under_a_prefix_and_by_wildcard(rule, name, matches):
    yes, no = ("pass", "fail") if matches else ("fail", "pass")
    reply = calling({"name": name, "arguments": {"id": 1}})
    assert outcome(fairgate.ToolsForbidden(rule), reply) == no
    assert outcome(fairgate.ToolsCalled(rule), reply) == yes
    assert outcome(fairgate.Trajectory([{"name": rule, "arguments": {"id": 1}}]), reply) == yes
    assert outcome(fairgate.Trajectory([{"name": rule, "arguments": {"id": 2}}]), reply) == "fail"
    assert outcome(fairgate.Trajectory([], only=rule), reply) == no


@pytest.mark.parametrize("match", ["exact", "any_order", "in_order", "includes", "within"])
def test_a_wildcard_does_not_use_up_a_call_that_a_name_needs(match):
    expected = fairgate.Trajectory(["crm__*", "crm__get"], match=match)
    assert outcome(expected, calling("crm__put", "crm__get")) == "pass"
    assert outcome(expected, calling("crm__get", "crm__get")) == "pass"
    assert outcome(expected, calling("crm__put", "crm__put")) == "fail"
