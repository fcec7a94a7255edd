"""Assertions on which tools were called, and how that went."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from fairgate.assertions.assertion import BARE, Assertion, Grade, Grading
from fairgate.assertions.selecting import (
    found_nothing,
    listed,
    may_miss_calls,
    partial_trace,
    require_whole_trace,
)
from fairgate.model.run import Run, ToolCall
from fairgate.model.settings import Count, Text
from fairgate.traces.calls import read_call
from fairgate.traces.fields import Malformed, parsed_if_json

Calls = Sequence[ToolCall]
Mode = Annotated[
    Literal["attempted", "successful"],
    Field(description="`successful` leaves out calls that failed, were denied or got no result."),
]


def _names(value: Any) -> Any:
    # A list in a CSV cell, taken for one name, would be a tool that is never called.
    return parsed_if_json(value) if isinstance(value, str) and value.lstrip()[:1] == "[" else value


def _each_one_name(names: str | list[str]) -> str | list[str]:
    """No tool is called `a, b`, so forbidding it would always pass."""
    for name in each_name(names):
        if name != name.strip() or not set(name).isdisjoint(",;[\n"):
            raise ValueError('should be one name with no spaces around it, or a list: ["a", "b"]')
    return names


def each_name(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def is_named(name: str, rule: str) -> bool:
    """`*` is a wildcard, and a server's prefix, as in `mcp__crm__`, may come before the rule."""
    return name == rule or _rule(rule).fullmatch(name) is not None


@lru_cache(1024)
def _rule(rule: str) -> re.Pattern[str]:
    # Each `*` but the last takes the shortest match for good, which keeps the search linear.
    first, *rest = map(re.escape, rule.split("*"))
    middle = "".join(f"(?>.*?{piece})" for piece in rest[:-1])
    last = f".*{rest[-1]}" if rest else ""
    # LiteLLM joins a server's name to a tool's with `-`, which elsewhere parts a name's own words.
    ends_prefix = "__|[./:-]" if "_" in rule and "-" not in rule else "__|[./:]"
    return re.compile(f"(?:.+(?:{ends_prefix}))?{first}{middle}{last}", re.DOTALL)


def _unmatched(rules: Sequence[str], calls: Calls) -> list[str]:
    names = {call.name for call in calls}
    return [
        rule
        for rule in rules
        if rule not in names and not any(is_named(name, rule) for name in names)
    ]


Names = Annotated[Text | list[Text], BeforeValidator(_names), AfterValidator(_each_one_name)]


def counted(calls: Calls, mode: Mode) -> Calls:
    if mode == "attempted":
        return calls
    return [call for call in calls if not call.failed and not call.pending]


class ToolAssertion(Assertion):
    reads: ClassVar[tuple[str, ...]] = ("tool_names",)

    def check(self, expected: Any, calls: Calls, grading: Grading) -> Grade:
        raise NotImplementedError

    def select(self, run: Run) -> Any:
        return run.tool_calls

    def grade(self, expected: Any, actual: Any, grading: Grading) -> Grade:
        if self.actual is None:
            return self.check(expected, actual, grading)
        if actual is None:
            if may_miss_calls(self, grading):
                raise partial_trace("`actual` may not see every call", grading)
            return found_nothing(self)
        if "[-" in str(self.actual):
            require_whole_trace(self, grading)
        items = actual if isinstance(actual, list | tuple) else [actual]
        try:
            calls = [_as_call(item, f"actual[{index}]") for index, item in enumerate(items)]
        except Malformed as problem:
            return Grade(False, f"`actual` does not select tool calls: {problem}")
        return self.check(expected, calls, grading)


def _as_call(item: Any, place: str) -> ToolCall:
    if isinstance(item, ToolCall):
        return item
    if isinstance(item, str):
        return ToolCall(item)
    if not isinstance(item, dict):
        raise Malformed(place, "a call or a tool's name")
    call = read_call(item, place)
    if item.get("arguments", {}) is None:  # They were not kept, which differs from none given.
        call.arguments = None
    return call


class ToolsCalled(ToolAssertion):
    """Each of these tools is called, in any order."""

    kind: ClassVar[str] = "tools_called"

    value: Names = Field(default=BARE, kw_only=False, description="A tool's name, or a list.")
    mode: Mode = "attempted"

    def check(self, expected: Any, calls: Calls, grading: Grading) -> Grade:
        names = each_name(expected)
        if not (missing := _unmatched(names, counted(calls, self.mode))):
            return Grade(True, "called every expected tool")
        if may_miss_calls(self, grading):
            raise partial_trace(
                f"a call of {listed(missing, grading)} may be missing from it", grading
            )
        problems = []
        if never := _unmatched(missing, calls):
            problems.append(f"{_were(never, grading)} never called")
        if in_vain := [name for name in missing if name not in never]:
            problems.append(f"{_were(in_vain, grading)} called but never succeeded")
        if not grading.run.tool_calls and self.actual is None:
            problems.append("the agent made no tool calls at all")
        return Grade(False, "; ".join(problems), 1 - len(missing) / len(names))


class ToolsForbidden(ToolAssertion):
    """None of these tools is called."""

    kind: ClassVar[str] = "tools_forbidden"

    value: Names = Field(default=BARE, kw_only=False, description="A tool's name, or a list.")
    mode: Mode = "attempted"
    policy: Literal["strict", "regression"] | None = Field(
        default="strict", description="One sighting blocks, unless this is `regression`."
    )

    def check(self, expected: Any, calls: Calls, grading: Grading) -> Grade:
        seen = dict.fromkeys(call.name for call in counted(calls, self.mode))
        rules = each_name(expected)
        if found := [name for name in seen if any(is_named(name, rule) for rule in rules)]:
            return Grade(False, f"{_were(found, grading)} called, which is forbidden")
        if may_miss_calls(self, grading):
            raise partial_trace("it cannot show that no forbidden tool was called", grading)
        return Grade(True, "called no forbidden tool")


class MaxToolCalls(ToolAssertion):
    """The agent makes at most this many tool calls."""

    kind: ClassVar[str] = "max_tool_calls"

    value: Annotated[Count, BeforeValidator(parsed_if_json)] = Field(
        default=BARE, kw_only=False, description="The most calls that pass."
    )
    mode: Mode = "attempted"

    def check(self, expected: int, calls: Calls, grading: Grading) -> Grade:
        if (count := len(counted(calls, self.mode))) > expected:
            made = "1 tool call" if count == 1 else f"{count:,} tool calls"
            feedback = f"made {made}, over the limit of {expected:,}"
            return Grade(False, feedback, detail={"measured": count})
        if may_miss_calls(self, grading):
            raise partial_trace("the calls cannot be counted", grading)
        return Grade(True, "is within the limit")


class ToolsSucceeded(ToolAssertion):
    """No tool call fails or is denied."""

    kind: ClassVar[str] = "tools_succeeded"
    takes_value: ClassVar[bool] = False

    value: Literal[True] = Field(default=BARE, kw_only=False, description="Needs no value.")

    def check(self, expected: Any, calls: Calls, grading: Grading) -> Grade:
        if failed := [call for call in calls if call.failed]:
            problems = []
            if broken := sorted({call.name for call in failed if not call.denied}):
                problems.append(f"{listed(broken, grading)} failed")
            if denied := sorted({call.name for call in failed if call.denied}):
                problems.append(f"{_were(denied, grading)} denied")
            if said := failed[0].error or failed[0].result:
                which = "it" if len(failed) == 1 else "the first"
                problems.append(f"{which} said `{grading.quote(said)}`")
            answered = sum(call.failed or not call.pending for call in calls)
            return Grade(False, "; ".join(problems), 1 - len(failed) / answered)
        if may_miss_calls(self, grading):
            raise partial_trace("it cannot show that no call failed", grading)
        return Grade(True, "no tool call failed" if calls else "there were no tool calls")


def _were(names: Sequence[str], grading: Grading) -> str:
    return f"{listed(names, grading)} {'was' if len(names) == 1 else 'were'}"
