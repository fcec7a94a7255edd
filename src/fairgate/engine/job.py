"""What a job is asked to do, and how it ended."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fairgate.evals.project import CommentMode
from fairgate.git.remote import Remote
from fairgate.model.report import Report, Selection, Shard
from fairgate.render import Links


@dataclass(frozen=True, kw_only=True)
class Job:
    folder: Path = field(default_factory=Path.cwd)
    """What the other paths are relative to."""
    manifest: Path | None = None
    out: Path = Path(".fairgate")
    junit: Path | None = None
    html: Path | None = None
    key: str | None = None
    selection: Selection | None = None
    shard: Shard | None = None
    resume: Path | None = None
    live: bool = False
    """Replay nothing, and ignore `paths`."""
    replay: Path | None = None
    """A report whose tapes to use in place of the baseline's."""
    evals_from: Literal["head", "base"] = "head"
    base_branch: str | None = None
    """In a local run, any ref."""
    base_commit: str | None = None
    """Null where git has to find it."""
    head_commit: str | None = None
    """A pull request's own tip."""
    push: bool = False
    remote: Remote | None = None
    """Where the Action keeps baselines. Null is the local repository, and its `origin`."""
    links: Links | None = None
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    """The gate's own. Children get it without the gate's credentials."""
    owner: tuple[int, int] | None = None
    """The user and group of children and of written files, where that is not the gate's."""
    in_container: bool = False


@dataclass(frozen=True, slots=True)
class Finished:
    report: Report
    path: Path
    """Where the report was written."""
    comment_mode: CommentMode
    stored_in: str | None = None
    """The ref that now holds this commit's baseline."""
    not_stored: str | None = None
    """Why a baseline that should have been stored was not, as a whole sentence."""
    warnings: Sequence[str] = ()
    """From storing the baseline, which comes after the report."""

    @property
    def exit_code(self) -> int:
        if self.report.shard:
            return 0
        if self.report.job == "record":
            return 3 if self.not_stored else 0
        return self.report.exit_code
