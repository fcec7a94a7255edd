"""Pydantic's errors, retold in the manifest's own terms."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fairgate.manifest.document import Trail, holds
from fairgate.manifest.problems import MAX_PROBLEMS, Mistake, closest, listed, shown, suggest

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
