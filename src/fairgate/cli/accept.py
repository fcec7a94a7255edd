"""Write what blocked a run into the file of accepted changes."""

import os
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from fairgate.engine.earlier import read_report
from fairgate.engine.workspace import MANIFEST, repository_root
from fairgate.evals.project import check_known
from fairgate.gate import to_accept
from fairgate.manifest import ACCEPTED, add_accepted
from fairgate.model.errors import UsageError
from fairgate.model.evals import Accepted
from fairgate.render import plain

_USUAL_DAYS = 14


def accept(
    path: Path, manifest: Path | None, reason: str, until: str | None, cases: Sequence[str]
) -> str:
    """Says what was written."""
    last_day = _last_day(until)
    if not path.exists():
        raise UsageError(
            f"there is no report at {path}: run `fairgate run` first, or name a job's artifact"
        )
    report = read_report(path)
    if report.shard:
        raise UsageError(f"the report {path} is one shard's: merge the shards, and accept that")
    check_known("--case", cases, [f"{suite.name}/{case.id}" for suite, case in report.cases()])
    if not (entries := to_accept(report, reason, last_day, cases)):
        raise UsageError(f"nothing {'in those cases ' * bool(cases)}blocks in the report {path}")
    folder = _manifest_folder(manifest, report.manifest)
    if not (added := add_accepted(folder, entries)):
        return f"All that blocks is in {ACCEPTED} already."
    return "\n".join(
        [
            f"Accepted until {last_day}:",
            *(f"  {plain(_described(entry))}" for entry in added),
            f"These blocked in the run of {report.started_at:%Y-%m-%d %H:%M} UTC.",
            f"\nCommit {plain(str(folder / ACCEPTED))} with the change.",
        ]
    )


def _last_day(written: str | None) -> date:
    today = datetime.now(UTC).date()
    try:
        day = date.fromisoformat(written) if written else today + timedelta(_USUAL_DAYS)
    except ValueError:
        raise UsageError(f"--until is {written!r}: write a day as YYYY-MM-DD") from None
    if day < today:
        raise UsageError(f"--until is {day}, which has passed")
    return day


def _manifest_folder(given: Path | None, reported: str | None) -> Path:
    root = repository_root(Path.cwd())
    path = given or root / (reported or MANIFEST)
    path = path / MANIFEST if path.is_dir() else path
    # A downloaded report must not choose a place outside the repository.
    if not path.is_file() or not (given or path.resolve().is_relative_to(root.resolve())):
        raise UsageError(f"there is no manifest at {path}: name it with --manifest")
    return Path(os.path.relpath(path.parent))


def _described(entry: Accepted) -> str:
    if entry.case is not None:
        return f"{entry.suite}/{entry.case}: {entry.assertion}"
    return f"{entry.suite}: {entry.assertion or f'a pass rate of {entry.pass_rate:.1%}'}"
