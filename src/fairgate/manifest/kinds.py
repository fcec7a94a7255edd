"""Mappings into the agents and assertions that their keys name."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import SkipJsonSchema

from fairgate import agents, assertions
from fairgate.agents.base import Agent
from fairgate.assertions.base import Assertion
from fairgate.evals.case import WithValue
from fairgate.manifest.problems import Mistake, closest, listed, shown, suggest
from fairgate.manifest.validation import describe, explain, unknown_key, validate


def build_agent(written: dict[str, Any]) -> Agent:
    kinds = [key for key in written if key in agents.KINDS]
    if len(kinds) == 1:
        return validate(agents.KINDS[kinds[0]], written, "`agent`")
    if kinds:
        raise Mistake(f"`agent` has {listed(kinds)}, and takes only one of them", (kinds[1],))
    raise _no_kind(
        "`agent`", [key for key in written if key not in Agent.model_fields], agents.KINDS
    )


class Assertions:
    """Builds assertions, one object for all that are written alike."""

    def __init__(self) -> None:
        self._built: dict[str, Assertion] = {}
        self._bare: dict[str | tuple[str, str], Assertion | None] = {}

    def of_suite(self, written: Sequence[Any]) -> list[Assertion]:
        """The trails of its mistakes start at the key `assert`."""
        return [self._build(each, index) for index, each in enumerate(written)]

    def of_case(self, written: Sequence[Any]) -> list[Assertion | WithValue]:
        """Rows mostly differ in one text, so they share all of an assertion but that."""
        return [
            self._with_value(each) or self._build(each, index) for index, each in enumerate(written)
        ]

    def _build(self, written: Any, index: int) -> Assertion:
        # Unlike equality, `repr` tells 1 from true, and 1.10 from 1.1.
        key = repr(written)
        if key not in self._built:
            try:
                self._built[key] = _build_assertion(written)
            except Mistake as mistake:
                for found in (mistake, *mistake.others):
                    found.trail = ("assert", index, *found.trail)
                raise
        return self._built[key]

    def _with_value(self, written: Any) -> WithValue | None:
        """None for any other form, and for a mistake, which building it whole will explain."""
        if type(written) is not dict or not written:
            return None
        first = next(iter(written))
        if type(text := written[first]) is not str:
            return None
        key = first if len(written) == 1 else (first, repr(written | {first: None}))
        try:
            if key not in self._bare:
                self._bare[key] = _bare_form(written, first)
            bare = self._bare[key]
            return WithValue(bare, bare.parse_value(text)) if bare else None
        except (Mistake, ValidationError):
            return None


def _bare_form(written: dict[str, Any], first: str) -> Assertion | None:
    kind = _kind_of(tuple(written))
    if kind.kind != first or not kind.takes_value or "from" in written:
        return None
    return _build_assertion(written | {first: None})


def is_foreign(written: Any) -> bool:
    """Whether an assertion has the `{type, value}` form that other tools use."""
    return (
        type(written) is dict and "type" in written and written.keys().isdisjoint(assertions.KINDS)
    )


def _build_assertion(written: Any) -> Assertion:
    if isinstance(written, str):
        written = {written: None}
    elif not isinstance(written, dict):
        raise Mistake(f"an assertion should be a name or a mapping, but is {describe(written)}")
    kind = _kind_of(tuple(written))
    data = written.copy()
    if (value := data.pop(kind.kind)) is not None:
        data["value"] = value
    try:
        return kind(**data)
    except ValidationError as error:
        raise explain(error, kind, data, f"`{kind.kind}`", kind.kind) from None


@lru_cache(maxsize=1024)
def _kind_of(keys: tuple[str, ...]) -> type[Assertion]:
    named = [assertions.KINDS[key] for key in keys if key in assertions.KINDS]
    if not named:
        if "type" in keys:
            raise Mistake("an assertion's kind is its key, not a `type`: write `- contains: text`")
        others = [key for key in keys if key not in _options(Assertion)]
        raise _no_kind("an assertion", others, assertions.KINDS)

    def strays(kind: type[Assertion]) -> list[str]:
        return [key for key in keys if key != kind.kind and key not in _options(kind)]

    # An option may be named like a kind. The kind is the key that the others are options of.
    kind = min(named, key=lambda each: len(strays(each)))
    for key in strays(kind):
        if key in assertions.KINDS:
            message = f"`{kind.kind}` and `{key}` are two assertions; start each with its own `- `"
            raise Mistake(message, (key,))
        raise Mistake(unknown_key(key, _options(kind), (), f"`{kind.kind}`"), (key,))
    return kind


@cache
def _options(kind: type[Assertion]) -> list[str]:
    """What the schema leaves out is not for manifests."""
    return [
        str(field.validation_alias or name)
        for name, field in kind.model_fields.items()
        if name != "value" and SkipJsonSchema not in map(type, field.metadata)
    ]


def _no_kind(subject: str, keys: Sequence[str], kinds: Iterable[str]) -> Mistake:
    for key in keys:
        if key.partition(":")[0] in kinds:
            return Mistake(f"{shown(key)} needs a space after its colon, and no quotes", (key,))
        if closest(key, kinds):
            return Mistake(f"{subject} has no kind {shown(key)}{suggest(key, kinds)}", (key,))
    lack = f"has no kind {shown(keys[0])}" if keys else "needs a key that names its kind"
    return Mistake(f"{subject} {lack}; the kinds are {listed(sorted(kinds))}")
