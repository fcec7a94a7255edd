"""POST JSON to one URL. Only a request that was refused before it ran is sent again."""

import json
import os
import random
import re
import ssl
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any, cast

import aiohttp
import anyio
import httpx
from anyio import sleep
from httpx_sse import EventSource

from fairgate.faults.breaker import Breaker
from fairgate.faults.rules import from_reply
from fairgate.model.case_data import Context
from fairgate.model.errors import Evidence, Ungraded, bad_setting
from fairgate.model.gateway import is_http_url
from fairgate.model.values import MISSING, parse_float
from fairgate.net.transport import Client, Sending, is_loopback, sending
from fairgate.resources import Resources
from fairgate.version import __version__

BUSY = (429, 503, 529)
BUSY_WAITS = (0.25, 0.5, 1.0)
CONNECT_WAITS = (0.1, 0.2)
CONNECT_SECONDS = 10
WAITS_IN_VAIN = 3
MAX_REDIRECTS = 5
MAX_REPLY_BYTES = 32 * 2**20
# These grow a chunk about a thousandfold at most. Others, and stacks of them, have no such bound.
_ENCODINGS = ("identity", "gzip", "deflate")
SECONDS_TO_END = 0.05

Listener = Callable[[str, str, float], bool]
"""Takes a server-sent event's name, its data and the milliseconds so far. True ends the stream."""

_HEADERS = {
    "content-type": "application/json",
    "accept": "*/*",
    "accept-encoding": "gzip",
    "user-agent": f"fairgate/{__version__}",
}
# Gemini sends no header for it.
_DELAY_IN_BODY = re.compile(r'(?:"retryDelay": *"|[Pp]lease retry in )(\d+(?:\.\d+)?)(m)?s')
_CREDENTIAL = re.compile(r"auth|key|token|secret|passw|cookie|credential|sig|^code$", re.IGNORECASE)
# Local servers take keys such as `none`, and hiding those would blank out ordinary words.
_SHORTEST_CREDENTIAL = 8
_NETWORK_ERRORS = (
    httpx.RequestError,
    httpx.InvalidURL,
    aiohttp.ClientError,
    aiohttp.http.HttpProcessingError,
    OSError,
)
_encode = json.JSONEncoder(separators=(",", ":"), default=str).encode
_decode = json.JSONDecoder(parse_float=parse_float).decode


class _TooLarge(Exception):
    pass


@dataclass(slots=True)
class Answer:
    status: int
    headers: httpx.Headers
    media_type: str
    text: str | None
    """Null for a stream that went to a listener."""
    latency_ms: float
    redirect: httpx.URL | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        """`MISSING` if it is not JSON."""
        try:
            return _decode((self.text or "").removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            return MISSING

    def retry_after(self) -> float:
        """The seconds that the server asks us to wait, else 0."""
        with suppress(KeyError, ValueError):
            return float(self.headers["retry-after-ms"]) / 1000
        with suppress(KeyError, ValueError):
            return float(self.headers["retry-after"])
        with suppress(KeyError, ValueError, OverflowError):
            return parsedate_to_datetime(self.headers["retry-after"]).timestamp() - time.time()
        delay = _DELAY_IN_BODY.search((self.text or "")[:20_000])
        return float(delay[1]) / (1000 if delay[2] else 1) if delay else 0


class Endpoint:
    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        resources: Resources,
        subject: str,
        *,
        served: bool = False,
    ) -> None:
        """`subject` names it in messages, and `served` says that fairgate started its server.

        Raises `Ungraded` if a setting cannot be used.
        """
        self.subject = subject
        self._resources = resources
        address = self._parse(url)
        self._url = address.copy_with(userinfo=b"")
        self._served = served and is_loopback(address.host)
        self._headers = httpx.Headers(_HEADERS)
        self._hide("password", address.password)
        for name, value in address.params.multi_items():
            self._hide(name, value)
        if address.userinfo:
            login = httpx.BasicAuth(address.username, address.password)
            signed = next(login.auth_flow(httpx.Request("POST", self._url)))
            self._set_header("authorization", signed.headers["authorization"])
        for name, value in headers.items():
            self._set_header(name, value.strip())
        self._client = Client(
            self._url, resources.environment, timeout=httpx.Timeout(None, connect=CONNECT_SECONDS)
        )
        self._connecting = Breaker(1, pause=CONNECT_SECONDS)
        """Open while a host that has never answered lets connections time out."""
        self._retrying = Breaker(WAITS_IN_VAIN)
        """Open once short waits have been shown not to help."""

    async def aclose(self) -> None:
        await self._client.aclose()

    async def post(
        self,
        body: Any,
        context: Context,
        *,
        listener: Listener | None = None,
        ran: Callable[[Answer], bool] | None = None,
        stateful: bool = False,
        headers: Mapping[str, str] = {},
    ) -> Answer:
        """A 2xx answer, or a 5xx one that `ran` accepts. Anything else raises `Ungraded`.

        A `stateful` server may go on with a request after we give up, which holds its session.
        """
        # Given a stream, httpx skips working out headers that the transport sets anyway.
        content = httpx.ByteStream(_encode(body).encode())
        request = httpx.Request("POST", self._url, headers=self._headers, stream=content)
        request.read()
        if headers:
            request.headers.update(headers)
        connect_waits, busy_waits = iter(CONNECT_WAITS), iter(BUSY_WAITS)
        while True:
            self._connecting.check()
            try:
                answer = await self._send(request, listener, context if stateful else None)
            except _NETWORK_ERRORS as error:
                failure, wait, asked = self._unreachable(error), next(connect_waits, None), 0.0
                if isinstance(error, httpx.TimeoutException):
                    if not self._connecting.answered:
                        self._connecting.note(failure)
                    raise failure from None
            else:
                if answer.ok or (answer.status >= 500 and ran and ran(answer)):
                    self._connecting.note(None)
                    self._retrying.note(None)
                    return answer
                failure, asked = self._rejected(answer), answer.retry_after()
                # OpenRouter answers 402 while the requests in flight hold the account's credit.
                if answer.status not in BUSY and not (answer.status == 402 and asked > 0):
                    raise failure
                wait = next(busy_waits, None)
            if wait is None:
                # One round of waits is enough for a server that has never answered.
                self._retrying.limit = WAITS_IN_VAIN if self._retrying.answered else 1
                self._retrying.note(failure)
                raise failure
            # Jitter keeps the cases that were turned away together from returning together.
            wait = max(wait * random.uniform(0.75, 1.25), asked)
            if (
                failure.lasting
                or wait >= context.remaining
                or (self._retrying.opened_by and not asked)
            ):
                raise failure
            await sleep(wait)

    async def is_up(self) -> bool:
        with anyio.move_on_after(CONNECT_SECONDS), suppress(*_NETWORK_ERRORS):
            # A server that takes one connection at a time must be free for the first case.
            headers = {**self._headers, "connection": "close"}
            request = httpx.Request("GET", self._url, headers=headers)
            async with aclosing(await self._client.send(request, stream=True)) as response:
                # Servers that know only POST answer 501.
                return response.status_code < 500 or response.status_code == 501
        return False

    def failure(self, what: str, body: str, status: int = 200, passing: bool = False) -> Ungraded:
        """An error that the endpoint reported, in its own words."""
        what, quote = f"{self.subject} {what}", self._resources.quote
        return from_reply(status, body, what, quote, served=self._served, passing=passing)

    def lost(self, message: str, *, lasting: bool = False) -> Ungraded:
        """A connection that was refused or broken."""
        evidence: Evidence = "own_server" if self._served else "network"
        return Ungraded(message, "unavailable", evidence=evidence, lasting=lasting)

    async def _send(
        self, request: httpx.Request, listener: Listener | None, holder: Context | None
    ) -> Answer:
        """A network error gets out only if the server cannot have seen the request."""
        sending.set(sent := Sending())
        try:
            async with aclosing(await self._follow(request)) as response:
                if response.status_code == 500:
                    # After an unhandled exception, uvicorn closes the connection unannounced.
                    sent.retire_connection()
                return await _read(response, sent.at or 0, listener)
        except _TooLarge:
            problem = f"{self.subject} sent a reply of over {MAX_REPLY_BYTES >> 20} MiB"
            raise Ungraded(problem, "crash") from None
        except _NETWORK_ERRORS as error:
            if sent.at is None:
                raise
            raise self._broken(error) from None
        except anyio.get_cancelled_exc_class():
            if holder and sent.at is not None:
                holder.abandoned.append(threading.Event())
            raise

    async def _follow(self, request: httpx.Request) -> httpx.Response:
        """Headers and body may hold credentials, so they follow no redirect to another origin."""
        response = await self._client.send(request, stream=True)
        for _ in range(MAX_REDIRECTS):
            onward = response.next_request if response.status_code in (307, 308) else None
            if not onward or _origin(onward.url) != _origin(self._url):
                break
            await response.aclose()
            onward.headers = request.headers  # httpx would drop a `cookie`.
            onward.read()
            response = await self._client.send(onward, stream=True)
        return response

    def _rejected(self, answer: Answer) -> Ungraded:
        what = f"answered {answer.status}"
        if answer.redirect:
            target = self._resources.quote(_shown(answer.redirect))
            what += f", a redirect to {target} that is not followed"
        elif answer.status in (404, 405):
            what += f" to a POST to {self._resources.quote(_shown(self._url))}"
        return self.failure(what, answer.text or "", answer.status, answer.retry_after() > 0)

    def _broken(self, error: Exception) -> Ungraded:
        # It may have been a stale connection after all, and one such loss is enough.
        self._client.connector.keeps_alive = False
        message = (
            f"{self.subject} gave no complete reply: {self._resources.quote(reason_of(error))}"
        )
        return self.lost(message)

    def _unreachable(self, error: Exception) -> Ungraded:
        message = f"{self.subject} cannot be reached at {_shown(self._url)}: {reason_of(error)}"
        if self._resources.in_container and is_loopback(self._url.host):
            message += (
                ". In the Action's container, localhost is the container itself: start the server "
                "with `serve:`, or use OWNER/fairgate/host@main, which runs on the runner"
            )
        untrusted = isinstance(error.__cause__, ssl.CertificateError)
        message = self._resources.quote(message, 800)
        return self.lost(message, lasting=untrusted)

    def _parse(self, url: str) -> httpx.URL:
        with suppress(httpx.InvalidURL, ValueError):
            if is_http_url(url):
                return httpx.URL(url)
        problem = f"the address of {self.subject} is not a valid http:// or https:// URL"
        raise bad_setting(problem)

    def _set_header(self, name: str, value: str) -> None:
        self._hide(name, value)
        if not (value.isascii() and value.isprintable()):
            problem = f"the header `{name}` for {self.subject} is not one line of ASCII text"
            raise bad_setting(problem)
        self._headers[name] = value

    def _hide(self, name: str, value: str) -> None:
        if _CREDENTIAL.search(name):
            # A server may repeat just the token of `Bearer TOKEN`, or one cookie's value.
            for part in (value, *re.findall(r"[ =]([^ ;]+)(?:;|$)", value)):
                if len(part) >= _SHORTEST_CREDENTIAL:
                    self._resources.redactor.add(part)


async def _read(response: httpx.Response, start: float, listener: Listener | None) -> Answer:
    def elapsed() -> float:
        return (time.perf_counter() - start) * 1000

    status, headers = response.status_code, response.headers
    if (encoding := headers.get("content-encoding") or "identity").lower() not in _ENCODINGS:
        raise httpx.DecodingError(f"it is encoded as `{encoding}`, which was not asked for")
    media_type, charset = _content_type(headers.get("content-type", ""))
    if listener and status == 200 and media_type == "text/event-stream":
        stream = {"content-type": "text/event-stream"}
        source = EventSource(httpx.Response(200, headers=stream, content=_limited(response)))
        async with aclosing(source.aiter_sse()) as events:
            async for event in events:
                if listener(event.event, event.data, elapsed()):
                    break
            answer = Answer(status, headers, media_type, None, elapsed())
            # A connection can be used again only once the end of its body has been read.
            with anyio.move_on_after(SECONDS_TO_END), suppress(Exception):
                await anext(events, None)
        return answer
    content = b"".join([chunk async for chunk in _limited(response)])
    text, onward = content.decode(charset, "replace"), response.next_request
    return Answer(status, headers, media_type, text, elapsed(), onward.url if onward else None)


@lru_cache(16)
def _content_type(label: str) -> tuple[str, str]:
    """The media type and the charset. Parsing them costs more than reading a short reply."""
    charset = httpx.Response(200, headers={b"content-type": label.encode()}).encoding
    return label.partition(";")[0].strip().lower(), charset or "utf-8"


async def _limited(response: httpx.Response) -> AsyncIterator[bytes]:
    size = 0
    # The layers that unpack a body cost a tenth of a request's time, even with nothing to do.
    is_packed = "content-encoding" in response.headers
    async for chunk in response.aiter_bytes() if is_packed else cast(Any, response.stream):
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            raise _TooLarge
        yield chunk


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _shown(url: httpx.URL) -> str:
    return _origin(url) + url.path


def reason_of(error: BaseException) -> str:
    """The innermost cause, which leaves out the URL and its query."""
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    if isinstance(error, TimeoutError | anyio.get_cancelled_exc_class()):
        return "the connection timed out"
    return " ".join(str(getattr(error, "message", error)).split()) or type(error).__name__
