"""What the kinds that check an output, or a selected part of a run, have in common."""

from collections.abc import Awaitable, Sequence
from typing import Any

from pydantic_core import from_json

from fairgate.assertions.base import Assertion, Grade, Grading
from fairgate.model.errors import Ungraded
from fairgate.model.values import MISSING

MOST_LISTED = 5


class OutputAssertion(Assertion):
    def check(self, expected: Any, actual: Any, grading: Grading) -> Grade | Awaitable[Grade]:
        raise NotImplementedError

    def grade(self, expected: Any, actual: Any, grading: Grading) -> Grade | Awaitable[Grade]:
        if self.actual is not None:
            if reads_partial_trace(self, grading) and not self.settled(expected, actual):
                raise partial_trace(f"`{self.actual}` may not see every call")
            if actual is None and not self.selected_null(expected, grading):
                return found_nothing(self)
        return self.check(expected, actual, grading)

    def settled(self, expected: Any, actual: Any) -> bool:
        """Whether more tool calls could not change the grade."""
        return False

    def selected_null(self, expected: Any, grading: Grading) -> bool:
        """Whether a null from `actual` is a value to check, and not a failure to find one."""
        return False

    @property
    def subject(self) -> str:
        """What feedback calls the thing that was checked."""
        if self.actual is None:
            return "the output"
        return f"`{self.actual}`" if isinstance(self.actual, str) else "the selected value"


def found_nothing(assertion: Assertion) -> Grade:
    selector = f": {assertion.actual}" if isinstance(assertion.actual, str) else ""
    return Grade(False, f"`actual{selector}` finds nothing in the run")


def reads_partial_trace(assertion: Assertion, grading: Grading) -> bool:
    selector = assertion.actual
    return not grading.run.trace_complete and isinstance(selector, str) and "tool_calls" in selector


def partial_trace(doubt: str) -> Ungraded:
    return Ungraded(f"the tool trace is partial, so {doubt}", "evidence")


def parse_json(text: str) -> Any:
    """The value that a text spells in JSON, else `MISSING`."""
    try:
        return from_json(text.encode(errors="replace"), allow_inf_nan=False)
    except ValueError:
        return MISSING


def listed(items: Sequence[Any], grading: Grading) -> str:
    """A few values, for feedback."""
    shown = ", ".join(f"`{grading.quote(item, 80)}`" for item in items[:MOST_LISTED])
    more = len(items) - MOST_LISTED
    return f"{shown} and {more} more" if more > 0 else shown
