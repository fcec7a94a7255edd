"""Tables, as spreadsheets save them: CSV, and the rows that any sheet has under its header."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from fairgate.manifest.document import (
    MAX_CASES,
    MAX_FILE_BYTES,
    TOO_MANY,
    Document,
    Mistake,
    has_column,
    shown,
)
from fairgate.manifest.json_format import parse_json
from fairgate.model.errors import Source, UsageError

_SEPARATORS = ",;\t|"
_LOOK_AHEAD = 100_000
_MOST_TITLE_LINES = 20
_EXCEL_SEPARATOR = re.compile(rf"sep=([{_SEPARATORS}])[^\n]*")
_FILLED_CELL = re.compile(rf"[^{_SEPARATORS}\s][^{_SEPARATORS}]*")
_QUOTED = re.compile(r'"[^"]*"')
_MAY_BE_JSON = re.compile(r"\s*(?:[\[{]|(?:-?[0-9][-+.0-9eE]*|true|false|null)\s*$)")


def read_csv(path: str, text: str, input_names: Collection[str] = ("input",)) -> Document:
    """The header is told from a title by having one of `input_names`."""
    return read_table(path, _records(path, text, input_names))


def read_table(path: str, records: Iterator[tuple[int, list[str]]]) -> Document:
    """The header, and then the rows that are not blank, each after its line's number."""
    header_line, header = next(records, (1, []))
    columns = [name.strip() for name in header]
    for name, count in Counter(columns).items():
        if name and count > 1:
            raise UsageError(f"two columns are named {shown(name)}", Source(path, header_line))
    rows, lines = [], []
    for line, cells in records:
        row = {name: cell for name, cell in zip(columns, cells, strict=False) if cell}
        if fault := _fault(cells, header, header_line):
            raise UsageError(fault, Source(path, line))
        if "" in row:
            # pandas writes its row numbers in a first column with no name.
            if any(cell and not name for name, cell in zip(columns[1:], cells[1:], strict=False)):
                message = f"a cell's column has no name in the header on line {header_line}"
                advice = "name every column, in one row"
                raise UsageError(f"{message}; {advice}", Source(path, line))
            del row[""]
        rows.append(row)
        lines.append(line)
        if len(rows) > MAX_CASES:
            raise UsageError(TOO_MANY, Source(path, line))
    return Document(path, rows, lambda trail: () if trail else lines, columns)


def read_cell(text: str) -> Any:
    """A cell that may hold data: what it says in JSON, unless that is a string or nothing."""
    if not _MAY_BE_JSON.match(text):
        return text
    try:
        return parse_json(text)
    except json.JSONDecodeError:
        return text
    except Mistake:
        if text.lstrip().startswith(("[", "{")):
            raise
        return text  # A number too large to hold is more likely a hash, such as 12e4567.


def _fault(cells: list[str], header: list[str], header_line: int) -> str | None:
    if cells == header:
        return "this row repeats the header; remove it"
    if len(cells) > len(header) and any(cells[len(header) :]):
        advice = "put a cell that holds the separator in quotes, and remove any title"
    elif len(cells) == 1 < len(header):
        advice = "remove it if it is a note, and put a cell that spans lines in quotes"
    else:
        return None
    counts = f"{len(cells)} where the header on line {header_line} has {len(header)}"
    return f"this row has the wrong number of cells, {counts}; {advice}"


def _records(path: str, text: str, input_names: Collection[str]) -> Iterator[tuple[int, list[str]]]:
    """The rows from the header on that are not blank, each with the line that it starts on."""
    if declared := _EXCEL_SEPARATOR.match(text):
        text = text[declared.end() :]
    start = _header_start(text[:_LOOK_AHEAD], input_names)
    header = _outline(text[start : start + _LOOK_AHEAD]).lstrip().partition("\n")[0]
    separator = declared[1] if declared else max(_SEPARATORS, key=header.count)
    spaced = 0 < header.count(separator) == header.count(f"{separator} ")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    reader = csv.reader(
        io.StringIO(text[start:]), delimiter=separator, skipinitialspace=spaced, strict=True
    )
    line = first = text.count("\n", 0, start) + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        advice = 'close each quoted cell, and write a quote inside one as ""'
        raise UsageError(f"this is not valid CSV: {error}; {advice}", Source(path, line)) from None


def _header_start(text: str, input_names: Collection[str]) -> int:
    """The first line that names the input is the header, if all above it have fewer cells."""
    start = widest = 0
    for line in text.split("\n", _MOST_TITLE_LINES + 1)[: _MOST_TITLE_LINES + 1]:
        if line.count('"') % 2:
            break
        width = len(_FILLED_CELL.findall(_outline(line)))
        if has_column((cell.strip(' "') for cell in _FILLED_CELL.findall(line)), input_names):
            return start if width > widest else 0
        start, widest = start + len(line) + 1, max(widest, width)
    return 0


def _outline(text: str) -> str:
    """Text in which every separator and line break counts as one."""
    return _QUOTED.sub("x", text)
