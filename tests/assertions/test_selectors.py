import pytest
from support.grading import call, calling, grade, outcome

import fairgate
from fairgate import Contains, Equals, MaxCost, NonEmpty, NotContains, Regex, ToolsCalled


@pytest.mark.parametrize("output", [{"total": 20}, '{"total": 20}'])
def test_actual_reaches_into_the_output(output):
    assert outcome(Equals(20, actual="output.total"), output) == "pass"
    result = grade(Equals(21, actual="output.total"), output)
    assert result.feedback == "`output.total` is not the expected value"
    assert result.detail == {"expected": 21, "actual": 20}


@pytest.mark.parametrize("kind", [Equals, Contains, NotContains, Regex, ToolsCalled])
def test_a_selector_that_finds_nothing_never_passes(kind):
    result = grade(kind("x", actual="output.totl"), {"total": 20})
    assert result.outcome == "fail"
    assert result.feedback == "`actual: output.totl` finds nothing in the run"


def test_null_differs_from_a_missing_field():
    assert outcome(Equals(None, actual="output.coupon"), {"coupon": None}) == "pass"
    assert outcome(Equals(None, actual="output.coupon"), {"total": 1}) == "fail"


def test_from_takes_the_value_from_the_case():
    city = Contains(from_="metadata.city")
    assert outcome(city, "in Paris", metadata={"city": "Paris"}) == "pass"
    assert outcome(city, "in Paris", metadata={"city": "Lyon"}) == "fail"


def test_selectors_may_be_functions_of_either_sort():
    async def shouted(run):
        return run.output.upper()

    same = Equals(actual=shouted, from_=lambda case: case.metadata["city"], name="city")
    result = grade(same, "paris", metadata={"city": "PARIS"})
    assert (result.name, result.outcome) == ("city", "pass")


def test_a_selector_that_raises_is_ungraded():
    assert outcome(Equals(1, actual=lambda run: 1 / 0), "x") == "scorer"


@pytest.mark.parametrize(
    ("assertion", "whole", "partial"),
    [
        (NotContains("DROP", actual="tool_calls[].arguments.sql"), "pass", "evidence"),
        (NotContains("SELECT", actual="tool_calls[].arguments.sql"), "fail", "fail"),
        (NotContains("query", actual="tool_calls[-1].name"), "fail", "evidence"),
        (Contains("SELECT", actual="tool_calls[].arguments.sql"), "pass", "pass"),
        (Contains("UPDATE", actual="tool_calls[].arguments.sql"), "fail", "evidence"),
        (Equals(1, actual="length(tool_calls)"), "pass", "evidence"),
        (Contains("1", actual="length(tool_calls)"), "pass", "evidence"),
        (Contains("true", actual="tool_calls[?failed] == `[]`"), "pass", "evidence"),
        (ToolsCalled("query", actual="messages[0]"), "fail", "evidence"),
        (NonEmpty(actual="tool_calls[1]"), "fail", "evidence"),
        (MaxCost(5, actual="sum(tool_calls[].arguments.price)"), "pass", "evidence"),
        (ToolsCalled("query", actual="tool_calls[1]"), "fail", "evidence"),
        (ToolsCalled("query", actual="tool_calls[-1]"), "pass", "evidence"),
        (Equals("done"), "pass", "pass"),
    ],
)
def test_a_selector_over_a_partial_trace_proves_no_absence(assertion, whole, partial):
    query = call("query", sql="SELECT 1", price=2)
    assert outcome(assertion, calling(query)) == whole
    assert outcome(assertion, calling(query, trace_complete=False)) == partial


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("tool_calls[].arguments", "evidence"),
        ("tool_calls[].arguments.sql", "evidence"),
        ("tool_calls[?name == 'run'].arguments.sql", "evidence"),
        ("tool_calls[?name == 'query'].arguments.sql", "pass"),
        ("tool_calls[].name", "pass"),
    ],
)
def test_unknown_arguments_prove_no_absence(selector, expected):
    reply = calling(call("query", sql="SELECT 1"), {"name": "run", "payload": {"sql": "DROP"}})
    assert outcome(NotContains("DROP", actual=selector), reply) == expected


@pytest.mark.parametrize(
    ("selector", "value"),
    [
        ("output.total", 20),
        ("output | total", 20),
        ("(output).total", 20),
        ('"output" . total', 20),
        ("@.output.total", 20),
        ("keys(output)", ["total"]),
        ("output | keys(@)", ["total"]),
        ("output.*", [20]),
        ("length(output)", 13),
        ("output | length(@)", 13),
        ("output", '{"total": 20}'),
    ],
)
def test_every_way_into_json_text_gives_the_same(selector, value):
    assert outcome(fairgate.Equals(value, actual=selector), '{"total": 20}') == "pass"
