"""A model provider on loopback: Chat Completions, Responses, Anthropic Messages and Gemini.

    with Provider() as provider:
        sandbox.fairgate("run", env=provider.environment)
        provider.down = 503

Its model calls, one a reply, each offered tool that the user's message names, with that message
as every argument. It then answers with their results, in words that vary from call to call.
"""

import json
import os
import random
import re
from dataclasses import dataclass, field

from support.servers import Pieces, Reply, Server, api_error

KEY = "sk-loopback-0123456789"
INPUT_TOKENS, OUTPUT_TOKENS = 100, 20
OPENINGS = ("Sure.", "Certainly.", "Of course.", "Here you are.", "Right away.", "Done.")


@dataclass
class Asked:
    """A request, whatever its API."""

    model: str
    text: str
    """The first user message."""
    tools: dict
    """Each tool's parameters."""
    results: list
    body: dict


@dataclass
class Said:
    text: str = ""
    calls: list = field(default_factory=list)
    """Each is a name and its arguments."""


def use_named_tools(asked):
    named = sorted((name for name in asked.tools if name in asked.text), key=asked.text.index)
    if len(asked.results) < len(named):
        name = named[len(asked.results)]
        return Said(calls=[(name, dict.fromkeys(asked.tools[name], asked.text))])
    return Said(" ".join([random.choice(OPENINGS), *(asked.results or [asked.text])]))


class Provider(Server):
    def __init__(self, model=use_named_tools, *, delay=0, port=0):
        """`model` takes an `Asked`, and gives a `Said`, or a `Reply` to send as it is."""
        super().__init__(self._answer, port=port)
        self.model = model
        self.delay = delay
        self.down = None
        """The status that it answers everything with."""
        self.version = "2026-01-01"
        """Follows the model's name in replies."""

    @property
    def calls(self):
        return len(self.requests)

    @property
    def addresses(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
        }

    @property
    def environment(self):
        keys = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
        return self.addresses | dict.fromkeys(keys, KEY)

    def _answer(self, request):
        if self.down:
            return api_error(self.down, "The service is overloaded.", {"retry-after-ms": "1"})
        if KEY not in f"{request.headers}{request.path}":
            return api_error(401, "Incorrect API key provided.", code="invalid_api_key")
        path = request.path.partition("?")[0]
        api = next((api for ending, api in _APIS.items() if re.search(ending, path)), None)
        if not api:
            return api_error(404, "There is no such path.")
        read, write = api
        asked = read(request.json, path)
        said = self.model(asked)
        if isinstance(said, Reply):
            return said
        streams = asked.body.get("stream") or "streamGenerateContent" in path
        return Reply(write(said, f"{asked.model}-{self.version}", streams, asked), delay=self.delay)


def _id(prefix):
    return prefix + os.urandom(12).hex()


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return content


def _words(text):
    """Pieces of about a token."""
    return re.findall(r" ?[A-Za-z]+| ?\d{1,3}|\s*\W{1,3}|.", text, re.DOTALL)


def _sse(events, named=True):
    return Pieces(
        (f"event: {event['type']}\n" if named else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )


def _read_chat(body, _path):
    functions = [tool["function"] for tool in body.get("tools") or ()]
    messages = body["messages"]
    return Asked(
        body["model"],
        next(_text(each["content"]) for each in messages if each["role"] == "user"),
        {each["name"]: each.get("parameters", {}).get("properties", {}) for each in functions},
        [_text(each["content"]) for each in messages if each["role"] == "tool"],
        body,
    )


def _write_chat(said, model, streams, asked):
    calls = [
        {
            "id": _id("call_"),
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given)},
        }
        for name, given in said.calls
    ]
    head = {"id": _id("chatcmpl-"), "created": 1767225600, "model": model}
    finish = "tool_calls" if calls else "stop"
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    if not streams:
        message = {"role": "assistant", "content": said.text or None}
        message |= {"tool_calls": calls} if calls else {}
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return head | {"object": "chat.completion", "choices": choices, "usage": usage}
    deltas = [{"role": "assistant"}, *({"content": word} for word in _words(said.text))]
    for index, call in enumerate(calls):
        function = call["function"]
        deltas.append(
            {"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]}
        )
        for word in _words(function["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": word}}]})
    chunks = [{"choices": [{"index": 0, "delta": each, "finish_reason": None}]} for each in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (asked.body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    head["object"] = "chat.completion.chunk"
    return Pieces([*_sse((head | chunk for chunk in chunks), named=False), "data: [DONE]\n\n"])


def _read_responses(body, _path):
    items = body["input"]
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    return Asked(
        body["model"],
        next((_text(each["content"]) for each in items if each.get("role") == "user"), ""),
        {
            each["name"]: each["parameters"].get("properties", {})
            for each in body.get("tools") or ()
        },
        [_text(each["output"]) for each in items if each.get("type") == "function_call_output"],
        body,
    )


def _write_responses(said, model, streams, _asked):
    done = {"status": "completed"}
    output = [
        done
        | {
            "type": "function_call",
            "id": _id("fc_"),
            "call_id": _id("call_"),
            "name": name,
            "arguments": json.dumps(given),
        }
        for name, given in said.calls
    ]
    part = {"type": "output_text", "text": said.text, "annotations": []}
    if said.text:
        output.append(
            done | {"type": "message", "id": _id("msg_"), "role": "assistant", "content": [part]}
        )
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    head = {"id": _id("resp_"), "object": "response", "created_at": 1767225600, "model": model}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = head | done | {"output": output, "usage": usage}
    if not streams:
        return whole
    events = [("created", {"response": head | {"status": "in_progress", "output": []}})]
    for index, item in enumerate(output):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"content": []} if item["type"] == "message" else {"arguments": ""}
        events.append(
            ("output_item.added", at | {"item": item | empty | {"status": "in_progress"}})
        )
        if item["type"] == "message":
            at |= {"content_index": 0, "logprobs": []}
            events.append(("content_part.added", at | {"part": part | {"text": ""}}))
            events += [("output_text.delta", at | {"delta": word}) for word in _words(said.text)]
            events.append(("output_text.done", at | {"text": said.text}))
            events.append(("content_part.done", at | {"part": part}))
        else:
            events += [
                ("function_call_arguments.delta", at | {"delta": word})
                for word in _words(item["arguments"])
            ]
            events.append(
                (
                    "function_call_arguments.done",
                    at | {"arguments": item["arguments"], "name": item["name"]},
                )
            )
        events.append(("output_item.done", at | {"item": item}))
    events.append(("completed", {"response": whole}))
    return _sse(
        {"type": f"response.{kind}", "sequence_number": number, **fields}
        for number, (kind, fields) in enumerate(events)
    )


def _read_anthropic(body, _path):
    messages = body["messages"]
    blocks = [
        block for each in messages if isinstance(each["content"], list) for block in each["content"]
    ]
    return Asked(
        body["model"],
        _text(messages[0]["content"]),
        {
            each["name"]: each["input_schema"].get("properties", {})
            for each in body.get("tools") or ()
        },
        [_text(block["content"]) for block in blocks if block["type"] == "tool_result"],
        body,
    )


def _write_anthropic(said, model, streams, _asked):
    blocks = [{"type": "text", "text": said.text}] if said.text else []
    blocks += [
        {"type": "tool_use", "id": _id("toolu_"), "name": name, "input": given}
        for name, given in said.calls
    ]
    head = {"id": _id("msg_"), "type": "message", "role": "assistant", "model": model}
    stop = {"stop_reason": "tool_use" if said.calls else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    if not streams:
        return head | stop | {"content": blocks, "usage": usage}
    begun = head | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": begun}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, deltas = (
                {"text": ""},
                [{"type": "text_delta", "text": word} for word in _words(said.text)],
            )
        else:
            words = _words(json.dumps(block["input"]))
            empty, deltas = (
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": word} for word in words],
            )
        events.append(
            {"type": "content_block_start", "index": index, "content_block": block | empty}
        )
        events += [
            {"type": "content_block_delta", "index": index, "delta": each} for each in deltas
        ]
        events.append({"type": "content_block_stop", "index": index})
    events.append(
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}}
    )
    return _sse([*events, {"type": "message_stop"}])


def _read_gemini(body, path):
    def parameters(function):
        schemas = [value for name, value in function.items() if name.startswith("parameters")]
        return schemas[0].get("properties", {}) if schemas else {}

    parts = [part for each in body["contents"] for part in each["parts"]]
    functions = [
        each for tool in body.get("tools") or () for listed in tool.values() for each in listed
    ]
    results = [
        value["response"]
        for part in parts
        for name, value in part.items()
        if name.lower().replace("_", "") == "functionresponse"
    ]
    return Asked(
        re.search(r"models/([^:]+)", path)[1],
        parts[0]["text"],
        {each["name"]: parameters(each) for each in functions},
        [str(next(iter(result.values()))) for result in results],
        body,
    )


def _write_gemini(said, model, streams, _asked):
    def chunk(parts, **ending):
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, **ending}],
            "modelVersion": model,
        }

    calls = [{"functionCall": {"name": name, "args": given}} for name, given in said.calls]
    texts = [{"text": text} for text in (_words(said.text) if streams else [said.text]) if text]
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    last = chunk(texts[-1:] + calls, finishReason="STOP") | {"usageMetadata": usage}
    return _sse([*(chunk([text]) for text in texts[:-1]), last], named=False) if streams else last


_APIS = {
    r"/chat/completions$": (_read_chat, _write_chat),
    r"/responses$": (_read_responses, _write_responses),
    r"/v1/messages$": (_read_anthropic, _write_anthropic),
    r"/v1\w*/models/.*[gG]enerateContent$": (_read_gemini, _write_gemini),
}
