"""The run log: every trial reaches disk as it ends, and a large job's runs stay only there.

Its first line is the report without its suites, and each further line is one trial.
"""

import os
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from pydantic_core import to_json

from fairgate.engine.output import report_pieces
from fairgate.model.codec import Unreadable, decode, decode_report
from fairgate.model.errors import JobError, UsageError
from fairgate.model.report import Report
from fairgate.model.results import Trial
from fairgate.model.run import Run
from fairgate.model.stored_trial import encode_trial, on_disk

LOG = "journal.jsonl"
BYTES_KEPT_IN_MEMORY = 8 * 2**20
_SMALL_TRIAL_BYTES = 1500


@dataclass(slots=True)
class Saved:
    """A trial, and the case that it was of."""

    suite: str
    case: str
    fingerprint: str
    paired: bool
    """Whether it is one of the control's pairs, which its index then numbers."""
    trial: Trial


class TrialFile:
    """An open file of encoded trials. It stays readable after its path is given to another."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        self._run_at = lru_cache(16)(partial(_read_run, descriptor))

    def release(self, trial: Trial, offset: int, size: int) -> Trial:
        """The trial that is stored at `offset`, without its large fields in memory."""
        if offset + size < BYTES_KEPT_IN_MEMORY or size < _SMALL_TRIAL_BYTES:
            return trial
        return self.on_disk(trial, offset, size)

    def on_disk(self, trial: Trial, offset: int, size: int) -> Trial:
        return on_disk(trial, partial(self._load, offset, size))

    def _load(self, offset: int, size: int) -> Run:
        return self._run_at(offset, size)


def _read_run(descriptor: int, offset: int, size: int) -> Run:
    return decode(Trial, os.pread(descriptor, size, offset)).run


class RunLog:
    """It is a draft until `publish`, so that the log that it is copied from is never lost."""

    def __init__(self, folder: Path, header: Report, owner: tuple[int, int] | None) -> None:
        self._path = folder / LOG
        self._draft = folder / f".{LOG}.draft"
        self._size = 0
        self._places: dict[int, tuple[Trial, int, int]] = {}
        try:
            self._draft.unlink(missing_ok=True)
            self._file = TrialFile(os.open(self._draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666))
            if owner:
                os.fchown(self._file.descriptor, *owner)
        except OSError as error:
            raise JobError(f"{self._path} cannot be written: {error.strerror}") from None
        self._append(b"".join(report_pieces(header)))

    def publish(self) -> None:
        self._draft.replace(self._path)

    def add(self, saved: Saved) -> Trial:
        """Gives the trial to keep in its place."""
        start = b'{"suite":%b,"case":%b,"fingerprint":%b,"paired":%b,"trial":' % (
            to_json(saved.suite),
            to_json(saved.case),
            to_json(saved.fingerprint),
            b"true" if saved.paired else b"false",
        )
        encoded, offset = encode_trial(saved.trial), self._size + len(start)
        if not self._append(b"".join((start, encoded, b"}\n"))):
            return saved.trial
        trial = self._file.release(saved.trial, offset, len(encoded))
        self._places[id(trial)] = (trial, offset, len(encoded))
        return trial

    def encoded(self, trial: Trial) -> bytes:
        if place := self._places.get(id(trial)):
            return os.pread(self._file.descriptor, place[2], place[1])
        return encode_trial(trial)

    def _append(self, line: bytes) -> bool:
        """A full disk must not stop the run, whose report may yet be posted."""
        with suppress(OSError):
            if os.pwrite(self._file.descriptor, line, self._size) == len(line):
                self._size += len(line)
                return True
            os.ftruncate(self._file.descriptor, self._size)
        return False


def read_log(path: Path) -> tuple[Report, Iterator[Saved]]:
    """Of two lines for one trial, the later counts. Raises `UsageError`, also while iterating."""

    def corrupt(number: int, error: Exception) -> UsageError:
        return UsageError(f"line {number} of the run log {path} {error}")

    def lines() -> Iterator[Saved]:
        with file:
            offset = file.tell()
            for number, line in enumerate(file, 2):
                if not line.endswith(b"\n"):  # A kill cut it short.
                    return
                try:
                    saved = decode(Saved, line)
                except Unreadable as error:
                    raise corrupt(number, error) from None
                start = line.find(b',"trial":{') + len(b',"trial":')
                saved.trial = trials.release(saved.trial, offset + start, len(line) - start - 2)
                offset += len(line)
                yield saved

    try:
        file = path.open("rb")
        header = decode_report(file.readline())
    except OSError as error:
        raise UsageError(f"the run log {path} cannot be read: {error.strerror}") from None
    except Unreadable as error:
        raise corrupt(1, error) from None
    trials = TrialFile(os.dup(file.fileno()))
    return header, lines()


def trials_in(report: Report) -> Iterator[Saved]:
    for suite, case in report.cases():
        saved = partial(Saved, suite.name, case.id, case.fingerprint)
        for index, trial in enumerate(case.trials):
            # The first reports numbered trials only by their place.
            yield saved(False, trial if trial.index == index else replace(trial, index=index))
        for pair in case.pairs:
            yield from (saved(True, pair.base), saved(True, pair.head))
