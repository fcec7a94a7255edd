"""What the kinds that check an output, or a selected part of a run, have in common."""

import re
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar, TypeVar

from fairgate.assertions.assertion import Assertion, Grade, Grading
from fairgate.assertions.shapes import Path, dotted
from fairgate.model.errors import Ungraded
from fairgate.model.patterns import compile_selector
from fairgate.model.run import Run
from fairgate.traces.fields import parsed_if_json

MOST_LISTED = 5
_ONE_TOOL = re.compile(r"tool_calls\[\? *name *== *'([^']*)' *\](?!.*tool_calls)")
_TEXT_FUNCTIONS = ("length", "contains", "starts_with", "ends_with", "reverse", "to_string")
_STEPS_INSIDE = (
    "index_expression",
    "projection",
    "filter_projection",
    "value_projection",
    "flatten",
)

T = TypeVar("T")


def select(assertion: Assertion, run: Run) -> Any:
    """What an assertion checks, unless its `actual` is a function."""
    if not isinstance(selector := assertion.actual, str):
        return assertion.select(run)
    view = run.as_json()
    if _looks_inside_output(selector):
        view["output"] = parsed_if_json(run.output)
    return compile_selector(selector).search(view)


@lru_cache(maxsize=4096)
def _looks_inside_output(selector: str) -> bool:
    """Models write JSON as text, and `output.total` should reach into that too."""

    def is_output(node: Any) -> bool:
        last = node["children"][-1] if node["type"] in ("pipe", "subexpression") else node
        return (last["type"], last.get("value")) == ("field", "output")

    def takes_text(node: Any) -> bool:
        return node["type"] == "function_expression" and node["value"] in _TEXT_FUNCTIONS

    def looks_inside(node: Any) -> bool:
        children = [child for child in node["children"] if isinstance(child, dict)]
        if node["type"] == "function_expression":
            here = not takes_text(node) and any(map(is_output, children))
        elif node["type"] in ("pipe", "subexpression"):
            here = any(is_output(a) and not takes_text(b) for a, b in pairwise(children))
        else:
            here = node["type"] in _STEPS_INSIDE and is_output(children[0])
        return here or any(map(looks_inside, children))

    return looks_inside(compile_selector(selector).parsed)


class OutputAssertion(Assertion):
    reads: ClassVar[tuple[str, ...]] = ("output",)

    def can_regrade(self, expected: Any, run: Run) -> bool:
        # Text that is found in what was kept was in the whole too.
        found = self.actual is None and run.output and self.settled(expected, run.output)
        return bool(found) or super().can_regrade(expected, run)

    def check(self, expected: Any, actual: Any, grading: Grading) -> Grade | Awaitable[Grade]:
        raise NotImplementedError

    def grade(self, expected: Any, actual: Any, grading: Grading) -> Grade | Awaitable[Grade]:
        if self.actual is not None:
            if not _only_grows(str(self.actual), actual) or not self.settled(expected, actual):
                require_whole_trace(self, grading)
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


def _only_grows(selector: str, selected: Any) -> bool:
    """More calls only add to what is selected, unless it is counted from the end or computed."""
    if "[-" in selector:
        return False
    if isinstance(selected, str | list):
        return isinstance(selected, list) or "(" not in selector
    return not any(sign in selector for sign in "(=<>!")


def found_nothing(assertion: Assertion) -> Grade:
    selector = f": {assertion.actual}" if isinstance(assertion.actual, str) else ""
    return Grade(False, f"`actual{selector}` finds nothing in the run")


def may_miss_calls(assertion: Assertion, grading: Grading) -> bool:
    """The output is whole even where the trace is not, and may list the calls in its own way."""
    return not grading.run.trace_complete and not str(assertion.actual).startswith("output")


def require_whole_trace(assertion: Assertion, grading: Grading) -> None:
    """Raises `Ungraded` if `actual` reads tool calls, and some or their arguments are missing."""
    selector = assertion.actual
    if not isinstance(selector, str) or "tool_calls" not in selector:
        return
    if may_miss_calls(assertion, grading):
        raise partial_trace(f"`{selector}` may not see every call", grading)
    if "arguments" in selector and not selector.startswith("output"):
        only = _ONE_TOOL.match(selector)
        for call in grading.run.tool_calls:
            if call.arguments is None and (not only or call.name == only[1]):
                raise Ungraded(f"a call's arguments are unknown to `{selector}`", "evidence")


def partial_trace(doubt: str, grading: Grading) -> Ungraded:
    if grading.run.trace_gap == "unreported":
        return Ungraded(
            "the agent's tool calls were not seen: set its `gateway`, or have it reply "
            '`{"output": …, "tool_calls": […]}`, where an empty list says that there were none',
            "evidence",
        )
    return Ungraded(f"the tool trace is partial, so {doubt}", "evidence")


def listed(items: Sequence[Any], grading: Grading) -> str:
    """A few values, for feedback."""
    return _few(items, lambda item: f"`{grading.quote(item, 80)}`")


def worded(wrong: Sequence[tuple[Path, str]], whole: str, grading: Grading) -> str:
    """A few differences, for feedback. `whole` names the value that they are in."""
    return _few(
        wrong,
        lambda at: f"`{grading.quote(dotted(at[0]), 80)}` {at[1]}" if at[0] else f"{whole} {at[1]}",
    )


def _few(items: Sequence[T], word: Callable[[T], str]) -> str:
    shown = ", ".join(map(word, items[:MOST_LISTED]))
    more = len(items) - MOST_LISTED
    return f"{shown} and {more} more" if more > 0 else shown
