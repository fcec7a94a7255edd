"""The Action's inputs, and the files that they name. Each may be absent or empty."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from fairgate.baseline import default_key, normalise_key
from fairgate.engine.output import REPORT
from fairgate.engine.workspace import MANIFEST, repository_root
from fairgate.evals.project import CommentMode
from fairgate.manifest import LocalFiles
from fairgate.model.errors import UsageError
from fairgate.model.report import Shard
from fairgate.resources import TOKEN_VARIABLES

Mode = Literal["auto", "run", "record", "merge", "publish"]
Choice = TypeVar("Choice", bound=str)

_MODES: Sequence[Mode] = ("auto", "run", "record", "merge", "publish")
_COMMENT_MODES: Sequence[CommentMode] = ("always", "changes", "never")
_SIDES: Sequence[Literal["head", "base"]] = ("head", "base")
DEFAULT_REPORTS = f".fairgate/**/{REPORT}"
_SEARCHED_BYTES = 2**20
_NEVER_COMMENTS = re.compile(rb"""^["']?comment["']? *: *["']?never\b""", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Inputs:
    manifest: str | None = None
    mode: Mode = "auto"
    key: str | None = None
    shard: Shard | None = None
    reports: str | None = None
    record_branches: Sequence[str] = ()
    evals_from: Literal["head", "base"] = "head"
    comment: CommentMode | None = None
    """Null leaves it to the manifest."""
    live: bool | None = None
    """Null leaves it to the event."""


def read_token(environment: Mapping[str, str]) -> str | None:
    given = (environment.get(name, "").strip() for name in TOKEN_VARIABLES)
    return next(filter(None, given), None)


def read_inputs(environment: Mapping[str, str]) -> Inputs:
    def text(name: str) -> str | None:
        # The runner keeps a name's hyphens, and a composite action's shell cannot.
        variable = f"INPUT_{name.upper()}"
        value = environment.get(variable) or environment.get(variable.replace("-", "_"), "")
        return value.strip() or None

    def choice(name: str, choices: Sequence[Choice]) -> Choice | None:
        value = text(name)
        found = next((each for each in choices if value and each == value.lower()), None)
        if value and not found:
            raise UsageError(f"the input `{name}` is {value!r}: use {', '.join(choices)}")
        return found

    inputs = Inputs(
        manifest=text("manifest"),
        mode=choice("mode", _MODES) or "auto",
        key=text("key"),
        shard=Shard.parse(shard) if (shard := text("shard")) else None,
        reports=text("reports"),
        record_branches=tuple(re.findall(r"[^\s,]+", text("record-branches") or "")),
        evals_from=choice("evals-from", _SIDES) or "head",
        comment=choice("comment", _COMMENT_MODES),
        live=live == "true" if (live := choice("live", ("true", "false"))) else None,
    )
    if inputs.shard and inputs.mode in ("merge", "publish"):
        raise UsageError(f"the input `shard` does not go with `mode: {inputs.mode}`")
    # For the container, the runner translates only the path at the start of a value.
    if "\n" in (inputs.reports or ""):
        raise UsageError("the input `reports` takes one glob: download the reports to one folder")
    return inputs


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
