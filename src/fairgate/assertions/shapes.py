"""Compare JSON values wholly or in part.

A value is flattened into facts such as "`flights[0].date` is 2024-05-20". Each way of comparing
is then a subset test on facts, and facts can be indexed, which keeps long traces quick.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Strictness = Literal["exact", "partial", "within", "ignore"]
Path = tuple[str | int, ...]
Fact = tuple[Path, str, Hashable]
"""A place, the type of what is there, and its value (for a list, its length)."""


@dataclass(slots=True)
class Rule:
    """How strictly a value is compared, and which of its fields are compared otherwise."""

    strictness: Strictness
    fields: dict[str, "Rule"] = field(default_factory=dict)

    @classmethod
    def with_fields(cls, strictness: Strictness, dotted: Mapping[str, Strictness]) -> "Rule":
        root = cls(strictness)
        for path in sorted(dotted, key=len):
            rule = root
            for name in path.split("."):
                rule = rule.fields.setdefault(name, cls(rule.strictness))
            rule.strictness = dotted[path]
        return root


@dataclass(frozen=True, slots=True)
class Shape:
    facts: frozenset[Fact]
    demands: frozenset[Fact]
    """The facts that the other side must have too."""

    def fits(self, other: "Shape") -> bool:
        return self.demands <= other.facts and other.demands <= self.facts


def shape_of(value: Any, rule: Rule, side: Literal["expected", "actual"]) -> Shape:
    lenient = "within" if side == "expected" else "partial"
    facts = dict(_facts(value, rule, ()))
    return Shape(frozenset(facts), frozenset(fact for fact, how in facts.items() if how != lenient))


def _facts(value: Any, rule: Rule, path: Path) -> Iterator[tuple[Fact, Strictness]]:
    if rule.strictness != "ignore":
        yield (path, *_describe(value)), rule.strictness
    elif not rule.fields:
        return
    if isinstance(value, dict):
        rest = Rule(rule.strictness) if rule.fields else rule
        for key, item in value.items():
            yield from _facts(item, rule.fields.get(key, rest), (*path, str(key)))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _facts(item, rule, (*path, index))


def _describe(value: Any) -> tuple[str, Hashable]:
    if isinstance(value, str):
        return "text", value
    if isinstance(value, dict):
        return "an object", None
    if isinstance(value, list | tuple):
        return "a list", len(value)
    if isinstance(value, bool):
        return "a boolean", value
    if isinstance(value, int | float):
        return "a number", value
    return ("null", None) if value is None else ("text", str(value))


def differences(expected: Shape, actual: Shape) -> list[tuple[Path, str]]:
    """The outermost places where they differ, each with what is wrong there."""
    wanted = {path: kind for path, kind, _ in expected.facts}
    found = {path: kind for path, kind, _ in actual.facts}
    unmet = (expected.demands - actual.facts) | (actual.demands - expected.facts)
    paths = {path for path, _, _ in unmet}

    def problem(path: Path) -> str:
        if path not in found:
            return "is missing"
        if path not in wanted:
            return "is not expected"
        if found[path] != wanted[path]:
            return f"is {found[path]}, not {wanted[path]}"
        return "has another length" if found[path] == "a list" else "has another value"

    outermost = [path for path in paths if not any(path[:n] in paths for n in range(len(path)))]
    return [(path, problem(path)) for path in sorted(outermost, key=dotted)]


def dotted(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".")
