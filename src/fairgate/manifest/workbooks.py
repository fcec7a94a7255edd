"""Excel workbooks. A sheet's cells become the text that a CSV file would hold."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fairgate.manifest.document import (
    MAX_MARKS,
    MAX_TOTAL_BYTES,
    Document,
    Mistake,
    has_column,
    listed,
    shown,
    suggest,
)
from fairgate.manifest.tables import read_table
from fairgate.model.errors import Source, UsageError

_BROKEN = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_MOST_TITLE_ROWS = 20
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*+(?<!/)>(?!</)')
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*+><f[^<>]*+>[^<]*+</f>(?:<v ?/>|<v></v>)?</c>'
)


class _Sheet:
    def __init__(self, sheet: Any, input_names: Collection[str]) -> None:
        self.name: str = sheet.name
        self._rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        self._merged = sheet.merged_cell_ranges or []
        filled = (index for index, row in enumerate(self._rows) if _width(row))
        widths = {at: _width(self._rows[at]) for at in islice(filled, _MOST_TITLE_ROWS + 1)}
        named = [at for at in widths if has_column(map(_text, self._rows[at]), input_names)]
        # A title may be one such name. With none, the widest row says which columns there are.
        headers = [at for at in named if widths[at] > 1] or named
        self._top = headers[0] if headers else max(widths, key=widths.__getitem__, default=0)
        self.header = list(map(_text, self._rows[self._top])) if widths else []
        self.has_input = bool(named)
        self.is_table = self.has_input and widths.get(self._top - 1, 0) < widths[self._top]
        """False where the name is only a row of another table, as in a key to the columns."""
        # A header cell that is merged downwards makes a header of several rows.
        self._first = 1 + max(
            [self._top, *(end[0] for start, end in self._merged if start[0] == self._top)]
        )
        for row in self._rows[self._top + 1 : self._first]:
            self.header = [_text(sub) or name for name, sub in zip(self.header, row, strict=True)]

    def records(self, path: str, used: Collection[str]) -> Iterator[tuple[int, list[str]]]:
        yield self._top + 1, self.header
        self._unmerge()
        for index in range(self._first, len(self._rows)):
            row, self._rows[index] = self._rows[index], []
            for name, cell in zip(self.header, row, strict=True):
                if isinstance(cell, CellError) and has_column([name], used):
                    message = f"{shown(name)} holds the error {shown(cell.value)}; mend its formula"
                    raise UsageError(message, Source(path, index + 1))
            if _width(row):
                yield index + 1, list(map(_text, row))

    def _unmerge(self) -> None:
        """A merged cell's value stands for each cell in it. Across a row, it is a heading."""
        for (top, left), (bottom, right) in self._merged:
            named = [at for at in range(left, min(right + 1, len(self.header))) if self.header[at]]
            if not (named and self._first <= top < len(self._rows)):
                continue
            value = self._rows[top][left]
            if len(named) > 1 and _width(self._rows[top]) == 1:
                value = ""
            self._rows[top][left] = ""
            for row in self._rows[top : bottom + 1]:
                for at in named:
                    row[at] = value


def read_workbook(
    path: str, data: bytes, chosen: str | None, input_names: Collection[str], used: Collection[str]
) -> tuple[list[Document], int]:
    """The chosen sheet, or else each visible one with the input's column, and their size.

    `used` names the columns that a case is made from.
    """
    try:
        size = _checked_size(path, data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [
            each.name
            for each in book.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
        ]
        if chosen is not None:
            if chosen not in book.sheet_names:
                hint = suggest(chosen, names) or f"; its sheets are {listed(names)}"
                raise Mistake(f"{shown(path)} has no sheet {shown(chosen)}{hint}")
            names = [chosen]
        sheets = [
            _Sheet(book.get_sheet_by_name(name, load_merged_cells=True), input_names)
            for name in names
        ]
    except _BROKEN as error:
        advice = "save it as an Excel workbook (.xlsx), with no password"
        raise UsageError(f"this is not a workbook ({error}); {advice}", Source(path)) from None
    sheets = [each for each in sheets if each.header]
    likely = [each for each in sheets if each.has_input] or sheets[:1]
    read = [each for each in likely if each.is_table] or likely
    documents = [_document(path, each, used, several=len(sheets) > 1) for each in read]
    # A workbook may have empty sheets that only repeat the header.
    documents = [each for each in documents if each.value] or documents[:1]
    if not documents:
        raise UsageError("this dataset has no cases", Source(path))
    documents[0].warnings = [
        f"{Source(path)}: the sheet {shown(each.name)} is unused, since its header has no "
        "column for the input"
        for each in sheets
        if each not in read and has_column(each.header, _folded(read[0].header))
    ]
    return documents, size


def _document(path: str, sheet: _Sheet, used: Collection[str], *, several: bool) -> Document:
    part = f"in the sheet {shown(sheet.name)}, " if several else ""
    try:
        return replace(read_table(path, sheet.records(path, used)), part=part)
    except UsageError as error:
        raise UsageError(part + error.message, error.source) from None


def _checked_size(path: str, data: bytes) -> int:
    """The reader makes room for every cell up to the last, and ends the process if it cannot."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    parts = [each for each in archive.infolist() if each.filename.endswith(".xml")]
    if (size := sum(each.file_size for each in parts)) > MAX_TOTAL_BYTES:
        raise Mistake(f"unpacked, {shown(path)} is over the limit of {MAX_TOTAL_BYTES // 10**6} MB")
    cells = 0
    for part in parts:
        xml, rows, columns = archive.read(part), 0, set[bytes]()
        for cell in _FILLED_CELL.finditer(xml):
            rows = max(rows, int(cell[2]))
            columns.add(cell[1])
        cells += rows * max(map(_column_number, columns), default=0)
        if cells > MAX_MARKS:
            raise Mistake(
                f"{shown(path)} is over the limit of {MAX_MARKS:,} cells; "
                "look for a stray cell far below or to the right of a table"
            )
        if formula := _UNCALCULATED.search(xml):
            raise Mistake(
                f"the formula in {formula[1].decode()} of {shown(path)} has no saved result; "
                "open the workbook in a spreadsheet program, and save it"
            )
    return size


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _folded(names: Sequence[str]) -> set[str]:
    return {name.strip().casefold() for name in names if name}


def _width(row: Sequence[Any]) -> int:
    return sum(not isinstance(cell, str) or bool(cell.strip()) for cell in row)


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n")
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        # A spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3, and small numbers in full.
        return format(Decimal(f"{cell:.15g}"), "f")
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell)
