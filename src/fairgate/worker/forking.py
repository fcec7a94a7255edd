"""Import the user's module once, then fork workers from it, or else be the only worker."""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import gc
import json
import os
import random
import signal
import socket
import stat
import sys
import threading
import warnings
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn

from .exceptions import describe
from .serving import send, serve


def main() -> None:
    descriptor, module_name, may_fork = sys.argv[1:]
    control = socket.socket(fileno=int(descriptor))
    control.set_inheritable(False)
    sys.argv[:] = [module_name]
    sys.path.insert(0, os.getcwd())
    _keep_bytecode_out_of_the_project()

    safety = ForkSafety()
    try:
        with safety:
            module = import_module(module_name)
    except BaseException as error:
        send(control, {"fault": describe(error)})
        _leave()
    forks = may_fork == "fork" and safety.holds()
    send(control, {"forks": forks})
    if forks:
        _fork_on_request(control, module, safety)
    else:
        serve(control, module)
    _leave()


def _fork_on_request(control: socket.socket, module: ModuleType, safety: ForkSafety) -> None:
    gc.freeze()  # Collecting would copy every page that the workers could share.
    while True:
        message, descriptors, _, _ = socket.recv_fds(control, 256, 2)
        if not message:
            return
        if not descriptors:
            pid = json.loads(message)["reap"]
            send(control, {"exit": os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])})
            continue
        channel, log = descriptors
        pid = os.fork()
        if pid == 0:
            try:
                control.close()
                os.setpgid(0, 0)
                os.dup2(log, 1)
                os.dup2(log, 2)
                os.close(log)
                os.set_inheritable(channel, False)
                safety.reseed()
                serve(socket.socket(fileno=channel), module)
            finally:
                _leave()
        # Both sides set the group, so that it exists before the gate can kill it.
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        os.close(channel)
        os.close(log)
        send(control, {"pid": pid})


def _keep_bytecode_out_of_the_project() -> None:
    """A cached file goes stale unnoticed when its source changes within the same second."""
    project = os.getcwd() + os.sep
    write = SourceFileLoader.set_data

    def set_data(loader: SourceFileLoader, path: str, *data: Any, **options: Any) -> None:
        if "site-packages" in path or not path.startswith(project):
            write(loader, path, *data, **options)

    SourceFileLoader.set_data = set_data  # type: ignore[method-assign,assignment]


def _leave() -> NoReturn:
    """Run exit handlers, without waiting for threads or tearing down a large heap."""
    signal.alarm(5)
    try:
        atexit._run_exitfuncs()
    finally:
        os._exit(0)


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
