"""Gate pull requests on an AI agent's evals. The public names are those of `fairgate.api`."""

from typing import TYPE_CHECKING

from fairgate.version import __version__ as __version__

if TYPE_CHECKING:
    from fairgate.api import *  # noqa: F403
else:
    # Loaded on first use, so that a command, or a scorer in a worker, pays for none of it.
    def __getattr__(name: str) -> object:
        from importlib import import_module, util

        if name.isidentifier() and not util.find_spec(f"{__name__}.{name}"):
            api = import_module(f"{__name__}.api")
            if name in ("__all__", *api.__all__):
                return globals().setdefault(name, getattr(api, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
