"""How a worker imports: the project's modules, and its own late ones."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any

# A conda environment, or fairgate itself, may be inside the project's folder.
_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (os.__file__, __file__))

_project: str | None = None


def enter_project() -> None:
    """Its modules become importable, but leave no bytecode: a cached file goes stale unnoticed
    when its source changes within the same second."""
    global _project
    _project = os.getcwd()
    sys.path.insert(0, _project)
    # Last, since an installed copy may have built parts that the source lacks.
    sys.path.append(os.path.join(_project, "src"))
    write = SourceFileLoader.set_data

    def set_data(loader: SourceFileLoader, path: str, *data: Any, **options: Any) -> None:
        if not is_in_project(path):
            write(loader, path, *data, **options)

    SourceFileLoader.set_data = set_data  # type: ignore[method-assign,assignment]


def is_in_project(path: str) -> bool:
    is_installed = "site-packages" in path or path.startswith(_LIBRARIES)
    return path.startswith(f"{_project}{os.sep}") and not is_installed


def import_own(name: str) -> Any:
    """Import what only some runs need, with no file of the project's in the place of a standard
    module."""
    name = f"{__package__}{name}" if name.startswith(".") else name
    if _project is None or name in sys.modules:
        return import_module(name)
    path = sys.path
    sys.path = [entry for entry in path if entry != _project]
    try:
        return import_module(name)
    finally:
        sys.path = path


class AfterImport:
    """Calls `then` as soon as one of these top-level modules has been imported."""

    def __init__(self, names: Collection[str], then: Callable[[], None]) -> None:
        self._names = names
        self._then = then
        sys.meta_path.insert(0, self)

    def remove(self) -> None:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = PathFinder.find_spec(name) if name in self._names else None
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            self._then()

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
