"""Everything that one manifest describes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fairgate.evals.prepared import PreparedSuite
from fairgate.model.evals import DEFAULT_FALSE_ALARM, Evals

CommentMode = Literal["always", "changes", "never"]


@dataclass(slots=True)
class Project:
    suites: Sequence[PreparedSuite]
    false_alarm: float = DEFAULT_FALSE_ALARM
    max_time: float | None = None
    paths: Sequence[str] | None = None
    """Globs from the repository's root."""
    redact: Sequence[str] = ()
    comment: CommentMode = "always"
    baseline_ref: str | None = None
    files: Sequence[str] = ()
    """Every file that the evals were read from, scorers included, from the repository's root."""
    globs: Sequence[str] = ()
    """The dataset globs, likewise, so that a file removed from one is noticed."""
    warnings: Sequence[str] = ()

    def evals(self) -> Evals:
        specs = [suite.spec() for suite in self.suites]
        return Evals(specs, self.false_alarm, self.paths, self.max_time)
