"""Reports and records to JSON and back."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, from_json

from fairgate.model.record import RECORD_FORMAT, Record
from fairgate.model.report import REPORT_FORMAT, Report

T = TypeVar("T")


class Unreadable(ValueError):
    """Stored data is corrupt. The message continues a sentence that names the data."""


class NewerFormat(Unreadable):
    """Stored data was written by a later release."""


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


@cache
def _validator(kind: type) -> SchemaValidator:
    return SchemaValidator(_failing_fast(_adapter(kind).core_schema))


def _failing_fast(schema: Any) -> Any:
    """Else a list of a million wrong items is a million errors, of a kilobyte each."""
    if isinstance(schema, list):
        return list(map(_failing_fast, schema))
    if not isinstance(schema, dict):
        return schema
    inner = {name: _failing_fast(part) for name, part in schema.items()}
    return inner | {"fail_fast": True} if schema.get("type") in ("list", "dict") else inner


def encode(data: object, *, compact: bool = False) -> bytes:
    """One line of JSON. `compact` leaves out the fields that are at their defaults."""
    kind: type = type(data)
    return _adapter(kind).serializer.to_json(data, exclude_defaults=compact, warnings=False)


def decode(kind: type[T], text: bytes) -> T:
    try:
        data: T = _validator(kind).validate_json(text)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        raise Unreadable(f"is corrupt ({place + ': ' if place else ''}{first['msg']})") from None
    return data


def decode_report(text: bytes) -> Report:
    _check_format(text, REPORT_FORMAT)
    return decode(Report, text)


def decode_record(text: bytes) -> Record:
    _check_format(text, RECORD_FORMAT)
    return decode(Record, text)


def _check_format(text: bytes, known: int) -> None:
    # We write `format` first, which saves parsing our own files twice.
    if text.startswith(b'{"format":%d,' % known):
        return
    try:
        found = from_json(text)["format"]
    except (ValueError, TypeError, KeyError):
        raise Unreadable("is corrupt (not a JSON object with a `format` number)") from None
    if type(found) is int and found > known:
        raise NewerFormat(f"has format {found}, and this fairgate reads {known}: upgrade fairgate")
    if found != known:
        raise Unreadable("is corrupt (its `format` is not one that fairgate has written)")
