"""Agents and results of Pydantic AI, the OpenAI Agents SDK and LangGraph, as functions and records.

They are recognised by their classes, so no framework is loaded that the agent has not loaded.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from .adapters import langgraph, openai_agents, pydantic_ai

Turn = Callable[[Any, Any, Any], Awaitable[tuple[dict[str, Any], Any]]]
"""From an agent, an input and what its last turn left, to a run record and what this one leaves."""


def adapt(target: Any) -> Callable[[Any, Any], Awaitable[Any]] | None:
    """A `function(input, context)` for a framework's agent, else None."""
    classes = _classes(type(target))
    if ("pydantic_ai", "AbstractAgent") in classes:
        return _with_sessions(target, pydantic_ai.take_turn)
    # A project may well have an `agents.Agent` of its own.
    if ("agents", "Agent") in classes and hasattr(target, "tool_use_behavior"):
        return _with_sessions(target, openai_agents.take_turn)
    if ("langgraph", "Pregel") in classes:
        return _with_sessions(target, langgraph.take_turn)
    return None


def to_record(result: Any) -> Any:
    """A run record for a framework's result. Anything else is returned as it is."""
    classes = _classes(type(result))
    if ("pydantic_ai", "AgentRunResult") in classes:
        return pydantic_ai.to_record(result)
    if ("agents", "RunResultBase") in classes:
        return openai_agents.to_record(result)
    if ("langgraph", "GraphOutput") in classes:
        return langgraph.to_record({**dict(result.value), "__interrupt__": result.interrupts})
    messages = result.get("messages") if isinstance(result, dict) else None
    if messages and isinstance(messages, list):
        is_state = ("langchain_core", "BaseMessage") in _classes(type(messages[-1]))
        return langgraph.to_record(result) if is_state else result
    return result


def _with_sessions(agent: Any, take_turn: Turn) -> Callable[[Any, Any], Awaitable[Any]]:
    # The framework's own history has the tool results that `context.history` lacks. One session
    # is enough to keep, since a session's turns come one after another to the same function.
    kept: dict[str, Any] = {}

    async def run(input: Any, context: Any) -> Any:
        if not context.history:
            kept.clear()
        record, kept[context.session] = await take_turn(agent, input, kept.get(context.session))
        return record

    return run


@cache
def _classes(kind: type) -> frozenset[tuple[str, str]]:
    return frozenset((base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__)
