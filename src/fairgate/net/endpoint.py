"""POST JSON to one URL. Only a request that was refused before it ran is sent again."""

import base64
import json
import os
import random
import re
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from typing import Any

import aiohttp
import anyio
import httpx
from anyio import sleep

from fairgate.faults.http import Complaint, Refused
from fairgate.model.case import Context
from fairgate.model.errors import Ungraded
from fairgate.net.answer import MAX_REPLY_BYTES, Answer, Listener, TooLarge, read_answer
from fairgate.net.settings import is_url
from fairgate.net.transport import Sending, is_loopback, open_transport, sending
from fairgate.resources import Resources
from fairgate.version import __version__

BUSY = (429, 503, 529)
BUSY_WAITS = (0.25, 0.5, 1.0)
CONNECT_WAITS = (0.1, 0.2)
CONNECT_SECONDS = 10
PATIENCE_SECONDS = 5
MAX_REDIRECTS = 5

_HEADERS = {
    "content-type": "application/json",
    "accept": "*/*",
    "accept-encoding": "gzip",
    "user-agent": f"fairgate/{__version__}",
}
_CREDENTIAL = re.compile(r"auth|key|token|secret|passw|cookie|credential|sig|^code$", re.IGNORECASE)
# Local servers take keys such as `none`, and hiding those would blank out ordinary words.
_SHORTEST_CREDENTIAL = 8
_NETWORK_ERRORS = (
    httpx.RequestError,
    aiohttp.ClientError,
    aiohttp.http.HttpProcessingError,
    OSError,
)
_encode = json.JSONEncoder(separators=(",", ":"), default=str).encode


class Endpoint:
    def __init__(
        self, url: str, headers: Mapping[str, str], resources: Resources, subject: str
    ) -> None:
        """`subject` names it in messages. Raises `Ungraded` if a setting cannot be used."""
        self.subject = subject
        self._resources = resources
        address = self._parse(url)
        self._url = address.copy_with(userinfo=b"")
        self._headers = httpx.Headers(_HEADERS)
        self._hide("password", address.password)
        for name, value in address.params.multi_items():
            self._hide(name, value)
        if address.userinfo:
            login = base64.b64encode(f"{address.username}:{address.password}".encode())
            self._set_header("authorization", f"Basic {login.decode()}")
        for name, value in headers.items():
            self._set_header(name, value.strip())
        self._transport, self._connector = open_transport(self._url, resources.environment)
        self._ever_answered = False
        self._down = False
        """It has never answered, and one request has already waited for it in vain."""
        self._silent_until = 0.0
        self._refusing_since: float | None = None

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def post(
        self,
        body: Any,
        context: Context,
        *,
        listener: Listener | None = None,
        ran: Callable[[Answer], bool] | None = None,
        stateful: bool = False,
    ) -> Answer:
        """A 2xx answer, or a 5xx one that `ran` accepts. Anything else raises `Ungraded`.

        A `stateful` server may go on with a request after we give up, which holds its session.
        """
        content = _encode(body).encode()
        connect_waits, busy_waits = iter(CONNECT_WAITS), iter(BUSY_WAITS)
        while True:
            if not self._ever_answered and time.monotonic() < self._silent_until:
                raise self._unreachable(TimeoutError())
            try:
                answer = await self._follow(content, listener, context if stateful else None)
            except _NETWORK_ERRORS as error:
                if isinstance(error, httpx.TimeoutException):
                    self._silent_until = time.monotonic() + CONNECT_SECONDS
                    raise self._unreachable(error) from None
                failure, wait, absent = self._unreachable(error), next(connect_waits, None), True
            else:
                if answer.ok or (answer.status >= 500 and ran and ran(answer)):
                    self._ever_answered, self._refusing_since = True, None
                    return answer
                failure, absent = self._rejected(answer), answer.status == 503
                worth_waiting = answer.status in BUSY and (self._patient() or answer.retry_after())
                wait = next(busy_waits, None) if worth_waiting else None
                # Jitter keeps the cases that were turned away together from returning together.
                wait = wait and max(wait * random.uniform(0.75, 1.25), answer.retry_after())
            if absent and not self._ever_answered and (self._down or wait is None):
                self._down, wait = True, None
            if wait is None or failure.lasting or wait >= context.remaining:
                raise failure
            await sleep(wait)

    def _patient(self) -> bool:
        """False once it has turned everything away for so long that short waits will not help."""
        self._refusing_since = self._refusing_since or time.monotonic()
        return time.monotonic() - self._refusing_since < PATIENCE_SECONDS

    async def is_up(self) -> bool:
        with anyio.move_on_after(CONNECT_SECONDS), suppress(*_NETWORK_ERRORS):
            # A server that takes one connection at a time must be free for the first case.
            headers = {**self._headers, "connection": "close"}
            request = httpx.Request("GET", self._url, headers=headers)
            async with aclosing(await self._transport.handle_async_request(request)) as response:
                # Servers that know only POST answer 501.
                return response.status_code < 500 or response.status_code == 501
        return False

    def failure(self, what: str, body: str, status: int = 200) -> Ungraded:
        """An error that the endpoint reported, in its own words."""
        complaint = Complaint.read(body)
        reason = complaint.lasting_reason(status)
        message = f"{self.subject} {what}" + (f" ({reason})" if reason else "")
        if complaint.message:
            message += f": {self._resources.quote(complaint.message, 500)}"
        kind = Refused if complaint.is_refusal(status) else Ungraded
        return kind(message, "unavailable", lasting=reason is not None)

    async def _follow(
        self, content: bytes, listener: Listener | None, holder: Context | None
    ) -> Answer:
        """Headers and body may hold credentials, so they follow no redirect to another origin."""
        url = self._url
        for _ in range(MAX_REDIRECTS + 1):
            answer = await self._send(url, content, listener, holder)
            target = _target(url, answer) if answer.status in (307, 308) else None
            if target is None or (target.scheme, target.netloc) != (url.scheme, url.netloc):
                break
            url = target
        return answer

    async def _send(
        self, url: httpx.URL, content: bytes, listener: Listener | None, holder: Context | None
    ) -> Answer:
        """A network error gets out only if the server cannot have seen the request."""
        limits = {"timeout": {"connect": CONNECT_SECONDS}}
        request = httpx.Request(
            "POST", url, headers=self._headers, content=content, extensions=limits
        )
        sending.set(sent := Sending())
        try:
            async with aclosing(await self._transport.handle_async_request(request)) as response:
                if response.status_code == 500:
                    # After an unhandled exception, uvicorn closes the connection unannounced.
                    sent.retire_connection()
                return await read_answer(response, sent.at or 0, listener)
        except TooLarge:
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

    def _rejected(self, answer: Answer) -> Ungraded:
        what = f"answered {answer.status}"
        if 300 <= answer.status < 400 and (target := _target(self._url, answer)):
            what += f", a redirect to {self._resources.quote(_shown(target))} that is not followed"
        elif answer.status in (404, 405):
            what += f" to a POST to {self._resources.quote(_shown(self._url))}"
        return self.failure(what, answer.text or "", answer.status)

    def _broken(self, error: Exception) -> Ungraded:
        # It may have been a stale connection after all, and one such loss is enough.
        self._connector.keeps_alive = False
        reason = self._resources.quote(_reason(error))
        return Ungraded(f"{self.subject} gave no complete reply: {reason}", "unavailable")

    def _unreachable(self, error: Exception) -> Ungraded:
        message = f"{self.subject} cannot be reached at {_shown(self._url)}: {_reason(error)}"
        if self._resources.in_container and is_loopback(self._url.host):
            message += (
                ". In the Action's container, localhost is the container itself: start the server "
                "with `serve:`, or use OWNER/fairgate/host@main, which runs on the runner"
            )
        untrusted = isinstance(error.__cause__, ssl.CertificateError)
        return Ungraded(self._resources.quote(message, 800), "unavailable", lasting=untrusted)

    def _parse(self, url: str) -> httpx.URL:
        with suppress(httpx.InvalidURL, ValueError):
            if is_url(url):
                return httpx.URL(url)
        problem = f"the address of {self.subject} is not a valid http:// or https:// URL"
        raise Ungraded(problem, "secret", lasting=True)

    def _set_header(self, name: str, value: str) -> None:
        self._hide(name, value)
        if not (value.isascii() and value.isprintable()):
            problem = f"the header `{name}` for {self.subject} is not one line of ASCII text"
            raise Ungraded(problem, "secret", lasting=True)
        self._headers[name] = value

    def _hide(self, name: str, value: str) -> None:
        if _CREDENTIAL.search(name):
            # A server may repeat just the token of `Bearer TOKEN`, or one cookie's value.
            for part in (value, *re.findall(r"[ =]([^ ;]+)(?:;|$)", value)):
                if len(part) >= _SHORTEST_CREDENTIAL:
                    self._resources.redactor.add(part)


def _target(url: httpx.URL, answer: Answer) -> httpx.URL | None:
    try:
        return url.join(answer.headers["location"])
    except (KeyError, ValueError, httpx.InvalidURL):
        return None


def _shown(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}{url.path}"


def _reason(error: BaseException) -> str:
    """The innermost cause, which leaves out the URL and its query."""
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    if isinstance(error, TimeoutError | anyio.get_cancelled_exc_class()):
        return "the connection timed out"
    return " ".join(str(getattr(error, "message", error)).split()) or type(error).__name__
