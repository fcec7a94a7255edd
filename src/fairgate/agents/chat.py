"""A chat model as the agent."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import Field, field_validator

from fairgate.agents.agent import Agent, Slot
from fairgate.agents.run_record import bounded, mark_errors
from fairgate.llm.models import Anthropic, OpenAI, Provider
from fairgate.model.case_data import Context
from fairgate.model.errors import Refused, Ungraded
from fairgate.model.run import Run, ToolCall
from fairgate.model.values import as_text
from fairgate.resources import Resources
from fairgate.traces.messages import to_messages
from fairgate.traces.reply import Reply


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
        return _ChatSlot(self, resources)

    def address(self) -> str | None:
        return self.provider.base_url


class OpenAIAgent(ChatAgent):
    """A model behind an OpenAI-compatible endpoint."""

    kind = "openai"

    openai: OpenAI = Field(description="The model and its endpoint.")


class AnthropicAgent(ChatAgent):
    """A model behind Anthropic's Messages API."""

    kind = "anthropic"

    anthropic: Anthropic = Field(description="The model and its endpoint.")


class _ChatSlot(Slot):
    def __init__(self, agent: ChatAgent, resources: Resources) -> None:
        self._agent = agent
        self._client = agent.provider.client(resources, has_tools=bool(agent.tools))
        tools = [self._client.tool_definition(tool) for tool in agent.tools]
        self._tools = {"tools": tools} if tools else {}
        self._reader = self._client.reader()
        self._log = ""

    async def prepare(self) -> None:
        with suppress(Ungraded):  # A run that replays needs no key.
            _ = self._client.endpoint

    async def run(self, input: Any, context: Context) -> Run:
        messages, options = to_messages(input, context.history), {**self._tools, **context.options}
        self._reader = self._client.reader()
        try:
            reply = await self._client.chat(messages, context, options, agents_reader=self._reader)
        except Refused as refusal:
            calls = self.calls_so_far()
            return Run(status="error", error=refusal.message, refused=True, tool_calls=calls)
        calls, gap = bounded(reply.calls, self._agent, "unread" if reply.unread else None)
        await mark_errors(calls, self._agent.tool_error_pattern, context)
        cut = f"the model was cut short by its token limit (`{reply.finish_reason}`)"
        self._log = cut if reply.out_of_tokens else ""
        unanswered = reply.out_of_tokens and not reply.text.strip() and not calls
        return Run(
            output=reply.text,
            status="stopped" if unanswered else "completed",
            error=f"{cut} before it answered: raise the limit in `request`" if unanswered else None,
            tool_calls=calls,
            trace_gap=gap,
            messages=[_message(reply)],
            usage=reply.usage,
            latency_ms=reply.latency_ms,
            ttft_ms=reply.ttft_ms,
            reasoning=reply.reasoning,
            model_calls=[reply.model_call()],
        )

    def calls_so_far(self) -> Sequence[ToolCall]:
        return self._reader.reply().calls

    def take_log(self) -> str:
        log, self._log = self._log, ""
        return log


def _message(reply: Reply) -> Mapping[str, Any]:
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": as_text(call.arguments)},
        }
        for call in reply.calls
    ]
    return {"role": "assistant", "content": reply.text} | ({"tool_calls": calls} if calls else {})
