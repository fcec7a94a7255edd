"""LangGraph, and LangChain's agents, which are its graphs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from . import chat
from .langchain_watch import Watch


async def take_turn(graph: Any, input: Any, replayed: list[chat.Message], kept: Any) -> chat.Turn:
    graph, earlier = kept or (_with_own_memory(graph), [])
    given = dict(input) if isinstance(input, dict) else {"messages": input}
    asked: list[chat.Message] = []
    if "messages" in given:
        said = [*replayed, *chat.as_messages(given["messages"])]
        asked = [{"id": os.urandom(8).hex(), **each} for each in said]
        # A graph that keeps its own state would get the earlier messages twice.
        given["messages"] = asked if graph.checkpointer else [*earlier, *asked]
    watch = Watch()
    thread = {"configurable": {"thread_id": "fairgate"}}
    try:
        state = await graph.ainvoke(given, {**thread, "callbacks": [watch.handler]})
    except Exception as error:
        return chat.failed(error, watch.completed([]))
    fields = state if isinstance(state, dict) else getattr(state, "__dict__", {})
    messages = _as_objects(fields.get("messages", []))
    if all(message.id for message in messages[: len(earlier)]):
        old = {message.id for message in earlier} | {message["id"] for message in asked[:-1]}
        latest = [message for message in messages if message.id not in old]
    else:
        latest = messages[len(earlier) :]
    record = _record(fields, latest)
    record["messages"] = watch.completed(record["messages"])
    if "messages" not in fields:
        record["output"] = fields.get("output", state)
        # Before Python 3.11, callbacks reach only the nodes that pass their `config` on.
        record["trace_complete"] = sys.version_info >= (3, 11)
    if watch.counts:
        record["usage"] = _usage(watch.counts)
    # A graph that was compiled to pause before a node leaves no mark of that in its state.
    if graph.checkpointer and (await graph.aget_state(thread)).next:
        record.update(chat.AWAITING)
    return record, (graph, messages)


def to_record(state: dict[str, Any]) -> chat.Record:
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


def _record(state: dict[str, Any], messages: Sequence[Any]) -> chat.Record:
    # A structured answer may travel as a call of a tool that is named after its class.
    answer = type(state["structured_response"]).__name__ if "structured_response" in state else None
    record = {
        "output": state.get("structured_response", state.get("output")),
        "messages": [each for message in messages for each in _read(message, answer)],
        "usage": _usage([message.usage_metadata for message in messages if message.type == "ai"]),
    }
    if state.get("__interrupt__"):
        record.update(chat.AWAITING)
    return record


def _usage(counts: Sequence[Any]) -> dict[str, Any]:
    """A sum that misses a request would slip under a limit, so it is left unreported."""
    if not all(counts):
        return {}
    names = ("input_tokens", "output_tokens")
    return chat.usage(*(sum(count[name] for count in counts) for name in names))


def _read(message: Any, answer: str | None) -> Iterator[chat.Message]:
    if message.type == "tool":
        if answer is None or message.name != answer:
            yield chat.result(message.tool_call_id, message.name, message.content, message.status)
    elif message.type == "human":
        yield {"role": "user", "content": _text(message.content)}
    elif message.type == "ai":
        if text := _text(message.content):
            yield {"role": "assistant", "content": text}
        for call in (*message.tool_calls, *message.invalid_tool_calls):
            if call["name"] not in (answer, None):
                yield chat.call(call["id"], call["name"], call["args"])


def _text(content: Any) -> str:
    blocks = [content] if isinstance(content, str) else content
    return "".join(
        block if isinstance(block, str) else block["text"]
        for block in blocks
        if isinstance(block, str) or block.get("type") == "text"
    )
