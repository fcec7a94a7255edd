"""One request that passed the gateway, and what became of it."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import urlsplit

from fairgate.faults.rules import from_reply
from fairgate.gateway.openai_defaults import UsageRemover
from fairgate.gateway.requests import ModelRequest, credentials_of
from fairgate.gateway.tapes import RecordedReply
from fairgate.model.errors import Fault
from fairgate.model.values import as_text, strings_in
from fairgate.resources import Resources
from fairgate.traces.apis import Api, read_reply
from fairgate.traces.reply import Reply

SUBJECT = "the model provider"

# A client that leaves sooner than this has more likely changed its mind than given up.
_LEAST_SILENCE_MS = 1000
_NOT_THERE = (404, 405)
_MAKES_CREDENTIAL = re.compile(r"/realtime/|/client_secrets|/auth_?[tT]okens")
# Anyone can guess a request for all of an account's files, but not for one by its id.
_NOT_A_LISTING = re.compile(r"/models\b|/api/(tags|version)$|/[\w-]*[_-][A-Za-z0-9]{16}")


def gateway_fault(problem: str) -> Fault:
    return Fault("unavailable", f"the gateway {problem}", "gateway")


@dataclass(slots=True, eq=False)
class Exchange:
    request: ModelRequest
    api: Api | None
    started: float = field(default_factory=time.perf_counter)
    status: int = 0
    content_type: str = ""
    chunks: list[tuple[float, bytes]] = field(default_factory=list)
    """Each with the milliseconds since the request."""
    ended: bool = False
    """The whole body came."""
    fault: Fault | None = None
    recorded: RecordedReply | None = None
    needs_headers: bool = False
    """The client cannot go on without one of the reply's headers, which no tape keeps."""
    seems_late: bool = False
    """It seems to be an earlier trial's, so that only its outage counts for the present one."""
    usage_remover: UsageRemover | None = None
    """Set where the gateway asks for token counts that the client did not."""

    @property
    def elapsed_ms(self) -> float:
        return round((time.perf_counter() - self.started) * 1000, 3)

    @property
    def latency_ms(self) -> float:
        return self.chunks[-1][0] if self.chunks else self.elapsed_ms

    @property
    def body(self) -> bytes:
        return b"".join(chunk for _, chunk in self.chunks)

    def may_be_taped(self, reply: Reply | None, secrets: Sequence[str]) -> bool:
        """A tape's key leaves the credential out, so it must hold nothing that only that opens."""
        request = self.request
        path = urlsplit(request.url).path
        if self.needs_headers or _MAKES_CREDENTIAL.search(path):
            return False
        if request.method == "GET" and not _NOT_A_LISTING.search(path):
            return False
        keys = [value.split()[-1] for value in credentials_of(request) if value.strip()]
        said = self.body.decode(errors="replace")
        if reply:
            # A stream may have cut a secret in two.
            said += as_text(
                [reply.text, reply.reasoning, *(call.arguments for call in reply.calls)]
            )
        repeated = (each for each in (*keys, *secrets) if len(each) >= 8 and each in said)
        return all(any(each in text for text in strings_in(request.body)) for each in repeated)

    def for_client(self, chunk: bytes) -> bytes:
        return self.usage_remover.feed(chunk, self.ended) if self.usage_remover else chunk

    def replay(self, recorded: RecordedReply) -> None:
        self.status, self.content_type = recorded.status, recorded.content_type
        self.chunks, self.ended = [(recorded.latency_ms, recorded.body)], True
        self.recorded = recorded

    def read(self, resources: Resources) -> "ExchangeResult":
        reply = None
        if self.api and 200 <= self.status < 300:
            reply = read_reply(self.api, list(self.chunks), self.content_type)
            reply = replace(reply, ttft_ms=self.recorded.ttft_ms) if self.recorded else reply
        # Clients hang up at a stream's last event, without waiting for the body to end.
        whole = self.ended or bool(reply and reply.finished)
        fault = self._fault(reply, whole, resources)
        if fault and fault.evidence:
            return ExchangeResult(None, False, fault if fault.is_external else None)
        silence_ms = self.elapsed_ms - (self.chunks[-1][0] if self.chunks else 0)
        if whole or silence_ms < _LEAST_SILENCE_MS:
            return ExchangeResult(reply, whole)
        silent = f"{SUBJECT} sent nothing for {silence_ms / 1000:.0f} s"
        return ExchangeResult(reply, False, Fault("unavailable", silent, "network"), silent=True)

    def _fault(self, reply: Reply | None, whole: bool, resources: Resources) -> Fault | None:
        """One with no evidence is the request's own, and is replayed like any other answer."""
        if reply and reply.error:
            what = f"{SUBJECT} sent an error in place of a reply"
            return from_reply(200, reply.error, what, resources.quote).fault
        if self.fault and not whole:
            return self.fault
        if self.status >= 400 and (self.api or self.status not in _NOT_THERE):
            what, said = f"{SUBJECT} answered {self.status}", self.body.decode(errors="replace")
            return from_reply(self.status, said, what, resources.quote).fault
        if reply and self.ended and not reply.finished:
            return Fault("unavailable", f"{SUBJECT} sent only part of a reply", "network")
        return None


class ExchangeResult(NamedTuple):
    reply: Reply | None
    """Null for an error, and on a path that no reader knows."""
    whole: bool
    """All of it came, so that it can be replayed."""
    outage: Fault | None = None
    silent: bool = False
    """The outage is that the client waited in vain."""
