"""What every file format is read into, and the limits and number rules that they share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fairgate.model.errors import Source, UsageError
from fairgate.model.values import SpelledNumber, parse_float

MAX_FILE_BYTES = 100_000_000
MAX_TOTAL_BYTES = 250_000_000
MAX_MARKS = 10_000_000
MARKS = ("\n", ",", "[", "{", "- ")
"""Each value takes one of these, so counting them bounds memory before anything is parsed."""
MAX_CASES = 500_000
MAX_DEPTH = 100
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep, which is the limit"
TOO_MANY = f"there are more than {MAX_CASES:,} cases, which is the limit"

Trail = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""


@dataclass(slots=True)
class Document:
    path: str
    value: Any
    lines: Callable[[Trail], Sequence[int]]
    """The line of each member of a list or a mapping. Empty where they are not known."""
    columns: Sequence[str] = ()
    """A table's header. Its cells are all text, and the empty ones are left out."""
    warnings: Sequence[str] = ()
    aliased_bytes: int = 0
    """How much larger it is with its aliases written out."""

    def source(self, trail: Trail) -> Source:
        """Where a value is written, or else the nearest one that holds it."""
        value, line = self.value, 1
        for depth, step in enumerate(trail):
            if not holds(value, step) or not (lines := self.lines(trail[:depth])):
                break
            line = lines[step if isinstance(step, int) else list(value).index(step)]
            value = value[step]
        return Source(self.path, line)

    def error(self, message: str, trail: Trail = ()) -> UsageError:
        return UsageError(message, self.source(trail))


def holds(value: Any, step: str | int) -> bool:
    if isinstance(value, list):
        return isinstance(step, int) and step < len(value)
    return isinstance(value, dict) and step in value


def too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, list | dict) else []
    for _ in range(MAX_DEPTH):
        level = [
            member
            for holder in level
            for member in (holder.values() if type(holder) is dict else holder)
            if type(member) is dict or type(member) is list
        ]
        if not level:
            return False
    return True


def read_integer(spelling: str) -> int | float:
    """Raises `OverflowError` for more digits than Python converts."""
    try:
        return SpelledNumber(spelling) if spelling == "-0" else int(spelling)
    except ValueError:
        raise OverflowError(spelling) from None


def read_fraction(spelling: str) -> float:
    """Raises `OverflowError` for a number that would become infinity."""
    number = parse_float(spelling)
    if math.isinf(number):
        raise OverflowError(spelling)
    return number
