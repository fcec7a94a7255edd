"""Mistakes in a manifest or a dataset, in words that say how to mend them."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple

from fairgate.manifest.document import Document, Trail
from fairgate.model.errors import Source, UsageError
from fairgate.model.values import shorten

MAX_PROBLEMS = 10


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
            if each.message in self._errors or len(self._errors) >= MAX_PROBLEMS:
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
