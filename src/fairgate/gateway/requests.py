"""When two requests to a model are equal, and the parts that a request is made of."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from fairgate.gateway.clock import MARK, Clock
from fairgate.gateway.upstreams import PLACEHOLDER
from fairgate.model.patterns import compile_pattern
from fairgate.model.run import Difference
from fairgate.model.values import as_text

_PATTERN_SECONDS = 1.0
# Narrow on purpose: `page_token` and `x-prompt-key` change the reply.
_CREDENTIAL = re.compile(
    r"(.*[-_])?(auth(orization)?|(api|subscription)[-_]?key|(access|api|auth|security)[-_]token)"
    r"|.*client[-_]secret|cookie|(x-)?(key|token)"
)
# Any header that is not listed here counts as one that may change the reply.
_INERT_HEADER = re.compile(
    r"host|connection|keep-alive|te|expect|transfer-encoding|content-(length|encoding)|date"
    r"|accept-(encoding|language)|user-agent|sec-fetch-.*|http-referer|x-title"
    r"|traceparent|tracestate|baggage|sentry-trace|b3|x-b3-.*|x-datadog-.*|x-amzn-trace-id"
    r"|x-cloud-trace-context|langsmith-trace|(.*-)?(request|correlation|session)-id"
    r"|idempotency-key"
    r"|x-stainless-.*|x-goog-api-client|x-server-timeout|openai-(organization|project)"
)
# The name that the runner makes up for a case with no session, which agents may pass on.
_OWN_SESSION = re.compile(r"eval-[0-9a-f]{16}-\d+")
_CALL_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_ID_FIELDS = ("tool_call_id", "tool_use_id", "call_id")
_CALL_HOLDERS = (
    "tool_calls",
    "functionCall",
    "functionResponse",
    "function_call",
    "function_response",
)
_ENVELOPES = ("content", "parts", "function", *_CALL_HOLDERS)
_CONVERSATIONS = ("messages", "input", "contents")
_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
_MODEL_IN_PATH = re.compile(r"(?:(?<=/models/)|(?<=/deployments/))[^/:]+")

_PLACEHOLDER = re.compile(rf"(?:{MARK}|\\u0000)(\w+)\([^)]*\)")

_encode = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(frozen=True, slots=True)
class ModelRequest:
    method: str
    url: str
    """The upstream's, not the gateway's."""
    headers: Sequence[tuple[str, str]]
    body: Any
    """A JSON object, or else the bytes as they came."""


def parse_body(raw: bytes) -> Any:
    try:
        body = json.loads(raw)
    except (ValueError, RecursionError):
        return raw
    return body if isinstance(body, dict) else raw


def conversation_of(body: Any) -> list[Any]:
    """A request's messages, without its system prompt."""
    fields = [body.get(name) for name in _CONVERSATIONS] if isinstance(body, dict) else []
    messages = [
        each for field in fields for each in (field if isinstance(field, list) else [field])
    ]
    return [message for message in messages if not _is_system(message)]


def _is_system(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") in ("system", "developer")


def credentials_of(request: ModelRequest) -> list[str]:
    fields = [*request.headers, *parse_qsl(urlsplit(request.url).query)]
    return [value for name, value in fields if _is_credential(name) or PLACEHOLDER in value]


def _is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.fullmatch(name.lower()))


class Part(NamedTuple):
    kind: str
    """As `Difference.part`."""
    name: str | None
    value: Any

    @property
    def is_message(self) -> bool:
        return self.kind in ("message", "tool_result")

    def encode(self) -> bytes:
        return _encode(self.value).encode()

    def as_difference(self) -> Difference:
        # An address or a header may hold a credential that no redactor knows.
        if self.kind in ("upstream", "path", "header", "body"):
            return Difference(self.kind, self.name)
        content = self.value.get("content") if isinstance(self.value, dict) else None
        text = as_text(content if content and isinstance(content, str) else self.value)
        return Difference(self.kind, self.name, after=_PLACEHOLDER.sub(r"<\1>", text))


class NormalRequest:
    """A request without its credentials, client-made call ids, clock and ignored text.

    `known_calls` gives the tool's name for each call id that the provider made."""

    def __init__(
        self, request: ModelRequest, set_aside: Callable[[str], str], known_calls: Mapping[str, str]
    ) -> None:
        self._text = set_aside
        self._known_calls = known_calls
        self._numbers: dict[str, str] = {}
        self._tool_names: dict[str, str] = {}
        url = urlsplit(request.url)
        query = [
            pair for pair in url.query.split("&") if not _is_credential(pair.partition("=")[0])
        ]
        self._upstream = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._target = f"{request.method} {url.path}?{'&'.join(query)}"
        self._headers: dict[str, list[str]] = {}
        boundary = ""
        for name, value in request.headers:
            name = name.lower()
            if name == "content-type" and value.startswith("multipart/"):
                value, _, boundary = value.partition("boundary=")
            if not (_INERT_HEADER.fullmatch(name) or _is_credential(name)):
                self._headers.setdefault(name, []).append(self._text(value))
        if isinstance(request.body, bytes):
            pieces = request.body.split(boundary.encode()) if boundary else [request.body]
            self._body: Any = [hashlib.sha256(piece).hexdigest() for piece in pieces]
        else:
            self._body = {
                name: self._field(name, request.body[name]) for name in sorted(request.body)
            }

    @cached_property
    def digest(self) -> bytes:
        """Of the whole request. The parts only explain a difference, and never decide one."""
        whole = [self._upstream, self._target, sorted(self._headers.items()), self._body]
        return hashlib.sha256(_encode(whole).encode()).digest()

    @cached_property
    def parts(self) -> list[Part]:
        parts = [
            Part("upstream", None, self._upstream),
            Part("path", None, _MODEL_IN_PATH.sub("", self._target)),
            *(Part("model", None, model) for model in _MODEL_IN_PATH.findall(self._target)),
            *(Part("header", name, values) for name, values in self._headers.items()),
        ]
        if not isinstance(self._body, dict):
            return [*parts, Part("body", None, self._body)]
        for name, value in self._body.items():
            if name == "model":
                parts.append(Part("model", None, value))
            elif name in _SYSTEM_FIELDS:
                parts.append(Part("system", None, value))
            elif name in _CONVERSATIONS:
                for message in value if isinstance(value, list) else [value]:
                    parts += self._message_parts(message)
            elif name == "tools" and isinstance(value, list):
                parts += (part for tool in value for part in _tool_parts(tool))
            elif name == "generationConfig" and isinstance(value, dict):
                parts += (Part("parameter", *each) for each in value.items())
            else:
                parts.append(Part("parameter", name, value))
        return parts

    def _field(self, name: str, value: Any) -> Any:
        if name in (*_CONVERSATIONS, "tools") and isinstance(value, list):
            return self._envelope(value, name)
        return self._data(value)

    def _envelope(self, value: Any, holder: str) -> Any:
        """The API's own objects, whose keys may come in any order."""
        if isinstance(value, list):
            return [self._envelope(item, holder) for item in value]
        if not isinstance(value, dict):
            return self._data(value)
        is_call = holder in _CALL_HOLDERS or value.get("type") == "tool_use"
        normal = {}
        for key in sorted(value):
            item = value[key]
            if isinstance(item, str) and (key in _ID_FIELDS or (key == "id" and is_call)):
                normal[key] = self._call_id(item)
                if name := _name_of(value):
                    self._tool_names[normal[key]] = name
            elif key in _ENVELOPES and not (key == "content" and isinstance(item, dict)):
                normal[key] = self._envelope(item, key)
            else:
                normal[key] = self._data(item)
        return normal

    def _data(self, value: Any) -> Any:
        """Schemas and arguments. The model sees the order of their keys, so it is kept."""
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return {key: self._data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._data(item) for item in value]
        return value

    def _call_id(self, id: str) -> str:
        if id in self._known_calls or not _CALL_ID.fullmatch(id):
            return id.replace(MARK, MARK * 2)
        return self._numbers.setdefault(id, f"{MARK}call({len(self._numbers)})")

    def _message_parts(self, message: Any) -> Iterator[Part]:
        if not isinstance(message, dict):
            yield Part("message", None, message)
        elif _is_system(message):
            yield Part("system", None, message)
        else:
            blocks = message.get("content") or message.get("parts")
            results = [
                Part("tool_result", self._tool_of(block), block)
                for block in [message, *(blocks if isinstance(blocks, list) else ())]
                if isinstance(block, dict) and _is_result(block)
            ]
            yield from results or [Part("message", None, message)]

    def _tool_of(self, result: dict[str, Any]) -> str | None:
        id = next((result[key] for key in _ID_FIELDS if isinstance(result.get(key), str)), "")
        return _name_of(result) or self._tool_names.get(id) or self._known_calls.get(id)


def setting_aside(clock: Clock, ignore: Sequence[str]) -> Callable[[str], str]:
    """A function that puts placeholders for a text's current date and time, and ignored parts."""

    def set_aside(text: str) -> str:
        text = text.replace(MARK, MARK * 2)
        if "eval-" in text:
            text = _OWN_SESSION.sub(f"{MARK}session()", text)
        for pattern in ignore:
            text = _without(pattern, text)
        return clock.set_aside(text)

    return set_aside


def _without(pattern: str, text: str) -> str:
    # The placeholder names its pattern, so that text which another one matches still differs.
    placeholder = f"{MARK}ignored({hashlib.sha256(_encode(pattern).encode()).hexdigest()[:8]})"
    try:
        return compile_pattern(pattern).sub(
            lambda found: placeholder if found[0] else "", text, timeout=_PATTERN_SECONDS
        )
    except TimeoutError:
        return text


def _name_of(fields: dict[str, Any]) -> str | None:
    for holder in (fields, *map(fields.get, ("function", "custom", *_CALL_HOLDERS))):
        if isinstance(holder, dict) and isinstance(name := holder.get("name"), str):
            return name
    return None


def _is_result(block: dict[str, Any]) -> bool:
    return (
        block.get("role") in ("tool", "function")
        or str(block.get("type")).endswith(("tool_result", "call_output"))
        or "functionResponse" in block
        or "function_response" in block
    )


def _tool_parts(tool: Any) -> list[Part]:
    if not isinstance(tool, dict):
        return [Part("tool", None, tool)]
    declared = tool.get("functionDeclarations") or tool.get("function_declarations")
    if isinstance(declared, list):
        return [part for each in declared for part in _tool_parts(each)]
    return [Part("tool", _name_of(tool) or str(tool.get("type") or next(iter(tool), "")), tool)]
