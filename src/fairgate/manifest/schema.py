"""The manifest's JSON Schema, made from the classes that the loader validates with."""

import inspect
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from fairgate import agents, assertions
from fairgate.assertions.base import Assertion, Inherited
from fairgate.manifest.shape import CASE_KEYS, LATER, CaseEntry, Manifest, SuiteEntry

Schema = dict[str, Any]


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
