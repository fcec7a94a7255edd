"""Count the chat messages that the project's modules hold.

An agent that appends to one list of messages would show each case the cases before it.
"""

from __future__ import annotations

import gc
import sys
from collections import deque
from types import FunctionType, ModuleType

from .imports import is_in_project

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_MOST_OBJECTS = 5000
_MOST_ITEMS = 200
_ROLE_FIELDS = ("role", "type", "part_kind")
_USER_ROLES = ("user", "human", "user-prompt")


class KeptMessages:
    def __init__(self) -> None:
        self._modules = {
            name: vars(module)
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType and is_in_project(vars(module).get("__file__") or "")
        }
        self._at_first = self._count(None)

    def have_grown(self, session: str | None) -> bool:
        """What is kept under the session's id reaches no other session."""
        return self._count(session) > self._at_first

    def _count(self, session: str | None) -> int:
        queue = deque(
            value
            for names in self._modules.values()
            for name, value in list(names.items())
            if not name.startswith("__")
        )
        seen: dict[int, Any] = {}
        count = 0
        while queue and len(seen) < _MOST_OBJECTS:
            value = queue.popleft()
            if id(value) in seen or not gc.is_tracked(value):
                continue
            seen[id(value)] = value
            if issubclass(type(value), dict) and dict.__contains__(value, session):
                continue
            parts = list(self._parts(value))[:_MOST_ITEMS]
            if issubclass(type(value), (list, deque)) and any(map(_is_from_user, parts)):
                count += len(value)
            else:
                queue.extend(parts)
        return count

    def _parts(self, value: Any) -> Iterable[Any]:
        """Runs none of the value's own code, which in a lazy proxy could build a client."""
        kind = type(value)
        if issubclass(kind, ModuleType):
            return ()
        if kind is FunctionType:
            if value.__module__ not in self._modules:
                return list(vars(value).values())
            return (value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ()))
        if issubclass(kind, type):
            return vars(value).values() if value.__module__ in self._modules else ()
        return gc.get_referents(value)


def _is_from_user(item: Any) -> bool:
    if type(item) is tuple:
        roles = list(item[:1])
    else:
        try:
            fields = item if type(item) is dict else object.__getattribute__(item, "__dict__")
        except AttributeError:
            return False
        roles = [fields.get(name) for name in _ROLE_FIELDS]
    return any(issubclass(type(role), str) and role in _USER_ROLES for role in roles)
