"""One reader for each model API: Chat Completions, Responses, Anthropic Messages and Gemini."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fairgate.model.run import ToolCall
from fairgate.model.values import MISSING, as_text
from fairgate.traces.fields import first, parse_json, plain_name, usage_of
from fairgate.traces.reply import Reply, ReplyReader, text_of
from fairgate.traces.transcript import read_leniently
from fairgate.traces.unread import has_unread_call

_ANTHROPIC_EVENT = re.compile(r"(message|content_block)_(start|delta|stop)")
_CHAT_FIELDS = ("content", "tool_calls", "function_call", "reasoning", "reasoning_content")
# Gemini reports its own tools only as grounding: each tool's keys for its queries and its sources.
_GROUNDING_TOOLS = {
    "google_search": (("websearchqueries", "imagesearchqueries"), ("web", "image")),
    "file_search": (("retrievalqueries",), ("retrievedcontext",)),
    "google_maps": ((), ("maps",)),
}


@dataclass(slots=True)
class _StreamedPart:
    """A part whose arguments arrive as pieces of text."""

    fields: dict[str, Any]
    pieces: list[str] = field(default_factory=list)

    def joined(self, key: str) -> dict[str, Any]:
        arguments = "".join(self.pieces)
        return self.fields | {key: arguments} if arguments else self.fields


def _provider_call(name: str, arguments: Any) -> dict[str, Any]:
    return {"type": "server_tool_call", "name": name, "args": arguments, "status": "completed"}


class ChatReader(ReplyReader):
    """Chat Completions, as OpenAI and the servers that imitate it speak them."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[_StreamedPart] = []
        self._open: dict[object, _StreamedPart] = {}
        self._others: list[Any] = []
        self._cites_the_web = False

    def _read_body(self, body: Any) -> None:
        choice, *others = body["choices"]
        self._read_choice(choice, choice["message"], streamed=False)
        self._unread |= has_unread_call(others)
        self._note_model(body.get("model"))
        self._usage, self._finished = usage_of(body.get("usage")), True

    def _read_event(self, event: Any) -> bool:
        for choice in event.get("choices") or ():
            if choice.get("index"):
                self._unread |= has_unread_call(choice)
            else:
                self._note_model(event.get("model"))
                self._read_choice(choice, first(choice, "delta", "message") or {}, streamed=True)
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self._usage = usage_of(usage)
        return False

    def _read_choice(self, choice: Any, message: Any, *, streamed: bool) -> None:
        legacy = message.get("function_call")
        for piece in message.get("tool_calls") or ([{"function": legacy}] if legacy else ()):
            self._add_call_piece(piece, streamed)
        self._add_reasoning(message.get("reasoning_content") or message.get("reasoning"))
        content = message.get("content")
        for part in content if isinstance(content, list) else [{"type": "text", "text": content}]:
            if part["type"] == "text":
                self._add_text(part["text"])
            elif part["type"] == "thinking":
                self._add_reasoning(as_text(part["thinking"]))
            else:
                self._others.append(part)
        self._add_text(message.get("refusal"))
        # A search model's citations are the only sign of its search.
        self._cites_the_web |= any(
            isinstance(each, dict) and each.get("type") == "url_citation"
            for each in message.get("annotations") or ()
        )
        if rest := {key: item for key, item in message.items() if item and key not in _CHAT_FIELDS}:
            self._unread |= has_unread_call(rest)
        if choice.get("error"):
            self._error = self._error or json.dumps({"error": choice["error"]})
        self._finish("error" if choice.get("error") else choice.get("finish_reason"))

    def _add_call_piece(self, piece: Any, streamed: bool) -> None:
        """Some servers give no index, or the same one to every call, and some give no id."""
        function = piece.get("function") or piece.get("custom") or {}
        id, name = as_text(piece.get("id") or ""), text_of(function.get("name"))
        call = self._open.get(piece.get("index")) if streamed else None
        if call and name and call.fields["name"]:
            if id and call.fields["id"]:
                is_another = id != call.fields["id"]
            else:
                is_another = parse_json("".join(call.pieces)) is not MISSING
            call = None if is_another or name != call.fields["name"] else call
        if call is None:
            call = _StreamedPart({"type": "tool_call", "id": "", "name": ""})
            self._open[piece.get("index")] = call
            self._calls.append(call)
            self._note_call()
        call.fields |= {"id": call.fields["id"] or id, "name": call.fields["name"] or name}
        if arguments := first(function, "arguments", "input", "parameters"):
            call.pieces.append(as_text(arguments))

    def _tool_parts(self) -> list[Any]:
        searches = [_provider_call("web_search", {})] if self._cites_the_web else []
        return [*searches, *(call.joined("arguments") for call in self._calls), *self._others]


class ResponsesReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._items: dict[object, _StreamedPart] = {}

    def _read_body(self, body: Any) -> None:
        if not isinstance(body["output"], list):
            raise TypeError
        # The last event repeats everything, or with some servers nothing.
        has_text, has_reasoning = bool(self._texts), any(self._thoughts)
        if body["output"]:
            self._items = {at: _StreamedPart(item) for at, item in enumerate(body["output"])}
        for item in (part.fields for part in self._items.values()):
            if item["type"] == "message" and not has_text:
                for part in item["content"]:
                    self._add_text(first(part, "text", "refusal"))
            elif item["type"] == "reasoning" and not has_reasoning:
                for part in item.get("summary") or item.get("content") or ():
                    self._add_reasoning(part.get("text"))
        self._note_model(body.get("model"))
        self._usage = usage_of(body.get("usage"))
        status = body.get("status") or "completed"
        if status == "failed":
            self._error = self._error or json.dumps({"error": body.get("error") or "it failed"})
        elif status in ("completed", "incomplete"):
            self._finish((body.get("incomplete_details") or {}).get("reason") or status)
        else:
            # It runs in the background, and its calls come by another request.
            self._finished = self._unread = True

    def _read_event(self, event: Any) -> bool:
        match event["type"].removeprefix("response."):
            case "created":
                self._note_model(event["response"].get("model"))
            case "output_item.added" | "output_item.done":
                self._items[event["output_index"]] = _StreamedPart(event["item"])
                if event["item"]["type"].endswith("_call"):
                    self._note_call()
            case "function_call_arguments.delta":
                self._items[event["output_index"]].pieces.append(text_of(event["delta"]))
            case "output_text.delta" | "refusal.delta":
                self._add_text(event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._add_reasoning(event["delta"])
            case "completed" | "incomplete" | "failed" as status:
                response = event["response"]
                self._read_body(
                    {"status": status, **response, "output": response.get("output") or []}
                )
                return True
        return False

    def _tool_parts(self) -> list[Any]:
        return [
            _provider_call("program", {"code": item.fields.get("code")})
            if isinstance(item.fields, dict) and item.fields.get("type") == "program"
            else item.joined("arguments")
            for item in self._items.values()
        ]


class AnthropicReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[_StreamedPart] = []
        self._open: dict[int, _StreamedPart] = {}
        self._counts: dict[str, Any] = {}

    def _read_body(self, body: Any) -> None:
        if not isinstance(body["content"], list):
            raise TypeError
        for index, block in enumerate(body["content"]):
            self._begin_block(index, block)
        self._note_model(body.get("model"))
        self._count(body.get("usage") or {})
        self._finish(body.get("stop_reason"))
        self._finished = True

    def _read_event(self, event: Any) -> bool:
        match event["type"]:
            case "message_start":
                self._read_body({"content": [], **event["message"], "usage": None})
                # Its output count is only that of the first moment.
                self._count((event["message"].get("usage") or {}) | {"output_tokens": None})
                self._finished = False
            case "content_block_start":
                self._begin_block(event["index"], event["content_block"])
            case "content_block_delta":
                delta = event["delta"]
                self._add_text(delta.get("text"))
                self._add_reasoning(delta.get("thinking"))
                if piece := text_of(delta.get("partial_json")):
                    self._open[event["index"]].pieces.append(piece)
            case "message_delta":
                self._count(event.get("usage") or {})
                self._finish(event["delta"].get("stop_reason"))
            case "message_stop":
                self._finished = self._started
                return True
        return False

    def _begin_block(self, index: int, block: Any) -> None:
        if block["type"] == "text":
            self._add_text(block.get("text"))
        elif block["type"] == "thinking":
            self._add_reasoning(block.get("thinking"))
        else:
            self._open[index] = _StreamedPart(block)
            self._blocks.append(self._open[index])
            if block["type"].endswith("tool_use"):
                self._note_call()

    def _count(self, reported: Any) -> None:
        """Counts are running totals, and a later event may leave some out."""
        self._counts |= {name: count for name, count in reported.items() if count is not None}
        self._usage = usage_of(self._counts)

    def _tool_parts(self) -> list[Any]:
        return [block.joined("input") for block in self._blocks]


class GeminiReader(ReplyReader):
    """The API spells its names in camel case, and its Python SDK with underscores."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[Any] = []
        self._provider_calls: dict[str, Any] = {}

    def _read_body(self, body: Any) -> None:
        if body.keys().isdisjoint(("candidates", "promptFeedback", "usageMetadata")):
            raise TypeError
        self._read_event(body)

    def _read_event(self, event: Any) -> bool:
        self._note_model(first(event, "modelVersion", "model_version"))
        for position, candidate in enumerate(event.get("candidates") or ()):
            if position or candidate.get("index"):
                self._unread |= has_unread_call(candidate)
            else:
                self._read_candidate(candidate)
        if usage := first(event, "usageMetadata", "usage_metadata"):
            self._usage = usage_of(usage)
        if first(first(event, "promptFeedback", "prompt_feedback") or {}, "blockReason"):
            self._finish("SAFETY")
        return False

    def _read_candidate(self, candidate: Any) -> None:
        for part in (candidate.get("content") or {}).get("parts") or ():
            (self._add_reasoning if part.get("thought") else self._add_text)(part.get("text"))
            if call := first(part, "functionCall", "function_call"):
                self._note_call()
            # Vertex can stream a call's arguments, in parts that name no function.
            if call is None or call.get("name") or not self._parts:
                self._parts.append({key: item for key, item in part.items() if key != "text"})
        self._read_grounding(first(candidate, "groundingMetadata", "grounding_metadata") or {})
        fetched = first(candidate, "urlContextMetadata", "url_context_metadata") or {}
        if pages := first(fetched, "urlMetadata", "url_metadata"):
            urls = [first(page, "retrievedUrl", "retrieved_url") for page in pages]
            self._provider_calls["url_context"] = {"urls": urls}
        self._finish(first(candidate, "finishReason", "finish_reason"))

    def _read_grounding(self, grounding: Any) -> None:
        fields = {plain_name(key): item for key, item in grounding.items() if item}
        chunks = fields.get("groundingchunks", ())
        sources = {plain_name(key) for chunk in chunks for key, item in chunk.items() if item}
        for name, (query_keys, source_keys) in _GROUNDING_TOOLS.items():
            if queries := [query for key in query_keys for query in fields.get(key, ())]:
                self._provider_calls[name] = {"queries": queries}
            elif sources.intersection(source_keys):
                self._provider_calls.setdefault(name, {})
            sources.difference_update(source_keys)
        self._unread |= bool(sources)

    def _tool_parts(self) -> list[Any]:
        return self._parts + [_provider_call(*each) for each in self._provider_calls.items()]


@dataclass(frozen=True, slots=True)
class RequestCalls:
    """The tool calls that a request recounts."""

    calls: Sequence[ToolCall]
    """Each with its result, or pending."""
    results: Sequence[ToolCall]
    """Results whose call is not in the request. They have an id, and perhaps a name."""
    unread: bool


@dataclass(frozen=True, slots=True)
class Api:
    name: str
    path: str
    """A pattern for the end of its requests' paths."""
    messages_key: str
    reader: type[ReplyReader]

    def read_request(self, body: Any) -> RequestCalls:
        messages = body.get(self.messages_key) if isinstance(body, dict) else None
        transcript, whole = read_leniently(messages if isinstance(messages, dict | list) else [])
        trace = transcript.trace
        unmatched = set(map(id, trace.unmatched))
        calls = [call for call in trace.calls if id(call) not in unmatched]
        return RequestCalls(calls, trace.unmatched, not whole or not isinstance(body, dict))


CHAT = Api("chat", r"/chat/completions", "messages", ChatReader)
RESPONSES = Api("responses", r"/responses", "input", ResponsesReader)
# OpenAI's threads have `messages` too. Vertex serves Anthropic's models under `rawPredict`.
ANTHROPIC = Api(
    "anthropic",
    r"^(?!.*/threads/).*/messages|/anthropic/models/(?!count-tokens)[^/]+:(r|streamR)awPredict",
    "messages",
    AnthropicReader,
)
GEMINI = Api("gemini", r":(g|streamG)enerateContent", "contents", GeminiReader)


def api_for(path: str) -> Api | None:
    path = "/" + path.partition("?")[0].strip("/")
    apis = (CHAT, RESPONSES, ANTHROPIC, GEMINI)
    return next((api for api in apis if re.search(f"(?:{api.path})$", path)), None)


def api_of(value: Any) -> Api | None:
    """The API whose reply, or event of a stream, this is."""
    match value:
        case {"choices": [{"message": dict()} | {"delta": dict()}, *_]}:
            return CHAT
        case {"object": "chat.completion" | "chat.completion.chunk"}:
            return CHAT
        case {"object": "response"}:
            return RESPONSES
        case {"type": str(kind)} if kind.startswith("response.") and "data" not in value:
            return RESPONSES
        case {"stop_reason": _, "role": "assistant", "content": list()}:
            return ANTHROPIC
        case {"type": str(kind)} if _ANTHROPIC_EVENT.fullmatch(kind):
            return ANTHROPIC
        case {"candidates": [{"content": {"parts": _}} | {"finishReason": _}, *_]}:
            return GEMINI
        case {"candidates": _, "model_version": _}:
            return GEMINI
    return None


def read_reply(api: Api, chunks: Iterable[tuple[float, bytes]], content_type: str) -> Reply:
    """Read a body, whole or broken off. Each chunk has the milliseconds since the request."""
    import httpx
    from httpx_sse import EventSource

    reader, now = api.reader(), 0.0

    def content() -> Iterator[bytes]:
        nonlocal now
        for place, (elapsed_ms, chunk) in enumerate(chunks):
            now = elapsed_ms
            yield chunk if place else chunk.removeprefix(codecs.BOM_UTF8)

    if "text/event-stream" in content_type.lower():
        # A stream may end without the blank line that closes its last event.
        stream = (chunk for part in (content(), [b"\n\n"]) for chunk in part)
        response = httpx.Response(
            200, headers={"content-type": "text/event-stream"}, content=stream
        )
        for event in EventSource(response).iter_sse():
            reader.read_event(event.event, event.data, now)
    else:
        reader.read_body(b"".join(content()).decode(errors="replace"))
    return reader.reply(now)
