"""Send a request on to its upstream, and pass the reply back as it arrives."""

from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import unquote, urljoin

import aiohttp
import httpx
from aiohttp import web
from yarl import URL

from fairgate.gateway.exchanges import SUBJECT, Exchange, gateway_fault
from fairgate.gateway.tapes import MAX_REPLY_BYTES
from fairgate.gateway.upstreams import PLACEHOLDER, Upstream
from fairgate.model.errors import Fault
from fairgate.net.endpoint import reason_of
from fairgate.net.transport import Connector, proxy_for, tls_for
from fairgate.resources import Resources

CONNECT_SECONDS = 10
MAX_HEADER_BYTES = 2**16

_ONE_HOP = frozenset({"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"})
# Bodies are read decoded, and aiohttp asks only for the encodings that it can undo.
_SET_BY_GATEWAY = frozenset(
    {"host", "expect", "content-length", "content-encoding", "accept-encoding"}
)
_NEEDED_HEADERS = ("location", "x-goog-upload-url", "x-goog-upload-status")
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


def end_to_end(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [
        (name, value)
        for name, value in headers
        if (low := name.lower()) not in _ONE_HOP
        and low not in _SET_BY_GATEWAY
        and low[:6] != "proxy-"
    ]


def refuse(exchange: Exchange, status: int, fault: Fault) -> web.Response:
    """Answer in the provider's place."""
    exchange.status, exchange.fault = status, fault
    return web.json_response({"error": {"message": f"fairgate: {fault.message}"}}, status=status)


class Forwarder:
    """For one upstream. It uses aiohttp itself, since httpx would double the time that it adds."""

    def __init__(self, upstream: Upstream, resources: Resources) -> None:
        """Raises `Ungraded` for a proxy or certificates that cannot be used."""
        self.upstream = upstream
        self._resources = resources
        origin = httpx.URL(upstream.origin)
        self._tls = tls_for(origin, resources.environment)
        self._proxy = None
        if proxy := proxy_for(origin, resources.environment):
            user, password = proxy.auth or (None, None)
            self._proxy = URL(str(proxy.url)).with_user(user).with_password(password)
        self._session: aiohttp.ClientSession | None = None

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    async def forward(
        self, incoming: web.BaseRequest, exchange: Exchange, body: bytes, keyless: Fault | None
    ) -> web.StreamResponse:
        """`keyless` is the fault to give if the upstream wants the key that is not set."""
        try:
            reply = await self._send(exchange, body)
        except _NETWORK_ERRORS as error:
            what = f"gave no reply at {self.upstream.origin}"
            return refuse(exchange, 502, self._network_fault(what, error))
        async with reply:
            if keyless and reply.status in (401, 403):
                return refuse(exchange, 401, keyless)
            exchange.status = reply.status
            exchange.content_type = reply.headers.get("content-type", "")
            exchange.needs_headers = any(name in reply.headers for name in _NEEDED_HEADERS)
            outgoing = web.StreamResponse(status=reply.status)
            outgoing.headers.extend(end_to_end(reply.headers.items()))
            if location := reply.headers.get("location"):
                outgoing.headers["location"] = self._redirect(incoming, exchange, location)
            if not ("content-encoding" in reply.headers or exchange.usage_remover):
                outgoing.content_length = reply.content_length
            try:
                await _pass_on(reply.content, exchange, incoming, outgoing)
            except _NETWORK_ERRORS as error:
                if incoming.transport and not incoming.transport.is_closing():
                    exchange.fault = self._network_fault("broke off its reply", error)
        if exchange.fault and incoming.transport:
            # The client must see the break too, or it would take the part for the whole.
            incoming.transport.close()
        return outgoing

    async def _send(self, exchange: Exchange, body: bytes) -> aiohttp.ClientResponse:
        if not self._session:
            self._session = aiohttp.ClientSession(
                connector=Connector(self._tls),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
                skip_auto_headers=("accept", "content-type", "user-agent"),
                max_field_size=MAX_HEADER_BYTES,
                proxy=self._proxy,
            )
        request, base = exchange.request, self.upstream.url
        # A model server of the user's own may need no key.
        headers = [pair for pair in request.headers if PLACEHOLDER not in pair[1]]
        if base.username:
            login = unquote(f"{base.username}:{base.password or ''}").encode()
            headers = [pair for pair in headers if pair[0].lower() != "authorization"]
            headers.append(("authorization", f"Basic {b64encode(login).decode()}"))
        url = URL(request.url, encoded=True)
        return await self._session.request(
            request.method, url, headers=headers, data=body or None, allow_redirects=False
        )

    def _redirect(self, incoming: web.BaseRequest, exchange: Exchange, location: str) -> str:
        """A client that follows it within the upstream must come back through the gateway."""
        target = urljoin(exchange.request.url, location)
        if not target.startswith(f"{self.upstream.origin}/"):
            return target
        route = "/".join(incoming.raw_path.split("/")[:4])
        return f"{incoming.url.origin()}{route}{target.removeprefix(self.upstream.origin)}"

    def _network_fault(self, what: str, error: Exception) -> Fault:
        reason = self._resources.quote(reason_of(error))
        return Fault("unavailable", f"{SUBJECT} {what}: {reason}", "network")


async def _pass_on(
    body: aiohttp.StreamReader,
    exchange: Exchange,
    incoming: web.BaseRequest,
    outgoing: web.StreamResponse,
) -> None:
    # Clients hang up at an error's status, and only its body tells whose fault it is.
    is_held = exchange.status >= 400
    if not is_held:
        await outgoing.prepare(incoming)
    size = 0
    while chunk := await body.readany():
        if (size := size + len(chunk)) > MAX_REPLY_BYTES:
            exchange.fault = gateway_fault(f"takes no reply of over {MAX_REPLY_BYTES >> 20} MiB")
            return
        exchange.chunks.append((exchange.elapsed_ms, chunk))
        if body.at_eof():
            break
        if not is_held:
            await outgoing.write(exchange.for_client(chunk))
    exchange.ended = True
    await outgoing.prepare(incoming)
    await outgoing.write_eof(exchange.for_client(exchange.body if is_held else chunk))
