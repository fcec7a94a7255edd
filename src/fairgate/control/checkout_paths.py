"""Recognise the paths that lead into the checkout, and move them to the base's folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_ABSOLUTE_PATH = re.compile(r"""(?<![\w.~})/-])/[^\s'"`:;,=()\[\]<>|&\0]+""")
_SEARCHED_BYTES = 2**20


class CheckoutPaths:
    def __init__(self, checkout: Path, base: Path) -> None:
        self.checkout = checkout
        self.base = base
        self.literal = re.compile(rf"(?<![\w.~}})-]){re.escape(str(checkout))}(?![\w.-])")
        """The checkout's own path, which may have spaces in it."""

    def relative(self, path: str | Path) -> Path | None:
        """Where in the checkout an absolute path leads, by way of any links."""
        path = Path(os.path.normpath(path))
        # From the left, since a path such as `.venv/bin/python` leads out again.
        for start in [*reversed(path.parents), path] if path.is_absolute() else ():
            real = Path(os.path.realpath(start))
            if real.is_relative_to(self.checkout):
                return real.relative_to(self.checkout) / path.relative_to(start)
        return None

    def found_in(self, text: str) -> list[Path]:
        """The places in the checkout that a text names."""
        places = (self.relative(path) for path in _ABSOLUTE_PATH.findall(text))
        return [place for place in places if place] or [Path()] * bool(self.literal.search(text))

    def moved(self, value: str) -> str:
        """A variable's value for the base. A file that only the checkout has stays where it is."""

        def move(entry: str) -> str:
            if (place := self.relative(entry)) is None:
                return self.literal.sub(lambda _: str(self.base), entry)
            stays = os.path.isfile(entry) and not os.path.lexists(self.base / place)
            return entry if stays else str(self.base / place)

        return os.pathsep.join(map(move, value.split(os.pathsep)))


def text_of(file: Path) -> str:
    """Empty unless it is a text file that can be read."""
    try:
        if not file.is_file():
            return ""
        with file.open("rb") as opened:
            content = opened.read(_SEARCHED_BYTES)
    except OSError:
        return ""
    return "" if b"\0" in content else os.fsdecode(content)


def links_in(folder: Path, *, deep: bool = True) -> Iterator[Path]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if entry.is_symlink():
            yield Path(entry.path)
        elif deep and entry.is_dir():
            yield from links_in(Path(entry.path))
