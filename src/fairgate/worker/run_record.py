"""The parts of a run record that the frameworks' adapters share."""

from __future__ import annotations

import json
from typing import Any

from .exceptions import describe

Message = dict[str, Any]
Record = dict[str, Any]
Turn = tuple[Record, Any]
"""A turn's run record, and what the session's next turn starts from."""

AWAITING = {
    "status": "stopped",
    "error": "the agent is waiting for approval or for input",
    "trace_complete": True,
}


def as_messages(input: Any) -> list[Message]:
    """A case's input may be chat messages, the parts of one message, or anything else."""
    if isinstance(input, list) and input and all(isinstance(item, dict) for item in input):
        if all("role" in item for item in input):
            return [dict(item) for item in input]
        if all("type" in item for item in input):
            return [{"role": "user", "content": input}]
    text = input if isinstance(input, str) else json.dumps(input, ensure_ascii=False)
    return [{"role": "user", "content": text}]


def call(id: Any, name: Any, arguments: Any) -> Message:
    function = {"name": name, "arguments": arguments}
    tool_call = {"id": id, "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [tool_call]}


def result(id: Any, name: Any, content: Any, status: str) -> Message:
    """`status` is `success`, `error` or `denied`."""
    return {"role": "tool", "tool_call_id": id, "name": name, "content": content, "status": status}


def usage(input_tokens: int, output_tokens: int) -> dict[str, Any]:
    """Frameworks count zero where the provider reported nothing."""
    if not input_tokens and not output_tokens:
        return {}
    return {"input_tokens": input_tokens, "output_tokens": output_tokens}


def failed(error: Exception, messages: list[Message]) -> Turn:
    """A run that raised, with the calls made until then."""
    return {"status": "error", "raised": describe(error), "messages": messages}, None
