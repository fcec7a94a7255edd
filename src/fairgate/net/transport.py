"""The httpx client for one host.

It runs on its aiohttp transport, which takes a third to a half of the default one's CPU time.
"""

import select
import ssl
import time
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address
from typing import Any
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]
from weakref import WeakSet

import aiohttp
import anyio
import certifi
import httpx
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from httpx_aiohttp import AiohttpTransport

from fairgate.model.errors import Ungraded
from fairgate.model.gateway import is_http_url

# Shorter than the idle timeout of any common server, so that none closes as a request is sent.
IDLE_SECONDS = 1.0
PROBATION_SECONDS = 0.02
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@dataclass(slots=True)
class Sending:
    """What became of one request, which httpx does not tell."""

    at: float | None = None
    """When it had its connection. Until then the server cannot have seen it."""
    protocol: ResponseHandler | None = None

    def retire_connection(self) -> None:
        if self.protocol is not None:
            self.protocol.force_close()


sending: ContextVar[Sending] = ContextVar("sending")


class Connector(aiohttp.TCPConnector):
    """Hands out no connection that the server is closing.

    A request that is lost on one cannot be sent again, since it looks just like a request that
    ran and took the server down.
    """

    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(limit=0, keepalive_timeout=IDLE_SECONDS, ssl=tls)
        self.keeps_alive: bool | None = None
        """Some servers close after each reply without saying so. Null until that is known."""
        self._used: WeakSet[Any] = WeakSet()

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        while True:
            connection = await super().connect(*args, **kwargs)
            try:
                usable = connection.protocol not in self._used or await self._reusable(connection)
            except BaseException:
                connection.close()
                raise
            if usable:
                self._used.add(connection.protocol)
                request = sending.get(Sending())
                request.at, request.protocol = time.perf_counter(), connection.protocol
                return connection
            connection.close()

    async def _reusable(self, connection: Connection) -> bool:
        if self.keeps_alive is None:
            await anyio.sleep(PROBATION_SECONDS)
            self.keeps_alive = self.keeps_alive is not False and _is_open(connection)
        return self.keeps_alive and _is_open(connection)


def _is_open(connection: Connection) -> bool:
    protocol = connection.protocol
    if protocol is None or protocol.should_close or connection.transport is None:
        return False
    # The event loop may not have seen the server close it yet.
    waiting = select.poll()
    waiting.register(connection.transport.get_extra_info("socket"), select.POLLIN)
    return not waiting.poll(0)


class _NoCookies(httpx.Cookies):
    def extract_cookies(self, response: httpx.Response) -> None:
        """A cookie would carry state from one case to the next."""


class Client(httpx.AsyncClient):
    """Uses the proxy and the certificate authorities that `environment` names."""

    cookies = _NoCookies()  # type: ignore[override]

    def __init__(self, url: httpx.URL, environment: Mapping[str, str], **options: Any) -> None:
        tls, proxy = tls_for(url, environment), proxy_for(url, environment)
        self.connector = Connector(tls)
        session = aiohttp.ClientSession(
            connector=self.connector, cookie_jar=aiohttp.DummyCookieJar(), max_field_size=2**16
        )
        super().__init__(transport=AiohttpTransport(tls, proxy=proxy, client=session), **options)


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def proxy_for(url: httpx.URL, environment: Mapping[str, str]) -> httpx.Proxy | None:
    def setting(name: str) -> str:
        return environment.get(name) or environment.get(name.upper(), "")

    proxy = setting(f"{url.scheme}_proxy") or setting("all_proxy")
    exempt = {"no": setting("no_proxy")}
    if not proxy or is_loopback(url.host) or proxy_bypass_environment(url.netloc.decode(), exempt):
        return None
    address = proxy if "://" in proxy else f"http://{proxy}"
    if not is_http_url(address):
        problem = "the proxy that the environment names is not an http:// or https:// URL"
        raise Ungraded(problem, "unavailable", evidence="network", lasting=True)
    return httpx.Proxy(address)


def tls_for(url: httpx.URL, environment: Mapping[str, str]) -> ssl.SSLContext:
    if url.scheme != "https":
        return _NO_AUTHORITIES  # Loading them takes tens of milliseconds.
    file = environment.get("SSL_CERT_FILE") or environment.get("REQUESTS_CA_BUNDLE")
    try:
        return _tls_context(file or None, environment.get("SSL_CERT_DIR") or None)
    except OSError as error:
        problem = f"the CA certificates in {file} cannot be read: {error}"
        raise Ungraded(problem, "unavailable", evidence="network", lasting=True) from None


@cache
def _tls_context(file: str | None, folder: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(
        cafile=file if file or folder else certifi.where(), capath=folder
    )
