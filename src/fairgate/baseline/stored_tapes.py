"""Tapes on their way into or out of a notes ref. They are checked, and held on disk."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from tempfile import TemporaryFile
from weakref import finalize

from fairgate.model.record import Record

LARGEST_TAPE = 32 * 2**20
_SHORTEST_ID = 16


def tape_ids(record: Record) -> set[str]:
    return {case.tape.id for suite in record.suites for case in suite.cases if case.tape}


class CheckedTapes(Mapping[str, bytes]):
    """Sound tapes by their ids. Each is read from a temporary file when it is asked for."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}
        finalize(self, self._file.close)

    def add(self, tape_id: str, tape: bytes | None) -> None:
        """Leaves it out unless its id is its digest, and it is within the limit."""
        if tape is None or len(tape) > LARGEST_TAPE or len(tape_id) < _SHORTEST_ID:
            return
        if hashlib.sha256(tape).hexdigest().startswith(tape_id):
            self._places[tape_id] = len(tape), self._file.tell()
            self._file.write(tape)
            self._file.flush()

    def __getitem__(self, tape_id: str) -> bytes:
        return os.pread(self._file.fileno(), *self._places[tape_id])

    def __contains__(self, tape_id: object) -> bool:
        return tape_id in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
