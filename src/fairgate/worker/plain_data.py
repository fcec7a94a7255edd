"""Any Python value as JSON."""

from __future__ import annotations

import json
import sys
from collections.abc import Collection, Mapping
from enum import Enum
from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SCALARS = frozenset({str, int, float, bool, type(None)})


def jsonable(value: Any, within: tuple[int, ...] = ()) -> Any:
    """The nearest form that `json` can write. `within` has the ids of the enclosing values."""
    if type(value) in _SCALARS:
        return value
    if id(value) in within:
        return "..."
    within = (*within, id(value))
    if isinstance(value, Mapping):
        return {_key(key): jsonable(item, within) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [jsonable(item, within) for item in value]
    return jsonable(_simpler(value), within)


_encode = json.JSONEncoder(default=jsonable, separators=(",", ":")).encode


def encode(value: Any) -> bytes:
    """One line of JSON."""
    try:
        return _encode(value).encode() + b"\n"
    except (TypeError, ValueError):  # `default` is not asked about keys or cycles.
        return _encode(jsonable(value)).encode() + b"\n"


def _key(key: Any) -> str:
    plain = jsonable(key)
    return plain if isinstance(plain, str) else json.dumps(plain)


def _simpler(value: Any) -> Any:
    if isinstance(value, type):
        return value.__qualname__
    if isinstance(value, Enum):
        return value.value
    for scalar, as_scalar in ((str, str.__str__), (int, int), (float, float)):
        if isinstance(value, scalar):
            return as_scalar(value)
    if _is_decimal(value):
        return int(value) if value.is_finite() and value.as_tuple().exponent == 0 else float(value)
    if hasattr(type(value), "model_dump"):
        return _dumped(value)
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if hasattr(type(value), "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in value.__attrs_attrs__}
    for method in ("tolist", "isoformat", "to_dict"):
        if callable(getattr(value, method, None)):
            return getattr(value, method)()
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if isinstance(value, Collection) and not hasattr(value, "encode"):
        return list(value)
    return str(value)


def _dumped(model: Any) -> Any:
    try:
        written = model.model_dump(mode="json")
    except ValueError:  # A field that Pydantic cannot write.
        return dict(model)
    return _with_numbers(written, model.model_dump())


def _with_numbers(written: Any, original: Any) -> Any:
    """Pydantic writes a `Decimal` as text, which would equal no number."""
    if isinstance(written, str):
        return original if _is_decimal(original) and written == str(original) else written
    if isinstance(written, dict) and isinstance(original, dict) and len(written) == len(original):
        return dict(zip(written, map(_with_numbers, written.values(), original.values())))
    if isinstance(written, list) and isinstance(original, (list, tuple)):
        same = len(written) == len(original)
        return list(map(_with_numbers, written, original)) if same else written
    return written


def _is_decimal(value: Any) -> bool:
    return "decimal" in sys.modules and isinstance(value, sys.modules["decimal"].Decimal)
