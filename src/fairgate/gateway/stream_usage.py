"""Get the token counts of an OpenAI stream whose client did not ask for them.

LangChain stops asking as soon as a base URL is set, so the gateway would cost it its counts.
"""

import json
from typing import Any

from fairgate.gateway.requests import Request
from fairgate.gateway.upstreams import PROVIDERS, Upstream


def lacks_usage(upstream: Upstream, request: Request) -> bool:
    """Only at OpenAI itself, since another server may refuse the option."""
    body = request.body if isinstance(request.body, dict) else {}
    at_openai = upstream.is_default and upstream.provider is PROVIDERS["openai"]
    is_stream = request.url.endswith("/chat/completions") and body.get("stream") is True
    return at_openai and is_stream and not body.get("stream_options")


def asking_for_usage(body: dict[str, Any]) -> bytes:
    return json.dumps(body | {"stream_options": {"include_usage": True}}).encode()


class UsageRemover:
    """Gives the client the stream that it asked for. Many fail on an event with no choices."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, chunk: bytes, is_last: bool) -> bytes:
        *events, self._rest = (self._rest + chunk).split(b"\n\n")
        # Quotation marks inside a JSON string are escaped, so no reply's text looks like these.
        kept = (event for event in events if b'"choices":[]' not in event.replace(b" ", b""))
        shown = b"".join(event.replace(b',"usage":null', b"") + b"\n\n" for event in kept)
        return shown + self._rest if is_last else shown
