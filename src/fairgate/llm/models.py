"""The models that users name, and the one way to ask them something."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, PlainValidator, field_validator, with_config
from typing_extensions import TypedDict

from fairgate.llm.outage import watching
from fairgate.model.case_data import Context
from fairgate.model.errors import Ungraded
from fairgate.model.settings import Function, Settings, Text
from fairgate.model.values import as_text, fingerprint
from fairgate.net import Headers, Url
from fairgate.process.functions import call
from fairgate.resources import Resources
from fairgate.traces.reply import Reply
from fairgate.traces.transcript import split_reasoning

if TYPE_CHECKING:
    from fairgate.llm.clients import ChatClient


_CHAT_ONLY = frozenset(
    ("seed", "stop", "n", "logit_bias", "logprobs", "frequency_penalty", "presence_penalty")
)


@with_config(ConfigDict(extra="allow"))
class Request(TypedDict, total=False):
    """`headers`, and any parameters for the request's body. Null removes a default one."""

    headers: Headers


class Provider(Settings):
    kind: ClassVar[str]

    model: Text = Field(min_length=1, description="The model's name, as the endpoint knows it.")
    base_url: Url | None = Field(default=None, description="Default: the provider's own API.")
    api_key: Text | None = Field(
        default=None,
        repr=False,
        description="Write it as `${NAME}`. Default, at the provider itself: its usual variable.",
    )
    system: Text | None = Field(default=None, description="A system prompt.")
    request: Request = Field(
        default=Request(),
        repr=False,
        description="`headers`, and any parameters for the request's body.",
    )

    @field_validator("request")
    @classmethod
    def _sets_no_reserved_key(cls, request: Request) -> Request:
        for name in ("model", "messages", "system", "input"):
            if name in request:
                raise ValueError(f"cannot set `{name}`, which fairgate fills in")
        return request

    @property
    def headers(self) -> Mapping[str, str]:
        return self.request.get("headers", {})

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: value for name, value in self.request.items() if name != "headers"}

    @cached_property
    def key(self) -> str:
        """Equal for equal settings, which then share their connections and their outages."""
        return fingerprint(self.kind, [getattr(self, name) for name in type(self).model_fields])

    def identity(self) -> dict[str, Any]:
        """What decides its answers, leaving out how it is reached."""
        parts = {"system": self.system, "parameters": self.parameters}
        stated = {name: part for name, part in parts.items() if part}
        return {"provider": self.kind, "model": self.model} | stated

    def client(self, resources: Resources, *, has_tools: bool = False) -> "ChatClient":
        """Raises `Ungraded` for an unset `${NAME}`, except in a key or a header."""
        key = ("model", self.key, has_tools)
        return resources.shared(key, lambda: self._connect(resources, has_tools))

    def _connect(self, resources: Resources, has_tools: bool) -> "ChatClient":
        raise NotImplementedError


class OpenAI(Provider):
    """An OpenAI-compatible endpoint."""

    kind = "openai"

    api: Literal["chat", "responses"] | None = Field(
        default=None,
        description="Default: `responses` at OpenAI's own host if there are tools, else `chat`.",
    )

    def _connect(self, resources: Resources, has_tools: bool) -> "ChatClient":
        from fairgate.llm.chat_apis import OpenAIClient, ResponsesClient

        chat = OpenAIClient(self, resources)
        # OpenAI's reasoning models refuse tools in Chat Completions.
        needs_responses = chat.at_provider and (has_tools or "tools" in self.request)
        default = "responses" if needs_responses and _CHAT_ONLY.isdisjoint(self.request) else "chat"
        return ResponsesClient(self, resources) if (self.api or default) == "responses" else chat


class Anthropic(Provider):
    """An endpoint that speaks Anthropic's Messages API."""

    kind = "anthropic"

    def _connect(self, resources: Resources, has_tools: bool) -> "ChatClient":
        from fairgate.llm.chat_apis import AnthropicClient

        return AnthropicClient(self, resources)


class OpenAIChoice(Settings):
    """A model behind an OpenAI-compatible endpoint."""

    openai: OpenAI = Field(description="The model and its endpoint.")


class AnthropicChoice(Settings):
    """A model behind Anthropic's Messages API."""

    anthropic: Anthropic = Field(description="The model and its endpoint.")


def _model(value: Any) -> Any:
    if isinstance(value, Provider) or callable(value):
        return value
    if isinstance(value, Mapping) and "openai" in value:
        return OpenAIChoice.model_validate(value).openai
    if isinstance(value, Mapping) and "anthropic" in value:
        return AnthropicChoice.model_validate(value).anthropic
    raise ValueError("should have the key `openai` or `anthropic`, as in `openai: {model: NAME}`")


Model = Annotated[
    OpenAI | Anthropic | Function,
    PlainValidator(_model, json_schema_input_type=OpenAIChoice | AnthropicChoice),
]
"""A function takes the chat messages and returns the reply."""


def with_identity(settings: dict[str, Any], model: object) -> dict[str, Any]:
    """An assertion's settings, with its `model` as a `judge` that has no address or credential."""
    named = settings.pop("model", None)
    return settings | {"judge": model.identity() if isinstance(model, Provider) else named}


def warm_up(model: object, resources: Resources) -> None:
    """Load a model's client before any clock runs. A fault shows when the model is asked."""
    if isinstance(model, Provider):
        with suppress(Ungraded):
            _ = model.client(resources).endpoint


async def ask(
    model: Model,
    messages: Sequence[Mapping[str, Any]],
    context: Context,
    resources: Resources,
    *,
    schema: Mapping[str, Any] | None = None,
) -> Reply:
    """Ask a judge or a simulated user. Raises `Ungraded`, with the cause `judge` or `secret`.

    `schema` asks for structured output where the endpoint has it. The reply is not checked.
    """
    if not isinstance(model, Provider):
        return await ask_function(model, [list(messages)], context, resources)
    return await model.client(resources).chat(messages, context, schema=schema)


async def ask_function(
    function: Callable[..., Any], args: Sequence[Any], context: Context, resources: Resources
) -> Reply:
    """Ask a function that stands in for a model. What it returns is read as a model's text."""
    with watching(id(function), resources):
        returned = await call(function, args, context, resources)
    reasoning, text = split_reasoning("" if returned is None else as_text(returned))
    return Reply(text, reasoning=reasoning)
