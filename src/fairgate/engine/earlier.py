"""Read what earlier jobs left: a report, a run log, or the reports of shards."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from pydantic_core import from_json, to_json

from fairgate.engine.output import REPORT
from fairgate.engine.run_log import LOG, Saved, TrialFile, read_log, trials_in
from fairgate.model.codec import Unreadable, decode_report
from fairgate.model.errors import UsageError
from fairgate.model.report import Report
from fairgate.model.results import Pair, Trial
from fairgate.model.stored_trial import LARGE_FIELDS

MAX_REPORT_BYTES = 2**34
MAX_BYTES_IN_MEMORY = 2**30
BYTES_READ_AT_ONCE = 32 * 2**20
_TRIAL = b'{"outcome":'


def read_report(path: Path, limit: int = MAX_REPORT_BYTES) -> Report:
    """`path` may also be the folder that holds it."""
    if path.is_dir():
        path /= REPORT
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):
            raise Unreadable("is not a regular file")
        if found.st_size > limit:
            raise Unreadable(f"is larger than {limit // 2**20:,} MiB")
        with path.open("rb") as file:
            small = found.st_size <= BYTES_READ_AT_ONCE
            return decode_report(file.read()) if small else _read_by_line(file)
    except OSError as error:
        raise UsageError(f"the report {path} cannot be read: {error.strerror}") from None
    except Unreadable as error:
        raise UsageError(f"the report {path} {error}") from None


def _read_by_line(file: BinaryIO) -> Report:
    """Leaves the runs' large fields in the file."""
    outline, places, offset = bytearray(), [], 0
    while line := file.readline(MAX_BYTES_IN_MEMORY + 1):
        start, offset = offset, offset + len(line)
        if line.startswith(_TRIAL) and len(outline):
            try:
                flat = from_json(line)
            except ValueError as error:
                raise Unreadable(f"is corrupt ({error})") from None
            places.append((start, len(line)))
            line = to_json({name: flat[name] for name in flat.keys() - LARGE_FIELDS})
        outline += line
        if len(outline) > MAX_BYTES_IN_MEMORY:
            raise Unreadable(f"holds more than {MAX_BYTES_IN_MEMORY // 2**20:,} MiB besides runs")
    report = decode_report(bytes(outline))
    if not places:
        return report
    if len(places) != sum(len(case.trials) + 2 * len(case.pairs) for _, case in report.cases()):
        raise Unreadable("is corrupt (not every trial has a line of its own)")
    trials, place = TrialFile(os.dup(file.fileno())), iter(places)

    def attached(trial: Trial) -> Trial:
        return trials.on_disk(trial, *next(place))

    for _, case in report.cases():
        case.trials = list(map(attached, case.trials))
        case.pairs = [Pair(attached(pair.base), attached(pair.head)) for pair in case.pairs]
    return report


def read_saved(path: Path) -> tuple[Report, Iterator[Saved]]:
    """An earlier job's trials: from its run log, which even a killed job leaves, else its report.

    `path` is the report, the log, or their folder.
    """
    report = path / REPORT if path.is_dir() else path
    log = report.with_name(LOG)
    if report.name in (REPORT, LOG) and log.is_file():
        header, saved = read_log(log)
        if report.name == LOG or not report.exists() or _is_report_of(header, report):
            return header, saved
    finished = read_report(report)
    return replace(finished, suites=[]), trials_in(finished)


def _is_report_of(header: Report, path: Path) -> bool:
    """Another run's report may have been copied into the folder."""
    with suppress(OSError), path.open("rb") as file:
        return b'"started_at":%b' % to_json(header.started_at) in file.read(2**16)
    return False


_SHARED = {
    "commit": "another commit",
    "changes_digest": "other uncommitted changes",
    "manifest": "another manifest",
    "key": "another key",
    "job": "another job (`run` or `record`)",
    "evals_from": "evals from another side",
    "selection": "another choice of suites and cases",
    "evals": "other evals",
}


def check_belongs(path: Path, theirs: Report, ours: Report) -> None:
    for field, what in _SHARED.items():
        if getattr(theirs, field) != getattr(ours, field):
            raise UsageError(f"the report {path} does not belong to this run: it is for {what}")


def read_shards(paths: Sequence[Path]) -> dict[Path, Report]:
    """Refuses none at all, a whole report, a duplicate, and shards of different runs."""
    if not paths:
        raise UsageError("there are no reports to merge: every shard was lost")
    reports: dict[Path, Report] = {}
    seen: dict[int, Path] = {}
    for path in paths:
        report = read_report(path)
        first = next(iter(reports.values()), report)
        if not (shard := report.shard):
            raise UsageError(f"the report {path} is not a shard's: it was made without --shard")
        if first.shard and shard.of != first.shard.of:
            raise UsageError(f"the report {path} is shard {shard}, and {paths[0]} is {first.shard}")
        if shard.index in seen:
            raise UsageError(f"shard {shard} is given twice: {seen[shard.index]} and {path}")
        check_belongs(path, report, first)
        reports[path], seen[shard.index] = report, path
    return reports
