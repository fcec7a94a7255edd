"""The Action's inputs. Each may be absent or empty."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from fairgate.evals.project import CommentMode
from fairgate.model.errors import UsageError
from fairgate.model.report import Shard

Mode = Literal["auto", "run", "record", "merge", "publish"]
Choice = TypeVar("Choice", bound=str)

_MODES: Sequence[Mode] = ("auto", "run", "record", "merge", "publish")
_COMMENT_MODES: Sequence[CommentMode] = ("always", "changes", "never")
_SIDES: Sequence[Literal["head", "base"]] = ("head", "base")
_TOKEN_VARIABLES = ("INPUT_GITHUB-TOKEN", "INPUT_GITHUB_TOKEN", "GITHUB_TOKEN", "GH_TOKEN")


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


def read_token(environment: Mapping[str, str]) -> str | None:
    given = (environment.get(name, "").strip() for name in _TOKEN_VARIABLES)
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
    )
    if inputs.shard and inputs.mode in ("merge", "publish"):
        raise UsageError(f"the input `shard` does not go with `mode: {inputs.mode}`")
    # For the container, the runner translates only the path at the start of a value.
    if "\n" in (inputs.reports or ""):
        raise UsageError("the input `reports` takes one glob: download the reports to one folder")
    return inputs
