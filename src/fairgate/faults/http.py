"""What an endpoint's error means for the gate."""

import json
from dataclasses import dataclass

from fairgate.model.errors import Ungraded
from fairgate.worker import refusals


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
        return cls(message.strip(), " ".join(words))

    def lasting_reason(self, status: int) -> str | None:
        return None if status == 422 else refusals.lasting_reason(status, self.wording)

    def is_refusal(self, status: int) -> bool:
        return status == 422 or (status == 400 and not refusals.blames_the_account(self.wording))
