"""The words in which providers refuse an account, and not the request that it made.

They send these with 400 as readily as with 401 or 429, so the status cannot tell.
"""

from __future__ import annotations

import re

_SPENT = (
    r"(?i)insufficient[_ ](quota|credit|balance|funds)|exceeded your (current )?quota|out of quota"
    r"|quota[_ ](is |has been |was )?(exceeded|exhausted)|credit[_ ]balance"
    r"|billing[_ ](hard|error|limit)|(spend(ing)?|usage|budget)[_ ](hard[_ ])?limit"
    r"|budget[_ ](has been )?exceeded|exceeded[_ ]?budget"
)
# Google words a per-minute limit like a spent quota, and then says when it ends.
_PASSING = r"(?i)(retry|try again) (in|after) [\d.]+ ?m?s|per.?minute"
_BAD_KEY = (
    r"(?i)(invalid|incorrect|expired|revoked)[_ ](x-)?(api[_ -]?key|credentials)"
    r"|authentication_error|api[_ ]key[_ ](is )?(not valid|invalid|expired|revoked)"
    r"|permission_error"
)
_BARRED = (
    r"(?i)organization (has been (disabled|restricted)|must be verified)"
    r"|user location is not supported|\barrearage\b"
)
_LONGEST_SEARCHED = 2000


def blames_the_account(wording: str) -> bool:
    return any(_says(pattern, wording) for pattern in (_SPENT, _BAD_KEY, _BARRED))


def lasting_reason(status: int | None, wording: str) -> str | None:
    """Why asking again will not help, if it will not."""
    if status == 402 or (_says(_SPENT, wording) and not _says(_PASSING, wording)):
        return "out of quota"
    if status == 401 or _says(_BAD_KEY, wording):
        return "credentials refused"
    return "account refused" if _says(_BARRED, wording) else None


def _says(pattern: str, wording: str) -> bool:
    return re.search(pattern, wording[:_LONGEST_SEARCHED]) is not None
