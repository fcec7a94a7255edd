"""Find what the Action's inputs name, without needing any of it to be sound."""

import os
import re
from pathlib import Path

from fairgate.action.inputs import Inputs
from fairgate.baseline import default_key, normalise_key
from fairgate.engine.files import REPORT
from fairgate.engine.workspace import MANIFEST, repository_root
from fairgate.evals.project import CommentMode
from fairgate.manifest import LocalFiles
from fairgate.model.errors import UsageError

DEFAULT_REPORTS = f".fairgate/**/{REPORT}"
_SEARCHED_BYTES = 2**20
_NEVER_COMMENTS = re.compile(rb"""^["']?comment["']? *: *["']?never\b""", re.MULTILINE)


def manifest_path(workspace: Path, inputs: Inputs) -> Path:
    path = workspace / (inputs.manifest or MANIFEST)
    path = path / MANIFEST if path.is_dir() else path
    return path.parent.resolve() / path.name


def key_of(workspace: Path, inputs: Inputs) -> str:
    if inputs.key:
        return normalise_key(inputs.key)
    path = manifest_path(workspace, inputs)
    root = repository_root(path.parent)
    # A job that only publishes has no checkout.
    root = root if (root / ".git").exists() else workspace.resolve()
    return default_key(os.path.relpath(path, root))


def comment_mode_of(workspace: Path, inputs: Inputs) -> CommentMode:
    """For when the manifest is not loaded: one with a mistake in it still means its `never`."""
    path = manifest_path(workspace, inputs)
    try:
        never = _NEVER_COMMENTS.search(LocalFiles(path.parent).read(path.name, _SEARCHED_BYTES))
    except OSError:
        never = None
    return inputs.comment or ("never" if never else "always")


def report_paths(workspace: Path, inputs: Inputs) -> list[Path]:
    """A folder stands for the report in it."""
    pattern = Path(inputs.reports or DEFAULT_REPORTS)
    if pattern.name in ("", "**"):
        pattern /= REPORT
    if any("**" in part and part != "**" for part in pattern.parts):
        raise UsageError(f"the input `reports` is `{pattern}`: `**` must stand between slashes")
    # Unlike the glob module's, this `**` does not follow a link round in circles.
    found = (workspace / pattern.anchor).glob(str(pattern.relative_to(pattern.anchor)))
    files = (path / REPORT if path.is_dir() else path for path in found)
    return sorted(set(filter(os.path.lexists, files)))
