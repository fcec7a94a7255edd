"""Find what looks like a tool call and was not read, since it must not count as no call."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal

from pydantic_core import to_json

from fairgate.model.run import ToolCall
from fairgate.model.values import fingerprint, is_plain_message
from fairgate.traces.calls import (
    ARGUMENTS,
    call_id,
    named_by_type,
    named_part,
    read_call,
    tool_name,
)
from fairgate.traces.fields import OPENS_JSON, Fields, decoded, first, plain_name

# JSON text inside a value may spell any letter as an escape.
_CALL_WORDS = (b"tool", b"call", b"function", b"mcp", b"intermediate", b"\\u00")
_ARGUMENT_WORDS = (b"arg", b"input", b"param")
_CALL_KEY = re.compile(
    r"(tool|function|mcp)s?(call|use|invocation|execution|request|run)s?(chunks?)?$"
    r"|^tools(used|called)$|^(executed|used|called)tools$|^intermediatesteps$"
)
_CALL_TYPE = re.compile(
    r"(tool|function)[-_. ]?(call|use|start|invocation|input|exec)|^dynamic-tool$",
    re.IGNORECASE,
)
_PROVIDERS_CALL = re.compile(r"(search|interpreter|generation|computer|shell|patch|mcp)_call$")
_RESULT_TYPE = re.compile(r"(result|output|response|return|error)$", re.IGNORECASE)


def has_unread_call(value: Any, read: Sequence[ToolCall] = (), *, is_data: bool = False) -> bool:
    """Whether anything in a value, at any depth, looks like a call and is none of those read.

    In data, such as a call's arguments and result, a name beside `args` is nothing unusual.
    """
    if isinstance(value, str) and not OPENS_JSON.match(value):
        return False
    if not _mentions(value, _CALL_WORDS if is_data else _CALL_WORDS + _ARGUMENT_WORDS):
        return False
    ids: set[tuple[str, str | None]] | None = None
    contents: set[tuple[str, str]] | None = None
    for fields in _possible_calls(value, is_data):
        ids = ids or {(call.name, id) for call in read for id in (call.id, None)}
        if isinstance(fields, str):
            known = (fields, None) in ids
        elif not (name := tool_name(named_part(fields))):
            known = False
        elif not (known := (name, call_id(fields)) in ids and bool(call_id(fields))):
            contents = contents or {(call.name, fingerprint(call.arguments)) for call in read}
            known = (name, fingerprint(read_call(fields, "").arguments)) in contents
        if not known:
            return True
    return False


def _mentions(value: Any, words: Sequence[bytes]) -> bool:
    """Most values have none of the words, and this shows it far sooner than a walk."""
    try:
        text = to_json(value, fallback=str).lower()
    except ValueError:
        return True
    return any(map(text.__contains__, words))


def _possible_calls(value: Any, is_data: bool) -> Iterator[Fields | str]:
    """Each object or name that a key, a type or its own shape marks as a call."""
    stack: list[tuple[Any, bool, bool]] = [(value, False, is_data)]
    while stack:
        value, marked, is_data = stack.pop()
        if isinstance(value, str):
            if is_data and not marked and not _mentions(value, _CALL_WORDS):
                continue
            if isinstance(parsed := decoded(value), dict | list):
                stack.append((parsed, marked, is_data))
            elif marked and value not in ("", "auto", "none"):
                yield value
        elif isinstance(value, list | tuple):
            stack += [(item, marked, is_data) for item in value if marked or not _is_talk(item)]
        elif isinstance(value, dict):
            kind = first(value, "type", "part_kind", "event", "kind")
            kind = kind if isinstance(kind, str) else ""
            is_result = value.get("role") in ("tool", "function") or _is_result_type(kind)
            is_call = marked or (not is_result and _looks_like_a_call(value, kind, is_data))
            if is_call and value and (fields := _call_fields(value, kind)) is not None:
                yield fields
            elif is_result and call_id(value) and (name := tool_name(value)):
                yield name
            for key, item in value.items():
                if item and isinstance(item, (str, dict, list, tuple)):
                    role = _key_role(key)
                    if role != "calls" and isinstance(item, str) and not OPENS_JSON.match(item):
                        continue
                    inner = is_data or is_call or is_result or role == "result"
                    stack.append((item, role == "calls", inner))


def _is_talk(item: Any) -> bool:
    """Most of a conversation is such messages, which hold nothing to search."""
    return is_plain_message(item) and not OPENS_JSON.match(item["content"])


def _call_fields(value: Fields, kind: str) -> Fields | None:
    """The call in an object that looks like one. Null if it only wraps one under a call's key."""
    if tool_name(named_part(value)):
        return value
    if any(item and _key_role(key) == "calls" for key, item in value.items()):
        return None
    if isinstance(value.get("data"), dict):
        return dict(value["data"])
    return named_by_type(value, kind)


def _looks_like_a_call(fields: Fields, kind: str, is_data: bool) -> bool:
    if (kind and _CALL_TYPE.search(kind)) or (kind.startswith("tool-") and "state" in fields):
        return True
    # The items of a provider's own tools, such as `web_search_call`.
    if kind.endswith("_call") and ("call_id" in fields or _PROVIDERS_CALL.search(kind)):
        return True
    if is_data or not tool_name(fields) or (arguments := first(fields, *ARGUMENTS)) is None:
        return False
    if "name" not in fields or isinstance(first(fields, "arguments", "args"), dict | str):
        return True
    # The definition of a tool has a name and `parameters` too.
    return isinstance(arguments, dict) and not (
        "description" in fields
        or kind == "function"
        or arguments.get("type") in ("object", "OBJECT")
    )


@lru_cache(1024)
def _key_role(key: object) -> Literal["calls", "result"] | None:
    name = plain_name(key)
    # Anthropic's usage counts requests under `server_tool_use`.
    if _CALL_KEY.search(name) and name != "servertooluse":
        return "calls"
    return "result" if name in ("functionresponse", "toolresult", "toolresults") else None


def _is_result_type(kind: str) -> bool:
    return bool(kind and _RESULT_TYPE.search(kind)) and (
        "tool" in kind.lower() or "call" in kind.lower()
    )
