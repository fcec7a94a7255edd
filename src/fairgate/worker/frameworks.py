"""Agents and results of Pydantic AI, the OpenAI Agents SDK and LangGraph, as functions and records.

They are recognised by their classes, so no framework is loaded that the agent has not loaded.
Each has an adapter module, with three functions:

- `watch()` hooks into the framework, and tells the observer of each call;
- `take_turn(agent, turn, kept, deps, observer)` gives a run record, and what to keep for the
  session's next turn;
- `to_record(result, observer)` reads what a wrapper returned.
"""

from __future__ import annotations

import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .observer import Observer

ADAPTERS = {"pydantic_ai": "pydantic_ai", "agents": "openai_agents", "langchain_core": "langgraph"}
"""By the package that each hooks into."""

_unwatched = set(ADAPTERS)


class Ungraded(Exception):
    """The table of faults knows it by this name."""

    def __init__(self, message: str, cause: str = "build") -> None:
        super().__init__(message)
        self.cause = cause


def unwritable(error: Exception) -> Ungraded:
    return Ungraded(f"fairgate could not turn the reply into JSON: {error!r}", "evidence")


class AdapterErrors:
    """Encloses an adapter's own work, whose errors are not the agent's."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if isinstance(error, Exception):
            problem = "fairgate's adapter does not suit this input or this version of the framework"
            raise Ungraded(f"{problem}: {type(error).__name__}: {error}") from None


class FrameworkAgent:
    """Runs a framework's agent, and keeps one session: its turns come one after another."""

    def __init__(self, agent: Any, adapter: str) -> None:
        self._agent = agent
        self._adapter = _adapter(adapter)
        self._session: str | None = None
        self._next_turn = 0
        """How long the history is when the session goes on where it was left."""
        self._kept: Any = None
        self._deps: Any = None

    async def run(
        self, turn: Any, context: Any, observer: Observer, make_deps: Callable[[], Any] | None
    ) -> Any:
        """`turn` has the case's `input`, and its `messages`, `history` and graph `state`."""
        watch_loaded()
        said = len(context.history)
        if context.session != self._session or said < self._next_turn:
            self._session = self._kept = None
            deps: Any = make_deps() if make_deps else None
            self._deps = await deps if hasattr(type(deps), "__await__") else deps
            self._session, self._next_turn = context.session, said
        # The framework's own history has the tool results that a session's `history` lacks.
        kept = self._kept if said == self._next_turn else None
        turn = {**turn, "history": []} if kept else turn
        record, left = await self._adapter.take_turn(self._agent, turn, kept, self._deps, observer)
        if "status" not in record:
            self._kept, self._next_turn = left, said + 2
        return observer.complete(record)


def adapt(target: Any) -> FrameworkAgent | None:
    classes = _classes(target)
    if ("pydantic_ai", "AbstractAgent") in classes:
        return FrameworkAgent(target, "pydantic_ai")
    # A project may well have an `agents.Agent` of its own.
    if ("agents", "Agent") in classes and hasattr(target, "tool_use_behavior"):
        return FrameworkAgent(target, "openai_agents")
    return FrameworkAgent(target, "langgraph") if ("langgraph", "Pregel") in classes else None


def to_record(result: Any, observer: Observer) -> Any:
    """A run record for a framework's result. Anything else is returned as it is."""
    if type(result) is dict:
        messages = result.get("messages")
        if not (messages and isinstance(messages, list)) or type(messages[-1]) is dict:
            return result
    adapter = _reader_of(result)
    if adapter is None:
        return result
    with AdapterErrors():
        return observer.complete(_adapter(adapter).to_record(result, observer))


def watch_loaded() -> None:
    """Hook into each framework that has been imported since the last call."""
    for package in [name for name in _unwatched if name in sys.modules]:
        _unwatched.discard(package)
        if package != "agents" or hasattr(sys.modules[package], "RunHooks"):
            try:
                _adapter(ADAPTERS[package]).watch()
            except (ImportError, AttributeError) as error:
                print(f"fairgate cannot follow this version of {package}: {error}", file=sys.stderr)


def _reader_of(result: Any) -> str | None:
    classes = _classes(result)
    if ("pydantic_ai", "AgentRunResult") in classes:
        return "pydantic_ai"
    if ("agents", "RunResultBase") in classes:
        return "openai_agents"
    messages = result.get("messages") if isinstance(result, dict) else None
    last = messages[-1] if messages and isinstance(messages, list) else None
    is_state = ("langchain_core", "BaseMessage") in _classes(last)
    return "langgraph" if is_state or ("langgraph", "GraphOutput") in classes else None


def _adapter(name: str) -> Any:
    """Loaded on demand, since every worker would otherwise pay for all three at its start."""
    return import_module(f".{name}_adapter", __package__)


def _classes(value: object) -> set[tuple[str, str]]:
    return {(base.__module__.partition(".")[0], base.__name__) for base in type(value).__mro__}
