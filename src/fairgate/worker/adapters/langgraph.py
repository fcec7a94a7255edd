"""LangGraph, and LangChain's agents, which are its graphs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from . import chat


async def take_turn(graph: Any, input: Any, history: Any) -> tuple[dict[str, Any], Any]:
    graph, earlier = history or (_with_own_memory(graph), [])
    # A graph that keeps its own state would get the earlier messages twice.
    replayed = [] if graph.checkpointer else earlier
    given = dict(input) if isinstance(input, dict) else {"messages": input}
    asked = []
    if "messages" in given:
        asked = [
            {"id": os.urandom(8).hex(), **each} for each in chat.as_messages(given["messages"])
        ]
        given["messages"] = [*replayed, *asked]
    state = await graph.ainvoke(given, {"configurable": {"thread_id": "fairgate"}})
    if not isinstance(state, dict) or "messages" not in state:
        # Whatever tools its nodes call, they leave no trace here.
        waiting = isinstance(state, dict) and state.get("__interrupt__")
        stop = chat.AWAITING if waiting else {}
        return {"output": state, "trace_complete": False, **stop}, (graph, [])
    messages = _as_objects(state["messages"])
    old = {message.id for message in earlier} | {message["id"] for message in asked[:-1]}
    if all(message.id for message in messages[: len(earlier)]):
        latest = [message for message in messages if message.id not in old]
    else:
        latest = messages[len(earlier) :]
    record = _record(state, latest)
    if asked and all(message.id != asked[-1]["id"] for message in messages):
        # The graph trimmed or summarised this very turn, and calls may have gone with it.
        record.update(trace_complete=False, usage=None)
    return record, (graph, messages)


def to_record(state: dict[str, Any]) -> dict[str, Any]:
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


def _record(state: dict[str, Any], messages: Sequence[Any]) -> dict[str, Any]:
    output = state.get("structured_response", state.get("output"))
    # A structured answer may travel as a call of a tool that is named after its class.
    answer = type(state["structured_response"]).__name__ if "structured_response" in state else None
    record: dict[str, Any] = {
        "output": output,
        "messages": [each for message in messages for each in _messages(message, answer)],
    }
    counts = [message.usage_metadata for message in messages if message.type == "ai"]
    if all(counts):
        record["usage"] = chat.usage(
            *(sum(count[name] for count in counts) for name in ("input_tokens", "output_tokens"))
        )
    if state.get("__interrupt__"):
        record.update(chat.AWAITING)
    return record


def _messages(message: Any, answer: str | None) -> Iterator[dict[str, Any]]:
    if message.type == "tool":
        if answer is None or message.name != answer:
            yield chat.result(message.tool_call_id, message.name, message.content, message.status)
    elif message.type == "human":
        yield {"role": "user", "content": _text(message.content)}
    elif message.type == "ai":
        calls = [
            chat.call(call["id"], call["name"], call["args"])
            for call in (*message.tool_calls, *message.invalid_tool_calls)
            if call["name"] not in (answer, None)
        ]
        yield {"role": "assistant", "content": _text(message.content), "tool_calls": calls}


def _text(content: Any) -> str:
    blocks = [content] if isinstance(content, str) else content
    return "".join(
        block if isinstance(block, str) else block["text"]
        for block in blocks
        if isinstance(block, str) or block.get("type") == "text"
    )
