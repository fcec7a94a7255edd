"""Put back what clients send to OpenAI itself, and leave out once any base URL is set."""

from typing import Any

from fairgate.gateway.requests import ModelRequest
from fairgate.gateway.upstreams import PROVIDERS, Upstream


def with_defaults(upstream: Upstream, request: ModelRequest) -> dict[str, Any] | None:
    """The body to send in place of the client's, if any. Another server may refuse these."""
    at_openai = upstream.is_default and upstream.provider is PROVIDERS["openai"]
    is_chat = request.url.endswith("/chat/completions") and isinstance(request.body, dict)
    if not (at_openai and is_chat):
        return None
    body = dict(request.body)
    # LangChain and the Agents SDK stop asking for a stream's token counts.
    if body.get("stream") is True and not body.get("stream_options"):
        body["stream_options"] = {"include_usage": True}
    # The Agents SDK falls back to the older name, which reasoning models refuse.
    client = next((value for name, value in request.headers if name.lower() == "user-agent"), "")
    is_explicit = body.keys() & {"max_completion_tokens", "prediction"}
    if client.startswith("Agents/Python") and "max_tokens" in body and not is_explicit:
        body["max_completion_tokens"] = body.pop("max_tokens")
    return None if body == request.body else body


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
