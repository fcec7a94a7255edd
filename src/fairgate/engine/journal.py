"""Each trial reaches disk as it ends, so that `--resume` can follow even a SIGKILL."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairgate.engine.files import REPORT, read_report, write_file
from fairgate.engine.trials import Observer
from fairgate.model.codec import Unreadable, decode, decode_report, encode
from fairgate.model.errors import UsageError
from fairgate.model.report import Report
from fairgate.model.results import Trial
from fairgate.runner import Entry

JOURNAL = "journal.jsonl"


@dataclass(slots=True)
class Line:
    suite: str
    case: str
    fingerprint: str
    index: int
    trial: Trial


class Journal(Observer):
    """Its first line is the report without its suites. It is removed once the report is whole."""

    def __init__(
        self, folder: Path, header: Report, entries: Sequence[Entry], owner: tuple[int, int] | None
    ) -> None:
        self._path = folder / JOURNAL
        kept = [
            _line(entry, index, trial)
            for entry in entries
            for index, trial in enumerate(entry.result.trials)
            if trial.outcome != "ungraded"
        ]
        write_file(self._path, b"".join([encode(header), b"\n", *kept]), owner)
        self._file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)

    def finished(self, entry: Entry, index: int, trial: Trial) -> None:
        if trial.outcome != "ungraded":
            try:
                os.write(self._file, _line(entry, index, trial))
            except OSError:  # A full disk must not stop the run, whose report may yet be posted.
                return

    def close(self) -> None:
        os.close(self._file)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def _line(entry: Entry, index: int, trial: Trial) -> bytes:
    result = entry.result
    return encode(Line(entry.suite.name, result.id, result.fingerprint, index, trial)) + b"\n"


def read_earlier(path: Path) -> tuple[Report, Iterator[Line]]:
    """A finished run's report, or else the journal that an unfinished one left in its place."""
    report = path / REPORT if path.is_dir() else path
    journal = report.with_name(JOURNAL)
    if report.name not in (REPORT, JOURNAL) or not journal.is_file():
        finished = read_report(report)
        return finished, lines_of(finished)
    # The last line has no newline if the kill cut it short.
    header, *lines = journal.read_bytes().split(b"\n")[:-1] or [b""]
    try:
        return decode_report(header), iter([decode(Line, line) for line in lines])
    except Unreadable as error:
        raise UsageError(f"the journal {journal} {error}") from None


def lines_of(report: Report) -> Iterator[Line]:
    for suite, case in report.cases():
        for index, trial in enumerate(case.trials):
            yield Line(suite.name, case.id, case.fingerprint, index, trial)


def restore(entries: Sequence[Entry], lines: Iterator[Line]) -> None:
    found = {(each.suite.name, each.result.id, each.result.fingerprint): each for each in entries}
    for line in lines:
        if entry := found.get((line.suite, line.case, line.fingerprint)):
            entry.put(line.index, line.trial)
