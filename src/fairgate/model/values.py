"""JSON values: their spelling, equality and fingerprints."""

import json
from enum import Enum
from hashlib import blake2b
from typing import Any, Final, Self


class Missing(Enum):
    """No value was given, which differs from null."""

    MISSING = "missing"

    def __repr__(self) -> str:
        return "MISSING"


MISSING: Final = Missing.MISSING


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
    return json.dumps(value, ensure_ascii=False, default=str)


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


def _canonical(value: Any) -> Any:
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, dict):
        return {str(key): _canonical(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    return repr(value)


_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def fingerprint(*parts: Any) -> str:
    """A short digest that is equal for values that are the `same`. Baselines store it."""
    return blake2b(_encode(_canonical(parts)).encode(), digest_size=8).hexdigest()


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
