"""What the clients of both providers share."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlsplit

from fairgate.llm.models import Message, Provider
from fairgate.model.case import Context
from fairgate.model.errors import Ungraded
from fairgate.net.endpoint import Endpoint
from fairgate.resources import Resources
from fairgate.traces.reply import Draft, Reply

SUBJECT = "the model endpoint"

_KEY_HEADERS = ("authorization", "x-api-key")

T = TypeVar("T")


class Client:
    default_url: ClassVar[str]
    key_variable: ClassVar[str]
    draft: ClassVar[type[Draft]]

    def __init__(self, settings: Provider, resources: Resources) -> None:
        self.model: str = resources.expand(settings.model)
        self.system: str | None = resources.expand(settings.system)
        self.parameters: dict[str, Any] = resources.expand(settings.parameters)
        self._resources = resources
        base, mark, query = resources.expand(settings.base_url or self.default_url).partition("?")
        headers = resources.expand(settings.request.get("headers", {}))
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

    def offer(self, tool: Mapping[str, Any]) -> Mapping[str, Any]:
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
        draft = self.draft()

        def listen(event: str, data: str, elapsed_ms: float) -> bool:
            draft.now = elapsed_ms
            if event == "error":
                raise self._reported(data)
            if data == "[DONE]":
                draft.finished = draft.started
                return True
            return bool(data) and self.read(data, draft.read_event)

        sent = {name: value for name, value in body.items() if value is not None}
        answer = await self.endpoint.post(sent, context, listener=listen)
        if answer.text is not None:
            self.read(answer.text, draft.read_body)
        elif not draft.finished:
            raise Ungraded(f"{SUBJECT} ended its stream before the reply was whole", "unavailable")
        if draft.broke_off:
            raise Ungraded(f"{SUBJECT} broke off with `{draft.finish_reason}`", "unavailable")
        if not all(call.name for call in draft.calls):
            raise Ungraded(f"{SUBJECT} sent a tool call with no name", "unavailable")
        return draft.reply(answer.latency_ms)

    def read(self, text: str, reader: Callable[[Any], T]) -> T:
        """Hand a JSON object to `reader`. Raises `Ungraded` if it is an error, or malformed."""
        try:
            data = json.loads(text)
            if data.get("error") or data.get("object") == "error":
                raise self._reported(text)
            return reader(data)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            problem = f"{SUBJECT} sent what its API does not allow: {self._resources.quote(text)}"
            raise Ungraded(problem, "unavailable") from None

    def _reported(self, text: str) -> Ungraded:
        return self.endpoint.failure("sent an error in place of a reply", text)
