"""Assertions on the output as text."""

from collections.abc import Awaitable, Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, PlainValidator

from fairgate.assertions.assertion import BARE, Grade, Grading
from fairgate.assertions.selecting import OutputAssertion, listed
from fairgate.assertions.substrings import has_number, has_text, lookalike
from fairgate.model.patterns import Pattern, compile_selector
from fairgate.model.settings import Text
from fairgate.model.values import as_text, same
from fairgate.process.searching import Search, searching
from fairgate.traces.fields import parse_json, parsed_if_json

IgnoreCase = Annotated[bool, Field(description="Treat capital and small letters alike.")]


class Equals(OutputAssertion):
    """The output is exactly this value."""

    kind: ClassVar[str] = "equals"

    value: Any = Field(default=BARE, kw_only=False, description="The expected text or JSON value.")
    ignore_case: IgnoreCase = False

    def check(self, expected: Any, actual: Any, grading: Grading) -> Grade:
        if _equal(expected, actual, self.ignore_case):
            return Grade(True, "is the expected value")
        feedback = f"{self.subject} is not the expected value"
        if isinstance(actual, str):
            if _equal(expected, actual.strip(), self.ignore_case):
                feedback += ": it has extra whitespace around it"
            elif _equal(expected, actual, ignore_case=True):
                feedback += ": it differs only in case"
            elif isinstance(expected, str) and (unseen := lookalike(expected, actual)):
                feedback += f": {unseen}"
        selected = {} if self.actual is None else {"actual": actual}
        return Grade(False, feedback, detail={"expected": expected, **selected})

    def selected_null(self, expected: Any, grading: Grading) -> bool:
        # JMESPath gives null for a missing field too, so look again with real nulls marked.
        if not isinstance(self.actual, str):
            return True
        run = grading.run.as_json() | {"output": parsed_if_json(grading.run.output)}
        return compile_selector(self.actual).search(_mark_nulls(run)) is ...


def _equal(expected: Any, actual: Any, ignore_case: bool) -> bool:
    if isinstance(actual, str):
        if isinstance(expected, dict | list | tuple):
            return same(expected, parse_json(actual))
        typed = as_text(expected)
        return typed == actual or (ignore_case and typed.casefold() == actual.casefold())
    # A CSV cell is always text, whatever it stands for.
    return same(parse_json(expected) if isinstance(expected, str) else expected, actual)


def _mark_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _mark_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_mark_nulls(item) for item in value]
    return ... if value is None else value


def _not_empty(value: Any) -> Any:
    if value == "":
        raise ValueError("is empty, and so is found in any output")
    return value


def _text_or_number(value: Any) -> Any:
    if isinstance(value, bool):
        return as_text(value)
    if isinstance(value, str | int | float):
        return _not_empty(value)
    raise ValueError("should be text or a number, or a list of them")


def _one_or_more(value: Any) -> Any:
    is_list = isinstance(value, list | tuple)
    return list(map(_text_or_number, value)) if is_list else _text_or_number(value)


_Wanted = str | float
Wanted = Annotated[
    _Wanted | list[_Wanted], PlainValidator(_one_or_more, json_schema_input_type=Text | list[Text])
]


class _Substrings(OutputAssertion):
    ignore_case: IgnoreCase = False

    @classmethod
    def fingerprinted(cls, value: Any) -> Any:
        # Stored fingerprints have numbers as they are spelled.
        return list(map(as_text, value)) if isinstance(value, list) else as_text(value)

    def _sift(self, expected: Wanted, actual: Any, present: bool) -> list[_Wanted]:
        """The expected parts that are present, or else those that are absent."""
        text = _searchable(actual)
        if self.ignore_case:
            text = text.casefold()
        kept = []
        for part in expected if isinstance(expected, list) else [expected]:
            if isinstance(part, str):
                needle = part.casefold() if self.ignore_case else part
                found = has_text(text, needle) or (
                    not isinstance(actual, str)
                    and any(has_text(s, needle) for s in self._texts(actual))
                )
            else:
                found = has_number(text, part)
            if found == present:
                kept.append(part)
        return kept

    def _texts(self, value: Any) -> Iterator[str]:
        """Those inside a structure, which its JSON has only in escaped form."""
        if isinstance(value, str):
            yield value.casefold() if self.ignore_case else value
        elif isinstance(value, dict | list | tuple):
            for item in (*value, *value.values()) if isinstance(value, dict) else value:
                yield from self._texts(item)


class Contains(_Substrings):
    """The output contains this text, or each of these."""

    kind: ClassVar[str] = "contains"

    value: Wanted = Field(
        default=BARE, kw_only=False, description="The text or number to find, or a list of them."
    )

    def check(self, expected: Wanted, actual: Any, grading: Grading) -> Grade:
        if missing := self._sift(expected, actual, present=False):
            score = 1 - len(missing) / len(expected) if isinstance(expected, list) else 0
            feedback = f"{self.subject} does not contain {listed(missing, grading)}"
            return Grade(False, feedback, score)
        return Grade(True, "contains the expected text")

    def settled(self, expected: Any, actual: Any) -> bool:
        return not self._sift(expected, actual, present=False)


class NotContains(_Substrings):
    """The output does not contain this text, or any of these."""

    kind: ClassVar[str] = "not_contains"

    value: Wanted = Field(
        default=BARE, kw_only=False, description="The text or number to refuse, or a list of them."
    )

    def check(self, expected: Wanted, actual: Any, grading: Grading) -> Grade:
        if found := self._sift(expected, actual, present=True):
            return Grade(False, f"{self.subject} contains {listed(found, grading)}")
        return Grade(True, "does not contain the forbidden text")

    def settled(self, expected: Any, actual: Any) -> bool:
        return bool(self._sift(expected, actual, present=True))


class Regex(OutputAssertion):
    """A regular expression matches somewhere in the output."""

    kind: ClassVar[str] = "regex"

    value: Annotated[Pattern, AfterValidator(_not_empty)] = Field(
        default=BARE, kw_only=False, description="A regular expression, in Python's syntax."
    )
    ignore_case: IgnoreCase = False

    def check(self, expected: str, actual: Any, grading: Grading) -> Grade | Awaitable[Grade]:
        def match(search: Search) -> Grade:
            if search(expected, _searchable(actual), self.ignore_case):
                return Grade(True, "matches the pattern")
            return Grade(False, f"{self.subject} does not match `{grading.quote(expected)}`")

        return searching(match, grading.context)


class NonEmpty(OutputAssertion):
    """The output is not null, blank, or an empty list or object."""

    kind: ClassVar[str] = "non_empty"
    takes_value: ClassVar[bool] = False

    value: Literal[True] = Field(default=BARE, kw_only=False, description="Needs no value.")

    def check(self, expected: Any, actual: Any, grading: Grading) -> Grade:
        if _is_empty(actual):
            return Grade(False, f"{self.subject} is empty")
        return Grade(True, "is not empty")

    def settled(self, expected: Any, actual: Any) -> bool:
        return not _is_empty(actual)


def _is_empty(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, [], (), {})


def _searchable(actual: Any) -> str:
    return "" if actual is None else as_text(actual)
