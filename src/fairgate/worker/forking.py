"""Whether a process can be forked after an import, and what a fork has to renew."""

from __future__ import annotations

import fcntl
import os
import random
import stat
import sys
import threading
import warnings
from typing import Any


class ForkSafety:
    """Watches an import, as a context manager."""

    def __enter__(self) -> None:
        self._inherited = _open_descriptors()
        self._unseeded: dict[int, random.Random] = {}
        self._seed = seed = random.Random.seed

        def watched_seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            if a is None:
                self._unseeded[id(generator)] = generator
            else:
                self._unseeded.pop(id(generator), None)
            seed(generator, a, version)

        random.Random.seed = watched_seed  # type: ignore[method-assign,assignment]

    def __exit__(self, *exception: object) -> None:
        random.Random.seed = self._seed  # type: ignore[method-assign]

    def holds(self) -> bool:
        """A fork loses threads, and shares connections and file positions with its siblings."""
        if sys.platform != "linux" or threading.active_count() > 1:
            return False
        if any(map(_is_stateful, _open_descriptors() - self._inherited)):
            return False
        if len(os.listdir("/proc/self/task")) == 1:
            return True
        # Native pools that are ready for a fork, such as OpenBLAS's, stop their threads at one.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pid = os.fork()
        if pid == 0:
            os._exit(0)
        os.waitpid(pid, 0)
        return len(os.listdir("/proc/self/task")) == 1

    def reseed(self) -> None:
        """Workers that all drew the same numbers would make trials depend on one another."""
        for generator in self._unseeded.values():
            generator.seed()
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()


def _open_descriptors() -> set[int]:
    if sys.platform != "linux":
        return set()
    listed = os.listdir("/proc/self/fd")
    return {int(name) for name in listed if os.path.lexists(f"/proc/self/fd/{name}")}


def _is_stateful(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    is_log = stat.S_ISREG(mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND
    return not (is_log or stat.S_ISCHR(mode))
