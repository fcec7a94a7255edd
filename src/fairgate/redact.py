"""Remove secrets from text, before it is cut short, written or sent."""

import base64
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache, lru_cache
from itertools import islice
from typing import Any, Self
from urllib.parse import quote, quote_plus, unquote

from fairgate.model.values import strings_in

MASK = "[redacted]"
MAX_DEPTH = 64
PATTERN_SECONDS = 1.0
_SHORTEST_START = 8

_CREDENTIAL_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CRED(ENTIAL)?S?|(API|ACCESS|ACCOUNT|PRIVATE)_?KEY"
    r"|[_-]KEYS?|[_-]PAT|AUTH|AUTHORIZATION|DSN|CONN(ECTION)?_?STR(ING)?)"
    r"($|[_-](?!UR[LI]$|FILE$|PATH$|DIR$|SOCK$|TYPE$|NAME$|ENDPOINT$))"
    r"|((?<!BY)PASS|[_-](PWD?|SALT)|COOKIE|JWT|WEBHOOK|(OTLP|CUSTOM)\w*_HEADERS|HOOK[_-]UR[LI])$",
    re.IGNORECASE,
)
_URL_PASSWORD = r"(://[^/\s:@]*+:)([^/\s@]++)(?=@)"
_RANDOM = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[A-Za-z0-9]{16,}"

_PASSWORDS = r"pass(?:word|wd|phrase)|secret|(?:api|private|secret|access|account)[_-]?key"
_TOKENS = r"(?:access|refresh|auth|api|session|bearer)[_-]?token"
_LOGINS = r"(?:set-)?cookies?|credentials?|pwd"
_SECRET_FIELD = rf"(?i)(?:{_PASSWORDS}|{_TOKENS}|^(?:(?:proxy-)?authorization|{_LOGINS}))$"
_QUOTE = r"""\\{0,7}+["']"""
_ASSIGNED = (
    rf"(?i)((?:{_PASSWORDS}|{_TOKENS})(?:"
    rf"(?:{_QUOTE})?[ ]{{0,3}}[:=][ ]{{0,3}}b?(?P<quote>{_QUOTE})"
    # With no quotes, `=os.environ[` is code, and a plain word after a colon is prose.
    rf"|=(?!=|[a-z_.]{{1,64}}[(\[)])|(?:{_QUOTE})?[ ]{{0,3}}[:=][ ]{{0,3}}(?=[^\s,;]{{0,64}}\d)))"
    r"""(?(quote)(?:(?!(?P=quote))(?:\\.|.))++|[^\s"'\\&,;\[{}]{4,})"""
)
_IN_QUERY = r"(?i)([?&](?:key|token|sig|(?:x-\w{1,8}-)?signature)=)[\w.~+/=%-]{16,}"
_AUTHORIZATION = (
    r"""(?i)((?:authorization|api-key)\\?["']?\s{0,3}[:=,]\s{0,3}b?\\?["']?"""
    # With no scheme, a plain word is more likely to be prose.
    r"(?:bearer |basic |token |(?=[\w.~+/=-]*[\d_=-])))[\w.~+/=-]{8,}"
)
_PRIVATE_KEY = r"(-----BEGIN[ A-Z0-9]{0,40}PRIVATE KEY(?: BLOCK)?-----)(?:[^-]|-(?!----))++"
_LABELLED = (
    (("-----begin",), _PRIVATE_KEY),
    (("authorization", "api-key"), _AUTHORIZATION),
    (("passw", "passph", "secret", "key", "token"), _ASSIGNED),
    (("key=", "token=", "sig=", "signature="), _IN_QUERY),
    (("://",), _URL_PASSWORD),
)
"""Secrets that follow a label, which is group 1. A text is searched only if it has a word here."""

_LETTERS = r"[A-Za-z0-9]{20,}"
_WORDS = r"[\w-]{20,}"
_PREFIXES = {
    # The issuers' prefixes, as secret scanners such as gitleaks publish them, and what follows.
    "sk-": r"(?=[\w-]*[A-Za-z0-9]{16}|(?:proj|ant|live|svcacct|lf)-)[\w-]{20,}",
    "eyJ": r"[\w-]{8,}+\.ey[\w-]{8,}+\.[\w-]*",
    "SG.": r"[\w-]{16,}+\.[\w-]{16,}",
    "xox": r"[abeprs]-[\w-]{16,}",
    "dapi": r"[a-f0-9]{32}",
    "hooks.slack.com/": r"(?:services|workflows|triggers)/[\w/+-]{20,}",
    "discord.com/api/webhooks/": r"\d+/[\w-]{20,}",
    **dict.fromkeys(["AKIA", "ASIA"], r"[A-Z0-9]{16}\b"),
    **dict.fromkeys(["sk_live_", "sk_test_", "rk_live_", "rk_test_"], r"[A-Za-z0-9]{10,}"),
    **dict.fromkeys(["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "npm_", "hf_", "r8_"], _LETTERS),
    **dict.fromkeys(["gsk_", "xai-", "pplx-", "ntn_", "whsec_", "shpat_", "lin_api_"], _LETTERS),
    **dict.fromkeys(["github_pat_", "glpat-", "AIza", "ya29.", "GOCSPX-", "xapp-"], _WORDS),
    **dict.fromkeys(["pypi-AgE", "lsv2_", "tvly-", "pcsk_", "dop_v1_"], _WORDS),
}
_ANY_PREFIX = "|".join(map(re.escape, _PREFIXES))
_LONG_WORD = b"w" * 18
_WORD_SHAPE = bytes(ord("w" if chr(n).isalnum() or chr(n) in "_-./" else " ") for n in range(256))


def credentials_in(environment: Mapping[str, str]) -> list[str]:
    """The values of variables that are named like credentials, and passwords inside URLs."""
    found = [value for name, value in environment.items() if _CREDENTIAL_NAME.search(name)]
    urls = [value for value in environment.values() if "@" in value]
    found += [password for url in urls for _, password in re.findall(_URL_PASSWORD, url)]
    return list(filter(_is_distinctive, found))


def keys_in(values: Iterable[str]) -> list[str]:
    """The values that look randomly made, whatever their names. Of a URL or a path, that part."""
    keys: list[str] = []
    for value in values:
        parts = [part for part in re.findall(_RANDOM, value) if _is_mixed(part)]
        keys += [value] if parts and not re.search(r"://|^[./]", value) else parts
    return keys


def _is_distinctive(value: str) -> bool:
    """Hiding a short value such as `true` would blank out ordinary words."""
    return len(value) >= 8 or (len(value) >= 6 and _is_mixed(value))


def _is_mixed(value: str) -> bool:
    return any(map(str.isalpha, value)) and any(map(str.isdigit, value))


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), patterns: Iterable[Any] = ()) -> None:
        """`patterns` are compiled by the `regex` package."""
        self._secrets: list[str] = []
        self._of_one_run: Sequence[str] = ()
        self._patterns = list(patterns)
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        """Hide a value from now on, also where it is escaped, encoded or taken apart."""
        secret = secret.strip()
        if not secret or secret in self._secrets:
            return
        others = [form.strip() for part in {secret, *_parts(secret)} for form in _forms(part)]
        known = {*self._secrets, secret, *filter(_is_distinctive, others)}
        self._secrets[:] = _longest_first(known)

    def also_hiding(self, arguments: Iterable[Any]) -> Self:
        """For one run, whose text may repeat the arguments that are named as secrets.

        What is added to either redactor later is added to both.
        """
        named = dict.fromkeys(value for each in arguments for value in _named_secrets(each))
        # Each is searched for in every text, so their number is bounded.
        forms = {
            form for value in islice(named, 100) for form in _forms(value) if _is_distinctive(form)
        }
        if not forms:
            return self
        other = copy(self)
        other._of_one_run = _longest_first(forms)
        return other

    def remembering(self) -> Self:
        """For one run, whose messages and calls hold the same keys and results many times."""
        other = copy(self)
        other.text = cache(self.text)  # type: ignore[method-assign]
        return other

    def text(self, text: str) -> str:
        if not text.isascii():
            # Half of a surrogate pair cannot be written as UTF-8.
            text = text.encode(errors="replace").decode()
        for secret in self._secrets:
            if secret in text:
                text = text.replace(secret, MASK)
        for secret in self._of_one_run:
            text = text.replace(secret, MASK)
        if text.endswith("…"):
            text = self._without_cut_secret(text)
        if len(text) >= len(_LONG_WORD):
            text = _without_tokens(text)
        if ":" in text or "=" in text or "," in text or "-----" in text:
            text = _without_labelled(text)
        for pattern in self._patterns:
            try:
                text = pattern.sub(_mask, text, timeout=PATTERN_SECONDS)
            except TimeoutError:
                return MASK
        return text

    def _without_cut_secret(self, text: str) -> str:
        """A baseline may have cut its excerpt inside what was no secret at that time."""
        for secret in self._secrets:
            start = text.find(secret[:_SHORTEST_START], -len(secret) - 1)
            while start >= 0:
                if secret.startswith(text[start:-1]):
                    return f"{text[:start]}{MASK}…"
                start = text.find(secret[:_SHORTEST_START], start + 1)
        return text

    def data(self, value: Any, depth: int = 0) -> Any:
        """A redacted copy of any value, as JSON data that is safe to store."""
        if isinstance(value, str):
            return self.text(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, (int, float)):
            spelled = str(value)
            hidden = self.text(spelled)
            finite = isinstance(value, int) or math.isfinite(value)
            return value if finite and hidden == spelled else hidden
        if depth >= MAX_DEPTH:
            return "[nested too deeply]"
        if isinstance(value, (dict, Mapping)):
            return {
                self.text(str(key)): MASK if _is_secret(key, item) else self.data(item, depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, (list, tuple)):
            return [self.data(item, depth + 1) for item in value]
        return self.text(str(value))


def _longest_first(secrets: Iterable[str]) -> list[str]:
    return sorted(secrets, key=lambda each: (-len(each), each))


def _named_secrets(value: Any, depth: int = 0) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else ():
        if _is_secret(key, item):
            yield str(item)
        elif isinstance(item, dict | list) and depth < MAX_DEPTH:
            for member in item if isinstance(item, list) else [item]:
                yield from _named_secrets(member, depth + 1)


def _forms(secret: str) -> list[str]:
    raw = secret.encode(errors="replace")
    escaped = [json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret)]
    encoded = [quote(raw), quote(raw, safe=""), quote_plus(raw), base64.b64encode(raw).decode()]
    return [*secret.splitlines(), secret, *(each[1:-1] for each in escaped), *encoded]


def _parts(secret: str) -> Iterator[str]:
    """What an agent that parses a secret gets: JSON's values, or the password in an address."""
    yield unquote(secret)
    if "=" in secret or "@" in secret:
        for pattern in (_URL_PASSWORD, _IN_QUERY, _ASSIGNED):
            for match in re.finditer(pattern, secret):
                yield from (part := match[0][len(match[1]) :], unquote(part))
    if pair := re.fullmatch(r"(?i)(?:bearer |basic |token |[\w.@-]+:(?!/))(\S+)", secret):
        yield pair[1]
    if "://" in secret:
        yield from keys_in([secret])
    with suppress(ValueError, RecursionError):
        is_json = secret.startswith(("{", "[", '"'))
        for text in strings_in(json.loads(secret if is_json else base64.b64decode(secret))):
            yield from (text, *_parts(text))


def _without_tokens(text: str) -> str:
    """Hides the tokens that have a known prefix. Only long words are searched for one."""
    shape = text.encode("ascii", "replace").translate(_WORD_SHAPE)
    if _LONG_WORD not in shape:
        return text
    words = [text[each.start() : each.end()] for each in re.finditer(_LONG_WORD + b"+", shape)]
    for prefix in dict.fromkeys(re.findall(_ANY_PREFIX, " ".join(dict.fromkeys(words)))):
        text = _token(prefix).sub(MASK, text)
    return text


def _without_labelled(text: str) -> str:
    lowered = text.lower()
    for words, pattern in _LABELLED:
        for word in words:
            if word in lowered:
                text = re.sub(pattern, rf"\1{MASK}", text)
                break
    return text


@cache
def _token(prefix: str) -> re.Pattern[str]:
    # It starts a word, or follows an escape. With the prefix first, the search is a literal one.
    start = re.escape(prefix)
    starts_word = rf"(?<![\w-]{start})|(?<=\\[nrt]{start})|(?<=%[0-9A-F]{{2}}{start})"
    return re.compile(rf"{start}(?:{starts_word}){_PREFIXES[prefix]}", re.ASCII)


def _is_secret(key: Any, value: Any) -> bool:
    """Whether a mapping's member is named as a secret. A `token` may also be a word or a coin."""
    if key == "token":
        return isinstance(value, str) and bool(keys_in([value]))
    return type(value) in (str, int) and value != "" and _is_secret_field(str(key))


@lru_cache(maxsize=4096)
def _is_secret_field(name: str) -> bool:
    return bool(re.search(_SECRET_FIELD, name))


def _mask(match: Any) -> str:
    return MASK if match[0] else ""
