"""The types of an agent's `gateway` setting and of the manifest's `replay`."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, Literal, Protocol, get_args
from urllib.parse import urlsplit

from pydantic import Field, PlainValidator, WithJsonSchema

from fairgate.model.patterns import Pattern
from fairgate.model.settings import Settings

Provider = Literal["openai", "anthropic", "gemini", "azure", "groq", "ollama"]
PROVIDERS: tuple[Provider, ...] = get_args(Provider)

_NAMES = ", ".join(PROVIDERS)


def is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _upstreams(value: Any) -> dict[str, str | None]:
    upstreams: dict[str, str | None] = {}
    for entry in value if isinstance(value, list | tuple) else [value]:
        for name, url in entry.items() if isinstance(entry, dict) else [(entry, None)]:
            _check(name, url)
            upstreams[name] = url
    if not upstreams:
        raise ValueError(f"should name at least one of {_NAMES}")
    return upstreams


def _check(name: Any, url: Any) -> None:
    if url is None and name not in PROVIDERS:
        raise ValueError(
            f"`{name}` should be one of {_NAMES}, or a variable and where it leads, "
            "such as {MY_LLM_URL: https://openrouter.ai/api/v1}"
        )
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise ValueError(f"`{name}` is not the name of an environment variable")
    if url is not None and not (isinstance(url, str) and ("${" in url or is_http_url(url))):
        raise ValueError(f"`{name}` should lead to an http:// or https:// URL")


_ENTRY = [
    {"enum": list(PROVIDERS)},
    {"type": "object", "additionalProperties": {"type": "string"}, "minProperties": 1},
]

Upstreams = Annotated[
    Any,
    PlainValidator(_upstreams),
    WithJsonSchema({"anyOf": [*_ENTRY, {"type": "array", "items": {"anyOf": _ENTRY}}]}),
]
"""Read as a mapping from a provider or a variable to its URL. A provider's may be None: it then
leads where its variables led before, or else to the provider's own address."""


class ReplaySettings(Settings):
    """How requests are matched with recorded ones."""

    ignore: list[Pattern] = Field(
        default=[], description="Text that differs from run to run and means nothing."
    )


class TrialTape(Protocol):
    """Replays and records the requests that fairgate itself makes for one trial."""

    async def exchange(
        self,
        url: str,
        headers: Mapping[str, str],
        body: Any,
        send: Callable[[], Awaitable[bytes]],
        *,
        by_agent: bool,
    ) -> tuple[bytes, bool]:
        """The reply, and whether it was replayed. `send` asks the model, if that is needed."""
