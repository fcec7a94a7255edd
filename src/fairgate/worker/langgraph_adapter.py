"""LangGraph, and LangChain's agents, which are its graphs."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from . import run_record
from .run_record import Message, Record, Turn


async def take_turn(graph: Any, input: Any, replayed: list[Message], kept: Any) -> Turn:
    graph, earlier = kept or (_with_own_memory(graph), [])
    given = dict(input) if isinstance(input, dict) else {"messages": input}
    asked: list[Message] = []
    if "messages" in given:
        said = [*replayed, *run_record.as_messages(given["messages"])]
        asked = [{"id": os.urandom(8).hex(), **each} for each in said]
        # A graph that keeps its own state would get the earlier messages twice.
        given["messages"] = asked if graph.checkpointer else [*earlier, *asked]
    callbacks = _Callbacks()
    thread = {"configurable": {"thread_id": "fairgate"}}
    try:
        state = await graph.ainvoke(given, {**thread, "callbacks": [callbacks.handler]})
    except Exception as error:
        return run_record.failed(error, callbacks.completed([]))
    fields = state if isinstance(state, dict) else getattr(state, "__dict__", {})
    messages = _as_objects(fields.get("messages", []))
    if all(message.id for message in messages[: len(earlier)]):
        old = {message.id for message in earlier} | {message["id"] for message in asked[:-1]}
        latest = [message for message in messages if message.id not in old]
    else:
        latest = messages[len(earlier) :]
    record = _record(fields, latest)
    record["messages"] = callbacks.completed(record["messages"])
    if "messages" not in fields:
        record["output"] = fields.get("output", state)
        # Before Python 3.11, callbacks reach only the nodes that pass their `config` on.
        record["trace_complete"] = sys.version_info >= (3, 11)
    if callbacks.counts:
        record["usage"] = _usage(callbacks.counts)
    # A graph that was compiled to pause before a node leaves no mark of that in its state.
    if graph.checkpointer and (await graph.aget_state(thread)).next:
        record.update(run_record.AWAITING)
    return record, (graph, messages)


def to_record(state: dict[str, Any]) -> Record:
    """The latest turn of a graph's final state: all from the user's last message on."""
    messages = _as_objects(state.get("messages", []))
    asked = [at for at, message in enumerate(messages) if message.type == "human"]
    return _record(state, messages[asked[-1] if asked else 0 :])


def _with_own_memory(graph: Any) -> Any:
    """Evals neither read nor write the threads in the application's checkpointer."""
    if not graph.checkpointer:
        return graph
    memory = import_module("langgraph.checkpoint.memory").InMemorySaver()
    return graph.copy({"checkpointer": memory})


def _as_objects(messages: Sequence[Any]) -> list[Any]:
    return list(import_module("langchain_core.messages").convert_to_messages(messages))


def _record(state: dict[str, Any], messages: Sequence[Any]) -> Record:
    # A structured answer may travel as a call of a tool that is named after its class.
    answer = type(state["structured_response"]).__name__ if "structured_response" in state else None
    record = {
        "output": state.get("structured_response", state.get("output")),
        "messages": [each for message in messages for each in _read(message, answer)],
        "usage": _usage([message.usage_metadata for message in messages if message.type == "ai"]),
    }
    if state.get("__interrupt__"):
        record.update(run_record.AWAITING)
    return record


def _usage(counts: Sequence[Any]) -> dict[str, Any]:
    """A sum that misses a request would slip under a limit, so it is left unreported."""
    if not all(counts):
        return {}
    names = ("input_tokens", "output_tokens")
    return run_record.usage(*(sum(count[name] for count in counts) for name in names))


def _read(message: Any, answer: str | None) -> Iterator[Message]:
    if message.type == "tool":
        if answer is None or message.name != answer:
            yield run_record.result(
                message.tool_call_id, message.name, message.content, message.status
            )
    elif message.type == "human":
        yield {"role": "user", "content": _text(message.content)}
    elif message.type == "ai":
        if text := _text(message.content):
            yield {"role": "assistant", "content": text}
        for call in (*message.tool_calls, *message.invalid_tool_calls):
            if call["name"] not in (answer, None):
                yield run_record.call(call["id"], call["name"], call["args"])


def _text(content: Any) -> str:
    blocks = [content] if isinstance(content, str) else content
    return "".join(
        block if isinstance(block, str) else block["text"]
        for block in blocks
        if isinstance(block, str) or block.get("type") == "text"
    )


@dataclass
class _ToolRun:
    id: str | None
    name: str
    arguments: Any
    result: Any = None
    status: str | None = None


class _Callbacks:
    """The final state lacks what subgraphs and plain nodes did, and whatever was trimmed."""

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

    def completed(self, messages: list[Message]) -> list[Message]:
        """The messages, with each tool run that they lack put after the one that began before."""
        unclaimed: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for at, message in enumerate(messages):
            for call in message.get("tool_calls", ()):
                unclaimed[call["function"]["name"]].append((at, call["id"]))
        results = {each["tool_call_id"]: each for each in messages if each["role"] == "tool"}
        added: dict[int, list[Message]] = defaultdict(list)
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
            added[after].append(run_record.call(id, run.name, run.arguments))
            if run.status:
                added[after].append(run_record.result(id, run.name, run.result, run.status))
        return added[-1] + [each for at, one in enumerate(messages) for each in (one, *added[at])]
