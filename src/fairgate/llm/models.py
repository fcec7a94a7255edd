"""The models that users name, and the one way to ask them something."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator

from fairgate.model.case import Context
from fairgate.model.run import Usage
from fairgate.model.settings import Function, Settings, Text
from fairgate.resources import Resources


class Provider(Settings):
    kind: ClassVar[str]

    model: Text = Field(min_length=1, description="The model's name, as the endpoint knows it.")
    base_url: str | None = Field(default=None, description="Default: the provider's own API.")
    api_key: Text | None = Field(default=None, repr=False, description="Write it as `${NAME}`.")
    system: Text | None = Field(default=None, description="A system prompt.")
    request: dict[str, Any] = Field(
        default={}, repr=False, description="`headers`, and any parameters for the request's body."
    )


class OpenAI(Provider):
    """An OpenAI-compatible endpoint."""

    kind = "openai"


class Anthropic(Provider):
    """An endpoint that speaks Anthropic's Messages API."""

    kind = "anthropic"


class OpenAIChoice(Settings):
    openai: OpenAI


class AnthropicChoice(Settings):
    anthropic: Anthropic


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


@dataclass(slots=True)
class Reply:
    text: str
    usage: Usage | None = None


async def ask(
    model: Model, messages: Sequence[Mapping[str, Any]], context: Context, resources: Resources
) -> Reply:
    from fairgate.llm.asking import ask

    return await ask(model, messages, context, resources)
