"""The assertion that compares a run's tool calls with a list of expected ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Annotated, Any, ClassVar, Literal, NotRequired

from pydantic import BeforeValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from fairgate.assertions.assertion import BARE, Grade, Grading
from fairgate.assertions.matching import best_pairing, unpaired
from fairgate.assertions.selecting import may_miss_calls, partial_trace, worded
from fairgate.assertions.shapes import Rule, Shape, Strictness, differences, shape_of
from fairgate.assertions.tools import (
    Calls,
    Mode,
    Names,
    ToolAssertion,
    counted,
    each_name,
    is_named,
)
from fairgate.model.errors import Ungraded
from fairgate.model.settings import Text
from fairgate.model.values import same
from fairgate.traces.fields import parsed_if_json

ToolRule = Strictness | Annotated[list[str], Field(min_length=1)] | dict[str, Strictness]

_OTHERS = "*"
_MOST_COMPARED = 50


@with_config(ConfigDict(extra="forbid"))
class ExpectedCall(TypedDict):
    """A tool call that the agent should make."""

    name: Annotated[Text, Field(description="The tool's name.")]
    arguments: NotRequired[
        Annotated[
            Any,
            BeforeValidator(parsed_if_json),
            Field(description="Its arguments. Left out, any will do."),
        ]
    ]


@dataclass(slots=True)
class _Step:
    """An expected or an actual call. An expected one with no arguments fits any."""

    name: str
    arguments: Any
    shape: Shape
    names: frozenset[str]
    """Its own, and for an actual call, the expected names that it goes by."""

    def is_same_tool(self, other: "_Step") -> bool:
        return not self.names.isdisjoint(other.names)

    def fits(self, other: "_Step") -> bool:
        loose = self.arguments is None or other.arguments is None
        return self.is_same_tool(other) and (loose or self.shape.fits(other.shape))

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "arguments": self.arguments}


Steps = Sequence[_Step]


class Trajectory(ToolAssertion):
    """The tool calls match this list of calls."""

    kind: ClassVar[str] = "trajectory"
    reads = ("tool_names", "tool_arguments")

    value: Annotated[list[ExpectedCall | Text], BeforeValidator(parsed_if_json)] = Field(
        default=BARE, kw_only=False, description="The expected calls: `{name, arguments}` or names."
    )
    match: Literal["exact", "any_order", "in_order", "includes", "within"] = Field(
        default="exact",
        description="The same calls in order (`exact`) or in `any_order`; the expected ones among "
        "others, `in_order` or not (`includes`); or nothing but expected ones (`within`).",
    )
    arguments: Strictness | dict[str, ToolRule] = Field(
        default="exact",
        description="A call has the `exact` arguments, at least them (`partial`), at most them "
        "(`within`), or any (`ignore`). A mapping sets that for each tool, or for its fields.",
    )
    only: Annotated[Names, Field(min_length=1)] | None = Field(
        default=None, description="Compare only the calls of these tools, on both sides."
    )
    mode: Mode = "attempted"

    def check(self, expected: Any, calls: Calls, grading: Grading) -> Grade:
        wanted = [
            (call, None) if isinstance(call, str) else (call["name"], call.get("arguments"))
            for call in expected
        ]
        made = [(call.name, call.arguments) for call in counted(calls, self.mode)]
        if self.only is not None:
            names = each_name(self.only)
            made = [call for call in made if any(is_named(call[0], name) for name in names)]
            wanted = [
                call
                for call in wanted
                if any(is_named(call[0], name) or is_named(name, call[0]) for name in names)
            ]
        rules = {name for name, _ in wanted}
        aliases = {
            name: frozenset([name, *(rule for rule in rules if is_named(name, rule))])
            for name in {name for name, _ in made}
        }
        # A harness keeps no arguments. The names alone can then fail the run, but not pass it.
        bare = {each for name, arguments in made if arguments is None for each in aliases[name]}
        unchecked = any(
            name in bare and arguments is not None and self._rule_of(name) != Rule("ignore")
            for name, arguments in wanted
        )
        if unchecked:
            wanted = [(name, None if name in bare else arguments) for name, arguments in wanted]
        failure = None
        if not same(wanted, made):
            steps = self._steps(wanted, "expected", {}), self._steps(made, "actual", aliases)
            failure = self._failure(*steps, calls, grading)
        # Unseen calls could mend a failure where others are allowed, and spoil a pass where not.
        allows_others = self.match in ("in_order", "includes")
        if may_miss_calls(self, grading) and allows_others == bool(failure):
            raise partial_trace("the calls that it lacks could change the result", grading)
        if unchecked and not failure:
            raise Ungraded("the tool trace has no arguments to compare", "evidence")
        return failure or Grade(True, "made the expected calls")

    def _failure(self, wanted: Steps, made: Steps, calls: Calls, grading: Grading) -> Grade | None:
        missing, unexpected = _left_over(wanted, made)
        if self.match in ("in_order", "includes"):
            unexpected = _near_misses(unexpected, missing)
        elif self.match == "within" or may_miss_calls(self, grading):
            missing = _near_misses(missing, unexpected)
        if missing or unexpected:
            return _mismatch(
                missing, unexpected, _explain(missing, unexpected, calls, made, grading)
            )
        if self.match == "in_order" and (at := _out_of_place(wanted, made)) is not None:
            return _disorder(wanted[at - 1], wanted[at], grading)
        if self.match == "exact" and (at := _out_of_place(made, wanted)) is not None:
            return _disorder(made[at], made[at - 1], grading)
        return None

    def _steps(
        self,
        calls: list[tuple[str, Any]],
        side: Literal["expected", "actual"],
        aliases: Mapping[str, frozenset[str]],
    ) -> Steps:
        return [
            _Step(
                name,
                arguments,
                shape_of(arguments, self._rule_of(name), side),
                aliases.get(name) or frozenset([name]),
            )
            for name, arguments in calls
        ]

    def _rule_of(self, tool: str) -> Rule:
        rules = self._rules
        named = (rules[name] for name in rules if name != _OTHERS and is_named(tool, name))
        return rules.get(tool) or next(named, rules[_OTHERS])

    @cached_property
    def _rules(self) -> dict[str, Rule]:
        given = {_OTHERS: self.arguments} if isinstance(self.arguments, str) else self.arguments
        default = _rule(given.get(_OTHERS, "exact"), "exact")
        own = {name: _rule(rule, default.strictness) for name, rule in given.items()}
        return own | {_OTHERS: default}


def _rule(given: ToolRule, default: Strictness) -> Rule:
    if isinstance(given, str):
        return Rule(given)
    if isinstance(given, list):
        return Rule.with_fields("ignore", dict.fromkeys(given, "exact"))
    fields = dict(given)
    return Rule.with_fields(fields.pop(_OTHERS, default), fields)


def _left_over(wanted: Steps, made: Steps) -> tuple[Steps, Steps]:
    if any(len(step.names) > 1 for step in made):
        # A call may fit several names, so the tools cannot be paired one by one.
        edges = [[at for at, call in enumerate(made) if step.fits(call)] for step in wanted]
        unmet, spare = best_pairing(edges, [1] * len(wanted), [1] * len(made))
        return list(compress(wanted, unmet)), list(compress(made, spare))
    by_name: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, steps in enumerate((wanted, made)):
        for position, step in enumerate(steps):
            by_name[step.name][side].append(position)
    missing, unexpected = [], []
    for expected, actual in by_name.values():
        # Those that fit any call take what the particular ones leave.
        loose = [at for at in expected if wanted[at].arguments is None]
        tight = [at for at in expected if wanted[at].arguments is not None]
        unmet, spare = unpaired(
            [wanted[at].shape for at in tight], [made[at].shape for at in actual]
        )
        missing += [tight[index] for index in unmet] + loose[len(spare) :]
        unexpected += [actual[index] for index in spare[len(loose) :]]
    return [wanted[at] for at in sorted(missing)], [made[at] for at in sorted(unexpected)]


def _near_misses(steps: Steps, faults: Steps) -> Steps:
    """Leftovers that are no fault themselves, but show what a faulty call should have been."""
    names = {name for step in faults for name in step.names}
    return [step for step in steps if not names.isdisjoint(step.names)]


def _out_of_place(steps: Steps, among: Steps) -> int | None:
    """The first step that cannot be found after those before it."""
    rest = iter(among)
    return next((at for at, step in enumerate(steps) if not any(map(step.fits, rest))), None)


def _disorder(earlier: _Step, later: _Step, grading: Grading) -> Grade:
    first, second = (grading.quote(step.name, 80) for step in (earlier, later))
    order = f"`{second}` should come after `{first}`"
    if earlier.name == later.name:
        order = f"those of `{first}` should come in another order"
    detail = {"missing": [later.as_json()], "unexpected": [later.as_json()]}
    return Grade(False, f"the calls are out of order: {order}", detail=detail)


def _mismatch(missing: Steps, unexpected: Steps, feedback: str) -> Grade:
    detail = {
        "missing": [step.as_json() for step in missing],
        "unexpected": [step.as_json() for step in unexpected],
    }
    return Grade(False, feedback, detail=detail)


def _explain(missing: Steps, unexpected: Steps, tried: Calls, made: Steps, grading: Grading) -> str:
    """The first thing that is wrong. The rest is in `detail`."""
    step = (missing or unexpected)[0]
    name = f"`{grading.quote(step.name, 80)}`"
    if not missing:
        return f"a call of {name} was not expected"
    rivals = [call for call in unexpected if call.is_same_tool(step)][:_MOST_COMPARED]
    if wrong := min((differences(step.shape, call.shape) for call in rivals), key=len, default=[]):
        return f"{name} has other arguments: {worded(wrong, 'the input', grading)}"
    if any(call.is_same_tool(step) for call in made):
        return f"{name} was called fewer times than expected"
    if any(is_named(call.name, step.name) for call in tried):
        return f"{name} was called but never succeeded"
    return f"{name} was never called"
