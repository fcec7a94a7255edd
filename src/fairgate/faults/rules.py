"""Whose fault a failure is: one table, for an exception, an HTTP reply and a program's stderr."""

import errno
import re
import signal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fairgate.faults.parsing import Error, read_exception, read_reply, read_stderr
from fairgate.model.errors import Cause, Evidence, Refused, Ungraded

# Providers send these words with 400 as readily as with 401 or 429, so the status cannot tell.
_SPENT = (
    r"insufficient[_ ](quota|credit|balance|funds)|exceeded your (current )?quota|out of quota"
    r"|quota[_ ](is |has been |was )?(exceeded|exhausted)|credit[_ ]balance"
    r"|billing[_ ](hard|error|limit)|(spend(ing)?|usage|budget)[_ ](hard[_ ])?limit"
    r"|budget[_ ](has been )?exceeded|exceeded[_ ]?budget"
)
# Google words a per-minute limit like a spent quota, and then says when it ends.
_PASSING = r"(retry|try again) (in|after) [\d.]+ ?m?s|per.?minute"
_BAD_KEY = (
    r"(invalid|incorrect|expired|revoked)[_ ](x-)?(api[_ -]?key|credentials)"
    r"|authentication_error|api[_ ]key[_ ](is )?(not valid|invalid|expired|revoked)"
    r"|permission_error"
)
_BARRED = (
    r"organization (has been (disabled|restricted)|must be verified)"
    r"|user location is not supported|\barrearage\b"
)
_MISSING_KEY = (
    r"(api[ _-]?key|credentials)\W.{0,80}(must be set|not set|missing|required|not found)"
    r"|(missing|no|set the|did not find)\W.{0,40}(api[ _-]?key|credentials)"
    r"|could not resolve authentication"
)
_BUSY = r"overloaded|rate.limit|\b(server|api)_error|server had an error"
_CUT_OFF = (
    r"connection (refused|reset|failed|timed out|timeout)|(could not|can't) connect"
    r"|server (closed the connection|has gone away)|lost connection|translate host name"
)
_NETWORK_CLASS = (
    r"Connect(ion)?(Error|Refused|Reset|Closed|Failure)|NetworkError|RemoteProtocolError"
    r"|ServerDisconnected|ChunkedEncodingError|IncompleteRead|ProxyError|\bSSLError|\bgaierror$"
    r"|\btimeout$|Timeout|TimedOut|DeadlineExceeded"
)
_SERVICE_CLASS = (
    r"RateLimit|TooManyRequests|Throttl|Quota|ResourceExhausted|Authentication|Unauthenticated"
    r"|CredentialsError|ServiceUnavailable|InternalServerError|BadGateway|Overloaded"
)
_NETWORK_CODE = (
    r"E(CONN\w+|TIMEDOUT|NOTFOUND|AI_AGAIN|(NET|HOST)UNREACH)|UND_ERR_(SOCKET|\w+TIMEOUT)"
)
_UNREACHABLE = (errno.ENETUNREACH, errno.ENETDOWN, errno.EHOSTUNREACH, errno.EHOSTDOWN)
_EXHAUSTED = (errno.ENOSPC, errno.EMFILE, errno.ENFILE, errno.ENOMEM)

_MOST_LINES = 5
_EX_TEMPFAIL = 75
# How a shell reports a program that it cannot run, and one that a signal killed.
_NOT_RUNNABLE = (126, 127)
_SIGNALLED = tuple(128 + number for number in (signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM))
_MISSING_PYTHON = r"No module named '?([\w.]+)'?\s*\Z"
_MISSING_OTHER = (
    r"Cannot find (?:module|package) '[^./][^']*'|can't open file '|error while loading shared lib"
    r"|code: 'MODULE_NOT_FOUND',\s+requireStack: \[\]"
)


def _says(error: Error, pattern: str) -> bool:
    return bool(re.search(pattern, " ".join([*error.codes, error.message[:2000]]), re.IGNORECASE))


def _service_says(error: Error, pattern: str) -> bool:
    from_service = error.status or error.is_a(_SERVICE_CLASS)
    return bool(from_service) and error.status != 422 and _says(error, pattern)


def _is_network_error(error: Error) -> bool:
    return (
        error.is_a(_NETWORK_CLASS)
        or error.errno in _UNREACHABLE
        or any(re.fullmatch(_NETWORK_CODE, code) for code in error.codes)
        or (error.is_a(r"\b(Operational|API|APIStatus)Error$") and _says(error, _CUT_OFF))
    )


def _is_service_error(error: Error) -> bool:
    if error.status:
        return error.status in (403, 408, 429) or error.status >= 500
    is_busy = error.is_a(r"\bAPI(Status)?Error$") and _says(error, _BUSY)
    return is_busy or error.is_a(_SERVICE_CLASS)


def _lacks_key(error: Error) -> bool:
    """A fork's run has no secrets, which is not its author's failure."""
    if error.is_a(r"\bKeyError$"):
        from_environment = error.file.endswith(("os.py", "frozen os>"))
        return from_environment and bool(re.search("KEY|TOKEN|SECRET|PASSWORD", error.message))
    is_bug = error.is_a(r"\b(Attribute|Name|Syntax|Assertion|Import)Error$")
    return not is_bug and "argument" not in error.message[:120] and _says(error, _MISSING_KEY)


class Rule(NamedTuple):
    matches: Callable[[Error], object]
    cause: Cause
    evidence: Evidence
    lasting: str = ""
    """Why asking again will not help, if it will not."""


RULES = (
    Rule(
        lambda e: e.status == 402 or (_service_says(e, _SPENT) and not _says(e, _PASSING)),
        "unavailable",
        "quota",
        "out of quota",
    ),
    Rule(
        lambda e: e.status == 401 or _service_says(e, _BAD_KEY),
        "unavailable",
        "key_refused",
        "credentials refused",
    ),
    Rule(lambda e: _service_says(e, _BARRED), "unavailable", "service_error", "account refused"),
    Rule(
        lambda e: _service_says(e, _SPENT) or _is_service_error(e), "unavailable", "service_error"
    ),
    Rule(lambda e: not e.status and _is_network_error(e), "unavailable", "network"),
    Rule(lambda e: e.is_a(r"\bMemoryError$") or e.errno in _EXHAUSTED, "crash", "out_of_resources"),
    Rule(lambda e: not e.status and _lacks_key(e), "secret", "missing_secret"),
)
"""The first that matches decides. An error that none matches is the agent's own."""


def _rule_for(error: Error) -> Rule | None:
    return next((rule for rule in RULES if rule.matches(error)), None)


def _in_chain(error: Error | None) -> Ungraded | None:
    while error:
        if rule := _rule_for(error):
            lasting = bool(rule.lasting)
            return Ungraded(error.summary, rule.cause, evidence=rule.evidence, lasting=lasting)
        if error.members:
            # One real bug among a group's outages is still a bug.
            faults = [_in_chain(member) for member in error.members]
            return faults[0] if all(faults) else None
        error = error.cause or error.context
    return None


def from_exception(
    described: Mapping[str, Any], folder: Path | None = None, importing: str | None = None
) -> Ungraded | None:
    """For what `worker.exceptions.describe` gave. Null where the user's own code is at fault.

    `folder` is the project's, and `importing` the module that was being loaded, if any.
    """
    error = read_exception(described["error"])
    if error.is_a(r"\bUngraded$"):
        # An adapter cannot tell its own error from an outage, so it names that as the cause.
        outage = _in_chain(error.cause) if error.declared == "build" else None
        return outage or Ungraded(error.message, error.declared or "scorer")
    if error.is_a(r"\bImportError$") and _lacks_module(error, folder or Path.cwd(), importing):
        return Ungraded(error.summary, "build", evidence="missing_module")
    return None if error.is_a(r"\bSystemExit$") and not error.context else _in_chain(error)


def _lacks_module(error: Error, folder: Path, importing: str | None) -> bool:
    if error.is_a(r"\bModuleNotFoundError$"):
        name = error.module or ""
        return f"{importing}.".startswith(f"{name}.") or not name or not _is_own(name, folder)
    # Libraries reword a missing extra as a plain ImportError.
    origin = error.cause or error.context
    if origin and origin.is_a(r"\bImportError$") and "cannot import name" not in error.message:
        return _lacks_module(origin, folder, importing)
    return _says(error, "cannot open shared object|pip install")


def _is_own(module: str, folder: Path) -> bool:
    """Whether a missing module would be part of one of the project's own packages."""
    top = module.partition(".")[0]
    return any(
        (at / top).is_dir() or (at / f"{top}.py").is_file() for at in (folder, folder / "src")
    )


def from_reply(status: int, body: str, what: str, quote: Callable[[str, int], str]) -> Ungraded:
    """For an error reply, or an error inside a 200. It is `Refused` if the request is at fault.

    `what` starts the message, as in "the model endpoint answered 429". `quote` redacts the rest.
    """
    error = read_reply(status, body)
    rule, said = _rule_for(error), error.message or body.strip()
    message = what + (f" ({rule.lasting})" if rule and rule.lasting else "")
    message += f": {quote(said, 500)}" if said else ""
    if rule:
        return Ungraded(message, rule.cause, evidence=rule.evidence, lasting=bool(rule.lasting))
    if status in (400, 422):
        return Refused(message, "unavailable")
    return Ungraded(message, "unavailable", evidence="service_error")


def from_exit(code: int, stderr: str, message: str, folder: Path) -> Ungraded | None:
    """For a program that exited with an error. Null where that is its own failure."""
    if code < 0 or code in _SIGNALLED:
        return Ungraded(message, "crash")
    if code == _EX_TEMPFAIL:
        return Ungraded(message, "unavailable", evidence="exit_75")
    module = re.search(_MISSING_PYTHON, stderr[-300:])
    lacks_module = module and not _is_own(module[1], folder)
    if code in _NOT_RUNNABLE or lacks_module or re.search(_MISSING_OTHER, stderr):
        return Ungraded(message, "build", evidence="missing_module", lasting=True)
    error = read_stderr(stderr)
    # A program that went on to print much more had handled it.
    return _in_chain(error) if error and error.message.count("\n") <= _MOST_LINES else None
