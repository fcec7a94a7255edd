"""OpenAI's chat completions, as OpenAI and the servers that imitate it speak them."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairgate.llm.client import Client
from fairgate.llm.models import Message
from fairgate.model.values import MISSING, as_text
from fairgate.traces.fields import parse_json
from fairgate.traces.reply import Call, Draft, text_of, usage_of


class OpenAIDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._open_calls: dict[int | None, Call] = {}

    def read_body(self, body: Any) -> None:
        choice = body["choices"][0]
        self._read_choice(choice, choice["message"])
        for call in choice["message"].get("tool_calls") or ():
            _extend(self.begin_call(), call)
        self.usage = usage_of(body.get("usage"))

    def read_event(self, event: Any) -> bool:
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                delta = choice.get("delta") or {}
                self._read_choice(choice, delta)
                for piece in delta.get("tool_calls") or ():
                    _extend(self._call_for(piece), piece)
        if event.get("usage"):
            self.usage = usage_of(event["usage"])
        return False

    def _read_choice(self, choice: Any, message: Any) -> None:
        self.started = True
        self.think(message.get("reasoning_content") or message.get("reasoning"))
        content = message.get("content")
        if isinstance(content, list):
            for part in content:
                if part["type"] == "text":
                    self.say(part["text"])
                elif part["type"] == "thinking":
                    self.think(as_text(part["thinking"]))
        else:
            self.say(content)
        self.say(message.get("refusal"))
        self.finish("error" if choice.get("error") else choice.get("finish_reason"))

    def _call_for(self, piece: Any) -> Call:
        """Some servers give no index, or the same one to every call, and some give no id."""
        index, id = piece.get("index"), piece.get("id")
        call = self._open_calls.get(index)
        if call and call.name and (piece.get("function") or {}).get("name"):
            is_another = id != call.id if id and call.id else _is_whole(call)
            call = None if is_another else call
        call = self._open_calls[index] = call or self.begin_call()
        return call


def _is_whole(call: Call) -> bool:
    return parse_json("".join(call.arguments)) is not MISSING


def _extend(call: Call, piece: Any) -> None:
    function = piece.get("function") or piece.get("custom") or {}
    call.id = call.id or as_text(piece.get("id") or "")
    call.name = call.name or text_of(function.get("name"))
    if arguments := function.get("arguments") or function.get("input"):
        call.arguments.append(as_text(arguments))


class OpenAIClient(Client):
    default_url = "https://api.openai.com/v1"
    key_variable = "OPENAI_API_KEY"
    draft = OpenAIDraft

    def url(self, base: str) -> str:
        return base.removesuffix("/chat/completions") + "/chat/completions"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def body(self, messages: Sequence[Message], parameters: dict[str, Any]) -> dict[str, Any]:
        options = {"include_usage": True} if parameters["stream"] else None
        return {"stream_options": options, **parameters, "messages": messages}

    def offer(self, tool: Mapping[str, Any]) -> Mapping[str, Any]:
        return tool if "type" in tool else {"type": "function", "function": tool}
