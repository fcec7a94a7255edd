"""A JSON body with `{{placeholders}}`. Values go into its structure, and are never read again."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from fairgate.model.case import Context
from fairgate.model.values import as_text
from fairgate.traces.messages import to_messages

Filler = Callable[[Any, Context], Any]

_PLACEHOLDER = re.compile(r"\{\{\s*(\w+(?:\.[\w-]+)*)\s*\}\}")
_VALUES: Mapping[str, Filler] = {
    "input": lambda input, context: input,
    "session": lambda input, context: context.session,
    "options": lambda input, context: dict(context.options),
    "history": lambda input, context: list(context.history),
    "messages": lambda input, context: to_messages(input, context.history),
    "case_id": lambda input, context: context.case_id,
    "suite": lambda input, context: context.suite,
    "trial": lambda input, context: context.trial,
}


def compile_template(template: Any, expand: Callable[[str], str] = str) -> Filler:
    """`expand` is applied to the template's own text. Raises `ValueError` for an unknown name."""
    if isinstance(template, Mapping):
        fields = {name: compile_template(item, expand) for name, item in template.items()}
        return lambda *given: {name: fill(*given) for name, fill in fields.items()}
    if isinstance(template, list | tuple):
        items = [compile_template(item, expand) for item in template]
        return lambda *given: [fill(*given) for fill in items]
    if not isinstance(template, str):
        return _constant(template)
    if whole := _PLACEHOLDER.fullmatch(template):
        return _lookup(whole[1])
    pieces = [
        _lookup(piece) if index % 2 else _constant(expand(piece))
        for index, piece in enumerate(_PLACEHOLDER.split(template))
    ]
    return lambda *given: "".join(as_text(fill(*given)) for fill in pieces)


def _constant(value: Any) -> Filler:
    return lambda input, context: value


def _lookup(placeholder: str) -> Filler:
    name, *path = placeholder.split(".")
    if name not in _VALUES:
        raise ValueError(f"`{{{{{placeholder}}}}}` is not one of {', '.join(_VALUES)}")

    def fill(input: Any, context: Context) -> Any:
        value = _VALUES[name](input, context)
        for key in path:
            value = value.get(key) if isinstance(value, Mapping) else None
        return value

    return fill
