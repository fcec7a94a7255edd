"""Watch a graph's tools and models through LangChain's callbacks.

The graph's final state is not enough: it lacks what subgraphs and plain nodes did, and whatever
was trimmed or summarised on the way.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from . import chat


@dataclass
class _ToolRun:
    id: str | None
    name: str
    arguments: Any
    result: Any = None
    status: str | None = None


class Watch:
    def __init__(self) -> None:
        self.counts: list[Any] = []
        """Each model call's `usage_metadata`."""
        self._runs: dict[Any, _ToolRun] = {}
        self.handler = import_module("langchain_core.callbacks").BaseCallbackHandler()
        self.handler.run_inline = True
        for name in ("on_tool_start", "on_tool_end", "on_tool_error", "on_llm_end"):
            setattr(self.handler, name, getattr(self, name))

    def on_tool_start(self, tool: Any, text: str, *, run_id: Any, **more: Any) -> None:
        arguments = text if more.get("inputs") is None else more["inputs"]
        self._runs[run_id] = _ToolRun(more.get("tool_call_id"), tool["name"], arguments)

    def on_tool_end(self, output: Any, *, run_id: Any, **more: Any) -> None:
        run = self._runs[run_id]
        is_message = getattr(output, "type", None) == "tool"
        run.result, run.status = (
            (output.content, output.status) if is_message else (output, "success")
        )

    def on_tool_error(self, error: BaseException, *, run_id: Any, **more: Any) -> None:
        # An interrupt, or a command to the parent graph, also travels as an exception.
        if not isinstance(error, import_module("langgraph.errors").GraphBubbleUp):
            self._runs[run_id].result, self._runs[run_id].status = repr(error), "error"

    def on_llm_end(self, response: Any, **more: Any) -> None:
        for first, *_ in filter(None, response.generations):
            self.counts.append(getattr(getattr(first, "message", None), "usage_metadata", None))

    def completed(self, messages: list[chat.Message]) -> list[chat.Message]:
        """The messages, with each tool run that they lack put after the one that began before."""
        unclaimed: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for at, message in enumerate(messages):
            for call in message.get("tool_calls", ()):
                unclaimed[call["function"]["name"]].append((at, call["id"]))
        results = {each["tool_call_id"]: each for each in messages if each["role"] == "tool"}
        added: dict[int, list[chat.Message]] = defaultdict(list)
        after = 0 if messages and messages[0]["role"] == "user" else -1
        for number, run in enumerate(self._runs.values()):
            # A hand-written tool node often calls the tool without the call's id.
            listed = next((each for each in unclaimed[run.name] if run.id in (None, each[1])), None)
            if listed:
                unclaimed[run.name].remove(listed)
                after, id = listed
                if run.status == "error" and id in results:
                    results[id]["status"] = "error"
                continue
            id = f"{run.id or run.name}-{number}"
            added[after].append(chat.call(id, run.name, run.arguments))
            if run.status:
                added[after].append(chat.result(id, run.name, run.result, run.status))
        return added[-1] + [each for at, one in enumerate(messages) for each in (one, *added[at])]
