"""Send requests to chat and embedding endpoints."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, TypeVar
from urllib.parse import urlsplit

from fairgate.model.case import Context
from fairgate.model.errors import Ungraded
from fairgate.model.run import Usage
from fairgate.net.endpoint import Endpoint
from fairgate.resources import Resources
from fairgate.traces.reply import AnthropicReader, ChatReader, Reply, ReplyReader, usage_of

SUBJECT = "the model endpoint"
ANTHROPIC_VERSION = "2023-06-01"
MAX_TOKENS = 4096

_KEY_HEADERS = ("authorization", "x-api-key")

T = TypeVar("T")
Message = Mapping[str, Any]


class ModelSettings(Protocol):
    model: str
    base_url: str | None
    api_key: str | None
    system: str | None

    @property
    def headers(self) -> Mapping[str, str]: ...

    @property
    def parameters(self) -> dict[str, Any]: ...


class Client:
    default_url: ClassVar[str]
    key_variable: ClassVar[str]
    reader: ClassVar[type[ReplyReader]]

    def __init__(self, settings: ModelSettings, resources: Resources) -> None:
        self.model: str = resources.expand(settings.model)
        self.system: str | None = resources.expand(settings.system)
        self.parameters: dict[str, Any] = resources.expand(settings.parameters)
        self._resources = resources
        base, mark, query = resources.expand(settings.base_url or self.default_url).partition("?")
        headers = resources.expand(settings.headers)
        key = resources.expand(settings.api_key)
        # A provider's key goes to that provider alone, unless the settings name it.
        at_provider = f"{base}/".startswith(f"https://{urlsplit(self.default_url).netloc}/")
        if at_provider and not key and not any(name.lower() in _KEY_HEADERS for name in headers):
            key = resources.require(self.key_variable)
        url = self.url(base.rstrip("/")) + mark + query
        self.endpoint = Endpoint(url, self.headers(key) | headers, resources, SUBJECT)

    def url(self, base: str) -> str:
        raise NotImplementedError

    def headers(self, key: str | None) -> dict[str, str]:
        raise NotImplementedError

    def body(self, messages: Sequence[Message], parameters: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def tool_definition(self, tool: Mapping[str, Any]) -> Mapping[str, Any]:
        """A tool that is given as `{name, description, parameters}`, in the provider's form."""
        raise NotImplementedError

    async def aclose(self) -> None:
        await self.endpoint.aclose()

    async def chat(
        self, messages: Sequence[Message], context: Context, extra: Mapping[str, Any] | None = None
    ) -> Reply:
        """Raises `Ungraded` unless the whole reply arrives."""
        if self.system:
            messages = [{"role": "system", "content": self.system}, *messages]
        parameters = {"model": self.model, "stream": True, **self.parameters, **(extra or {})}
        body = self.body(messages, parameters)
        reader = self.reader()

        def listen(event: str, data: str, elapsed_ms: float) -> bool:
            reader.now = elapsed_ms
            if event == "error":
                raise self._reported(data)
            if data == "[DONE]":
                reader.finished = reader.started
                return True
            return bool(data) and self.read(data, reader.read_event)

        sent = {name: value for name, value in body.items() if value is not None}
        answer = await self.endpoint.post(sent, context, listener=listen)
        if answer.text is not None:
            self.read(answer.text, reader.read_body)
        elif not reader.finished:
            raise Ungraded(f"{SUBJECT} ended its stream before the reply was whole", "unavailable")
        if reader.broke_off:
            raise Ungraded(f"{SUBJECT} broke off with `{reader.finish_reason}`", "unavailable")
        if not all(call.name for call in reader.calls):
            raise Ungraded(f"{SUBJECT} sent a tool call with no name", "unavailable")
        return reader.reply(answer.latency_ms)

    def read(self, text: str, parse: Callable[[Any], T]) -> T:
        """Hand a JSON object to `parse`. Raises `Ungraded` if it is an error, or malformed."""
        try:
            data = json.loads(text)
            if data.get("error") or data.get("object") == "error":
                raise self._reported(text)
            return parse(data)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            problem = f"{SUBJECT} sent what its API does not allow: {self._resources.quote(text)}"
            raise Ungraded(problem, "unavailable") from None

    def _reported(self, text: str) -> Ungraded:
        return self.endpoint.failure("sent an error in place of a reply", text)


class OpenAIClient(Client):
    default_url = "https://api.openai.com/v1"
    key_variable = "OPENAI_API_KEY"
    reader = ChatReader

    def url(self, base: str) -> str:
        return base.removesuffix("/chat/completions") + "/chat/completions"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def body(self, messages: Sequence[Message], parameters: dict[str, Any]) -> dict[str, Any]:
        options = {"include_usage": True} if parameters["stream"] else None
        return {"stream_options": options, **parameters, "messages": messages}

    def tool_definition(self, tool: Mapping[str, Any]) -> Mapping[str, Any]:
        return tool if "type" in tool else {"type": "function", "function": tool}


class AnthropicClient(Client):
    default_url = "https://api.anthropic.com"
    key_variable = "ANTHROPIC_API_KEY"
    reader = AnthropicReader

    def url(self, base: str) -> str:
        return base.removesuffix("/messages").removesuffix("/v1") + "/v1/messages"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": ANTHROPIC_VERSION} | ({"x-api-key": key} if key else {})

    def body(self, messages: Sequence[Message], parameters: dict[str, Any]) -> dict[str, Any]:
        prompts = [message.get("content") for message in messages if message["role"] == "system"]
        turns = [message for message in messages if message["role"] != "system"]
        system = _system(prompts) or None
        return {"max_tokens": MAX_TOKENS, "system": system, **parameters, "messages": turns}

    def tool_definition(self, tool: Mapping[str, Any]) -> Mapping[str, Any]:
        if tool.get("type") == "function":
            tool = tool["function"]
        if "type" in tool or "input_schema" in tool:
            return tool
        rest = {name: value for name, value in tool.items() if name != "parameters"}
        return rest | {"input_schema": tool.get("parameters", {"type": "object"})}


def _system(prompts: Sequence[Any]) -> str | list[Any]:
    if all(isinstance(prompt, str) for prompt in prompts):
        return "\n\n".join(prompts)
    return [
        block
        for prompt in prompts
        for block in (prompt if isinstance(prompt, list) else [{"type": "text", "text": prompt}])
    ]


class Embedder(OpenAIClient):
    def url(self, base: str) -> str:
        return base.removesuffix("/embeddings") + "/embeddings"

    async def embed(self, texts: Sequence[str], context: Context) -> tuple[list[Any], Usage | None]:
        """The vectors as they came, for the caller to check."""
        body = {"model": self.model, **self.parameters, "input": texts}
        answer = await self.endpoint.post(body, context)
        return self.read(answer.text or "", _vectors)


def _vectors(body: Any) -> tuple[list[Any], Usage | None]:
    rows = sorted(body["data"], key=lambda row: row.get("index") or 0)
    usage = usage_of(body.get("usage"))
    return [row["embedding"] for row in rows], usage and Usage(usage.input_tokens, 0, usage.cost)
