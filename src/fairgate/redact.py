"""Remove secrets from text, before it is cut short, written or sent."""

import base64
import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

MASK = "[redacted]"
MAX_DEPTH = 64
PATTERN_SECONDS = 1.0
_SHORTEST_GUESSED_SECRET = 8

_CREDENTIAL_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|API_?KEY|[_-]KEY|[_-]PAT|AUTH|DSN)"
    r"($|[_-](?!URL$|FILE$|PATH$|DIR$|SOCK$|TYPE$|NAME$|ENDPOINT$))",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_AUTHORIZATION = re.compile(
    r"""((?:authorization|api-key)\\?["']?\s{0,3}[:=,]\s{0,3}b?\\?["']?"""
    # With no scheme, a plain word is more likely to be prose.
    r"(?:bearer |basic |token |(?=[\w.~+/=-]*[\d_=-])))[\w.~+/=-]{8,}",
    re.IGNORECASE,
)


def credentials_in(environment: Mapping[str, str]) -> list[str]:
    """The values of variables that are named like credentials, and passwords inside URLs."""
    found = [value for name, value in environment.items() if _CREDENTIAL_NAME.search(name)]
    found += [match for value in environment.values() for match in _URL_PASSWORD.findall(value)]
    # A short value such as `true` would blank out ordinary words.
    return [value for value in found if len(value) >= _SHORTEST_GUESSED_SECRET]


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), patterns: Iterable[Any] = ()) -> None:
        """`patterns` are compiled by the `regex` package."""
        self._secrets: list[str] = []
        self._patterns = list(patterns)
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        """Hide a value from now on, also where it is escaped, encoded or split into lines."""
        secret = secret.strip()
        if not secret or secret in self._secrets:
            return
        raw = secret.encode(errors="replace")
        encoded = [json.dumps(secret)[1:-1], quote(raw, safe=""), base64.b64encode(raw).decode()]
        longer = [form.strip() for form in encoded + secret.splitlines()]
        forms = {secret, *(form for form in longer if len(form) >= _SHORTEST_GUESSED_SECRET)}
        self._secrets = sorted({*self._secrets, *forms}, key=len, reverse=True)

    def text(self, text: str) -> str:
        if not text.isascii():
            # Half of a surrogate pair cannot be written as UTF-8.
            text = text.encode(errors="replace").decode()
        for secret in self._secrets:
            if secret in text:
                text = text.replace(secret, MASK)
        lowered = text.lower()
        if "authorization" in lowered or "api-key" in lowered:
            text = _AUTHORIZATION.sub(rf"\1{MASK}", text)
        for pattern in self._patterns:
            try:
                text = pattern.sub(_mask, text, timeout=PATTERN_SECONDS)
            except TimeoutError:
                return MASK
        return text

    def data(self, value: Any, depth: int = 0) -> Any:
        """A redacted copy of any value, as JSON data that is safe to store."""
        if isinstance(value, str):
            return self.text(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            spelled = str(value)
            hidden = self.text(spelled)
            finite = isinstance(value, int) or math.isfinite(value)
            return value if finite and hidden == spelled else hidden
        if depth >= MAX_DEPTH:
            return "[nested too deeply]"
        if isinstance(value, Mapping):
            return {self.text(str(key)): self.data(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item, depth + 1) for item in value]
        return self.text(str(value))


def _mask(match: Any) -> str:
    return MASK if match[0] else ""
