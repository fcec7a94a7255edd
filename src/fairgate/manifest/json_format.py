"""JSON and JSON Lines, refusing what Python's reader would let through and lose."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from fairgate.manifest.document import (
    MAX_CASES,
    MAX_DEPTH,
    TOO_DEEP,
    TOO_MANY,
    Document,
    Mistake,
    Trail,
    read_fraction,
    read_integer,
    shown,
    too_deep,
)
from fairgate.model.errors import Source, UsageError

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_NEXT_MAPPING = re.compile(r"\}[ \t]*+(\n\s*+)\{")
_BETWEEN = re.compile(r"[\s,:]*")


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Mistake(f"the key {shown(key)} is repeated")
    return members


def _constant(name: str) -> None:
    raise Mistake(f"`{name}` is not a JSON value; write null, or put it in quotes")


_decoder = json.JSONDecoder(
    object_pairs_hook=_mapping,
    parse_float=read_fraction,
    parse_int=read_integer,
    parse_constant=_constant,
)
_skip = json.JSONDecoder(parse_int=str).raw_decode


def _decode(text: str) -> Any:
    """Looking for spaces around a short value takes as long as reading it."""
    if text[:1] in "[{" and text[-1:] in "]}":
        value, end = _decoder.raw_decode(text)
        if end == len(text):
            return value
    return _decoder.decode(text)


def parse_json(text: str) -> Any:
    """Raises `JSONDecodeError` for what is not JSON, and `Mistake` for JSON that is refused."""
    try:
        value = _decode(text)
        if len(text) > MAX_DEPTH < text.count("[") + text.count("{") and too_deep(value):
            raise Mistake(TOO_DEEP)
        if "\\u" in text and _SURROGATE_ESCAPE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
    except RecursionError:
        raise Mistake(TOO_DEEP) from None
    except OverflowError as error:
        raise Mistake(f"the number {shown(str(error))} is too large; put it in quotes") from None
    except UnicodeEncodeError:
        raise Mistake("a `\\u` escape holds only half of a character") from None
    return value


def read_json_dataset(path: str, text: str) -> Document:
    """One value, one on each line, or several that each span lines, as `jq` prints them.

    Tools name all three either way, so the name decides only what is said of broken JSON.
    """
    start = _after_gap(text, 0)
    first = text[start : text.find("\n", start) + 1 or None].strip()
    if not path.lower().endswith(".json") and first != "{" and not first.startswith("["):
        return read_json_lines(path, text)
    if first.startswith("{") and _is_followed(text, start):
        return read_json_lines(path, text) if first.endswith("}") else _read_values(path, text)
    return read_json(path, text)


def _is_followed(text: str, start: int) -> bool:
    """Whether another mapping starts on a later line than the end of the first."""
    if not _NEXT_MAPPING.search(text):
        return False
    try:
        return bool(_NEXT_MAPPING.match(text, _skip(text, start)[1] - 1))
    except (ValueError, RecursionError):
        return False


def _read_values(path: str, text: str) -> Document:
    """No text in JSON holds a line break, and no valid JSON has `}` and then `{`."""
    return read_json(path, "[" + _NEXT_MAPPING.sub(r"},\1{", text) + "]")


def read_json(path: str, text: str) -> Document:
    try:
        value = parse_json(text) if text.strip() else None
    except json.JSONDecodeError as error:
        hint = "put the cases in one list, or each on a line of its own"
        raise UsageError(_not_json(error, hint), Source(path, error.lineno)) from None
    except Mistake as mistake:
        line = text.count("\n", 0, _refused_at(text)) + 1
        raise UsageError(mistake.message, Source(path, line)) from None

    @cache
    def starts(trail: Trail) -> dict[str | int, int]:
        start = starts(trail[:-1])[trail[-1]] if trail else _after_gap(text, 0)
        return {step: begin for step, begin, _ in _members(text, start)}

    @cache
    def lines(trail: Trail) -> Sequence[int]:
        found, line, counted = [], 1, 0
        for start in starts(trail).values():
            line += text.count("\n", counted, start)
            counted = start
            found.append(line)
        return found

    return Document(path, value, lines)


def read_json_lines(path: str, text: str) -> Document:
    texts = text.split("\n")
    lines = [line for line, each in enumerate(texts, 1) if each and not each.isspace()]
    if len(lines) > MAX_CASES:
        raise UsageError(TOO_MANY, Source(path, lines[MAX_CASES]))
    rows = []
    for line in lines:
        written, texts[line - 1] = texts[line - 1], ""
        try:
            rows.append(parse_json(written))
        except json.JSONDecodeError as error:
            message = _not_json(error, "each line holds one case, with no comma after it")
            raise UsageError(message, Source(path, line)) from None
        except Mistake as mistake:
            raise UsageError(mistake.message, Source(path, line)) from None
    return Document(path, rows, lambda trail: () if trail else lines)


def _not_json(error: json.JSONDecodeError, for_extra_data: str) -> str:
    reason = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
    message = f"this is not valid JSON: {reason} at column {error.colno}"
    rest = error.doc[error.pos : error.pos + 2]
    if rest.startswith(("//", "/*", "#")):
        return f"{message}; JSON has no comments"
    if error.msg == "Extra data":
        return f"{message}; {for_extra_data}"
    if rest.startswith(("'", "“")):
        return f'{message}; JSON puts text in straight double quotes (")'
    # From Python 3.13, the reason says this itself.
    if rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(","):
        return f"{message}; remove the comma before the closing bracket"
    return message


def _after_gap(text: str, position: int) -> int:
    return match.end() if (match := _BETWEEN.match(text, position)) else position


def _members(text: str, start: int) -> Iterator[tuple[str | int, int, int]]:
    """The key or index, start and end of each value in the list or mapping at `start`."""
    position, index = _after_gap(text, start + 1), 0
    while text[position] not in "]}":
        step: str | int = index
        if text[start] == "{":
            step, position = _skip(text, position)
            position = _after_gap(text, position)
        end = _skip(text, position)[1]
        yield step, position, end
        position, index = _after_gap(text, end), index + 1


def _refused_at(text: str) -> int:
    """Python's reader tells its hooks no position, so narrow down to the value at fault."""
    start = _after_gap(text, 0)
    try:
        for _ in range(8):
            if text[start] not in "[{":
                break
            start = next(at for _, at, end in _members(text, start) if _is_refused(text[at:end]))
    except (StopIteration, RecursionError, IndexError, ValueError):
        pass  # No member is at fault, or the text is also broken further on.
    return start


def _is_refused(text: str) -> bool:
    try:
        parse_json(text)
    except Mistake:
        return True
    return False
