"""The parts of a run record that the frameworks' adapters share."""

from __future__ import annotations

import json
from typing import Any

AWAITING = {"status": "stopped", "error": "the agent is waiting for approval or for input"}


def as_prompt(input: Any) -> str:
    return input if isinstance(input, str) else json.dumps(input, ensure_ascii=False)


def as_messages(input: Any) -> list[dict[str, Any]]:
    """A case's input may be chat messages, the parts of one message, or anything else."""
    if isinstance(input, list) and input and all(isinstance(item, dict) for item in input):
        if all("role" in item for item in input):
            return [dict(item) for item in input]
        if all("type" in item for item in input):
            return [{"role": "user", "content": input}]
    return [{"role": "user", "content": as_prompt(input)}]


def call(id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def result(id: Any, name: Any, content: Any, status: str) -> dict[str, Any]:
    """`status` is `success`, `error` or `denied`."""
    return {"role": "tool", "tool_call_id": id, "name": name, "content": content, "status": status}


def usage(input_tokens: int, output_tokens: int) -> dict[str, Any]:
    """Frameworks count zero where the provider reported nothing."""
    if not input_tokens and not output_tokens:
        return {}
    return {"input_tokens": input_tokens, "output_tokens": output_tokens}
