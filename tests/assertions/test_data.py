import pytest
from support.grading import grade, outcome
from support.servers import Server

from fairgate import JsonMatch, JsonSchema

ORDER = {"id": "A17", "paid": True, "to": {"city": "Lyon", "zip": "69001"}, "items": [{"n": 2}]}


@pytest.mark.parametrize(
    "fields", [{}, {"id": "A17"}, {"to": {"city": "Lyon"}}, {"items": [{"n": 2.0}]}, ORDER]
)
def test_json_match_allows_other_fields_at_any_depth(fields):
    assert outcome(JsonMatch(fields), ORDER) == "pass"


@pytest.mark.parametrize(
    ("fields", "feedback"),
    [
        ({"id": "B2"}, "`id` has another value"),
        ({"paid": 1}, "`paid` is a boolean, not a number"),
        ({"coupon": None}, "`coupon` is missing"),
        ({"to": {"zip": 69001}}, "`to.zip` is text, not a number"),
        ({"items": []}, "`items` has another length"),
        ({"items": [{"n": 3}]}, "`items[0].n` has another value"),
        ([], "the output is an object, not a list"),
    ],
)
def test_json_match_says_where_it_differs(fields, feedback):
    result = grade(JsonMatch(fields), ORDER)
    assert (result.outcome, result.feedback) == ("fail", feedback)


def test_json_match_scores_the_share_of_fields():
    assert grade(JsonMatch({"a": 1, "b": 2}), '{"a": 1, "b": 3}').score == 0.5


def test_the_expected_json_may_be_a_cell_of_text():
    assert outcome(JsonMatch(), ORDER, expected='{"id": "A17"}') == "pass"


@pytest.mark.parametrize("assertion", [JsonMatch({}), JsonSchema({"type": "object"})])
def test_text_that_is_not_json_fails(assertion):
    assert grade(assertion, "Sure!").feedback == "the output is not JSON"
    assert grade(assertion, '{"a": NaN}').outcome == "fail"
    assert grade(assertion, "```json\n{}\n```").feedback.endswith("it has a code fence")


@pytest.mark.parametrize(
    ("schema", "output", "problem"),
    [
        ({"required": ["id"]}, '{"id": 1}', None),
        ({"required": ["id"]}, {}, "'id' is a required property"),
        ({"properties": {"n": {"minimum": 1}}}, {"n": 0}, "at `$.n`, it breaks `minimum: 1`"),
        ({"type": "string", "pattern": r"^\d+$"}, "12", None),
        ({"type": "string", "pattern": r"^\d+$"}, "x", "breaks `pattern"),
        ({"type": ["string", "null"]}, "hello", None),
        ({"enum": ["yes", "no"]}, "yes", None),
        ({"type": "integer"}, "12", None),
        ({"uniqueItems": True}, [1, True], None),
        ({"uniqueItems": True}, [{"a": 1}, {"a": 1.0}], "uniqueItems"),
        ({"patternProperties": {"^x": {"type": "integer"}}}, {"x1": "a"}, "at `$.x1`"),
        ({"patternProperties": {"^x": {}}, "additionalProperties": False}, {"x1": 1}, None),
        ({"patternProperties": {"^x": {}}, "additionalProperties": False}, {"y": 1}, "'y'"),
        ({"$defs": {"n": {"type": "null"}}, "items": {"$ref": "#/$defs/n"}}, [1], "at `$[0]`"),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "items": [False]}, [1], "none is"),
    ],
)
def test_json_schema(schema, output, problem):
    result = grade(JsonSchema(schema), output)
    assert result.outcome == ("fail" if problem else "pass")
    assert (problem or "fits") in result.feedback


def test_a_selected_text_is_not_taken_for_a_number():
    assert outcome(JsonSchema({"type": "number"}, actual="output.to.zip"), ORDER) == "fail"
    nested = {"body": '{"id": 1}'}
    assert outcome(JsonSchema({"required": ["x"]}, actual="output.body"), nested) == "fail"


@pytest.mark.parametrize("schema", [{"type": "txt"}, {"pattern": "("}, {"$ref": "#/nowhere"}])
def test_a_broken_schema_is_refused_at_once(schema):
    with pytest.raises(ValueError, match=r"not a valid"):
        JsonSchema(schema)


def test_a_reference_is_never_fetched():
    with (
        Server({"type": "object"}) as server,
        pytest.raises(ValueError, match="nothing is fetched"),
    ):
        JsonSchema({"$ref": server.url})
    assert not server.requests


def test_a_slow_pattern_in_a_schema_ends_at_the_deadline():
    schema = JsonSchema({"items": {"pattern": "^(a|aa)+$"}})
    assert outcome(schema, ["a" * 200 + "!"], timeout=1) == "timeout"
