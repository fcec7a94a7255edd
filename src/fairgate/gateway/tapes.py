"""A trial's model replies as they are stored: encrypted, beside digests of their requests."""

import hashlib
import hmac
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Literal, NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import AfterValidator, ConfigDict, TypeAdapter, with_config

from fairgate.gateway.clock import Period
from fairgate.gateway.requests import NormalRequest, Part
from fairgate.model.run import Difference

MAX_TAPE_BYTES = 16 * 2**20
MAX_REPLY_BYTES = 64 * 2**20

_NONCE_BYTES = 12
# Short on purpose: a part's digest only names a difference, and should confirm few guesses.
_PART_BYTES = 4
# A tape holds no names, so a part that was removed can only be recognised.
_COMMON_PARAMETERS = (
    "temperature top_p top_k seed stop stop_sequences max_tokens max_completion_tokens "
    "max_output_tokens tool_choice parallel_tool_calls response_format reasoning reasoning_effort "
    "thinking text stream stream_options store topP topK maxOutputTokens thinkingConfig toolConfig"
)
_KINDS = ("upstream", "path", "header", "body", "model", "system", "tool", "parameter")


class UnusableTape(Exception):
    """The message says what is wrong with it, as in "is corrupt"."""


class RecordedReply(NamedTuple):
    status: int
    content_type: str
    body: bytes
    latency_ms: float = 0
    ttft_ms: float | None = None
    started_ms: float = 0
    """Since its trial began, which tells which calls were made side by side."""


class PartDigest(NamedTuple):
    kind: str
    name: bytes
    value: bytes


@dataclass(frozen=True, slots=True)
class TapeEntry:
    by_agent: bool
    id: bytes
    """Finds the entry, and tells nothing of its key."""
    settings: list[PartDigest]
    messages: list[bytes]
    """Each covers all messages up to it, so that none can be guessed by itself."""
    reply: bytes


def _plausible(period: Period) -> Period:
    if not (0 <= period.start <= period.end < 2**33 and abs(period.utc_offset) < 86400):
        raise ValueError("is no period")
    return period


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(slots=True)
class Tape:
    salt: bytes = field(default_factory=lambda: os.urandom(16))
    periods: list[Annotated[Period, AfterValidator(_plausible)]] = field(default_factory=list)
    """When its requests were made, which says what their current date and time were."""
    entries: list[TapeEntry] = field(default_factory=list)
    format: Literal[1] = 1

    @staticmethod
    def load(data: bytes) -> "Tape":
        if len(data) > MAX_TAPE_BYTES:
            raise UnusableTape(f"is larger than {MAX_TAPE_BYTES >> 20} MiB")
        try:
            return _codec().validate_json(_inflate(data, 4 * MAX_TAPE_BYTES))
        except ValueError:
            raise UnusableTape("is corrupt") from None

    def dump(self) -> bytes:
        text = _codec().dump_json(self)
        data = zlib.compress(text)
        if len(data) > MAX_TAPE_BYTES or len(text) > 4 * MAX_TAPE_BYTES:
            raise UnusableTape(f"is larger than {MAX_TAPE_BYTES >> 20} MiB")
        return data

    def id_of(self, request: NormalRequest) -> bytes:
        return self._derive(b"id", request.digest)[:12]

    def encrypt(self, request: NormalRequest, reply: RecordedReply, by_agent: bool) -> TapeEntry:
        head = _head_codec().dump_json(reply._replace(body=b""))
        nonce = os.urandom(_NONCE_BYTES)
        plain = zlib.compress(head + b"\n" + reply.body)
        encrypted = nonce + self._cipher(request).encrypt(nonce, plain, None)
        settings, messages = self._digests(request.parts)
        return TapeEntry(by_agent, self.id_of(request), list(settings), messages, encrypted)

    def decrypt(self, request: NormalRequest, entry: TapeEntry) -> RecordedReply:
        nonce, encrypted = entry.reply[:_NONCE_BYTES], entry.reply[_NONCE_BYTES:]
        try:
            plain = self._cipher(request).decrypt(nonce, encrypted, None)
            head, _, body = _inflate(plain, 2 * MAX_REPLY_BYTES).partition(b"\n")
            return _head_codec().validate_json(head)._replace(body=body)
        except (InvalidTag, ValueError):
            raise UnusableTape("is corrupt") from None

    def differences(self, request: NormalRequest, entries: Sequence[TapeEntry]) -> list[Difference]:
        """How a request differs from the entry that is most like it."""
        if not entries:
            return [Difference("extra_call")]
        settings, messages = self._digests(request.parts)

        def shared(entry: TapeEntry) -> int:
            return sum(a == b for a, b in zip(messages, entry.messages, strict=False))

        def likeness(entry: TapeEntry) -> int:
            return 2 * shared(entry) - len(settings.keys() ^ set(entry.settings))

        closest = max(entries, key=likeness)
        recorded = set(closest.settings)
        changed = [part.as_difference() for key, part in settings.items() if key not in recorded]
        present = {key[:2] for key in settings}
        changed += [
            Difference(key.kind, self._common_name(key.name))
            for key in closest.settings
            if key[:2] not in present and key.kind in _KINDS
        ]
        if messages != closest.messages:
            later = [part for part in request.parts if part.is_message][shared(closest) :]
            changed.append(later[0].as_difference() if later else Difference("message"))
        return list({(each.part, each.name): each for each in changed}.values()) or [
            Difference("order")
        ]

    def _digests(self, parts: Sequence[Part]) -> tuple[dict[PartDigest, Part], list[bytes]]:
        settings, messages = {}, []
        conversation = hashlib.sha256(self.salt)
        for part in parts:
            if part.is_message:
                conversation.update(part.encode())
                messages.append(conversation.digest()[:_PART_BYTES])
            else:
                value = self._derive(b"part", part.encode())[:_PART_BYTES]
                settings[PartDigest(part.kind, self._name_digest(part.name), value)] = part
        return settings, messages

    def _name_digest(self, name: str | None) -> bytes:
        return self._derive(b"name", name.encode(errors="replace"))[:_PART_BYTES] if name else b""

    def _common_name(self, digest: bytes) -> str | None:
        names = _COMMON_PARAMETERS.split()
        return next((name for name in names if self._name_digest(name) == digest), None)

    def _cipher(self, request: NormalRequest) -> AESGCM:
        return AESGCM(self._derive(b"key", request.digest))

    def _derive(self, purpose: bytes, secret: bytes) -> bytes:
        return hmac.digest(self.salt + purpose, secret, "sha256")


@cache
def _codec() -> TypeAdapter[Tape]:
    return TypeAdapter(Tape)


@cache
def _head_codec() -> TypeAdapter[RecordedReply]:
    return TypeAdapter(RecordedReply)


def _inflate(data: bytes, limit: int) -> bytes:
    stream = zlib.decompressobj()
    try:
        whole = stream.decompress(data, limit)
    except zlib.error as error:
        raise ValueError(error) from None
    if not stream.eof:
        raise ValueError("is cut short, or too large")
    return whole
