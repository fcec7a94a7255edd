"""Results made by another run: shards to be joined, or a run to be resumed."""

from collections.abc import Sequence
from pathlib import Path

from fairgate.engine.files import read_report
from fairgate.model.errors import UsageError
from fairgate.model.report import Report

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
