"""Tell an error in the user's own code from a fault of what it depends on.

Libraries are recognised by class names and status codes, so that none has to be imported.
"""

from __future__ import annotations

import errno
import os
import re
import traceback
from collections.abc import Iterator
from typing import Any

from .refusals import blames_the_account, lasting_reason

_OUTAGE_CLASS = (
    r"Connect(ion)?(Error|Refused|Reset|Closed|Failure)|NetworkError|RemoteProtocolError"
    r"|ServerDisconnected|ChunkedEncodingError|IncompleteRead|ProxyError|^SSLError|^gaierror$"
    r"|^timeout$|Timeout|TimedOut|DeadlineExceeded|RateLimit|TooManyRequests|Throttl|Quota"
    r"|ResourceExhausted|Authentication|Unauthenticated|CredentialsError|ServiceUnavailable"
    r"|InternalServerError|BadGateway|Overloaded"
)
# Database drivers, and model clients in mid-stream, have one class for outages and for mistakes.
_MIXED_CLASS = r"^(Operational|API|APIStatus)Error$"
_CUT_OFF = (
    r"(?i)connection (refused|reset|failed|timed out|timeout)|(could not|can't) connect"
    r"|server (closed the connection|has gone away)|lost connection|translate host name"
)
# Not for a database, whose errors quote names such as `rate_limits`.
_MODEL_CLASS = r"^API(Status)?Error$"
_MODEL_BUSY = r"(?i)overloaded|rate.limit|\b(server|api)_error|server had an error"
_MISSING_KEY = (
    r"(?i)(api[ _-]?key|credentials)\W.{0,80}(must be set|not set|missing|required|not found)"
    r"|(missing|no|set the|did not find)\W.{0,40}(api[ _-]?key|credentials)"
    r"|could not resolve authentication"
)
_UNREACHABLE = (errno.ENETUNREACH, errno.ENETDOWN, errno.EHOSTUNREACH, errno.EHOSTDOWN)
_EXHAUSTED = (errno.ENOSPC, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def describe(error: BaseException, importing: str | None = None) -> dict[str, Any]:
    """`cause` is null where the user's own code is at fault."""
    if _is_named(error, "^Ungraded$"):
        return {"cause": getattr(error, "cause", "scorer"), "summary": str(error)}
    cause, culprit = _blame(error, importing, set()) or (None, error)
    frames = error.__traceback__
    while frames and _is_ours(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    lines = "".join(traceback.format_exception(type(error), error, frames))
    return {
        "cause": cause,
        "summary": _summary(culprit),
        "traceback": lines.replace(f'File "{os.getcwd()}{os.sep}', 'File "').rstrip(),
        "lasting": cause == "unavailable" and _lasts(culprit),
        "refused": _is_named(error, "^HarnessUnsupportedError$"),
    }


def is_own_module(name: str, folder: str) -> bool:
    """Whether a missing module would be part of one of the project's own packages."""
    top = name.partition(".")[0]
    places = (os.path.join(folder, top), os.path.join(folder, "src", top))
    return any(os.path.isdir(place) or os.path.isfile(place + ".py") for place in places)


def _blame(
    error: BaseException, importing: str | None, seen: set[int]
) -> tuple[str, BaseException] | None:
    for link in _chain(error, seen):
        cause = _cause(link, importing, direct=link is error)
        if cause:
            return cause, link
        members = getattr(link, "exceptions", None)
        if _is_named(link, "ExceptionGroup$") and members:
            # One real bug among a group's outages is still a bug.
            blamed = [_blame(member, importing, set(seen)) for member in members]
            return blamed[0] if all(blamed) else None
    return None


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        # urllib keeps the socket's error as `reason`.
        reason = getattr(error, "reason", None)
        wrapped = reason if isinstance(reason, BaseException) else None
        error = error.__cause__ or wrapped or error.__context__


def _cause(error: BaseException, importing: str | None, direct: bool) -> str | None:
    status = _status(error)
    if status:
        refused = status in (401, 402, 403, 408, 429) or status >= 500
        return "unavailable" if refused or blames_the_account(_summary(error)) else None
    code = error.errno if isinstance(error, OSError) else None
    if _is_named(error, _OUTAGE_CLASS) or code in _UNREACHABLE:
        return "unavailable"
    for kind, words in ((_MIXED_CLASS, _CUT_OFF), (_MODEL_CLASS, _MODEL_BUSY)):
        if _is_named(error, kind) and re.search(words, _summary(error)[:500]):
            return "unavailable"
    if isinstance(error, MemoryError) or code in _EXHAUSTED:
        return "crash"
    if isinstance(error, ImportError) and direct:
        return "build" if _is_missing_dependency(error, importing) else None
    return "secret" if _is_missing_credential(error) else None


def _lasts(error: BaseException) -> bool:
    return lasting_reason(_status(error), _summary(error)) is not None


def _status(error: BaseException) -> int | None:
    if isinstance(error, SystemExit):
        return None
    response = getattr(error, "response", None)
    found = [getattr(error, name, None) for name in ("status_code", "status", "code")]
    found.append(getattr(response, "status_code", None))
    if isinstance(response, dict):  # botocore
        found.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    return next((code for code in found if isinstance(code, int) and 400 <= code < 600), None)


def _is_missing_dependency(error: ImportError, importing: str | None) -> bool:
    if isinstance(error, ModuleNotFoundError):
        name = error.name or ""
        is_target = f"{importing}.".startswith(f"{name}.")
        return is_target or not name or not is_own_module(name, os.getcwd())
    # Libraries reword a missing extra as a plain ImportError.
    origin = error.__cause__ or error.__context__
    if isinstance(origin, ImportError) and "cannot import name" not in str(error):
        return _is_missing_dependency(origin, importing)
    return bool(re.search("cannot open shared object|pip install", str(error)))


def _is_missing_credential(error: BaseException) -> bool:
    """A fork's run has no secrets, which is not its author's failure."""
    if isinstance(error, KeyError):
        frames = traceback.extract_tb(error.__traceback__)
        from_environment = bool(frames) and frames[-1].filename.endswith(("os.py", "frozen os>"))
        return from_environment and bool(re.search("KEY|TOKEN|SECRET|PASSWORD", str(error)))
    is_bug = isinstance(error, (AttributeError, NameError, SyntaxError, AssertionError))
    text = _summary(error)[:500]
    return not is_bug and "argument" not in text[:120] and bool(re.search(_MISSING_KEY, text))


def _is_named(error: BaseException, pattern: str) -> bool:
    return any(re.search(pattern, kind.__name__) for kind in type(error).__mro__)


def _is_ours(filename: str) -> bool:
    package = os.path.dirname(os.path.dirname(__file__))
    return filename.startswith((package + os.sep, "<frozen importlib")) or filename.endswith(
        ("importlib/__init__.py", "asyncio/base_events.py")
    )


def _summary(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
