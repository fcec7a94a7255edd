"""Read the fields of a run record, under the names that providers give them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic_core import from_json

from fairgate.model.run import Usage
from fairgate.model.values import MISSING, as_text

Fields = Mapping[str, Any]

_INPUT = ("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "promptTokenCount")
_OUTPUT = (
    "output_tokens",
    "completion_tokens",
    "outputTokens",
    "completionTokens",
    "candidatesTokenCount",
)
_COST = ("cost", "cost_usd", "total_cost", "total_cost_usd")
# Anthropic counts cached input apart from the rest, and Gemini its thinking.
_MORE_INPUT = ("cache_creation_input_tokens", "cache_read_input_tokens")
_MORE_OUTPUT = ("thoughtsTokenCount",)


class Malformed(Exception):
    """A field of a run record is not what it should be."""

    def __init__(self, place: str, should_be: str) -> None:
        super().__init__(f"`{place}` should be {should_be}")


def parse_json(text: str) -> Any:
    """The value that a text spells in JSON, else `MISSING`."""
    try:
        return from_json(text.encode(errors="replace"), allow_inf_nan=False)
    except ValueError:
        return MISSING


def parsed_if_json(value: Any) -> Any:
    """Text that is JSON stands for that value. Anything else stays as it is."""
    parsed = parse_json(value) if isinstance(value, str) else MISSING
    return value if parsed is MISSING else parsed


def first(fields: Fields, *names: str) -> Any:
    """The first of these fields that is there and not null."""
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def objects(items: Any, place: str) -> Iterator[tuple[Fields, str]]:
    """Each object of an optional list, with its place in the record."""
    if not isinstance(items, list | tuple | None):
        raise Malformed(place, "a list")
    for index, item in enumerate(items or ()):
        if not isinstance(item, dict):
            raise Malformed(f"{place}[{index}]", "an object")
        yield item, f"{place}[{index}]"


def text(value: Any, place: str) -> str:
    if not isinstance(value, str):
        raise Malformed(place, "text")
    return value


def amount(value: Any, place: str) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise Malformed(place, "a number that is not negative")
    return value


def error_text(error: Any) -> str | None:
    """An error's message, however it is wrapped. An empty error is none."""
    if isinstance(error, dict) and isinstance(error.get("message"), str):
        error = error["message"] or error
    return as_text(error) if error else None


def read_usage(usage: Any, place: str) -> Usage | None:
    if usage is None:
        return None
    if not isinstance(usage, dict):
        raise Malformed(place, "an object")

    def reported(names: tuple[str, ...]) -> float | None:
        name = next((name for name in names if usage.get(name) is not None), None)
        return amount(usage[name], f"{place}.{name}") if name else None

    def tokens(names: tuple[str, ...], more: tuple[str, ...]) -> int | None:
        if (count := reported(names)) is None:
            return None
        return round(count + sum(reported((name,)) or 0 for name in more if name in usage))

    return Usage(tokens(_INPUT, _MORE_INPUT), tokens(_OUTPUT, _MORE_OUTPUT), reported(_COST))
