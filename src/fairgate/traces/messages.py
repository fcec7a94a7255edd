"""A case's input, which is any JSON value, as chat messages."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairgate.model.values import as_text

ROLES = ("system", "developer", "user", "assistant", "tool")
_MEDIA = (
    "image",
    "image_url",
    "input_audio",
    "audio",
    "audio_url",
    "video_url",
    "file",
    "document",
)
_PARTS = ("text", "tool_result", "search_result", *_MEDIA)


def to_messages(input: Any, history: Sequence[Mapping[str, Any]] = ()) -> list[Mapping[str, Any]]:
    """Text and parts are one user message, messages stay as they are, and data becomes JSON."""
    messages: list[Mapping[str, Any]] = []
    for turn in history:
        if turn["role"] == "user":
            messages += to_messages(turn["content"])
        elif turn["role"] == "tool" or turn.get("tool_calls"):
            messages.append(turn)
        elif turn["content"]:  # Providers refuse the empty turn that a bare tool call leaves.
            messages.append({"role": turn["role"], "content": as_text(turn["content"])})
    if isinstance(input, dict) and input.keys() == {"messages"}:
        listed = input["messages"]
    else:
        listed = [input] if isinstance(input, dict) and "content" in input else input
    if _all_have("role", ROLES, listed):
        return [*messages, *listed]
    content = input if _all_have("type", _PARTS, input) else as_text(input)
    return [*messages, {"role": "user", "content": content}]


def without_media(value: Any) -> Any:
    """Images, sound and files as just their type, since base64 text tells a judge nothing."""
    if _all_have("type", _PARTS, value):
        return [{"type": part["type"]} if part["type"] in _MEDIA else part for part in value]
    if isinstance(value, list):
        return [without_media(item) for item in value]
    if isinstance(value, dict):
        return {name: without_media(item) for name, item in value.items()}
    return value


def _all_have(key: str, values: tuple[str, ...], items: Any) -> bool:
    return (
        isinstance(items, list)
        and bool(items)
        and all(isinstance(item, dict) and item.get(key) in values for item in items)
    )
