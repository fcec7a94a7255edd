"""Lines of text for a terminal or a CI log: styled, aligned and made safe."""

from collections.abc import Iterable, Iterator, Sequence

from fairgate.render.escaping import plain
from fairgate.render.snippets import Snippet

_STYLES = {"good": "32", "bad": "31", "doubt": "33", "quiet": "2", "strong": "1"}

Line = str | tuple[str, str]
"""Text, or a style and text."""


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def joined(lines: Iterable[Line], color: bool) -> str:
    """All text passes through here, and is made safe before it is styled."""

    def shown(line: Line) -> str:
        style, text = ("", line) if isinstance(line, str) else line
        return f"\x1b[{_STYLES[style]}m{plain(text)}\x1b[0m" if color and style else plain(text)

    return "\n".join(map(shown, lines))


def snippet_lines(shown: Iterable[Snippet]) -> Iterator[Line]:
    for snippet in shown:
        yield "quiet", f"  {snippet.caption}"
        for line in snippet.text.split("\n"):
            style = {"-": "bad", "+": "good"}.get(line[:1], "") if snippet.sides else ""
            yield style, f"    {line}"


def spaced(style: str, text: str) -> list[Line]:
    return ["", (style, text)]
