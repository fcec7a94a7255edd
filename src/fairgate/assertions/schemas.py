"""Check values against users' JSON Schemas. Nothing is ever fetched."""

import json
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from fairgate.model.errors import Ungraded
from fairgate.model.patterns import compile_pattern
from fairgate.model.values import as_text, fingerprint
from fairgate.process.searching import Search
from fairgate.traces.fields import parsed_if_json

_search: ContextVar[Search] = ContextVar("search")


def _valid(schema: dict[str, Any]) -> dict[str, Any]:
    _validator(as_text(schema))
    return schema


Schema = Annotated[dict[str, Any], BeforeValidator(parsed_if_json), AfterValidator(_valid)]
"""A setting that holds a JSON Schema, checked when it is loaded."""


def violation(schema: dict[str, Any], value: Any, search: Search) -> str | None:
    """Where and how a value breaks a schema. Call it through `searching`, and quote the answer."""
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    _search.set(search)
    try:
        error = best_match(_validator(as_text(schema)).iter_errors(value))
    except (Unresolvable, RecursionError):
        raise Ungraded("a `$ref` in the schema leads nowhere, or round in a circle") from None
    if error is None:
        return None
    # The library's other messages repeat the value, and so differ from case to case.
    if error.validator in ("required", "additionalProperties"):
        return f"at `{error.json_path}`, {error.message}"
    if error.validator is None:
        return f"at `{error.json_path}`, it has a value where none is allowed"
    return (
        f"at `{error.json_path}`, it breaks `{error.validator}: {as_text(error.validator_value)}`"
    )


@lru_cache(maxsize=1024)
def _validator(text: str) -> Any:
    import jsonschema
    import referencing.jsonschema

    schema = json.loads(text)
    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("is not a valid JSON Schema: `$schema` should be text")
    draft: Any = jsonschema.validators.validator_for(
        schema, default=jsonschema.Draft202012Validator
    )
    try:
        draft.check_schema(schema, format_checker=None)
    except jsonschema.SchemaError as error:
        problem = f"at `{error.json_path}`, {error.message}"
        raise ValueError(f"is not a valid JSON Schema: {problem}") from None
    dialect = referencing.jsonschema.specification_with(draft.META_SCHEMA["$schema"])
    root = dialect.create_resource(schema)
    # Unlike the library's default, an empty registry has no way to fetch.
    registry: Any = referencing.Registry()
    parts = list(_checked_parts(root, registry.resolver_with_root(root)))
    if {"unevaluatedProperties", "patternProperties"} <= {key for part in parts for key in part}:
        raise ValueError(
            "cannot have both `unevaluatedProperties` and `patternProperties`, since their "
            "patterns could not be stopped at the deadline: use `additionalProperties`"
        )
    for part in parts:
        # On meeting it, the library would go back to its own keywords.
        part.pop("$schema", None)
    return _bounded(draft)(schema, registry=registry)


def _checked_parts(resource: Any, resolver: Any) -> Iterator[dict[str, Any]]:
    from referencing.exceptions import Unresolvable

    if not isinstance(part := resource.contents, dict):
        return
    if isinstance(reference := part.get("$ref"), str):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            problem = f"`$ref: {reference}` is not inside the schema, and nothing is fetched"
            raise ValueError(f"is not a valid JSON Schema: {problem}") from None
    for pattern in (part.get("pattern", ""), *part.get("patternProperties", ())):
        try:
            compile_pattern(pattern)
        except ValueError as error:
            raise ValueError(f"has the pattern `{pattern}`, which {error}") from None
    yield part
    for inner in resource.subresources():
        yield from _checked_parts(inner, resolver.in_subresource(inner))


@cache
def _bounded(draft: Any) -> Any:
    """The draft, with our own versions of the keywords that could take without end."""
    from jsonschema import ValidationError, validators

    def matching(schema: Any, value: Any) -> list[tuple[str, Any]]:
        patterns = schema.get("patternProperties", {}).items()
        keys = value if isinstance(value, dict) else ()
        return [(key, sub) for each, sub in patterns for key in keys if _search.get()(each, key)]

    def pattern(validator: Any, expression: str, value: Any, schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and not _search.get()(expression, value):
            yield ValidationError("does not match")

    def pattern_properties(validator: Any, _: Any, value: Any, schema: Any) -> Iterator[Any]:
        for key, sub in matching(schema, value):
            yield from validator.descend(value[key], sub, path=key)

    def additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Any:
        known = {"properties": schema.get("properties", {}) | dict(matching(schema, value))}
        return draft.VALIDATORS["additionalProperties"](validator, rule, value, known)

    def unique_items(validator: Any, unique: bool, value: Any, schema: Any) -> Iterator[Any]:
        if unique and isinstance(value, list) and len(set(map(fingerprint, value))) < len(value):
            yield ValidationError("has repeated items")

    keywords = {
        "pattern": pattern,
        "patternProperties": pattern_properties,
        "additionalProperties": additional_properties,
        "uniqueItems": unique_items,
    }
    return validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
