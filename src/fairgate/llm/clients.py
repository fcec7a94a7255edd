"""Send requests to chat and embedding endpoints."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, Protocol
from urllib.parse import urlsplit

import anyio.to_thread

from fairgate.llm.outage import watching
from fairgate.model.case_data import Context
from fairgate.model.errors import Refused, Ungraded
from fairgate.model.run import Usage
from fairgate.model.values import as_text
from fairgate.net.endpoint import Endpoint
from fairgate.resources import Resources
from fairgate.traces.fields import usage_of
from fairgate.traces.reply import MALFORMED, Reply, ReplyReader

SUBJECT = "the model endpoint"

_KEY_HEADERS = ("authorization", "x-api-key")
_CREDENTIAL_HEADER = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)

Message = Mapping[str, Any]
Json = dict[str, Any]


class ModelSettings(Protocol):
    model: str
    base_url: str | None
    api_key: str | None
    system: str | None

    @property
    def headers(self) -> Mapping[str, str]: ...

    @property
    def parameters(self) -> Json: ...


class Client:
    """One model at one endpoint. The defaults are OpenAI's."""

    default_url: ClassVar[str] = "https://api.openai.com/v1"
    key_variable: ClassVar[str] = "OPENAI_API_KEY"
    path: ClassVar[str]

    def __init__(self, settings: ModelSettings, resources: Resources) -> None:
        self.model: str = resources.expand(settings.model)
        self.system: str | None = resources.expand(settings.system)
        self.parameters: Json = resources.expand(settings.parameters)
        self._settings = settings
        self._resources = resources
        self._has_priced = False
        base, mark, query = resources.expand(settings.base_url or self.default_url).partition("?")
        self.at_provider = f"{base}/".startswith(f"https://{urlsplit(self.default_url).netloc}/")
        self._url = self.root(base.rstrip("/")) + self.path + mark + query

    def root(self, base: str) -> str:
        return re.sub(r"/(chat/completions|responses|embeddings)$", "", base)

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @cached_property
    def endpoint(self) -> Endpoint:
        """Raises `Ungraded` without a key, which a replayed request does not need."""
        headers = self._resources.expand(self._settings.headers)
        key = self._resources.expand(self._settings.api_key)
        # A provider's key goes to that provider alone, unless the settings name it.
        if self.at_provider and not key and not any(h.lower() in _KEY_HEADERS for h in headers):
            key = self._resources.require(self.key_variable)
        return Endpoint(self._url, self.headers(key) | headers, self._resources, SUBJECT)

    async def aclose(self) -> None:
        if "endpoint" in vars(self):
            await self.endpoint.aclose()

    async def _exchange(
        self, body: Json, context: Context, send: Callable[[], Awaitable[Any]], by_agent: bool
    ) -> tuple[Any, bool]:
        """What `send` gives, which is JSON, and whether that came from a tape instead."""

        async def live() -> Any:
            # Only a live request is held back in an outage. The runner watches agents.
            with nullcontext() if by_agent else watching(self, self._resources):
                return await send()

        async def record() -> bytes:
            return json.dumps(await live()).encode()

        if context.tape is None:
            return await live(), False
        named = self._settings.headers.items()
        headers = {name: value for name, value in named if not _CREDENTIAL_HEADER.search(name)}
        taped, replayed = await context.tape.exchange(
            self._url, headers, body, record, by_agent=by_agent
        )
        return json.loads(taped), replayed

    async def _priced(self, model: str | None, usage: Usage | None) -> Usage | None:
        prices = self._resources.prices
        price = partial(prices.priced, model, usage, requested=self.model, url=self._url)
        if usage is None or self._has_priced:
            return price()
        # The first price loads a large table, which would hold up the other cases' streams.
        priced = await anyio.to_thread.run_sync(price)
        self._has_priced = True
        return priced

    def _not_allowed(self, text: str) -> Ungraded:
        return _broken(f"sent what its API does not allow: {self._resources.quote(text)}")

    def _reported(self, error: str) -> Ungraded:
        return self.endpoint.failure("sent an error in place of a reply", error)


class ChatClient(Client):
    reader: ClassVar[type[ReplyReader]]
    _refuses_schemas: frozenset[str] = frozenset()

    def body(self, messages: Sequence[Message], parameters: Json) -> Json:
        raise NotImplementedError

    def tool_definition(self, tool: Mapping[str, Any]) -> Mapping[str, Any]:
        """A tool that is given as `{name, description, parameters}`, in the provider's form."""
        raise NotImplementedError

    def with_schema(self, body: Json, schema: Mapping[str, Any]) -> Json:
        """The request, asking for structured output unless it already says what it wants."""
        raise NotImplementedError

    async def chat(
        self,
        messages: Sequence[Message],
        context: Context,
        extra: Mapping[str, Any] | None = None,
        *,
        schema: Mapping[str, Any] | None = None,
        agents_reader: ReplyReader | None = None,
    ) -> Reply:
        """Raises `Ungraded` unless the whole reply arrives.

        An agent brings its own reader, which keeps the calls of a reply that breaks off.
        """
        if self.system:
            messages = [{"role": "system", "content": self.system}, *messages]
        parameters = {"model": self.model, "stream": True, **self.parameters, **(extra or {})}
        plain = self.body(messages, parameters)
        body = self.with_schema(plain, schema) if schema else plain
        live: Reply | None = None

        async def send() -> Json:
            nonlocal live
            live, received = await self._send_either(body, plain, schema, context, agents_reader)
            return received

        received, replayed = await self._exchange(body, context, send, agents_reader is not None)
        reply = live or self._read_again(received)
        return replace(reply, usage=await self._priced(reply.model, reply.usage), replayed=replayed)

    async def _send_either(
        self, body: Json, plain: Json, schema: Any, context: Context, reader: ReplyReader | None
    ) -> tuple[Reply, Json]:
        """Only a refusal shows that an endpoint has no structured output, or not for a schema."""
        if body == plain or as_text(schema) in self._refuses_schemas:
            return await self._send(plain, context, reader or self.reader())
        try:
            return await self._send(body, context, self.reader())
        except Refused:
            answered = await self._send(plain, context, self.reader())
            self._refuses_schemas |= {as_text(schema)}
            return answered

    async def _send(self, body: Json, context: Context, reader: ReplyReader) -> tuple[Reply, Json]:
        """The reply, and what was received, from which it can be read again."""
        events = []

        def listen(name: str, data: str, elapsed_ms: float) -> bool:
            if context.tape:
                events.append((name, data, elapsed_ms))
            return reader.read_event(name, data, elapsed_ms) or reader.malformed is not None

        sent = {name: value for name, value in body.items() if value is not None}
        answer = await self.endpoint.post(sent, context, listener=listen)
        if answer.text is not None:
            reader.read_body(answer.text)
        reply = reader.reply(answer.latency_ms)
        if reply.error:
            raise self._reported(reply.error)
        if reader.malformed:
            raise self._not_allowed(reader.malformed)
        if not reply.finished and reply.finish_reason:
            raise _broken(f"broke off with `{reply.finish_reason}`")
        if not reply.finished:
            raise _broken("ended its stream before the reply was whole")
        return reply, {"events": events, "body": answer.text, "latency_ms": answer.latency_ms}

    def _read_again(self, received: Json) -> Reply:
        reader = self.reader()
        for event in received["events"]:
            reader.read_event(*event)
        if received["body"] is not None:
            reader.read_body(received["body"])
        return reader.reply(received["latency_ms"])


def _broken(what: str) -> Ungraded:
    return Ungraded(f"{SUBJECT} {what}", "unavailable", evidence="service_error")


class Embedder(Client):
    path = "/embeddings"

    async def embed(self, texts: Sequence[str], context: Context) -> tuple[list[Any], Usage | None]:
        """The vectors as they came, for the caller to check, and what was paid for them."""
        body = {"model": self.model, **self.parameters, "input": texts}

        async def send() -> Any:
            text = (await self.endpoint.post(body, context)).text or ""
            try:
                reply = json.loads(text)
                if reply.get("error") or reply.get("object") == "error":
                    raise self._reported(text)
                rows = sorted(reply["data"], key=lambda row: row.get("index") or 0)
                return [row["embedding"] for row in rows], reply.get("usage")
            except MALFORMED:
                raise self._not_allowed(text) from None

        (vectors, counts), replayed = await self._exchange(body, context, send, by_agent=False)
        usage = None if replayed else usage_of(counts)
        return vectors, usage and await self._priced(self.model, replace(usage, output_tokens=0))
