"""Arguments in, exit code out."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

from fairgate.cli.arguments import parse


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    # Nearly all that a run allocates lives until its report, so frequent collections find nothing.
    gc.set_threshold(100_000, 20, 100)
    _spare_libraries_unused_work()
    code = 3  # With no memory left, even reporting an error may raise.
    try:
        code = execute(sys.argv[1:])
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
    finally:
        # Everything is on disk. A usual exit would wait for any thread stuck in a name lookup.
        os._exit(code)


def _spare_libraries_unused_work() -> None:
    """Only the command may do this. Under the Python API, the libraries are the caller's too."""
    modules: dict[str, Any] = sys.modules
    # Where click is installed, httpx would load its own command line, and so rich and pygments.
    modules["httpx._main"] = None
    # Pydantic would search every package for plugins. Its variable for that would reach agents.
    modules["pydantic.plugin._loader"] = SimpleNamespace(get_plugins=tuple)


def execute(argv: Sequence[str]) -> int:
    try:
        arguments = parse(argv)
        from fairgate.cli import commands

        return commands.dispatch(arguments)
    except KeyboardInterrupt:
        return 130
    except SystemExit as leaving:
        return 0 if leaving.code == 0 else 2
    except MemoryError:
        print("fairgate: it ran out of memory, and has no verdict on the agent", file=sys.stderr)
        return 3
    except BaseException:  # A Rust library's panic is no `Exception`.
        # Python's own exit code would be 1, which means that a required assertion failed.
        traceback.print_exc()
        print("fairgate: this is a bug in fairgate, and no verdict on the agent", file=sys.stderr)
        return 3
