"""A chat model as the agent."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator

from fairgate.agents.base import Agent, Slot, register
from fairgate.agents.record import read_reply
from fairgate.llm.models import Anthropic, OpenAI, Provider
from fairgate.model.case import Context
from fairgate.model.errors import Refused
from fairgate.model.run import Run
from fairgate.resources import Resources
from fairgate.traces.messages import to_messages
from fairgate.traces.reply import Reply

if TYPE_CHECKING:
    from fairgate.llm.clients import Client


class ChatAgent(Agent):
    tools: list[dict[str, Any]] = Field(
        default=[],
        description="Tools to offer, as `{name, description, parameters}`. None is ever run.",
    )

    @field_validator("tools")
    @classmethod
    def _named(cls, tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for tool in tools:
            named = tool.get("function") if tool.get("type") == "function" else tool
            if not isinstance(named, dict) or not named.keys() & {"name", "type"}:
                raise ValueError("each tool should be `{name, description, parameters}`")
        return tools

    @property
    def provider(self) -> Provider:
        provider: Provider = getattr(self, self.kind)
        return provider

    def open_slot(self, resources: Resources) -> Slot:
        return _ChatSlot(self, self.provider.client(resources))

    def address(self) -> str | None:
        return self.provider.base_url


@register
class OpenAIAgent(ChatAgent):
    """A model behind an OpenAI-compatible endpoint."""

    kind = "openai"

    openai: OpenAI = Field(description="The model and its endpoint.")


@register
class AnthropicAgent(ChatAgent):
    """A model behind Anthropic's Messages API."""

    kind = "anthropic"

    anthropic: Anthropic = Field(description="The model and its endpoint.")


class _ChatSlot(Slot):
    def __init__(self, agent: ChatAgent, client: "Client") -> None:
        self._agent = agent
        self._client = client
        self._tools = (
            {"tools": [client.tool_definition(tool) for tool in agent.tools]} if agent.tools else {}
        )

    async def run(self, input: Any, context: Context) -> Run:
        messages = to_messages(input, context.history)
        try:
            reply = await self._client.chat(messages, context, {**self._tools, **context.options})
        except Refused as refusal:
            return Run(status="error", error=refusal.message, refused=True)
        run = read_reply({"output": reply.text, "messages": [_message(reply)]}, self._agent)
        run.usage, run.reasoning = reply.usage, reply.reasoning
        run.latency_ms, run.ttft_ms = reply.latency_ms, reply.ttft_ms
        return run


def _message(reply: Reply) -> Mapping[str, Any]:
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": "".join(call.arguments)},
        }
        for call in reply.calls
    ]
    return {"role": "assistant", "content": reply.text} | ({"tool_calls": calls} if calls else {})
