"""A parsed file, its limits, and the mistakes that are found at its lines."""

import difflib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from typing import Any

from fairgate.model.errors import Source, UsageError
from fairgate.model.values import SpelledNumber, parse_float, shorten

MAX_FILE_BYTES = 100_000_000
MAX_TOTAL_BYTES = 250_000_000
MAX_MARKS = 10_000_000
MARKS = ("\n", ",", "[", "{", "- ")
"""Each value takes one of these, so counting them bounds memory before anything is parsed."""
MAX_CASES = 500_000
MAX_DEPTH = 100
MAX_PROBLEMS = 10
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
    part: str = ""
    """Where a line's number is not enough, the words that start a message, naming the sheet."""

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
        return UsageError(self.part + message, self.source(trail))


def holds(value: Any, step: str | int) -> bool:
    if isinstance(value, list):
        return isinstance(step, int) and step < len(value)
    return isinstance(value, dict) and step in value


def has_column(names: Iterable[str], wanted: Collection[str]) -> bool:
    """Whether a row's keys, or a header's cells, include one of these names in lower case."""
    return any(name.strip().casefold() in wanted for name in names)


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


class Mistake(Exception):
    """Something is wrong at a trail, which starts from the value that was being read."""

    def __init__(self, message: str, trail: Trail = (), others: Iterable["Mistake"] = ()) -> None:
        self.message = message
        self.trail = trail
        self.others = list(others)
        """Further mistakes in the same value."""


class Problems:
    """Collects errors, so that one attempt shows several."""

    def __init__(self) -> None:
        self._errors: dict[str, UsageError] = {}
        self.count = 0

    def add(self, error: UsageError) -> None:
        self.count += 1
        # What is wrong with every row of a dataset is said once.
        self._errors.setdefault(error.message, error)

    def add_mistake(self, mistake: Mistake, document: Document, trail: Trail) -> None:
        for each in (mistake, *mistake.others):
            if document.part + each.message in self._errors or len(self._errors) >= MAX_PROBLEMS:
                self.count += 1
            else:
                self.add(document.error(each.message, trail + each.trail))

    @contextmanager
    def at(self, document: Document, *trail: str | int) -> Iterator[None]:
        try:
            yield
        except Mistake as mistake:
            self.add_mistake(mistake, document, trail)
        except UsageError as error:
            self.add(error)

    def raise_any(self) -> None:
        if not self._errors:
            return
        errors = list(self._errors.values())[:MAX_PROBLEMS]
        first, *others = sorted(errors, key=lambda error: astuple(error.source or Source("")))
        lines = [first.message, *map(str, others)]
        if self.count > len(lines):
            lines.append("There are more errors, or more places with these.")
        raise UsageError("\n".join(lines), first.source)


def shown(text: str) -> str:
    """A name from the user's file, on one short line, with what is invisible spelled out."""
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shorten(text, 200))
    return f"`{visible}`"


def listed(names: Iterable[str]) -> str:
    first = list(names)
    return ", ".join(map(shown, first[:40])) + (", …" if len(first) > 40 else "")


def closest(name: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    folded = {each.lower(): each for each in known}
    matches = difflib.get_close_matches(name[:200].lower(), folded, 1, cutoff)
    return folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    match = closest(name, known)
    return f"; did you mean {shown(match)}?" if match else ""
