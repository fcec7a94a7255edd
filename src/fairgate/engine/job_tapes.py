"""Where a job keeps its tapes, and which of an earlier job's it replays."""

import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from fairgate.engine.output import REPORT, write_file
from fairgate.gate import to_record
from fairgate.model.errors import JobError
from fairgate.model.record import ReadTape, Record, RecordedTape
from fairgate.model.report import Report
from fairgate.model.results import Trial
from fairgate.runner.work import OfferedTape, TrackedCase

REFRESHED_AFTER = timedelta(days=7)
_ID = re.compile(r"[0-9a-f]{16,128}")


class Tapes:
    """Tapes by id: in a folder, or in memory without one."""

    def __init__(self, folder: Path | None = None, owner: tuple[int, int] | None = None) -> None:
        self.others: list[ReadTape] = []
        """Read when a tape is not here."""
        self._folder = folder
        self._owner = owner
        self._memory: dict[str, bytes] = {}

    @staticmethod
    def beside(report: Path, owner: tuple[int, int] | None = None) -> "Tapes":
        """Those of a report, or of the report in a folder."""
        report = report / REPORT if report.is_dir() else report
        name = "tapes" if report.name == REPORT else f"{report.stem}.tapes"
        return Tapes(report.with_name(name), owner)

    def add(self, id: str, content: bytes) -> None:
        if self._folder and _ID.fullmatch(id) and not self._folder.is_symlink():
            with suppress(JobError):  # A full disk must not stop the run.
                return write_file(self._folder / id, [content], self._owner)
        self._memory[id] = content
        return None

    def read(self, id: str) -> bytes | None:
        found = (read(id) for read in self.others)
        return self.read_own(id) or next(filter(None, found), None)

    def read_own(self, id: str) -> bytes | None:
        """A file that is not what its name says is passed over."""
        if self._folder and _ID.fullmatch(id) and (file := self._folder / id).is_file():
            with suppress(OSError):
                if hashlib.sha256(content := file.read_bytes()).hexdigest().startswith(id):
                    return content
        return self._memory.get(id)

    def replayed_in(self, trial: Trial) -> OfferedTape | None:
        """The tape that a trial left, if it began by replaying one."""
        if not (trial.tape and trial.run.replay):
            return None
        outcome = trial.run.replay.recorded_outcome
        return OfferedTape(trial.tape, outcome, partial(self.read, trial.tape))

    def keep_only(self, ids: Collection[str]) -> None:
        """Leave the folder with just these, copying in those that are another job's."""
        folder = self._folder
        assert folder
        is_ours = folder.is_dir() and not folder.is_symlink()
        present = {file.name for file in folder.iterdir()} if is_ours else set()
        for id in present.difference(ids):
            if _ID.fullmatch(id):
                (folder / id).unlink()
        for id in ids:
            is_here = id in present and self.read_own(id)
            if not is_here and (content := self.read(id)):
                self.add(id, content)


def to_replay(
    cases: Sequence[TrackedCase], record: Record, recording_at: datetime | None
) -> Iterator[tuple[TrackedCase, RecordedTape]]:
    """Any tape is safe to offer, since only an equal request gets a recorded reply."""
    taped = [(suite.name, case) for suite in record.suites for case in suite.cases if case.tape]
    exact = {(suite, case.id, case.fingerprint): case for suite, case in taped}
    moved = {case.fingerprint: case for _, case in taped}
    edited = {(suite, case.id): case for suite, case in taped}
    for case in cases if taped else ():
        suite, id, fingerprint = case.suite.name, case.result.id, case.result.fingerprint
        recorded = (
            exact.get((suite, id, fingerprint)) or moved.get(fingerprint) or edited.get((suite, id))
        )
        if not (recorded and (tape := recorded.tape)) or case.suite.rules.details == "none":
            continue
        # Under `strict`, one bad draw would otherwise block every pull request.
        would_stick = case.suite.rules.policy == "strict" and tape.outcome == "fail"
        is_old = recording_at and recording_at - tape.recorded_at >= REFRESHED_AFTER
        if not (would_stick or is_old):
            yield case, tape


def tapes_named(report: Report) -> set[str]:
    return {trial.tape for _, case in report.cases() for trial in case.trials if trial.tape}


def as_record(report: Report) -> Record:
    """What a baseline would keep of a report, which need not be of a commit."""
    report = replace(report, commit=report.commit or "earlier")
    return to_record(report, report.started_at, ancestor=None, previous=None)
