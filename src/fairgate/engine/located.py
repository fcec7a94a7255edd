"""Find what the Action's inputs name, without needing any of it to be sound."""

import glob
import os
import re
from pathlib import Path

from fairgate.baseline import default_key, normalise_key
from fairgate.engine.files import REPORT
from fairgate.engine.workspace import MANIFEST, repository_root
from fairgate.github.inputs import Inputs
from fairgate.manifest import LocalFiles
from fairgate.suite.project import CommentMode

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
    """`reports` has a glob on each line. A folder stands for the report in it."""
    found = (
        workspace / name
        for line in (inputs.reports or DEFAULT_REPORTS).splitlines()
        for name in glob.iglob(
            line.strip(), root_dir=workspace, recursive=True, include_hidden=True
        )
    )
    files = (path / REPORT if path.is_dir() else path for path in found)
    return sorted(set(filter(os.path.lexists, files)))
