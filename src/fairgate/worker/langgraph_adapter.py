"""LangGraph, and LangChain's agents, which are its graphs."""

from __future__ import annotations

import asyncio
import gc
import inspect
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from types import CellType, FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

from .frameworks import AdapterErrors
from .observer import AWAITING, Observer, call, notify, result, usage

Message = dict[str, Any]

# What an `@entrypoint` takes, by its parameter's annotation or else its name.
_TAKES_STATE = r"(?i)^(<class '|typing\.)?dict|state\b|^inputs$"
_TAKES_MESSAGES = r"(?i)^messages$|(list|sequence)\[.*message"
_HOLDERS = (dict, list, tuple, CellType, MethodType)

_sync_only: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()
_running: WeakKeyDictionary[Observer, dict[Any, Any]] = WeakKeyDictionary()
"""By LangChain's run id: a tool's call, or whether a model was asked to answer through a tool."""


async def take_turn(agent: Any, turn: Any, kept: Any, deps: Any, observer: Observer) -> Any:
    with AdapterErrors():
        graph, earlier = kept or (_with_own_memory(agent), [])
        said = turn["messages"] if turn["state"] is None else turn["state"].get("messages", [])
        asked = [{"id": os.urandom(8).hex(), **each} for each in (*turn["history"], *said)]
        # A graph that keeps its own state would get the earlier messages twice.
        given = _input_of(graph, turn, asked if graph.checkpointer else [*earlier, *asked])
        config = {"configurable": {"thread_id": "fairgate", "history": turn["history"]}}
        context = _default_context(graph) if deps is None else deps
        options = {} if context is None else {"context": context}
        if agent not in _sync_only:
            _sync_only[agent] = _has_sync_middleware(agent)
    invoke: Any = partial(asyncio.to_thread, graph.invoke) if _sync_only[agent] else graph.ainvoke
    state = await invoke(given, config, **options)
    with AdapterErrors():
        fields = _fields(state)
        messages = _as_objects(fields.get("messages", []))
        if all(message.id for message in messages[: len(earlier)]):
            old = {message.id for message in earlier} | {message["id"] for message in asked}
            old -= {message["id"] for message in asked[-1:] if message["role"] == "user"}
            latest = [message for message in messages if message.id not in old]
        else:
            latest = messages[len(earlier) :]
        record = _record(fields, latest, observer)
        if not messages and record["output"] is None:
            record["output"] = state
        # A graph that was compiled to pause before a node leaves no mark of that in its state.
        if graph.checkpointer and (await graph.aget_state(config)).next:
            record.update(AWAITING)
    return record, (graph, messages)


def to_record(state: Any, observer: Observer) -> dict[str, Any]:
    """The latest turn of a graph's final state: all from the user's last message on."""
    if not isinstance(state, dict):
        state = {**_fields(state.value), "__interrupt__": state.interrupts}
    messages = _as_objects(state.get("messages", []))
    asked = [at for at, message in enumerate(messages) if message.type == "human"]
    return _record(state, messages[asked[-1] if asked else 0 :], observer)


def watch() -> None:
    """LangChain adds the handler in a registered variable to every run, wherever it starts."""
    handler = import_module("langchain_core.callbacks").BaseCallbackHandler()
    handler.run_inline = True
    notes = (_chain_start, _chain_end, _tool_start, _tool_end, _tool_error)
    for note in (*notes, _chat_model_start, _llm_end):
        setattr(handler, f"on{note.__name__}", partial(_callback, note))
    register = import_module("langchain_core.tracers.context").register_configure_hook
    register(ContextVar("fairgate_handler", default=handler), inheritable=True)


def _callback(note: Any, *arguments: Any, **details: Any) -> None:
    notify(note, details, *arguments)


def _chain_start(observer: Observer, details: Any, *_: Any) -> None:
    observer.watched = True


def _chain_end(observer: Observer, details: Any, state: Any) -> None:
    if isinstance(state, dict) and state.get("structured_response") is not None:
        observer.output_tools.update(_output_tools(state))


def _tool_start(observer: Observer, details: Any, tool: Any, text: str) -> None:
    arguments = text if details.get("inputs") is None else details["inputs"]
    observed = observer.started(details.get("tool_call_id"), tool["name"], arguments)
    _running.setdefault(observer, {})[details["run_id"]] = observed


def _tool_end(observer: Observer, details: Any, output: Any) -> None:
    observed = _running[observer].pop(details["run_id"])
    if getattr(output, "type", None) == "tool":
        observer.settle(observed, output.content, output.status)
    else:
        observer.settle(observed, output, "success")


def _tool_error(observer: Observer, details: Any, error: BaseException) -> None:
    observed = _running[observer].pop(details["run_id"])
    # An interrupt, or a command to the parent graph, also travels as an exception.
    if not isinstance(error, getattr(sys.modules.get("langgraph.errors"), "GraphBubbleUp", ())):
        observer.settle(observed, repr(error), "error")


def _chat_model_start(observer: Observer, details: Any, model: Any, prompts: Any) -> None:
    observer.watched = True
    asked = (details.get("options") or {}).get("ls_structured_output_format")
    structured = asked and asked["kwargs"].get("method") in (None, "function_calling")
    _running.setdefault(observer, {})[details["run_id"]] = structured
    # Of a plain function that a node called for the model, there is only what the model is told.
    for message in reversed(prompts[0]):
        if message.type != "tool":
            break
        observer.answered(result(message.tool_call_id, None, message.content, message.status))


def _llm_end(observer: Observer, details: Any, response: Any) -> None:
    structured = _running.get(observer, {}).pop(details["run_id"], False)
    for first, *_ in filter(None, response.generations):
        reply = getattr(first, "message", None)
        observer.usage.append(_usage(reply))
        if reply is None:
            continue
        hidden = [each["name"] for each in reply.tool_calls[:1]] if structured else ()
        for message in _read_reply(reply, hidden):
            if message.get("role") == "tool":
                observer.answered(message)
            elif not isinstance(message.get("content"), str):
                observer.requested(message)


def _with_own_memory(graph: Any) -> Any:
    """Evals neither read nor write the threads in the application's checkpointer."""
    if not graph.checkpointer:
        return graph
    memory = import_module("langgraph.checkpoint.memory").InMemorySaver()
    return graph.copy({"checkpointer": memory})


def _input_of(graph: Any, turn: Any, messages: list[Any]) -> Any:
    if (state := turn["state"]) is not None:
        has_place = "messages" in state or (messages and "messages" in graph.channels)
        return {**state, "messages": messages} if has_place else state
    if hasattr(graph, "builder"):
        is_own_state = isinstance(turn["input"], dict) and "messages" not in graph.channels
        return turn["input"] if is_own_state else {"messages": messages}
    (node,) = graph.nodes.values()
    first, *_ = inspect.signature(node.bound.func or node.bound.afunc).parameters.values()
    hint = first.name if first.annotation is first.empty else str(first.annotation)
    if hasattr(first.annotation, "__total__") or re.search(_TAKES_STATE, hint):
        return {"messages": messages}
    return _as_objects(messages) if re.search(_TAKES_MESSAGES, hint) else turn["input"]


def _default_context(graph: Any) -> Any:
    """A context whose fields all have defaults needs no `deps`."""
    with suppress(TypeError, ValueError, AttributeError):
        return graph.context_schema()
    return None


def _has_sync_middleware(graph: Any) -> bool:
    """Middleware with only a sync hook cannot run under `ainvoke`. The graph keeps no list of its
    middleware, so follow the references of LangChain's own objects and closures."""
    base = getattr(sys.modules.get("langchain.agents.middleware.types"), "AgentMiddleware", None)
    waiting, seen = [graph] if base else [], set()
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if base and isinstance(value, base):
            for hook in ("wrap_model_call", "wrap_tool_call"):
                own = [getattr(type(value), n) is not getattr(base, n) for n in (hook, f"a{hook}")]
                if own == [True, False]:
                    return True
        elif isinstance(value, FunctionType):
            if value.__globals__.get("__name__", "").startswith("lang"):
                waiting += value.__closure__ or ()
        elif isinstance(value, _HOLDERS) or type(value).__module__.startswith("langgraph"):
            waiting += gc.get_referents(value)
    return False


def _fields(state: Any) -> dict[str, Any]:
    if isinstance(state, list) and state and hasattr(state[-1], "content"):
        return {"messages": state}
    if getattr(state, "type", None) == "ai":
        return {"messages": [state]}
    return state if isinstance(state, dict) else getattr(state, "__dict__", {})


def _as_objects(messages: Sequence[Any]) -> list[Any]:
    return list(import_module("langchain_core.messages").convert_to_messages(messages))


def _record(state: dict[str, Any], messages: Sequence[Any], observer: Observer) -> dict[str, Any]:
    hidden = _output_tools(state) if state.get("structured_response") is not None else ()
    observer.output_tools.update(hidden)
    output = state.get("structured_response")
    record = {
        "output": state.get("output") if output is None else output,
        "messages": [each for message in messages for each in _read(message, hidden)],
        "events": [_usage(message) for message in messages if message.type == "ai"],
    }
    if state.get("__interrupt__"):
        record.update(AWAITING)
    return record


def _output_tools(state: dict[str, Any]) -> list[str]:
    """A structured answer may travel as a call in the last reply. Its tool is named after its
    class, which a `TypedDict` or a JSON Schema does not leave on the answer."""
    answer = state["structured_response"]
    if not isinstance(answer, dict):
        return [type(answer).__name__]
    replies = [each for each in state.get("messages", ()) if getattr(each, "type", None) == "ai"]
    calls = replies[-1].tool_calls if replies else []
    return [each["name"] for each in calls if answer.keys() <= each["args"].keys()]


def _usage(reply: Any) -> Message:
    used = getattr(reply, "usage_metadata", None) or {}
    about = getattr(reply, "response_metadata", {})
    model = about.get("model_name") or about.get("model")
    read, written = used.get("input_tokens", 0), used.get("output_tokens", 0)
    return usage(model, read, written, input_token_details=used.get("input_token_details"))


def _read(message: Any, hidden_tools: Collection[str]) -> Iterator[Message]:
    if message.type == "tool" and message.name not in hidden_tools:
        yield result(message.tool_call_id, message.name, message.content, message.status)
    elif message.type == "human":
        yield {"role": "user", "content": _text(message.content)}
    elif message.type in ("ai", "AIMessageChunk"):
        yield from _read_reply(message, hidden_tools)


def _read_reply(reply: Any, hidden_tools: Collection[str]) -> Iterator[Message]:
    calls = [each for each in (*reply.tool_calls, *reply.invalid_tool_calls) if each["name"]]
    ids = {each["id"] for each in calls}
    blocks = getattr(reply, "content_blocks", [])
    for block in blocks:
        if block["type"] in ("server_tool_call", "server_tool_call_chunk"):
            # An MCP server's tool has its own name among the extras.
            name = block.get("extras", {}).get("tool_name") or block.get("name")
            yield call(block.get("id"), name, block.get("args"))
        elif block["type"] == "server_tool_result":
            yield result(block["tool_call_id"], None, block.get("output"), block["status"])
        elif block["type"] == "non_standard":
            raw = block["value"]
            kind = str(raw.get("type"))
            if not ids & {raw.get("id"), raw.get("call_id")}:
                if kind.endswith("tool_use"):
                    yield call(raw.get("id"), raw.get("name"), raw.get("input"))
                elif kind.endswith("_call"):
                    yield raw
                elif not kind.endswith("result"):
                    # It is for the gate's readers to say whether this may be a call.
                    yield {"role": "assistant", "content": [raw]}
    if not calls and (legacy := reply.additional_kwargs.get("function_call")):
        yield call(None, legacy.get("name"), legacy.get("arguments"))
    # Gemini's search leaves no block.
    grounding = reply.response_metadata.get("grounding_metadata") or {}
    if queries := grounding.get("web_search_queries"):
        yield call("google_search", "google_search", {"queries": queries})
        yield result("google_search", None, grounding.get("grounding_chunks"), "success")
    thought = "".join(each.get("reasoning", "") for each in blocks if each["type"] == "reasoning")
    if (text := _text(reply.content)) or thought:
        yield {"role": "assistant", "content": text} | ({"reasoning": thought} if thought else {})
    for each in calls:
        if each["name"] not in hidden_tools:
            yield call(each["id"], each["name"], each["args"])


def _text(content: Any) -> str:
    blocks = [content] if isinstance(content, str) else content
    return "".join(
        block if isinstance(block, str) else block["text"]
        for block in blocks
        if isinstance(block, str) or block.get("type") == "text"
    )
