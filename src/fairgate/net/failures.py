"""What an endpoint's error means for the gate."""

import json
import re
from dataclasses import dataclass

from fairgate.model.errors import Ungraded

# Providers and gateways answer these with 400 as readily as with 429.
_SPENT = re.compile(
    r"insufficient[_ ](quota|credit|balance|funds)|exceeded your (current )?quota|out of quota"
    r"|quota[_ ](is |has been |was )?(exceeded|exhausted)|credit[_ ]balance"
    r"|billing[_ ](hard|error)|(spend(ing)?|usage)[_ ]limit"
    r"|budget[_ ](has been )?exceeded|exceeded[_ ]?budget",
    re.IGNORECASE,
)
# Google words a per-minute limit like a spent quota, and then says when it ends.
_PASSING = re.compile(r"(retry|try again) (in|after) [\d.]+ ?m?s|per.?minute", re.IGNORECASE)
_BAD_KEY = re.compile(
    r"(invalid|incorrect|expired|revoked)[_ ](x-)?(api[_ -]?key|credentials)|authentication_error"
    r"|api[_ ]key[_ ](is )?(not valid|invalid|expired|revoked)|permission_error",
    re.IGNORECASE,
)
# Anthropic, Groq, OpenAI, Google and Alibaba answer these with 400, whatever the request.
_BARRED = re.compile(
    r"organization (has been (disabled|restricted)|must be verified)"
    r"|user location is not supported|\barrearage\b",
    re.IGNORECASE,
)
_LONGEST_SEARCHED = 2000


class Refused(Ungraded):
    """The endpoint works, and will not take this request. From an agent, that is a failure."""


@dataclass(frozen=True, slots=True)
class Complaint:
    """The body of an error."""

    message: str
    wording: str
    """Its message and codes, without the other fields, which may echo the case's own text."""

    @classmethod
    def read(cls, text: str) -> "Complaint":
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            body = text
        error = body[0] if isinstance(body, list) and body else body
        if isinstance(error, dict) and isinstance(error.get("error"), dict):
            error = error["error"]
        if isinstance(error, dict):
            fields = [error.get(name) for name in ("message", "error", "detail", "code", "type")]
            if isinstance(details := error.get("details"), dict):
                fields.append(details.get("error_code"))
        else:
            fields = [error]
        words = [field for field in fields if isinstance(field, str) and field.strip()]
        described = any(field in words for field in fields[:3])
        message = words[0] if described else text
        return cls(message.strip(), " ".join(words)[:_LONGEST_SEARCHED])

    def lasting_reason(self, status: int) -> str | None:
        """Why asking again will not help, if it will not."""
        if status == 422:
            return None
        if status == 402 or (_SPENT.search(self.wording) and not _PASSING.search(self.wording)):
            return "out of quota"
        if status == 401 or _BAD_KEY.search(self.wording):
            return "credentials refused"
        return "account refused" if _BARRED.search(self.wording) else None

    def is_refusal(self, status: int) -> bool:
        excused = any(kind.search(self.wording) for kind in (_SPENT, _BAD_KEY, _BARRED))
        return status == 422 or (status == 400 and not excused)
