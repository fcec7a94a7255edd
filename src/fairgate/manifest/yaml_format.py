"""YAML, built straight from libyaml's events.

PyYAML's own loaders are several times slower, recurse in C without a limit, keep the last of two
equal keys, and read `no` as false and `007` as 7.
"""

import re
from collections.abc import Sequence
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from fairgate.manifest.document import (
    MAX_CASES,
    MAX_DEPTH,
    MAX_PROBLEMS,
    TOO_DEEP,
    TOO_MANY,
    Document,
    Trail,
    read_fraction,
    read_integer,
    shown,
    too_deep,
)
from fairgate.model.errors import Source, UsageError

MAX_ALIASED_BYTES = 100_000_000
BYTES_PER_VALUE = 32

_DEPTH_OF_ROWS = 3
_WORDS = {"true": True, "false": False, "null": None, "": None}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "seq", "map")}
_TIGHT_COMMENT = re.compile(r" #[^\s#]")
_NO_BREAK_SPACE = re.compile(r"[ -]*\xa0|[^:]*:\xa0")
_QUOTE = "if this is text, put it in quotes"
_HINTS = {
    "mapping values are not allowed": "check the indentation, and quote text that holds `: `",
    "cannot start any token": "quote text that starts with `@`, `%` or a backtick",
    "unknown escape character": "write text with backslashes in single quotes",
    "invalid Unicode character escape": "write the character itself",
    "did not find expected": "check the indentation, the brackets and the quotes",
    "could not find expected ':'": "a key needs a colon and a space after it",
    "unexpected end of stream": "a quote is not closed",
}


def read_yaml(path: str, text: str) -> Document:
    try:
        return _Builder(path, text).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        message = f"YAML does not allow the character U+{error.character:04X}; remove or escape it"
        raise UsageError(message, Source(path, line)) from None
    except UnicodeDecodeError:  # libyaml lets a tag's `%` escapes spell bytes that are no text.
        tag = re.search(r"(?:!|%TAG ).*%", text)
        line = text.count("\n", 0, tag.start() if tag else 0) + 1
        raise UsageError(f"this YAML tag is not supported; {_QUOTE}", Source(path, line)) from None


def _syntax_error(path: str, text: str, error: yaml.MarkedYAMLError) -> UsageError:
    lines = text.rstrip().split("\n")
    found = error.problem_mark.line if error.problem_mark else 0
    began = error.context_mark.line if error.context_mark else found
    # What is left open shows only further on, but is mended where it began.
    left_open = found >= len(lines) or "simple key" in str(error.context)
    line = min(began if left_open else found, len(lines) - 1)
    if "nesting depth" in str(error.problem):
        return UsageError(TOO_DEEP, Source(path, line + 1))
    message = f"this is not valid YAML: {error.problem}"
    if began != line:
        message += f" ({error.context} from line {began + 1})"
    if re.match(r" *\t", lines[line]):
        message += "; indent with spaces, not tabs"
    elif re.match(r"<{7} |={7}$|>{7} ", lines[line]):
        message += "; a merge conflict is not resolved"
    elif any(_NO_BREAK_SPACE.match(each) for each in lines[max(line - 1, 0) : line + 1]):
        message += "; this line or the one before has a no-break space (U+00A0) for a space"
    elif hint := next((hint for sign, hint in _HINTS.items() if sign in message), None):
        message += f"; {hint}"
    return UsageError(message, Source(path, line + 1))


def _typed(spelling: str) -> Any:
    """What an unquoted scalar means: what it would in JSON, or else itself."""
    if spelling in _WORDS:
        return _WORDS[spelling]
    if spelling[0] <= "9" and (number := _NUMBER.fullmatch(spelling)):
        try:
            return read_fraction(spelling) if number.lastindex else read_integer(spelling)
        except OverflowError:
            pass  # More likely a hash, such as 12e4567.
    return spelling


class _Builder:
    def __init__(self, path: str, text: str) -> None:
        self._path = path
        self._next: Any = yaml.CSafeLoader(text).get_event
        self._lines: dict[int, list[int]] = {}
        self._keys: dict[str, str] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        """Of all that has been read, with aliases written out."""
        self._aliased = 0
        self._warnings: list[str] = []
        self._text_lines = text.split("\n") if _TIGHT_COMMENT.search(text) else None

    def document(self) -> Document:
        root = None
        self._next()
        while isinstance(self._next(), yaml.DocumentStartEvent):
            event = self._next()
            value = self._value(event, 1)
            if value is not None and root is not None:
                raise self._error("a second YAML document starts here; remove the `---`", event)
            root = root if value is None else value
            self._next()
        if self._aliased and too_deep(root):
            raise UsageError(f"through aliases, {TOO_DEEP}", Source(self._path))
        known = self._lines

        def lines(trail: Trail) -> Sequence[int]:
            holder: Any = root
            for step in trail:
                holder = holder[step]
            return known[id(holder)]

        return Document(self._path, root, lines, (), self._warnings, self._aliased)

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event)
        if event.tag and event.tag not in _TAGS:
            tag = event.tag.replace("tag:yaml.org,2002:", "!!")
            raise self._error(f"the YAML tag {shown(tag)} is not supported; {_QUOTE}", event)
        before = self._size
        self._size += BYTES_PER_VALUE
        if kind is ScalarEvent:
            value = event.value
            self._size += len(value)
            if not event.style and not event.tag:
                value = _typed(value)
                if self._text_lines and isinstance(value, str | None):
                    self._notice_cut(event, self._text_lines)
        elif depth > MAX_DEPTH:
            raise self._error(TOO_DEEP, event)
        else:
            value = self._mapping(depth + 1) if kind is MappingStartEvent else self._list(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _list(self, depth: int) -> list[Any]:
        items: list[Any] = []
        lines = self._lines[id(items)] = []
        while type(event := self._next()) is not SequenceEndEvent:
            lines.append(event.start_mark.line + 1)
            items.append(self._value(event, depth))
            if len(items) > MAX_CASES and depth <= _DEPTH_OF_ROWS:
                raise self._error(TOO_MANY, event)
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        lines = self._lines[id(members)] = []
        merged = None
        while (kind := type(event := self._next())) is not MappingEndEvent:
            if kind is not ScalarEvent:
                raise self._error(f"a key should be plain text; {_QUOTE}", event)
            if event.anchor or event.tag:
                self._value(event, depth)
            key = self._keys.setdefault(event.value, event.value)
            self._size += len(key)
            if key in members:
                first = lines[list(members).index(key)]
                raise self._error(f"the key {shown(key)} is repeated from line {first}", event)
            if key == "<<" and not event.style:
                if merged:
                    raise self._error("`<<` is repeated; write `<<: [*one, *other]`", event)
                merged = event, self._value(self._next(), depth)
            else:
                lines.append(event.start_mark.line + 1)
                members[key] = self._value(self._next(), depth)
        if merged:
            self._merge(members, *merged)
        return members

    def _merge(self, members: dict[str, Any], event: Any, merged: Any) -> None:
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise self._error("`<<` takes a mapping, or a list of mappings", event)
            for (key, value), line in zip(other.items(), self._lines[id(other)], strict=True):
                if key not in members:
                    members[key] = value
                    self._lines[id(members)].append(line)

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            alias = shown(f"*{event.anchor}")
            raise self._error(f"{alias} names no anchor that ends before it; {_QUOTE}", event)
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_BYTES:
            limit = f"{MAX_ALIASED_BYTES // 10**6} MB"
            raise self._error(f"aliases repeat more than {limit}, which is the limit", event)
        return value

    def _notice_cut(self, event: Any, text_lines: list[str]) -> None:
        """In `input: Where is order #12?`, YAML takes the number for a comment."""
        end = event.end_mark
        line = text_lines[end.line] if end.line < len(text_lines) else ""
        if len(self._warnings) < MAX_PROBLEMS and _TIGHT_COMMENT.match(line, end.column):
            self._warnings.append(
                f"{Source(self._path, end.line + 1)}: ` #` starts a comment, so the text ends "
                "there; put the text in quotes to keep the rest, or a space after the `#`"
            )

    def _error(self, message: str, event: Any) -> UsageError:
        return UsageError(message, Source(self._path, event.start_mark.line + 1))
