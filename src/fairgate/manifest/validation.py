"""Mappings into settings, agents and assertions, with errors in the manifest's own terms."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import ErrorDetails

from fairgate import agents, assertions
from fairgate.agents.agent import Agent
from fairgate.assertions.assertion import Assertion
from fairgate.evals.case import WithValue
from fairgate.manifest.document import (
    MAX_PROBLEMS,
    Mistake,
    Trail,
    closest,
    holds,
    listed,
    shown,
    suggest,
)

M = TypeVar("M", bound=BaseModel)

_TYPES = {
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "model_attributes_type": "a mapping",
}
_PYTHON_ONLY = ("callable_type", "is_instance_of")


def validate(model: type[M], data: Any, subject: str) -> M:
    """`subject` names the data as a whole. Raises `Mistake`."""
    try:
        valid: M = model.__pydantic_validator__.validate_python(data, by_name=False)
    except ValidationError as error:
        raise explain(error, model, data, subject) from None
    return valid


def explain(
    error: ValidationError, model: type[BaseModel], data: Any, subject: str, value_key: str = ""
) -> Mistake:
    """`value_key` is the key under which the field `value` was written."""
    places: dict[Trail, list[ErrorDetails]] = {}
    for each in error.errors(include_url=False)[:100]:
        places.setdefault(_trail(each, data), []).append(each)
    mistakes = []
    for trail, errors in places.items():
        # Of a union's members, the one that got furthest is the one that was meant.
        if any(other != trail and other[: len(trail)] == trail for other in places):
            continue
        written = (value_key, *trail[1:]) if value_key and trail[:1] == ("value",) else trail
        if errors[0]["type"] == "extra_forbidden":
            message = unknown_key(str(trail[-1]), _keys(model, trail[:-1]), written[:-1], subject)
        elif errors[0]["type"] == "missing":
            if _is_misspelled(trail, places):
                continue
            message = f"{_name(written[:-1], subject)} needs `{written[-1]}`"
        else:
            message = f"{_name(written, subject)} {_complaint(errors)}"
        mistakes.append(Mistake(message, written))
    return Mistake(mistakes[0].message, mistakes[0].trail, mistakes[1:MAX_PROBLEMS])


def unknown_key(key: str, known: Sequence[str], trail: Trail, subject: str) -> str:
    if key in known:
        return f"{_name(trail, subject)} cannot have {shown(key)} beside its other keys"
    hint = suggest(key, known) or (f"; it takes {listed(known)}" if known else "")
    return f"{_name(trail, subject)} has no key {shown(key)}{hint}"


def describe(value: Any) -> str:
    """A value's type, but not the value, which may be a secret."""
    if value is None:
        return "empty"
    if isinstance(value, bool):
        return "true" if value else "false"
    names = {str: "text", list: "a list", dict: "a mapping", int: "a number"}
    return names.get(type(value), "a decimal number")


def _is_misspelled(missing: Trail, places: dict[Trail, list[ErrorDetails]]) -> bool:
    return any(
        errors[0]["type"] == "extra_forbidden"
        and trail[:-1] == missing[:-1]
        and closest(str(trail[-1]), [str(missing[-1])])
        for trail, errors in places.items()
    )


def _trail(error: ErrorDetails, data: Any) -> Trail:
    """The error's location, without the names that pydantic gives to a union's members."""
    steps = error["loc"]
    missing = steps[-1:] if error["type"] == "missing" else ()
    trail = []
    for step in steps[: len(steps) - len(missing)]:
        if holds(data, step):
            trail.append(step)
            data = data[step]
    return (*trail, *missing)


def _name(trail: Trail, subject: str) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in trail)
    return shown(steps.removeprefix(".")) if trail else subject


def _complaint(errors: Sequence[ErrorDetails]) -> str:
    errors = [each for each in errors if each["type"] not in _PYTHON_ONLY] or errors
    error = next((each for each in errors if each["type"] not in _TYPES), None)
    if error is None:
        wanted = " or ".join(dict.fromkeys(_TYPES[each["type"]] for each in errors))
        given = errors[0]["input"]
        quoted = "number" in wanted and re.fullmatch(r"\d+(\.\d+)?", str(given))
        hint = "; write it with no quotes or leading zeros" if quoted and type(given) is str else ""
        return f"should be {wanted}, but is {describe(given)}{hint}"
    if error["type"] in ("too_short", "string_too_short") and not error["input"]:
        return "is empty"
    message = re.sub(r"^(Value error,|Input|String|List|Dictionary|Value) ", "", error["msg"])
    if error["type"] == "literal_error":
        message = message.replace("'", "`").replace("True", "true")
        message += suggest(str(error["input"]), re.findall("`(.*?)`", message))
    return message


def _keys(model: type[BaseModel], trail: Trail) -> list[str]:
    """The keys that are allowed at a trail, according to the model's JSON Schema."""
    root = model.model_json_schema()

    def choices(schemas: Iterable[Any]) -> Iterator[dict[str, Any]]:
        for schema in schemas:
            if isinstance(schema, dict):
                yield schema
                yield from choices([*schema.get("anyOf", ()), *schema.get("oneOf", ())])
                if "$ref" in schema:
                    yield from choices([root["$defs"].get(schema["$ref"].split("/")[-1])])

    here = list(choices([root]))
    for step in trail:
        inside = [
            each.get("items")
            if isinstance(step, int)
            else each.get("properties", {}).get(step, each.get("additionalProperties"))
            for each in here
        ]
        here = list(choices(inside))
    return list(dict.fromkeys(key for each in here for key in each.get("properties", ())))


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
