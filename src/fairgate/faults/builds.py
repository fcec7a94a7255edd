"""Whether a `build` or `serve` failed because a package registry was down."""

import re
from pathlib import Path

from fairgate.faults.parsing import (
    clean_log,
)
from fairgate.faults.rules import NETWORK_CODE, from_exit
from fairgate.model.errors import Evidence, Ungraded

_DOWN = r"\b(5\d\d|408|429)\b"
_NO_ROUTE = (
    r"([Cc]ould(n't| not) (connect|resolve)|(Unable|Failed) to connect|Temporary failure|timed out"
    r"|Connection (failed|refused|reset))"
)
_PIP_GAVE_UP = r"\(from versions: none\)"
_APT_GAVE_UP = r"^E: (Unable to locate package|Package .* has no installation candidate|Failed to)"
_LAST_LINES = 40

BUILD_RULES: tuple[tuple[Evidence, str, str | None], ...] = (
    # pip and apt say that a package does not exist when they could not read the index.
    ("network", _PIP_GAVE_UP, r"Retry\(total=0,.* broken by|Could not fetch URL .*ConnectionPool"),
    ("service_error", _PIP_GAVE_UP, rf"Could not fetch URL \S+ {_DOWN}"),
    ("network", _APT_GAVE_UP, rf"^[EW]: Failed to fetch \S+ .*{_NO_ROUTE}"),
    ("service_error", _APT_GAVE_UP, rf"^[EW]: Failed to fetch \S+ +{_DOWN}"),
    ("network", r"^ERROR: Could not install .*ConnectionPool|^error: incomplete-download", None),
    (
        "network",
        r"^pip\._vendor\.urllib3\.\S+(Timeout|Protocol)Error|Retrying \(Retry.*\s*\Z",
        None,
    ),
    ("service_error", rf"^ *ERROR: HTTP error {_DOWN}", None),
    # uv
    ("network", r"(cause|Caused by|▶):? .*(error sending request|timed out|network timeout)", None),
    ("service_error", rf"(cause|Caused by|▶):? HTTP status \w+ error \({_DOWN}", None),
    (
        "key_refused",
        r"lack of valid authentication credentials|HTTP status client error \(401",
        None,
    ),
    # npm, pnpm and Yarn
    ("network", rf"^npm (error|ERR!) code ({NETWORK_CODE}|ERR_SOCKET_TIMEOUT)$", None),
    ("network", r"ERR_PNPM_META_FETCH_FAIL|^error .*(ESOCKETTIMEDOUT|ECONNRE|EAI_AGAIN)", None),
    ("service_error", r"(^npm (error|ERR!) code E|ERR_PNPM_FETCH_)(5\d\d|408|429)\b", None),
    ("key_refused", r"(^npm (error|ERR!) code E|ERR_PNPM_FETCH_)401\b", None),
    # Dependencies that are fetched with git
    ("network", rf"fatal: unable to access .*{_NO_ROUTE}", None),
    ("service_error", rf"fatal: unable to access .*returned error: {_DOWN}", None),
    ("out_of_resources", r"No space left on device|^npm (error|ERR!) code ENOSPC", None),
)
"""The evidence, what the log's last lines must have, and what the whole log must have too."""


def from_build(
    code: int | None, log: str, message: str, folder: Path, pip_log: str = ""
) -> Ungraded:
    """For a `build` or `serve` that failed or, with no `code`, ran out of time.

    The cause is `build`. It is external if a package registry was down, and not if a package
    does not exist.
    """
    log = clean_log(log)
    last = "\n".join(log.splitlines()[-_LAST_LINES:])
    for evidence, ending, earlier in BUILD_RULES:
        if re.search(ending, last, re.MULTILINE) and (
            not earlier or re.search(earlier, f"{log}\n{pip_log}", re.MULTILINE)
        ):
            return Ungraded(message, "build", evidence=evidence)
    fault = from_exit(code or 1, log, message, folder)
    return Ungraded(message, "build", evidence=fault.evidence if fault else None)
