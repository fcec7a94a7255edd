"""The file of accepted changes: reading it, and adding to it."""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BeforeValidator, Field, model_validator

from fairgate.manifest.document import Document, Problems, listed
from fairgate.manifest.reading import ACCEPTED, decode
from fairgate.manifest.validation import describe, validate
from fairgate.manifest.yaml_format import read_yaml
from fairgate.model.errors import JobError
from fairgate.model.evals import Accepted
from fairgate.model.settings import Settings, Share, Text

_HEADING = "# These failures still run and show, but do not block until after their last day.\n"
_REQUIREMENTS = ("max_score_drop", "max_token_increase", "max_cost_increase")
_PLAIN = re.compile(r"(?!(true|false|null)$)[A-Za-z][\w./-]*( [\w./-]+)*")


def _day(value: Any) -> date:
    try:
        return date.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError("should be a date, written as year-month-day: 2027-01-31") from None


class _Entry(Settings):
    suite: Text
    case: Text | None = None
    assertion: Text | None = None
    pass_rate: Share | None = None
    reason: Text = Field(min_length=1)
    until: Annotated[date, BeforeValidator(_day)]

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if self.pass_rate is not None:
            is_whole = self.case is None and self.assertion is None
        elif self.case is not None:
            is_whole = self.assertion is not None
        else:
            is_whole = self.assertion in _REQUIREMENTS
        if not is_whole:
            raise ValueError(
                "needs either a `case` and an `assertion`, or a `pass_rate`, "
                f"or one of {listed(_REQUIREMENTS)} as its `assertion`"
            )
        return self


def read_accepted(document: Document, problems: Problems) -> list[Accepted]:
    written = [] if document.value is None else document.value
    if not isinstance(written, list):
        found = describe(written)
        raise document.error(f"this should be a list, with `- ` before each entry, but is {found}")
    entries = []
    for index, each in enumerate(written):
        with problems.at(document, index):
            entry = validate(_Entry, each, "an entry")
            entries.append(Accepted(**dict(entry), source=document.source((index,))))
    return entries


def add_accepted(folder: Path, entries: Iterable[Accepted]) -> list[Accepted]:
    """Add to the file in a manifest's folder, and give the entries that it did not yet hold.

    Raises `UsageError` for a mistake in the file or in an entry, and then writes nothing.
    """
    file = folder / ACCEPTED
    try:
        saved = file.read_bytes() if file.exists() else _HEADING.encode()
        text = decode(ACCEPTED, saved)
        held = _entries(text)
        if new := [each for each in dict.fromkeys(entries) if each not in held]:
            text = _with_items(text, [_pairs(each) for each in new])
            _entries(text)
            file.write_text(
                text,
                "utf-8-sig" if saved.startswith(codecs.BOM_UTF8) else "utf-8",
                newline="\r\n" if b"\r\n" in saved else "\n",
            )
    except OSError as error:
        raise JobError(f"{file} could not be updated: {error.strerror}") from None
    return new


def _entries(text: str) -> set[Accepted]:
    problems = Problems()
    entries = read_accepted(read_yaml(ACCEPTED, text), problems)
    problems.raise_any()
    return {replace(each, source=None) for each in entries}


def _pairs(entry: Accepted) -> list[str]:
    values = {key: getattr(entry, key) for key in _Entry.model_fields}
    return [f"{key}: {_scalar(value)}" for key, value in values.items() if value is not None]


def _scalar(value: object) -> str:
    if not isinstance(value, str) or _PLAIN.fullmatch(value):
        return str(value)
    text = value.encode(errors="replace").decode()  # YAML has no half of a surrogate pair.
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**30).rstrip("\n")


def _with_items(text: str, items: Sequence[Sequence[str]]) -> str:
    """The text with more items at the end of its list, in the list's own style."""
    roots = list(yaml.compose_all(text, yaml.CSafeLoader))
    root: yaml.Node | None = next(
        (each for each in roots if isinstance(each, yaml.SequenceNode)), None
    )
    if isinstance(root, yaml.SequenceNode) and root.flow_style:
        added = ", ".join(f"{{{', '.join(pairs)}}}" for pairs in items)
        if root.value:
            end = root.value[-1].end_mark.index
            return f"{text[:end]}, {added}{text[end:]}"
    root = root or next(iter(roots), None)
    if root is None:
        before, after, indent = text, "", ""
    elif isinstance(root, yaml.SequenceNode) and root.value:
        before, after = text[: root.end_mark.index], text[root.end_mark.index :]
        indent = " " * root.start_mark.column
    else:  # The items take the place of `[]` or `null`.
        before, after, indent = text[: root.start_mark.index], text[root.end_mark.index :], ""
    if before and not before.endswith("\n"):
        before += "\n"
    added = "".join(f"{indent}- " + f"\n{indent}  ".join(pairs) + "\n" for pairs in items)
    return before + added + after
