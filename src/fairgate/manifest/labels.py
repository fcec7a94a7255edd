"""Runs that someone has labelled as passing or failing, to check a judge against."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairgate.evals.case import Case
from fairgate.manifest.columns import Columns
from fairgate.manifest.datasets import rows_of
from fairgate.manifest.document import Document, Mistake, Problems, listed, shown
from fairgate.manifest.reading import LocalFiles, Reader
from fairgate.manifest.schema import CaseEntry
from fairgate.manifest.tables import read_cell
from fairgate.manifest.validation import describe, validate
from fairgate.model.errors import Source, UsageError
from fairgate.model.values import as_text

_FIELDS = {"input": "input"} | dict.fromkeys(("assert", "timeout", "session", "conversation"))
_PASSES = {
    **dict.fromkeys(("true", "yes", "y", "1", "1.0", "pass", "passed"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", "fail", "failed"), False),
}


@dataclass(frozen=True, slots=True)
class Label:
    case: Case
    record: dict[str, Any]
    """A run record: `output`, and `tool_calls` and `messages` where the row has them."""
    passes: bool


def read_labels(path: Path) -> list[Label]:
    """Reads any dataset format. Raises `UsageError`."""
    columns, problems = Columns(_FIELDS, ()), Problems()
    try:
        documents = Reader("", LocalFiles(Path())).dataset(
            path.as_posix(), columns.input_names, {*columns.used_names, "output"}
        )
    except Mistake as mistake:
        raise UsageError(mistake.message) from None
    labels: list[Label] = []
    for whole in documents:
        document, rows, trail = rows_of(whole, columns.input_names)
        for index, (row, line) in enumerate(zip(rows, document.lines(trail), strict=True)):
            with problems.at(document, *trail, index):
                labels.append(_label(row, columns, document, line, f"row-{len(labels) + 1}"))
    problems.raise_any()
    return labels


def _label(row: Any, columns: Columns, document: Document, line: int, default_id: str) -> Label:
    if not isinstance(row, dict):
        raise Mistake(f"a row is a mapping with `input`, `output` and `pass`, not {describe(row)}")
    # A table leaves out its empty cells, and an empty output is an answer like any other.
    names = {name.strip().casefold(): name for name in document.columns or row}
    for key in ("input", "output", "pass"):
        if key not in names:
            raise Mistake(f"this row has no `{key}`, only {listed(filter(None, names.values()))}")
    record = {"output": row.pop(names["output"], "")}
    said = as_text(row.pop(names["pass"], "")).strip()
    if (passes := _PASSES.get(said.lower())) is None:
        found = shown(said) if said else "empty"
        raise Mistake(f"`pass` should be true or false, yes or no, or 1 or 0, but is {found}")
    for key in ("tool_calls", "messages"):
        if key in names and (value := row.pop(names[key], None)) is not None:
            record[key] = read_cell(value) if isinstance(value, str) else value
            if not isinstance(record[key], list):
                raise Mistake(f"`{key}` should be a list in JSON, but is {describe(record[key])}")
    entry = validate(CaseEntry, columns.translate(row, document.columns), "a row")
    case = entry.case(default_id, (), Source(document.path, line))
    return Label(case, record, passes)
