"""Anthropic's Messages API."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairgate.llm.client import Client
from fairgate.llm.models import Message
from fairgate.model.values import as_text
from fairgate.traces.reply import Call, Draft, text_of, usage_of

API_VERSION = "2023-06-01"
MAX_TOKENS = 4096


class AnthropicDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._open_calls: dict[int, Call] = {}
        self._counts: dict[str, Any] = {}

    def read_body(self, body: Any) -> None:
        if not isinstance(body["content"], list):
            raise TypeError
        for index, block in enumerate(body["content"]):
            self._begin_block(index, block)
        self._count(body.get("usage") or {})
        self.finish(body.get("stop_reason"))

    def read_event(self, event: Any) -> bool:
        match event["type"]:
            case "message_start":
                self.started = True
                # Its output count is only that of the first moment.
                self._count((event["message"].get("usage") or {}) | {"output_tokens": None})
            case "content_block_start":
                self._begin_block(event["index"], event["content_block"])
            case "content_block_delta":
                delta = event["delta"]
                self.say(delta.get("text"))
                self.think(delta.get("thinking"))
                if call := self._open_calls.get(event["index"]):
                    call.arguments.append(text_of(delta.get("partial_json")))
            case "message_delta":
                self._count(event.get("usage") or {})
                self.finish(event["delta"].get("stop_reason"))
            case "message_stop":
                self.finished = self.started
                return True
        return False

    def _begin_block(self, index: int, block: Any) -> None:
        match block["type"]:
            case "text":
                self.say(block.get("text"))
            case "thinking":
                self.think(block.get("thinking"))
            case "tool_use" | "server_tool_use" | "mcp_tool_use":
                call = self._open_calls[index] = self.begin_call()
                call.id, call.name = text_of(block.get("id")), text_of(block["name"])
                if block.get("input"):
                    call.arguments.append(as_text(block["input"]))

    def _count(self, reported: Any) -> None:
        """Counts are running totals, and a later event may leave some out."""
        self._counts |= {name: count for name, count in reported.items() if count is not None}
        self.usage = usage_of(self._counts)


class AnthropicClient(Client):
    default_url = "https://api.anthropic.com"
    key_variable = "ANTHROPIC_API_KEY"
    draft = AnthropicDraft

    def url(self, base: str) -> str:
        return base.removesuffix("/messages").removesuffix("/v1") + "/v1/messages"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": API_VERSION} | ({"x-api-key": key} if key else {})

    def body(self, messages: Sequence[Message], parameters: dict[str, Any]) -> dict[str, Any]:
        prompts = [message.get("content") for message in messages if message["role"] == "system"]
        turns = [message for message in messages if message["role"] != "system"]
        system = _system(prompts) or None
        return {"max_tokens": MAX_TOKENS, "system": system, **parameters, "messages": turns}

    def offer(self, tool: Mapping[str, Any]) -> Mapping[str, Any]:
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
