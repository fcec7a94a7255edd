"""What may be written in a manifest. Agents and assertions are left to their own classes."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, GetPydanticSchema, WithJsonSchema

from fairgate.assertions.base import BARE
from fairgate.evals.case import Conversation
from fairgate.evals.project import CommentMode
from fairgate.evals.suite import SuiteSettings
from fairgate.llm.models import Model
from fairgate.model.evals import DEFAULT_FALSE_ALARM
from fairgate.model.patterns import Pattern
from fairgate.model.settings import Duration, Settings, Text

VERSION = 1
LATER = "x-later"

_GLOB = r"^[^!/\\{\s][^\\{\n]*$"
_REF = r"^refs(/[\w.-]+){2,}$"


def _later(definition: str) -> GetPydanticSchema:
    """Marks a value that is checked in a later step, and described by one of the schema's parts."""
    return GetPydanticSchema(get_pydantic_json_schema=lambda *_: {LATER: definition})


def _known_version(version: int) -> int:
    if version > VERSION:
        raise ValueError(f"is {version}, and this fairgate reads {VERSION}: upgrade fairgate")
    return version


def _watchable(pattern: str) -> str:
    # A pattern that matched nothing would skip the gate on every pull request.
    if not re.fullmatch(_GLOB, pattern):
        raise ValueError(
            "should be a plain glob from the manifest's folder, such as `src/**`, "
            "with no `!` or `/` in front, and no `\\` or braces"
        )
    return pattern


def _whole_ref(ref: str) -> str:
    if not re.match(_REF, ref):
        raise ValueError("should be a whole ref name, such as `refs/notes/evals`")
    return ref


AgentEntry = Annotated[dict[str, Any], _later("agent")]
AssertionEntry = Annotated[Any, _later("assertion")]
Ref = Annotated[
    str, AfterValidator(_whole_ref), WithJsonSchema({"type": "string", "pattern": _REF})
]
WatchedGlob = Annotated[
    Text,
    AfterValidator(_watchable),
    WithJsonSchema({"type": ["string", "number", "boolean"], "pattern": _GLOB}),
]


class CaseEntry(Settings):
    """One input, and what is checked about the agent's run on it."""

    id: Text | None = Field(
        default=None, description="Unique in its suite. Default: a digest of the input."
    )
    input: Any = Field(description="What the agent is given: any JSON value.")
    expected: Any = Field(default=BARE, description="The value of assertions that give none.")
    metadata: dict[str, Any] | None = Field(
        default=None, description="For `from` selectors and scorers. The agent does not see it."
    )
    assert_: list[AssertionEntry] | None = Field(
        default=None, alias="assert", description="Checked after the suite's assertions."
    )
    timeout: Duration | None = Field(default=None, description="Default: the suite's.")
    session: Text | None = Field(
        default=None, description="Cases that name one session run in order and share its history."
    )
    options: dict[str, Any] | None = Field(
        default=None, description="Handed to the agent, in its context."
    )
    conversation: Conversation | None = Field(
        default=None, description="Further turns: scripted, or from a simulated user."
    )


CASE_KEYS = tuple(field.alias or name for name, field in CaseEntry.model_fields.items())


class SuiteEntry(SuiteSettings):
    """Cases that share an agent, assertions and a policy."""

    agent: AgentEntry | None = Field(default=None, description="Replaces the top-level agent.")
    assert_: list[AssertionEntry] | None = Field(
        default=None, alias="assert", description="Checked for every case."
    )
    cases: Annotated[str | list[Any], _later("cases")] = Field(
        description="A path or a glob of dataset files, or a list of cases, paths and globs."
    )
    fields: Annotated[dict[str, Text | None], _later("fields")] | None = Field(
        default=None, description="Where a dataset keeps each key of a case."
    )


class Manifest(Settings):
    """The evals that fairgate runs, and the rules that gate a pull request on them."""

    version: Annotated[int, Field(strict=True, ge=1), AfterValidator(_known_version)] = Field(
        default=VERSION,
        description="The manifest's format.",
        json_schema_extra={"maximum": VERSION},
    )
    paths: Annotated[list[WatchedGlob], Field(min_length=1)] | None = Field(
        default=None,
        description="Globs. The run is skipped if neither these files nor the evals have changed.",
    )
    redact: list[Pattern] = Field(
        default=[], description="Regular expressions. What they match is removed like a secret."
    )
    agent: AgentEntry | None = Field(default=None, description="For suites without their own.")
    judge: Model | None = Field(
        default=None, description="The model for `judge` assertions and simulated users."
    )
    suites: list[Annotated[Any, _later("suite")]] = Field(
        min_length=1, description="Each has its own cases, assertions and policy."
    )
    false_alarm: float = Field(
        default=DEFAULT_FALSE_ALARM,
        strict=True,
        gt=0,
        lt=1,
        description="How often `regression` suites, together, may block an unchanged agent.",
    )
    max_time: Duration | None = Field(
        default=None, description="For the whole run. Cases that are left then are not graded."
    )
    comment: CommentMode = Field(default="always", description="When to comment on a pull request.")
    baseline_ref: Ref | None = Field(
        default=None, description="The git ref for baselines. Default: refs/notes/fairgate/<key>."
    )
