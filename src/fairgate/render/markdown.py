"""Untrusted text in GitHub's Markdown.

Backslashes stop neither mentions nor `#12`, which GitHub looks for after parsing. Only code is left
alone, so everything that is not plainly a word goes into a code span or a fence.
"""

import re
from itertools import groupby

from fairgate.render.text import NAME_LENGTH, Voice, one_line, visible

_BACKTICKS = re.compile("`+")
# cmark-gfm counts backticks only so far (80 in a span), so longer runs are cut.
_TOO_MANY_BACKTICKS = re.compile("(`{40})`+")
_QUOTED = r"\(?`[^`]+`[.,;:)]*"
_TOKEN = re.compile(rf"{_QUOTED}(?= |$)|[^ ]+")
_WORD = r"""[("'“]*[−+]?(?:[^\W_]+(?:['’_-][^\W_]+)*|\d+(?:[.,]\d+)+)%?[)"'”.,;:!?…]*|[→↵…–—]"""
_HARMLESS = re.compile(f"{_QUOTED}|{_WORD}")
# Words that GitHub links: hosts, `GH-12` and a repository's own ticket prefixes, commit ids.
_LINKED = re.compile(r"www\.|-\d|(?<![a-z0-9])[0-9a-f]{7,}(?![a-z0-9])", re.IGNORECASE)
_LIST_MARKER = re.compile(r"\d+[.)]")


def code(text: str, limit: int = NAME_LENGTH) -> str:
    text = _TOO_MANY_BACKTICKS.sub(r"\1…", one_line(text, limit)) or " "
    ticks = _longer_than_any_in(text, 1)
    pad = " " if text.strip(" ") and {text[0], text[-1]} & {"`", " "} else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def prose(text: str) -> str:
    """A sentence whose ordinary words, and simple code spans, stay as they are."""
    text = one_line(text).strip()
    tokens = _TOKEN.findall(text)
    if tokens and _LIST_MARKER.fullmatch(tokens[0]):
        return code(text, len(text))
    runs = ((safe, " ".join(run)) for safe, run in groupby(tokens, _is_harmless))
    return " ".join(run if safe else code(run, len(run)) for safe, run in runs)


def fence(text: str, language: str = "text") -> str:
    text = _TOO_MANY_BACKTICKS.sub(r"\1…", visible(text))
    ticks = _longer_than_any_in(text, 3)
    return f"{ticks}{language}\n{text}\n{ticks}"


def cell(markdown: str) -> str:
    return markdown.replace("|", "\\|")


def _is_harmless(token: str) -> bool:
    return bool(_HARMLESS.fullmatch(token)) and ("`" in token or not _LINKED.search(token))


def _longer_than_any_in(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in _BACKTICKS.findall(text))])


MARKDOWN = Voice(code, prose)
