"""Assertions on the output as JSON."""

from collections.abc import Awaitable
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from fairgate.assertions.assertion import BARE, Grade, Grading
from fairgate.assertions.schemas import Schema, violation
from fairgate.assertions.selecting import OutputAssertion, worded
from fairgate.assertions.shapes import Rule, differences, shape_of
from fairgate.model.values import MISSING, same
from fairgate.process.searching import Search, searching
from fairgate.traces.fields import parse_json, parsed_if_json

_PARTIAL = Rule("partial")


class JsonMatch(OutputAssertion):
    """The output is JSON with at least these fields and values."""

    kind: ClassVar[str] = "json_match"

    value: Annotated[dict[str, Any] | list[Any], BeforeValidator(parsed_if_json)] = Field(
        default=BARE, kw_only=False, description="The fields that it must have, at any depth."
    )

    def check(self, expected: Any, actual: Any, grading: Grading) -> Grade:
        if isinstance(text := actual, str) and (actual := parse_json(text)) is MISSING:
            return _not_json(self.subject, text)
        wrong = not same(expected, actual) and differences(
            shape_of(expected, _PARTIAL, "expected"), shape_of(actual, _PARTIAL, "actual")
        )
        if not wrong:
            return Grade(True, "has the expected fields")
        fields = {path[0] for path, _ in wrong if path}
        score = 1 - len(fields) / len(expected) if fields else 0
        return Grade(False, worded(wrong, self.subject, grading), score)


class JsonSchema(OutputAssertion):
    """The output is JSON that fits this JSON Schema."""

    kind: ClassVar[str] = "json_schema"

    value: Schema = Field(
        default=BARE, kw_only=False, description="The schema. A `$ref` may only point inside it."
    )

    def check(self, expected: Any, actual: Any, grading: Grading) -> Grade | Awaitable[Grade]:
        if isinstance(actual, str) and not _allows_text(expected):
            parsed = parse_json(actual)
            if self.actual is None and parsed is MISSING:
                return _not_json(self.subject, actual)
            # A selected field that holds "12" is text, and no number.
            if self.actual is None or isinstance(parsed, dict | list):
                actual = parsed

        def validate(search: Search) -> Grade:
            if (problem := violation(expected, actual, search)) is None:
                return Grade(True, "fits the schema")
            return Grade(False, f"{self.subject} does not fit the schema: {grading.quote(problem)}")

        return searching(validate, grading.context)


def _not_json(subject: str, text: str) -> Grade:
    hint = ": it has a code fence" if "```" in text else ""
    return Grade(False, f"{subject} is not JSON{hint}")


def _allows_text(schema: dict[str, Any]) -> bool:
    """Whether text is itself the value to check, and not the JSON of one."""
    choices = schema.get("enum", [schema.get("const")])
    return "string" in schema.get("type", ()) or all(isinstance(each, str) for each in choices)
