"""An endpoint's reply, read within a size limit."""

import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any

import anyio
import httpx
from httpx_sse import EventSource

from fairgate.model.values import MISSING, parse_float

MAX_REPLY_BYTES = 32 * 2**20
# These grow a chunk about a thousandfold at most. Others, and stacks of them, have no such bound.
_ENCODINGS = ("identity", "gzip", "deflate")
SECONDS_TO_END = 0.05

Listener = Callable[[str, str, float], bool]
"""Takes a server-sent event's name, its data and the milliseconds so far. True ends the stream."""

_decode = json.JSONDecoder(parse_float=parse_float).decode


class TooLarge(Exception):
    pass


@dataclass(slots=True)
class Answer:
    status: int
    headers: httpx.Headers
    media_type: str
    text: str | None
    """Null for a stream that went to a listener."""
    latency_ms: float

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
        return 0


async def read_answer(response: httpx.Response, start: float, listener: Listener | None) -> Answer:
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
    return Answer(status, headers, media_type, content.decode(charset, "replace"), elapsed())


@lru_cache(16)
def _content_type(label: str) -> tuple[str, str]:
    """The media type and the charset. Parsing them costs more than reading a short reply."""
    charset = httpx.Response(200, headers={b"content-type": label.encode()}).encoding
    return label.partition(";")[0].strip().lower(), charset or "utf-8"


async def _limited(response: httpx.Response) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            raise TooLarge
        yield chunk
