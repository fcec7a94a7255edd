"""Agents and results of Pydantic AI, the OpenAI Agents SDK and LangGraph, as functions and records.

They are recognised by their classes, so no framework is loaded that the agent has not loaded.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from .run_record import Message, Turn, as_messages

TakeTurn = Callable[[Any, Any, list[Message], Any], Awaitable[Turn]]
"""Takes an agent, an input, earlier turns to replay, and what its own last turn kept."""


class Ungraded(Exception):
    """The table of faults knows it by this name."""

    cause = "build"


def adapt(target: Any) -> Callable[[Any, Any], Awaitable[Any]] | None:
    """A `function(input, context)` for a framework's agent, else None."""
    classes = _classes(target)
    if ("pydantic_ai", "AbstractAgent") in classes:
        return _with_sessions(target, _adapter("pydantic_ai").take_turn)
    # A project may well have an `agents.Agent` of its own.
    if ("agents", "Agent") in classes and hasattr(target, "tool_use_behavior"):
        return _with_sessions(target, _adapter("openai_agents").take_turn)
    if ("langgraph", "Pregel") in classes:
        return _with_sessions(target, _adapter("langgraph").take_turn)
    return None


def to_record(result: Any) -> Any:
    """A run record for a framework's result. Anything else is returned as it is."""
    classes = _classes(result)
    if ("pydantic_ai", "AgentRunResult") in classes:
        return _read("pydantic_ai", result)
    if ("agents", "RunResultBase") in classes:
        return _read("openai_agents", result)
    if ("langgraph", "GraphOutput") in classes:
        return _read("langgraph", {**dict(result.value), "__interrupt__": result.interrupts})
    messages = result.get("messages") if isinstance(result, dict) else None
    if messages and isinstance(messages, list):
        is_state = ("langchain_core", "BaseMessage") in _classes(messages[-1])
        return _read("langgraph", result) if is_state else result
    return result


def _with_sessions(agent: Any, take_turn: TakeTurn) -> Callable[[Any, Any], Awaitable[Any]]:
    # The framework's own history has the tool results that `context.history` lacks. One session
    # is enough to keep, since a session's turns come one after another to the same function.
    kept_for: tuple[str, int] | None = None
    kept = None

    async def run(input: Any, context: Any) -> Any:
        nonlocal kept_for, kept
        history = context.history
        with _blaming_the_adapter():
            if kept_for == (context.session, len(history)):
                record, left = await take_turn(agent, input, [], kept)
            else:
                # A new session, or one whose earlier turns went to a worker that has since ended.
                record, left = await take_turn(agent, input, _replayed(history), None)
        if "status" not in record:
            kept_for, kept = (context.session, len(history) + 2), left
        return record

    return run


def _replayed(history: list[Message]) -> list[Message]:
    return [
        message
        for turn in history
        for message in (as_messages(turn["content"]) if turn["role"] == "user" else [turn])
    ]


def _read(framework: str, result: Any) -> Any:
    with _blaming_the_adapter():
        return _adapter(framework).to_record(result)


@contextmanager
def _blaming_the_adapter() -> Iterator[None]:
    """An adapter returns the agent's own errors, so what it raises is an outage or its own."""
    try:
        yield
    except Exception as error:
        problem = "this input, or this version of the framework, does not suit fairgate's adapter"
        raise Ungraded(f"{problem}: {type(error).__name__}: {error}") from error


def _adapter(name: str) -> Any:
    """Loaded on demand, since every worker would otherwise pay for all three at its start."""
    return import_module(f".{name}_adapter", __package__)


def _classes(value: object) -> set[tuple[str, str]]:
    return {(base.__module__.partition(".")[0], base.__name__) for base in type(value).__mro__}
