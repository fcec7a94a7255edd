"""The HTTP server on loopback, which replays a request or passes it on to its upstream."""

import asyncio
import json
import logging
import os
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack
from weakref import WeakKeyDictionary

from aiohttp import web

from fairgate.gateway.attribution import Attribution
from fairgate.gateway.exchanges import Exchange, gateway_fault
from fairgate.gateway.forwarding import MAX_HEADER_BYTES, Forwarder, end_to_end, refuse
from fairgate.gateway.openai_defaults import UsageRemover, with_defaults
from fairgate.gateway.requests import ModelRequest, credentials_of, parse_body
from fairgate.gateway.sockets import SocketOwners
from fairgate.gateway.upstreams import PLACEHOLDER, Upstream
from fairgate.model.errors import Fault
from fairgate.resources import Resources
from fairgate.traces.apis import api_for

MAX_REQUEST_BYTES = 64 * 2**20

# A client that sends half a request is no news for the job's log.
_QUIET = logging.Logger(__name__, logging.CRITICAL)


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
        self._forwarders = {
            str(number): Forwarder(upstream, resources) for number, upstream in enumerate(upstreams)
        }
        self._attribution = attribution
        self._resources = resources
        self._owners = SocketOwners(resources.owner)
        self._lineages: WeakKeyDictionary[object, Sequence[int] | None] = WeakKeyDictionary()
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
            for forwarder in self._forwarders.values():
                stack.push_async_callback(forwarder.aclose)
            server = web.Server(
                self._handle,
                handler_cancellation=True,
                logger=_QUIET,
                access_log=None,
                max_field_size=MAX_HEADER_BYTES,
            )
            runner = web.ServerRunner(server, shutdown_timeout=0.001)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(runner, self._socket, backlog=1024).start()
            await asyncio.wrap_future(self._stopping)

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        if not (route := self._route(incoming.raw_path)):
            return web.Response(status=404, text="fairgate leads only to the manifest's upstreams")
        sender, forwarder, url = route
        headers = end_to_end(incoming.headers.items())
        raw = await _read_body(incoming)
        target = url or forwarder.upstream.origin
        request = ModelRequest(incoming.method, target, headers, parse_body(raw or b""))
        exchange = Exchange(request, api_for(target))
        refusal = _refusal(incoming, url, raw)
        if changed := with_defaults(forwarder.upstream, request):
            raw = json.dumps(changed).encode()
            if changed.get("stream_options") != request.body.get("stream_options"):
                exchange.usage_remover = UsageRemover()
        observation = None
        try:
            observation, exchange.seems_late = self._attribution.find(
                sender,
                incoming.headers.get("traceparent", ""),
                request.body,
                lambda likely: self._lineage(incoming, likely),
            )
            keyless = self._lacks_key(request)
            if observation:
                observation.begin(exchange)
            if refusal:
                return refuse(exchange, refusal[0], gateway_fault(refusal[1]))
            if recorded := exchange.recorded:
                kind = {"content-type": recorded.content_type} if recorded.content_type else {}
                body = exchange.for_client(recorded.body)
                return web.Response(status=recorded.status, body=body, headers=kind)
            is_needed = forwarder.upstream.is_default
            if missing := self._missing_secret or (keyless if is_needed else None):
                return refuse(exchange, 401, missing)
            return await forwarder.forward(incoming, exchange, raw or b"", keyless)
        except Exception as error:
            fault = gateway_fault(f"failed: {type(error).__name__}: {error}")
            self._attribution.fail(observation, fault)
            return refuse(exchange, 500, fault)
        finally:
            if observation:
                observation.end(exchange)
            else:
                self.outside_trials = exchange.read(self._resources).outage

    def _route(self, path: str) -> tuple[str, Forwarder, str | None] | None:
        match path.split("/", 3):
            case ["", self._secret, sender, rest]:
                number = rest.partition("/")[0].partition("?")[0]
                if forwarder := self._forwarders.get(number):
                    return sender, forwarder, forwarder.upstream.target(rest[len(number) :])
        return None

    def _lineage(self, incoming: web.BaseRequest, likely: Sequence[int]) -> Sequence[int] | None:
        connection = incoming.transport
        if connection is None:
            return []
        if connection not in self._lineages:
            client = connection.get_extra_info("peername")
            self._lineages[connection] = self._owners.find(client, self._address, likely)
        return self._lineages[connection]

    def _lacks_key(self, request: ModelRequest) -> Fault | None:
        """A client may send a placeholder beside a token that it got some other way."""
        sent = credentials_of(request)
        unset = [value.partition(PLACEHOLDER)[2] for value in sent if PLACEHOLDER in value]
        self.used_as_keys.update(unset)
        if not unset or len(unset) < len(sent):
            return None
        return Fault("secret", f"{unset[0]} is not set, or is empty", "missing_secret", True)


async def _read_body(incoming: web.BaseRequest) -> bytes | None:
    """Null if it is too large."""
    if (incoming.content_length or 0) > MAX_REQUEST_BYTES:
        return None
    if incoming.headers.get("expect", "").lower() == "100-continue":
        await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    async for chunk in incoming.content.iter_any():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            return None
    return bytes(body)


def _refusal(
    incoming: web.BaseRequest, url: str | None, raw: bytes | None
) -> tuple[int, str] | None:
    """The status and the reason, for a request that the gateway does not take."""
    if url is None:
        return 404, "passes on no path outside its upstream's base URL"
    if raw is None:
        return 413, f"takes no request of over {MAX_REQUEST_BYTES >> 20} MiB"
    is_websocket = incoming.headers.get("upgrade", "").lower() == "websocket"
    return (400, "passes on no WebSocket") if is_websocket else None
