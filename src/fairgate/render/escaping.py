"""Untrusted text, made safe for a terminal, a CI log or GitHub's Markdown.

In Markdown, backslashes stop neither mentions nor `#12`, which GitHub looks for after parsing.
Only code is left alone, so whatever is not plainly a word goes into a code span or a fence.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from fairgate.model.values import shorten

NAME_LENGTH = 80
SENTENCE_LENGTH = 400

# Controls, marks that hide or reorder text, and what UTF-8 or XML cannot hold.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff\ufffe\uffff]+"
)
_COMMAND = re.compile(r"^([^\S\n]*:)(?=:)", re.MULTILINE)


def visible(text: str) -> str:
    """Text in which characters that would act, or could not be seen, are spelled as escapes."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def plain(text: str) -> str:
    """Text that cannot steer a terminal, or be taken for a workflow command."""
    return _COMMAND.sub(r"\1 ", visible(text)).replace("##[", "## [")


def one_line(text: str, limit: int = SENTENCE_LENGTH) -> str:
    flat = visible(text.strip("\n")[: limit + 1]).replace("\n", " ↵ ").replace("\t", " ")
    return shorten(flat, limit)


def excerpt(text: str, lines: int, limit: int) -> str:
    """The start of a text, with its lines kept."""
    kept = shorten(text, limit).rstrip().split("\n", lines)
    return visible("\n".join(kept[:lines] + ["…"] * len(kept[lines:])))


@dataclass(frozen=True, slots=True)
class Markup:
    """How a format escapes a name, and free text, for use inside a sentence."""

    name: Callable[[str], str]
    prose: Callable[[str], str]
    verbatim: Callable[[str], str]
    """Like `name`, for what is to be copied, and so is cut only at a far greater length."""


TEXT = Markup(lambda name: one_line(name, NAME_LENGTH), one_line, one_line)


_BACKTICKS = re.compile("`+")
# cmark-gfm counts backticks only so far (80 in a span), so longer runs are cut.
_TOO_MANY_BACKTICKS = re.compile("(`{40})`+")
_QUOTED = r"\(?`[^`]+`[.,;:)]*"
_TOKEN = re.compile(rf"{_QUOTED}(?= |$)|[^ ]+")
_WORD = r"""[("'“]*[−+]?(?:[^\W_]+(?:['’_-][^\W_]+)*|\d+(?:[.,]\d+)+)%?[)"'”.,;:!?…]*|[→↵…–—]"""
_HARMLESS = re.compile(f"{_QUOTED}|{_WORD}")
# Words that GitHub links: hosts, `GH-12` and a repository's own ticket prefixes, commit ids.
_LINKED = re.compile(r"www\.|-\d|(?<![a-z0-9])[0-9a-f]{7,}(?![a-z0-9])", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d[.,:]?")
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
    if "`" not in token and _LINKED.search(token):
        return bool(_DATE.fullmatch(token))
    return bool(_HARMLESS.fullmatch(token))


def _longer_than_any_in(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in _BACKTICKS.findall(text))])


MARKDOWN = Markup(code, prose, lambda text: code(text, SENTENCE_LENGTH))
