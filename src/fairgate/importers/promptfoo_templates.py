"""The part of Nunjucks that promptfoo's tests mostly use: `{{ name.field | filter }}`."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from fairgate.manifest.document import MAX_FILE_BYTES, shown

as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

_TAG = re.compile(r"\{\{(?:([^{}]*)\}\})?|\{[%#]")
_EXPRESSION = re.compile(r"\s*(\w+(?:\.\w+|\[\d+\])*)\s*((?:\|\s*\w+\s*)*)")
_FILTERS: Mapping[str, Callable[[Any], Any]] = {
    "upper": lambda value: js_text(value).upper(),
    "lower": lambda value: js_text(value).lower(),
    "trim": lambda value: js_text(value).strip(),
    "capitalize": lambda value: js_text(value).capitalize(),
    "dump": as_json,
    "safe": lambda value: value,
}


class Unsupported(Exception):
    """Something that fairgate has nothing like. Its text names it."""


def js_text(value: Any) -> str:
    """A value as JavaScript writes it, so 3.10 is `3.1`."""
    if isinstance(value, list):
        return ",".join(map(js_text, value))
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    return value if isinstance(value, str) else as_json(value)


def render(template: Any, variables: Mapping[str, Any]) -> Any:
    """Fill in each text of a value. Raises `Unsupported` for any other Nunjucks."""
    if isinstance(template, dict):
        return {key: render(item, variables) for key, item in template.items()}
    if isinstance(template, list):
        return [render(item, variables) for item in template]
    if not isinstance(template, str):
        return template
    size = 0

    def fill(tag: re.Match[str]) -> str:
        nonlocal size
        size += len(text := _evaluate(tag, variables))
        if size > MAX_FILE_BYTES:
            raise Unsupported(f"a template that grows past {MAX_FILE_BYTES // 10**6} MB")
        return text

    return _TAG.sub(fill, template)


def _evaluate(tag: re.Match[str], variables: Mapping[str, Any]) -> str:
    expression = _EXPRESSION.fullmatch(tag[1] or "")
    path = re.findall(r"\w+", expression[1]) if expression else []
    filters = re.findall(r"\w+", expression[2]) if expression else []
    is_built_in = path[:1] in (["env"], ["_conversation"]) and path[0] not in variables
    if not path or is_built_in or "length" in path[1:] or not _FILTERS.keys() >= set(filters):
        raise Unsupported(f"the template {shown(tag[0])}")
    value: Any = variables
    for step in path:
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(step) if isinstance(value, Mapping) else None
    for name in filters:
        value = _FILTERS[name]("" if value is None else value)
    return "" if value is None else js_text(value)
