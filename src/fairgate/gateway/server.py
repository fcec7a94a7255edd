"""The HTTP server on loopback, which replays a request or passes it on to its upstream."""

import asyncio
import os
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack
from typing import Any
from urllib.parse import unquote, urljoin
from weakref import WeakKeyDictionary

import aiohttp
import httpx
from aiohttp import web
from yarl import URL

from fairgate.gateway.attribution import Attribution
from fairgate.gateway.exchanges import SUBJECT, Exchange, gateway_fault
from fairgate.gateway.requests import Request, parse_body
from fairgate.gateway.sockets import SocketOwners
from fairgate.gateway.tapes import MAX_REPLY_BYTES
from fairgate.gateway.upstreams import PLACEHOLDER, Upstream
from fairgate.model.errors import Fault
from fairgate.net.transport import Connector, proxy_for, tls_for
from fairgate.resources import Resources
from fairgate.traces.apis import api_for

MAX_REQUEST_BYTES = 64 * 2**20
CONNECT_SECONDS = 10

_ONE_HOP = frozenset(
    [
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "expect",
        "host",
        "content-length",
        "content-encoding",
        "accept-encoding",
    ]
)
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class Server:
    """It has a thread of its own, so that it answers even an agent that blocks the runner's."""

    def __init__(
        self,
        upstreams: Sequence[Upstream],
        attribution: Attribution,
        resources: Resources,
        missing_secret: Fault | None,
    ) -> None:
        """With `missing_secret`, no request goes live. Raises `OSError` or `Ungraded`."""
        self._missing_secret = missing_secret
        self.outside_trials: Fault | None = None
        """The last outage of a request that was no trial's, as one made at import."""
        self.used_as_keys: set[str] = set()
        """The variables whose placeholders a client has sent as its key."""
        self._upstreams = upstreams
        self._attribution = attribution
        self._resources = resources
        self._owners = SocketOwners(resources.owner)
        self._lineages: WeakKeyDictionary[object, Sequence[int] | None] = WeakKeyDictionary()
        urls = {each.origin: httpx.URL(each.origin) for each in upstreams}
        self._tls = {origin: tls_for(url, resources.environment) for origin, url in urls.items()}
        self._proxies = {
            origin: _proxy_options(proxy_for(url, resources.environment))
            for origin, url in urls.items()
        }
        self._sessions: dict[str, aiohttp.ClientSession] = {}
        # Other programs on the machine can find the port, but not this.
        self._secret = os.urandom(8).hex()
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._address = self._socket.getsockname()
        self._stopping: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._thread.start()

    def url(self, sender: str) -> str:
        return f"http://127.0.0.1:{self._address[1]}/{self._secret}/{sender}"

    def stop(self) -> None:
        self._stopping.set_result(None)
        self._thread.join()

    async def _serve(self) -> None:
        async with AsyncExitStack() as stack:
            for origin, tls in self._tls.items():
                session = aiohttp.ClientSession(
                    connector=Connector(tls),
                    cookie_jar=aiohttp.DummyCookieJar(),
                    timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
                    skip_auto_headers=("accept", "content-type", "user-agent"),
                    max_field_size=2**16,
                )
                self._sessions[origin] = await stack.enter_async_context(session)
            server = web.Server(
                self._handle, handler_cancellation=True, access_log=None, max_field_size=2**16
            )
            runner = web.ServerRunner(server, shutdown_timeout=0.001)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(runner, self._socket, backlog=1024).start()
            await asyncio.wrap_future(self._stopping)

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        if not (route := self._route(incoming.raw_path)):
            return _error(404, "the gateway leads only to the upstreams that the manifest names")
        sender, upstream, url = route
        headers = [pair for pair in incoming.headers.items() if pair[0].lower() not in _ONE_HOP]
        raw = await _read_body(incoming)
        exchange = Exchange(
            Request(incoming.method, url, headers, parse_body(raw or b"")), api_for(url)
        )
        observation = None
        try:
            observation = self._attribution.find(
                sender,
                incoming.headers.get("traceparent", ""),
                exchange.request.body,
                lambda likely: self._lineage(incoming, likely),
            )
            if refusal := _past_limits(incoming, raw):
                exchange.fault = gateway_fault(refusal)
            keyless = self._lacks_key(exchange.request)
            if observation:
                observation.begin(exchange)
            if exchange.fault:
                return _refuse(exchange, 413 if raw is None else 400, exchange.fault)
            if recorded := exchange.recorded:
                kind = {"content-type": recorded.content_type} if recorded.content_type else {}
                return web.Response(status=recorded.status, body=recorded.body, headers=kind)
            if missing := self._missing_secret or (keyless if upstream.is_default else None):
                return _refuse(exchange, 401, missing)
            return await self._forward(incoming, exchange, upstream, raw or b"", keyless)
        except Exception as error:
            fault = gateway_fault(f"failed: {type(error).__name__}: {error}")
            self._attribution.fail(observation, fault)
            return _refuse(exchange, 500, fault)
        finally:
            if observation:
                observation.end(exchange)
            else:
                self.outside_trials = exchange.read(self._resources).outage

    def _route(self, path: str) -> tuple[str, Upstream, str] | None:
        match path.split("/", 3):
            case ["", self._secret, sender, rest]:
                number = rest.partition("/")[0].partition("?")[0]
                for index, upstream in enumerate(self._upstreams):
                    if str(index) == number and (url := upstream.target(rest[len(number) :])):
                        return sender, upstream, url
        return None

    def _lineage(self, incoming: web.BaseRequest, likely: Sequence[int]) -> Sequence[int] | None:
        connection = incoming.transport
        if connection is None:
            return []
        if connection not in self._lineages:
            client = connection.get_extra_info("peername")
            self._lineages[connection] = self._owners.find(client, self._address, likely)
        return self._lineages[connection]

    def _lacks_key(self, request: Request) -> Fault | None:
        for text in (request.url, *(value for _, value in request.headers)):
            if name := text.partition(PLACEHOLDER)[2].partition("&")[0]:
                self.used_as_keys.add(name)
                return Fault("secret", f"{name} is not set, or is empty", "missing_secret", True)
        return None

    async def _forward(
        self,
        incoming: web.BaseRequest,
        exchange: Exchange,
        upstream: Upstream,
        raw: bytes,
        keyless: Fault | None,
    ) -> web.StreamResponse:
        request = exchange.request
        # A server of the user's own may need no key.
        headers = [pair for pair in request.headers if PLACEHOLDER not in pair[1]]
        login = upstream.url.username and aiohttp.BasicAuth(
            unquote(upstream.url.username), unquote(upstream.url.password or "")
        )
        if login:
            headers = [pair for pair in headers if pair[0].lower() != "authorization"]
            headers.append(("authorization", login.encode()))
        try:
            reply = await self._sessions[upstream.origin].request(
                request.method,
                URL(request.url, encoded=True),
                headers=headers,
                data=raw or None,
                allow_redirects=False,
                **self._proxies[upstream.origin],
            )
        except _NETWORK_ERRORS as error:
            problem = f"{SUBJECT} gave no reply at {upstream.origin}: {self._reason(error)}"
            return _refuse(exchange, 502, Fault("unavailable", problem, "network"))
        async with reply:
            if keyless and reply.status in (401, 403):
                return _refuse(exchange, 401, keyless)
            exchange.status = reply.status
            exchange.content_type = reply.headers.get("content-type", "")
            outgoing = web.StreamResponse(status=reply.status)
            outgoing.headers.extend(
                pair for pair in reply.headers.items() if pair[0].lower() not in _ONE_HOP
            )
            if "location" in reply.headers:
                # A client that follows it within the upstream must come back here.
                here = str(incoming.url.origin()) + "/".join(incoming.raw_path.split("/")[:4])
                target = urljoin(request.url, reply.headers["location"])
                if target.startswith(upstream.origin + "/"):
                    target = here + target.removeprefix(upstream.origin)
                outgoing.headers["location"] = target
            if "content-encoding" not in reply.headers:
                outgoing.content_length = reply.content_length
            await self._pass_on(reply, exchange, incoming, outgoing)
        return outgoing

    async def _pass_on(
        self,
        reply: aiohttp.ClientResponse,
        exchange: Exchange,
        incoming: web.BaseRequest,
        outgoing: web.StreamResponse,
    ) -> None:
        size = 0
        try:
            await outgoing.prepare(incoming)
            while chunk := await reply.content.readany():
                if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                    exchange.fault = gateway_fault(
                        f"takes no reply of over {MAX_REPLY_BYTES >> 20} MiB"
                    )
                    break
                exchange.chunks.append((exchange.elapsed_ms, chunk))
                exchange.ended = reply.content.at_eof()
                await outgoing.write(chunk)
            else:
                exchange.ended = True
                await outgoing.write_eof()
        except _NETWORK_ERRORS as error:
            if incoming.transport and not incoming.transport.is_closing():
                problem = f"{SUBJECT} broke off its reply: {self._reason(error)}"
                exchange.fault = Fault("unavailable", problem, "network")
        if exchange.fault and incoming.transport:
            # The client must see the break too, or it would take the part for the whole.
            incoming.transport.close()

    def _reason(self, error: Exception) -> str:
        return self._resources.quote(str(error) or type(error).__name__)


async def _read_body(incoming: web.BaseRequest) -> bytes | None:
    """Null if it is too large."""
    if (incoming.content_length or 0) > MAX_REQUEST_BYTES:
        return None
    body = bytearray()
    async for chunk in incoming.content.iter_any():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            return None
    return bytes(body)


def _past_limits(incoming: web.BaseRequest, raw: bytes | None) -> str | None:
    if raw is None:
        return f"takes no request of over {MAX_REQUEST_BYTES >> 20} MiB"
    is_websocket = incoming.headers.get("upgrade", "").lower() == "websocket"
    return "passes on no WebSocket" if is_websocket else None


def _refuse(exchange: Exchange, status: int, fault: Fault) -> web.Response:
    exchange.status, exchange.fault = status, fault
    return _error(status, fault.message)


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": f"fairgate: {message}"}}, status=status)


def _proxy_options(proxy: httpx.Proxy | None) -> dict[str, Any]:
    if not proxy:
        return {}
    return {
        "proxy": URL(str(proxy.url)).with_user(proxy.auth[0]).with_password(proxy.auth[1])
        if proxy.auth
        else str(proxy.url)
    }
