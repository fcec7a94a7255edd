"""An exception as plain data. `fairgate.faults.rules` decides from it whose fault it is."""

from __future__ import annotations

import json
import os
import traceback
from typing import Any

_MOST_LINKS = 100
_LONGEST_BODY = 20_000


def describe(error: BaseException) -> dict[str, Any]:
    """`summary` and `traceback` are for people. `error` is read by `faults.parsing`."""
    frames = error.__traceback__
    while frames and _is_ours(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    lines = "".join(traceback.format_exception(type(error), error, frames))
    name, message = type(error).__name__, _text(error)
    return {
        "summary": f"{name}: {message}" if message else name,
        "traceback": lines.replace(f'File "{os.getcwd()}{os.sep}', 'File "').rstrip(),
        "error": _fields(error, ()),
    }


def _fields(error: Any, outer: tuple[int, ...]) -> dict[str, Any] | None:
    if not isinstance(error, BaseException) or id(error) in outer or len(outer) > _MOST_LINKS:
        return None
    outer = (*outer, id(error))
    response = _get(error, "response")
    status = _get(error, "status")
    # aiohttp has both, and warns of a read of `code`.
    code = None if isinstance(status, int) else _get(error, "code")
    statuses = [_get(error, "status_code"), status, code]
    statuses.append(_get(response, "status_code"))
    if isinstance(response, dict):  # botocore
        statuses.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    members = _get(error, "exceptions") if "ExceptionGroup" in type(error).__name__ else None
    frames = traceback.extract_tb(error.__traceback__, -1)
    # urllib keeps the socket's error as `reason`.
    cause = _fields(error.__cause__, outer) or _fields(_get(error, "reason"), outer)
    return {
        "classes": [f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__],
        "message": _text(error),
        "status": next((n for n in statuses if isinstance(n, int) and 400 <= n < 600), None),
        "codes": [text for text in (_get(error, "type"), code) if isinstance(text, str)],
        "body": _plain(_get(error, "body")),
        "errno": error.errno if isinstance(error, OSError) and type(error.errno) is int else None,
        "module": error.name if isinstance(error, ImportError) else None,
        "declared": _plain(_get(error, "cause")),
        "file": frames[0].filename if frames else "",
        "line": frames[0].line or "" if frames else "",
        "cause": cause,
        "context": None if cause else _fields(error.__context__, outer),
        "members": [fields for member in members or () if (fields := _fields(member, outer))],
    }


def _get(value: Any, name: str) -> Any:
    try:
        return getattr(value, name)
    except Exception:  # A property may raise anything.
        return None


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def _plain(value: Any) -> Any:
    try:
        text = json.dumps(value, default=str)
    except Exception:
        return None
    return json.loads(text) if len(text) <= _LONGEST_BODY else None


def _is_ours(filename: str) -> bool:
    package = os.path.dirname(os.path.dirname(__file__))
    return filename.startswith((package + os.sep, "<frozen importlib")) or filename.endswith(
        ("importlib/__init__.py", "asyncio/base_events.py")
    )
