"""What may be written in a manifest, as classes and as a JSON Schema made from them."""

import inspect
import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, GetPydanticSchema, WithJsonSchema
from pydantic.json_schema import models_json_schema

from fairgate import agents, assertions
from fairgate.assertions.assertion import BARE, Assertion, Inherited
from fairgate.evals.case import Case, Conversation, WithValue, checked_history
from fairgate.evals.project import CommentMode
from fairgate.evals.suite import SuiteSettings
from fairgate.llm.models import Model
from fairgate.model.errors import Source
from fairgate.model.evals import DEFAULT_FALSE_ALARM
from fairgate.model.gateway import ReplaySettings
from fairgate.model.patterns import Pattern
from fairgate.model.settings import Duration, Settings, Text
from fairgate.prices import Price

Schema = dict[str, Any]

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
    history: Annotated[list[dict[str, Any]], AfterValidator(checked_history)] | None = Field(
        default=None, description="The turns before the input, as `{role, content}` messages."
    )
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

    def case(
        self, default_id: str, assertions: Sequence[Assertion | WithValue], source: Source
    ) -> Case:
        return Case(
            default_id if self.id is None else self.id,
            self.input,
            self.expected,
            metadata=self.metadata or {},
            options=self.options or {},
            session=self.session,
            history=self.history or (),
            assertions=assertions or (),
            timeout=self.timeout,
            conversation=self.conversation,
            source=source,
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
    max_spend: Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)] | None = Field(
        default=None, description="US dollars for the whole run. Cases left then are not graded."
    )
    prices: dict[str, Price] = Field(
        default={}, description="By model, with `*` as a wildcard. They replace the known prices."
    )
    replay: ReplaySettings | bool = Field(
        default=True, description="How recorded model replies are reused. False only observes."
    )
    comment: CommentMode = Field(default="always", description="When to comment on a pull request.")
    baseline_ref: Ref | None = Field(
        default=None, description="The git ref for baselines. Default: refs/notes/fairgate/<key>."
    )


def json_schema() -> Schema:
    """What can be known without reading datasets. `fairgate validate` checks the rest."""
    checks = [kind for _, kind in sorted(assertions.KINDS.items())]
    callers = [kind for _, kind in sorted(agents.KINDS.items())]
    models: list[type[BaseModel]] = [Manifest, SuiteEntry, CaseEntry, *checks, *callers]
    refs, whole = models_json_schema([(model, "validation") for model in models])
    parts: Schema = _tidy(whole["$defs"])

    def take(model: type[BaseModel]) -> Schema:
        part: Schema = parts.pop(refs[model, "validation"]["$ref"].rpartition("/")[2])
        return part

    manifest, suite, case = take(Manifest), take(SuiteEntry), take(CaseEntry)
    bare = [
        {"const": kind.kind, "description": _summary(kind)} for kind in checks if _can_be_bare(kind)
    ]
    agent_forms = [take(kind) for kind in callers]
    assertion_forms = [_keyed(kind, take(kind)) for kind in checks]
    parts |= _factor_out("agent", agent_forms) | _factor_out("assertion", assertion_forms)
    parts |= {
        "agent": {"anyOf": agent_forms},
        "assertion": {"anyOf": [*bare, *assertion_forms]},
        "case": case,
        "cases": _cases({"type": "object"}),
        "fields": _fields(),
        # With `fields`, the cases are rows with keys of their own.
        "suite": suite
        | {
            "if": _has("fields", {"type": "object", "minProperties": 1}),
            "else": {"properties": {"cases": _cases({"$ref": "#/$defs/case"})}},
        },
    }
    has_agent = _has("agent", {"type": "object"})
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "fairgate manifest",
        **manifest,
        "if": has_agent,
        "else": {"properties": {"suites": {"items": has_agent}}},
        "$defs": dict(sorted(parts.items())),
    }


def _factor_out(prefix: str, forms: list[Schema]) -> Schema:
    """The options that several kinds have alike, which each then only refers to."""
    options = [option for form in forms for option in form["properties"].items()]
    shared: Schema = {}
    for form in forms:
        for key, option in form["properties"].items():
            name = f"{prefix}.{key}"
            if options.count((key, option)) > 2 and shared.setdefault(name, option) == option:
                form["properties"][key] = {"$ref": f"#/$defs/{name}"}
    return shared


def _has(key: str, schema: Schema) -> Schema:
    return {"required": [key], "properties": {key: schema}}


def _cases(case: Schema) -> Schema:
    path = {"type": "string", "minLength": 1}
    return {"anyOf": [path, {"type": "array", "minItems": 1, "items": {"anyOf": [case, path]}}]}


def _fields() -> Schema:
    properties = {
        key: {
            "type": ["string", "number", "boolean", "null"],
            "description": f"The column, or JMESPath selector, for `{key}`. Null: there is none.",
        }
        for key in CASE_KEYS
    }
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _summary(kind: type[Assertion]) -> str:
    return (inspect.getdoc(kind) or "").partition("\n\n")[0].replace("\n", " ")


def _can_be_bare(kind: type[Assertion]) -> bool:
    try:
        bare = kind()
        if not kind.takes_value:
            bare.inherit(Inherited())
    except ValueError:
        return False
    return True


def _keyed(kind: type[Assertion], schema: Schema) -> Schema:
    """A class's schema, with its `value` under the key that names the kind."""
    options = dict(schema["properties"])
    value = options.pop("value", {"type": "null"})
    value.pop("default", None)
    description = " ".join(filter(None, [_summary(kind), value.pop("description", None)]))
    if value and (kind.takes_value or _can_be_bare(kind)):
        value = {"anyOf": [*value.get("anyOf", [value]), {"type": "null"}]}
    return schema | {
        "properties": {kind.kind: value | {"description": description}} | options,
        "required": [kind.kind, *(key for key in schema.get("required", ()) if key != "value")],
    }


def _tidy(node: Any) -> Any:
    """Link the parts that are checked later, and drop what tells an editor nothing."""
    if isinstance(node, list):
        return [_tidy(item) for item in node]
    if not isinstance(node, dict):
        return node
    tidy = {}
    for key, value in node.items():
        if key == LATER:
            tidy["$ref"] = f"#/$defs/{value}"
        elif key == "description" and isinstance(value, str):
            tidy[key] = " ".join(value.split())
        elif key == "title" and isinstance(value, str):
            continue
        elif key != "default" or value not in (None, "missing"):
            tidy[key] = _tidy(value)
    return tidy
