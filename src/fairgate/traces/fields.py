"""Read the fields of a run record, under the names that providers give them."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from fairgate.model.run import Usage
from fairgate.model.values import MISSING, as_text

Fields = Mapping[str, Any]

OPENS_JSON = re.compile(r'\s*[\[{"]')
# Names of counts, without case or underscores. A dot leads into an object of details.
_INPUT = ("inputtokens", "prompttokens", "prompttokencount")
_OUTPUT = ("outputtokens", "completiontokens", "candidatestokencount")
_TOTAL = ("totaltokens", "totaltokencount")
_COST = ("cost", "costusd", "totalcost", "totalcostusd")
_READ_APART = ("cachereadinputtokens",)
_WRITTEN_APART = ("cachecreationinputtokens", "cachewriteinputtokens")
_READ = (
    *_READ_APART,
    "prompttokensdetails.cachedtokens",
    "inputtokensdetails.cachedtokens",
    "inputtokendetails.cacheread",
    "inputtokendetails.cachereadtokens",
    "cachedcontenttokencount",
    "promptcachehittokens",
    "cachedinputtokens",
    "cachereadtokens",
)
_WRITTEN = (
    *_WRITTEN_APART,
    "prompttokensdetails.cachewritetokens",
    "inputtokensdetails.cachewritetokens",
    "inputtokendetails.cachecreation",
    "inputtokendetails.cachewritetokens",
    "cachewritetokens",
)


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


def decoded(value: Any) -> Any:
    """What text spells as a JSON object, list or string, however often it was encoded."""
    while isinstance(value, str) and OPENS_JSON.match(value):
        if (parsed := parse_json(value)) is MISSING:
            break
        value = parsed
    return value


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
    """Input counts the cached tokens once, and output counts the model's thinking."""
    if usage is None:
        return None
    if not isinstance(usage, dict):
        raise Malformed(place, "an object")
    counts: dict[str, tuple[Any, str]] = {}
    for name, value in usage.items():
        if isinstance(value, dict):
            counts |= {plain_name(f"{name}.{k}"): (v, f"{name}.{k}") for k, v in value.items()}
        counts[plain_name(name)] = value, name

    def reported(*names: str) -> float | None:
        for name in names:
            value, spelling = counts.get(name, (None, ""))
            if value is not None:
                return amount(value, f"{place}.{spelling}")
        return None

    def tokens(*names: str) -> int | None:
        return None if (count := reported(*names)) is None else round(count)

    input, output, total = tokens(*_INPUT), tokens(*_OUTPUT), tokens(*_TOTAL)
    if output is not None:
        output += tokens("thoughtstokencount") or 0
    if input is not None:
        input += tokens("tooluseprompttokencount") or 0
        # Anthropic and Bedrock count cached input apart. Proxies copy those names, but do not.
        if "prompttokens" not in counts and total != input + (output or 0):
            input += (tokens(*_READ_APART) or 0) + (tokens(*_WRITTEN_APART) or 0)
        if total is not None and total >= input + (output or 0):
            # Some endpoints count thinking in the total alone.
            output = total - input
    return Usage(
        input,
        output,
        reported(*_COST),
        cache_read_tokens=tokens(*_READ) or None,
        cache_write_tokens=tokens(*_WRITTEN) or None,
        cache_write_1h_tokens=tokens("cachecreation.ephemeral1hinputtokens") or None,
    )


def usage_of(reported: Any) -> Usage | None:
    """A provider's usage. If it makes no sense, it was not reported."""
    try:
        return read_usage(reported or None, "usage")
    except Malformed:
        return None


@lru_cache(1024)
def plain_name(name: object) -> str:
    """One spelling for `tool_call`, `toolCall` and `tool-call`."""
    return str(name).lower().replace("_", "").replace("-", "")
