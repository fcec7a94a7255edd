"""The kinds of agent or assertion, by their keys in a manifest."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TypeVar

T = TypeVar("T")


class Kinds(Mapping[str, type[T]]):
    """Imports a kind when it is first asked for, so a run loads only those that it names."""

    def __init__(self, package: str, classes: Mapping[str, str]) -> None:
        """Each class is given as `module.Name`, inside `package`."""
        self._package = package
        self._classes = classes

    def __getitem__(self, kind: str) -> type[T]:
        module, _, name = self._classes[kind].partition(".")
        found: type[T] = getattr(import_module(f"{self._package}.{module}"), name)
        return found

    def __contains__(self, kind: object) -> bool:
        return kind in self._classes

    def __iter__(self) -> Iterator[str]:
        return iter(self._classes)

    def __len__(self) -> int:
        return len(self._classes)
