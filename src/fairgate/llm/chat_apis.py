"""How each chat API wants its requests written."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairgate.llm.clients import ChatClient, Json, Message
from fairgate.model.run import ToolCall
from fairgate.model.values import as_text
from fairgate.traces.apis import AnthropicReader, ChatReader, ResponsesReader
from fairgate.traces.transcript import read_leniently

ANTHROPIC_VERSION = "2023-06-01"
MAX_TOKENS = 16_384
_RESPONSES_PLACES = {
    "reasoning_effort": ("reasoning", "effort"),
    "response_format": ("text", "format"),
    "verbosity": ("text", "verbosity"),
}


class OpenAIClient(ChatClient):
    """Chat Completions."""

    path = "/chat/completions"
    reader = ChatReader

    def body(self, messages: Sequence[Message], parameters: Json) -> Json:
        options = {"include_usage": True} if parameters["stream"] else None
        return {"stream_options": options, **parameters, "messages": messages}

    def tool_definition(self, tool: Mapping[str, Any]) -> Mapping[str, Any]:
        return tool if "type" in tool else {"type": "function", "function": tool}

    def with_schema(self, body: Json, schema: Mapping[str, Any]) -> Json:
        wanted = {"type": "json_schema", "json_schema": _openai_schema(schema)}
        return {"response_format": wanted} | body


class ResponsesClient(ChatClient):
    """It also takes messages, tools and parameters as Chat Completions spells them."""

    path = "/responses"
    reader = ResponsesReader

    def body(self, messages: Sequence[Message], parameters: Json) -> Json:
        body: Json = {"store": False}
        for name, value in parameters.items():
            if name in ("max_tokens", "max_completion_tokens"):
                body["max_output_tokens"] = value
            elif name in _RESPONSES_PLACES and value is not None:
                outer, inner = _RESPONSES_PLACES[name]
                body[outer] = {**(body.get(outer) or {}), inner: _flattened(value)}
            elif name == "tools" and isinstance(value, list):
                body[name] = [self.tool_definition(tool) for tool in value]
            elif name != "stream_options":
                body[name] = _flattened(value) if name == "tool_choice" else value
        return body | {"input": [item for message in messages for item in _as_items(message)]}

    def tool_definition(self, tool: Mapping[str, Any]) -> Mapping[str, Any]:
        if tool.get("type", "function") != "function":
            return dict(_flattened(tool))
        # Here `strict` is on by default, and would make every argument required.
        return {"type": "function", "strict": False, "parameters": None, **_flattened(tool)}

    def with_schema(self, body: Json, schema: Mapping[str, Any]) -> Json:
        return _with_format(body, "text", {"type": "json_schema", **_openai_schema(schema)})


def _flattened(value: Any) -> Any:
    """Chat Completions nests a thing's fields under its type, and Responses does not."""
    if isinstance(value, Mapping) and isinstance(inner := value.get(str(value.get("type"))), dict):
        return {"type": value["type"], **inner}
    return value


def _as_items(message: Message) -> list[Message]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        id = message.get("tool_call_id")
        return [{"type": "function_call_output", "call_id": id, "output": as_text(content)}]
    if isinstance(content, list):
        content = [_as_responses_part(part, role) for part in content]
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": as_text(call.arguments or {}),
        }
        for call in _calls_of(message)
    ]
    return [{"role": role, "content": content}, *calls] if content or not calls else [*calls]


def _as_responses_part(part: Any, role: str) -> Any:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url, **rest}}:
            return {"type": "input_image", "image_url": url, **rest}
        case {"type": "file", "file": {**file}}:
            return {"type": "input_file", **file}
    return part


def _openai_schema(schema: Mapping[str, Any]) -> Json:
    return {"name": "reply", "schema": schema, "strict": _is_closed(schema)}


def _is_closed(schema: Any) -> bool:
    """Whether each object requires all its properties and allows no other, as `strict` demands."""
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    if not isinstance(schema, Mapping):
        return True
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    return all(map(_is_closed, schema.values()))


def _with_format(body: Json, key: str, wanted: Json) -> Json:
    given = body.get(key, {})
    return body if given is None else body | {key: {"format": wanted, **given}}


class AnthropicClient(ChatClient):
    default_url = "https://api.anthropic.com"
    key_variable = "ANTHROPIC_API_KEY"
    path = "/v1/messages"
    reader = AnthropicReader

    def root(self, base: str) -> str:
        return base.removesuffix("/messages").removesuffix("/v1")

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": ANTHROPIC_VERSION} | ({"x-api-key": key} if key else {})

    def body(self, messages: Sequence[Message], parameters: Json) -> Json:
        prompts = [m.get("content") for m in messages if m["role"] in ("system", "developer")]
        turns = [_as_anthropic(m) for m in messages if m["role"] not in ("system", "developer")]
        system = _system(prompts) or None
        return {"max_tokens": MAX_TOKENS, "system": system, **parameters, "messages": turns}

    def with_schema(self, body: Json, schema: Mapping[str, Any]) -> Json:
        return _with_format(body, "output_config", {"type": "json_schema", "schema": schema})

    def tool_definition(self, tool: Mapping[str, Any]) -> Mapping[str, Any]:
        if tool.get("type") == "function":
            tool = tool["function"]
        if "type" in tool or "input_schema" in tool:
            return tool
        rest = {name: value for name, value in tool.items() if name != "parameters"}
        return rest | {"input_schema": tool.get("parameters", {"type": "object"})}


def _as_anthropic(message: Message) -> Message:
    """Calls and results in a case's history are written as Chat Completions has them."""
    content = message.get("content")
    if message["role"] == "tool":
        id = message.get("tool_call_id")
        result = {"type": "tool_result", "tool_use_id": id, "content": as_text(content)}
        return {"role": "user", "content": [result]}
    if not message.get("tool_calls"):
        return message
    said = [{"type": "text", "text": content}] if content and isinstance(content, str) else content
    uses = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments or {}}
        for call in _calls_of(message)
    ]
    return {"role": "assistant", "content": [*(said or ()), *uses]}


def _calls_of(message: Message) -> list[ToolCall]:
    return read_leniently([{"role": "assistant", "tool_calls": message.get("tool_calls")}])[
        0
    ].trace.calls


def _system(prompts: Sequence[Any]) -> str | list[Any]:
    if all(isinstance(prompt, str) for prompt in prompts):
        return "\n\n".join(prompts)
    return [
        block
        for prompt in prompts
        for block in (prompt if isinstance(prompt, list) else [{"type": "text", "text": prompt}])
    ]
