"""Whose fault a failure is: one table, for an exception, an HTTP reply and a program's stderr.

An outage needs evidence from a service: a status, a code or a network error. The name of the
project's own class, or a word in a log, is none.
"""

import errno
import re
import signal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

from fairgate.faults.parsing import (
    CLIENTS,
    Error,
    clean_log,
    read_exception,
    read_reply,
    read_stderr,
)
from fairgate.model.errors import Cause, Evidence, Refused, Ungraded

# Providers send these words with 400 as readily as with 401 or 429, so the status cannot tell.
_SPENT = (
    r"insufficient[_ ](quota|credit)|exceeded your (current )?quota|out of quota"
    r"|quota[_ ](is |has been |was )?(exceeded|exhausted)|credit[_ ]balance"
    r"|billing[_ ](hard|error|limit)|(spend(ing)?|usage|budget)[_ ](hard[_ ])?limit"
    r"|budget[_ ](has been )?exceeded|exceeded[_ ]?budget"
)
# Google words a per-minute limit like a spent quota, and then says when it ends.
_TEMPORARY = r"(retry|try again) (in|after) [\d.]+ ?m?s|per.?minute|retryDelay"
_BAD_KEY = (
    r"(invalid|incorrect|expired|revoked)[_ ](x-)?(api[_ -]?key|credentials)"
    r"|api[_ ]key[_ ](is )?(not valid|not found|invalid|expired|revoked)"
    r"|(authentication|permission)_error|(ExpiredToken|UnrecognizedClient|AccessDenied)Exception"
)
_ACCOUNT_REFUSED = (
    r"organization (has been (disabled|restricted)|must be verified)"
    r"|user location is not supported|\barrearage\b"
)
_NO_MODEL = (
    r"model_(not_found|decommissioned)|DeploymentNotFound|not_found_error.* model: "
    r"|\bmodels?\b.{0,100}(not found|does not exist)|no such model"
)
_BAD_REQUEST = (
    r"\binvalid_(request|prompt|image|value|argument)|tool_use_failed|context_length_exceeded"
    r"|content_(filter|policy)|request_too_large|not_found_error"
    r"|failed to call a function|tool call validation failed|context (length|window)"
)
_OUTAGE_CODE = (
    r"(?i:(internal_)?server_(error|is_overloaded)|(api|overloaded|timeout|rate_limit)_error"
    r"|rate_limit_exceeded|service_unavailable(_error)?|(RESOURCE_EXHAUSTED|DEADLINE_EXCEEDED)"
    r"|(Throttling|TooManyRequests|Service(QuotaExceeded|Unavailable)|InternalServer"
    r"|Model(StreamError|Timeout|NotReady)|ProvisionedThroughputExceeded)Exception)"
)
_OUTAGE_CLASS = CLIENTS + (
    r"(?!web_).*(RateLimit|TooManyRequests|Throttl|ResourceExhausted|ServiceUnavailable|ServerError"
    r"|BadGateway|Overloaded)"
)
NETWORK_CODE = (
    r"E(CONN[A-Z]+|TIMEDOUT|NOTFOUND|AI_AGAIN|(NET|HOST)UNREACH)|UND_ERR_(SOCKET|\w+TIMEOUT)"
)
_NETWORK_CLASS = (
    r"builtins\.(Connection|Timeout)Error|(asyncio|concurrent)\..*TimeoutError|"
    + CLIENTS
    + r".*(Connect(ion|or\w*)?(Error|Closed|Failure)|Timeout|timeout$|DeadlineExceeded|gaierror"
    r"|(Network|RemoteProtocol|ChunkedEncoding|ClientPayload|ClientOS|Proxy|Read|Write)Error"
    r"|Disconnected|IncompleteRead|SSL\w*Error|Service(Request|Response)Error)"
)
# A database's driver has one class for outages and for mistakes in SQL.
_DATABASE_UNREACHABLE = (
    r"connection (refused|reset|failed|timed out|timeout)|(could not|can't) connect"
    r"|server (closed the connection|has gone away)|lost connection|translate host name"
)
_MISSING_KEY = (
    r"(api[ _-]?key|(?-i:[A-Z]_(TOKEN|SECRET|(ACCESS|SECRET)_KEY)))\W.{0,80}"
    r"(must be set|not set|missing|required|not found)"
    r"|(missing|\bno|set the|did not find)\W.{0,40}api[ _-]?key|could not resolve authentication"
    r"|illegal header value b'(Bearer|Token|Basic) '"
)
_BUG_CLASS = (
    r"builtins\.(Name|Attribute|Type|Lookup|Arithmetic|Assertion|Syntax|Import|Recursion|Unicode"
    r"|FileNotFound)Error|.*\.(JSONDecodeError|ValidationError|UnsupportedProtocol|InvalidURL)$"
)
# These wrap any error, a local bug included, and LiteLLM gives each a status of its own making.
_WRAPPER_CLASS = r"litellm\.|" + CLIENTS + r".*(API|Model|OpenAI)ConnectionError$"
_UNREACHABLE = (errno.ENETUNREACH, errno.ENETDOWN, errno.EHOSTUNREACH, errno.EHOSTDOWN)
_EXHAUSTED = (errno.ENOSPC, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def _says(error: Error, pattern: str) -> bool:
    return bool(re.search(pattern, " ".join([*error.codes, error.message[:2000]]), re.IGNORECASE))


def _has_code(error: Error, pattern: str) -> bool:
    return any(re.fullmatch(pattern, code) for code in error.codes)


def _came_in_a_200(error: Error) -> bool:
    """The model clients raise their base class only for an error event in a stream."""
    is_event = error.is_a(CLIENTS) and error.name in ("APIError", "APIStatusError")
    return error.status == 200 or (is_event and not error.status)


def _service_says(error: Error, pattern: str) -> bool:
    """A 422 is a validator's, and quotes the input."""
    if error.status or _came_in_a_200(error) or error.is_a(_OUTAGE_CLASS):
        return error.status != 422 and _says(error, pattern)
    return _has_code(error, f"(?i)({pattern}).*")


def _is_spent(error: Error) -> bool:
    return error.status == 402 or _service_says(error, _SPENT)


def _is_key_refused(error: Error) -> bool:
    is_named_so = error.is_a(CLIENTS + r".*(Authentication|Unauthenticated|RefreshError)")
    return error.status == 401 or is_named_so or _service_says(error, _BAD_KEY)


def _lacks_model(error: Error) -> bool:
    return (error.status in (400, 404) or _came_in_a_200(error)) and _says(error, _NO_MODEL)


def _is_service_error(error: Error) -> bool:
    if error.status != 422 and _has_code(error, _OUTAGE_CODE):
        return True
    if _came_in_a_200(error):
        return not _says(error, _BAD_REQUEST)
    if error.status:
        return error.status in (403, 408, 429) or error.status >= 500
    return error.is_a(_OUTAGE_CLASS) or (error.is_a(CLIENTS) and "UNAVAILABLE" in error.codes)


def _is_own_time_limit(error: Error) -> bool:
    """A time limit around any code. A slow service and the agent's own hang look the same."""
    in_a_timer = re.search(
        r"/(asyncio/(tasks|timeouts)\.py|anyio/_core/|futures/_base)", error.file
    )
    return error.name == "TimeoutError" and not error.errno and bool(in_a_timer)


def _is_network_error(error: Error) -> bool:
    return (
        error.is_a(_NETWORK_CLASS)
        or error.errno in _UNREACHABLE
        or (bool(error.classes or not error.status) and _has_code(error, NETWORK_CODE))
        or (error.is_a(r"(.*\.)?OperationalError$") and _says(error, _DATABASE_UNREACHABLE))
    )


def _lacks_key(error: Error) -> bool:
    """A fork's run has no secrets, which is not its author's failure."""
    if error.is_a(r"builtins\.KeyError"):
        from_environment = error.file.endswith(("os.py", "frozen os>"))
        return from_environment and bool(re.search("KEY|TOKEN|SECRET|PASSWORD", error.message))
    if error.status or error.is_a(r".*\.(Attribute|Name|Reference|Syntax|Assertion|Import)Error"):
        return False
    if error.is_a(CLIENTS) and (error.is_a(".*Credentials") or _says(error, "missing credentials")):
        return True
    return "argument" not in error.message[:120] and _says(error, _MISSING_KEY)


def _is_bug(error: Error) -> bool:
    """Nobody raised it on purpose, so it does not pass on the error that was being handled."""
    return error.is_a(_BUG_CLASS) or bool(error.line and not re.search(r"raise|exit\(", error.line))


class Rule(NamedTuple):
    matches: Callable[[Error], object]
    cause: Cause | None
    """Null where the agent is at fault."""
    evidence: Evidence | None = None
    lasting: str = ""
    """Why asking again will not help, if it will not."""


RULES = (
    Rule(
        lambda e: _is_spent(e) and not _says(e, _TEMPORARY), "unavailable", "quota", "out of quota"
    ),
    Rule(_is_key_refused, "unavailable", "key_refused", "credentials refused"),
    Rule(
        lambda e: _service_says(e, _ACCOUNT_REFUSED),
        "unavailable",
        "service_error",
        "account refused",
    ),
    Rule(_is_own_time_limit, "unavailable", "own_time_limit"),
    Rule(_is_network_error, "unavailable", "network"),
    Rule(_lacks_model, None, "missing_model"),
    Rule(lambda e: _is_spent(e) or _is_service_error(e), "unavailable", "service_error"),
    Rule(lambda e: e.is_a("builtins.Memory") or e.errno in _EXHAUSTED, "crash", "out_of_resources"),
    Rule(_lacks_key, "secret", "missing_secret"),
    Rule(lambda e: e.status or _came_in_a_200(e), None),  # The service refused this request.
    Rule(_is_bug, None),
)
"""The first that matches decides. If none does, the error that led to this one is tried.

An outage is a fault whose evidence `Fault.is_external` accepts.
"""


def _decide(error: Error | None) -> tuple[Rule, Error] | None:
    """The rule that decides an error, and the link of its chain that the rule matched."""
    if error is None:
        return None
    if error.members:
        # One real bug among a group's outages is still a bug.
        decided = [_decide(member) for member in error.members]
        return decided[0] if all(each and each[0].cause for each in decided) else None
    rule = next((rule for rule in RULES if rule.matches(error)), None)
    if rule is None:
        return _decide(error.cause or error.context)
    if rule.cause is None and not error.is_a(_WRAPPER_CLASS):
        return (_decide(error.cause) if not error.status else None) or (rule, error)
    if error.is_a(_WRAPPER_CLASS) and (inner := _decide(error.cause or error.context)):
        found, link = inner
        if found.cause == rule.cause:
            return found, error
        # A bug that it does not quote may be one that the caller was handling, as a cache miss.
        is_wrapped = error.cause or link.status or link.message[:40] in error.message
        return inner if found.cause or is_wrapped else (rule, error)
    return rule, error


def _fault(error: Error | None) -> Ungraded | None:
    rule, link = _decide(error) or (None, None)
    if not (rule and link and rule.cause):
        return None
    return Ungraded(link.summary, rule.cause, evidence=rule.evidence, lasting=bool(rule.lasting))


def from_exception(
    described: Mapping[str, Any], folder: Path | None = None, importing: str | None = None
) -> Ungraded | None:
    """For what `worker.exceptions.describe` gave. Null where the user's own code is at fault.

    `folder` is the project's, and `importing` the module that was being loaded, if any.
    """
    error = read_exception(described["error"])
    if error.is_a(r".*\.Ungraded$"):
        # An adapter cannot tell its own error from an outage, so it names that as the cause.
        outage = _fault(error.cause) if error.declared == "build" else None
        # The project may have an `Ungraded` of its own, whose `cause` means something else.
        cause: Cause = error.declared if error.declared in get_args(Cause) else "scorer"
        return outage or Ungraded(error.message, cause)
    if _lacks_module(error, folder or Path.cwd(), importing):
        return Ungraded(error.summary, "build", evidence="missing_module")
    return _fault(error)


def _lacks_module(error: Error, folder: Path, importing: str | None = None) -> bool:
    """A missing part of one of the project's own packages is its own error instead."""
    if error.is_a(r"builtins\.ModuleNotFoundError"):
        top = (name := error.module or "").partition(".")[0]
        places = (folder / top, folder / "src" / top)
        is_own = top and any(at.is_dir() or at.with_suffix(".py").is_file() for at in places)
        return not is_own or f"{importing}.".startswith(f"{name}.")
    if not error.is_a(r"builtins\.ImportError"):
        return _has_code(error, "(ERR_)?MODULE_NOT_FOUND") and _says(error, r"find \w+ '[^./]")
    # Libraries reword a missing extra as a plain ImportError.
    origin = error.cause or error.context
    if origin and origin.is_a(r"builtins\.ImportError") and not _says(error, "cannot import name"):
        return _lacks_module(origin, folder, importing)
    return _says(error, "cannot open shared object|pip install")


def from_reply(
    status: int,
    body: str,
    what: str,
    quote: Callable[[str, int], str],
    *,
    served: bool = False,
    passing: bool = False,
) -> Ungraded:
    """For an error reply, or an error inside a 200. It is `Refused` if the request is at fault.

    `what` starts the message, as in "the model endpoint answered 429". `quote` redacts the rest.
    `served` says that fairgate started this server, and `passing` that it named a time to retry.
    """
    error = read_reply(status, body)
    rule = next(rule for rule in RULES if rule.matches(error))
    lasting = "" if passing and rule.evidence == "quota" else rule.lasting
    said = error.message or body.strip()
    message = (
        what + (f" ({lasting})" if lasting else "") + (f": {quote(said, 500)}" if said else "")
    )
    is_refusal = status < 300 or status in (400, 422) or rule.evidence == "missing_model"
    if rule.cause is None and is_refusal:
        return Refused(message, "unavailable", evidence=rule.evidence)
    is_own = served and not lasting and (rule.cause is None or status >= 500)
    evidence = "own_server" if is_own else rule.evidence or "service_error"
    return Ungraded(message, "unavailable", evidence=evidence, lasting=bool(lasting))


_EX_TEMPFAIL = 75
# How a shell reports a program that it cannot run, and one that a signal killed.
_NOT_RUNNABLE = (126, 127)
_SIGNALLED = tuple(128 + number for number in (signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM))
# What Python and Node print last when the script that they were to run is missing.
_NO_SCRIPT = re.compile(
    r"(: can't open file '.*|: No module named [\w.]+|: Error while finding module spec.*"
    r"|code: 'MODULE_NOT_FOUND',\s+requireStack: \[\]\s+\}\s+Node\.js v.*)\s*\Z"
)
_MOST_LINES_AFTER = 5


def from_exit(code: int, stderr: str, message: str, folder: Path) -> Ungraded | None:
    """For a program that exited with an error. Null where that is its own failure."""
    if code < 0 or code in _SIGNALLED:
        return Ungraded(message, "crash")
    if code == _EX_TEMPFAIL:
        return Ungraded(message, "unavailable", evidence="exit_75")
    error = read_stderr(stderr) or Error()
    # A program that went on to print much more had handled it. An error page is part of it.
    if len(re.findall(r"\n[^\s<}]", error.message.rpartition("</html>")[2])) > _MOST_LINES_AFTER:
        error = Error()
    if (
        code in _NOT_RUNNABLE
        or _NO_SCRIPT.search(clean_log(stderr[-1000:]))
        or _lacks_module(error, folder)
    ):
        return Ungraded(message, "build", evidence="missing_module", lasting=True)
    return _fault(error)
