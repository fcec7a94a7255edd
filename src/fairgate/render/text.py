"""Untrusted text, made safe for a terminal or a CI log."""

import re
from collections.abc import Callable
from dataclasses import dataclass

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
class Voice:
    """How one medium sets untrusted text inside a sentence of ours."""

    name: Callable[[str], str]
    prose: Callable[[str], str]


TEXT = Voice(lambda name: one_line(name, NAME_LENGTH), one_line)
