"""JSON values: their spelling, equality and fingerprints."""

import json
from collections.abc import Callable, Iterator
from enum import Enum
from hashlib import blake2b
from json.encoder import encode_basestring_ascii as _quoted
from types import NoneType
from typing import Any, Final, Self


class Missing(Enum):
    """No value was given, which differs from null."""

    MISSING = "missing"

    def __repr__(self) -> str:
        return "MISSING"


MISSING: Final = Missing.MISSING
BLANK: Final = object()
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


class SpelledNumber(float):
    """A number that remembers how it was typed, so that `1.10` can be compared with text."""

    __slots__ = ("spelling",)
    spelling: str

    def __new__(cls, spelling: str | float) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = str(spelling)
        return number

    def __repr__(self) -> str:
        return self.spelling


def parse_float(spelling: str) -> float:
    """Read a JSON number with a fraction or an exponent, keeping an unusual spelling."""
    number = float(spelling)
    return number if repr(number) == spelling else SpelledNumber(spelling)


def as_text(value: Any) -> str:
    """Text as it is, a number as it was typed, and anything else as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, SpelledNumber):
        return value.spelling
    return _as_json(value)


def number_spellings(value: Any) -> list[str]:
    """How a number, or those in a list, were typed. Against text, 3.10 is not the `same` as 3.1."""
    items = value if isinstance(value, list | tuple) else [value]
    return [as_text(item) for item in items if isinstance(item, int | float)]


def is_plain_message(item: Any) -> bool:
    """Whether it is a chat message with a role and a text, and no more."""
    return (
        type(item) is dict
        and len(item) == 2
        and item.get("role") in ("user", "assistant", "system")
        and type(item.get("content")) is str
    )


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def same(left: Any, right: Any) -> bool:
    """Structural equality: key order is ignored, 250 is 250.0, and true is not 1."""
    if isinstance(left, dict):
        return (
            isinstance(right, dict)
            and left.keys() == right.keys()
            and all(same(value, right[key]) for key, value in left.items())
        )
    if isinstance(left, list | tuple):
        return (
            isinstance(right, list | tuple)
            and len(left) == len(right)
            and all(map(same, left, right))
        )
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _canonical(value: Any) -> str:
    """Compact JSON, with sorted keys and one spelling for each number."""
    # Text is most of all values, so it is spared a call.
    if isinstance(value, dict):
        if not value:
            return "{}"
        members = []
        for key in sorted(value, key=str):
            item = value[key]
            text = _quoted(item) if type(item) is str else _canonical(item)
            members.append(f"{_quoted(str(key))}:{text}")
        return f"{{{','.join(members)}}}"
    if isinstance(value, (list, tuple)):
        items = []
        for item in value:
            items.append(_quoted(item) if type(item) is str else _canonical(item))
        return f"[{','.join(items)}]"
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is BLANK:
        return "\0"  # JSON escapes any other.
    if type(value) is int:
        return str(value)
    return json.dumps(value if isinstance(value, (int, float, NoneType)) else repr(value))


def fingerprint(*parts: Any) -> str:
    """A short digest that is equal for values that are the `same`. Baselines store it."""
    return _digest(_canonical(parts))


def fingerprinter(*parts: Any) -> Callable[[Any], str]:
    """Gives the `fingerprint` of the parts with a value in the place of `BLANK`, but sooner."""
    before, after = _canonical(parts).split("\0")
    return lambda value: _digest(f"{before}{_canonical(value)}{after}")


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=8).hexdigest()


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
