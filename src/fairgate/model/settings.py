"""The base class and the field types of everything that users configure."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema

from fairgate.model.values import as_text

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}
_DURATION = r"^\s*(\d+(?:\.\d+)?)\s*(ms|s|min|m|h)?\s*$"


class Settings(BaseModel):
    # Validators are built on first use, so a run pays only for the kinds that it names.
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        arbitrary_types_allowed=True,
        validate_by_name=True,
    )

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Pydantic's own would keep all that was worked out from the old values."""
        copy = super().model_copy(deep=deep)
        if not update:
            return copy
        return type(self)(
            **{name: getattr(copy, name) for name in copy.model_fields_set} | {**update}
        )

    def replace(self, **changes: Any) -> Self:
        """A copy with other values, which are not validated."""
        kept = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_construct(self.model_fields_set | changes.keys(), **kept | changes)


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if match := re.match(_DURATION, value.lower()):
        return float(match[1]) * _UNITS[match[2] or "s"]
    raise ValueError("should be a duration such as 500ms, 30s or 2m, or a number of seconds")


def _spelling(value: Any) -> Any:
    return as_text(value) if isinstance(value, int | float) else value


def _import_path(value: str) -> str:
    if re.fullmatch(r"[\w.]+:[\w.]+", value) and ".py:" not in value:
        return value
    if "${" in value:
        return value
    meant = re.sub(r"\.py(?=:|$)", "", value).removeprefix("./").replace("/", ".")
    hint = f"`{meant}`" if re.fullmatch(r"[\w.]+:[\w.]+", meant) else "`support.agent:answer`"
    raise ValueError(f"should be `module:name`, such as {hint}")


ImportPath = Annotated[str, AfterValidator(_import_path)]

Text = Annotated[
    str, BeforeValidator(_spelling), WithJsonSchema({"type": ["string", "number", "boolean"]})
]
"""Text, where a number or a boolean stands for its spelling."""

Duration = Annotated[
    float,
    Field(strict=True, gt=0, le=2**31 - 1, allow_inf_nan=False),
    BeforeValidator(_seconds),
    WithJsonSchema({"type": ["number", "string"], "exclusiveMinimum": 0, "pattern": _DURATION}),
]
"""Seconds."""

Share = Annotated[float, Field(strict=True, ge=0, le=1, allow_inf_nan=False)]
PositiveCount = Annotated[int, Field(strict=True, gt=0, le=2**31 - 1)]
Count = Annotated[int, Field(strict=True, ge=0, le=2**31 - 1)]

Function = SkipJsonSchema[Callable[..., Any]]
"""A setting's other form, which only the Python API can give."""
