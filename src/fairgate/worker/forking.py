"""Import the user's module once, then fork workers from it, or else be the only worker.

Every run waits for this start. So the modules that it loads leave out `typing` and `inspect`, and
use the built-in cores of `socket`, `signal` and `threading`.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import atexit
import gc
import os
import stat
import sys
from importlib import import_module

from .imports import AfterImport, enter_project, import_own
from .plain_data import encode
from .serving import fault, send, serve

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, NoReturn


def main() -> None:
    descriptor, module_name, may_fork = sys.argv[1:]
    control = int(descriptor)
    os.set_inheritable(control, False)
    sys.argv[:] = [module_name]
    enter_project()

    safety = ForkSafety()
    try:
        with safety:
            module = import_module(module_name)
    except BaseException as error:
        send(control, encode(fault(error)))
        _leave()
    forks = may_fork == "fork" and safety.is_safe()
    send(control, encode({"forks": forks}))
    if forks:
        _fork_on_request(control, module, safety)
    else:
        serve(control, module)
    _leave()


def _fork_on_request(control: int, module: ModuleType, safety: ForkSafety) -> None:
    """A request is either a new worker's channel and log, or the id of a worker to reap."""
    gc.freeze()  # Collecting would copy every page that the workers could share.
    requests = _socket.socket(fileno=control)
    requests.setblocking(True)  # The module may have set a default timeout.
    while True:
        message, attached, _, _ = requests.recvmsg(256, _socket.CMSG_LEN(8))
        if not message:
            return
        if not attached:
            status = os.waitpid(int(message), 0)[1]
            send(control, encode({"exit": os.waitstatus_to_exitcode(status)}))
            continue
        channel, log = memoryview(attached[0][2]).cast("i")
        pid = os.fork()
        if pid == 0:
            try:
                requests.close()
                os.setpgid(0, 0)
                os.dup2(log, 1)
                os.dup2(log, 2)
                os.close(log)
                os.set_inheritable(channel, False)
                safety.reseed()
                serve(channel, module)
            finally:
                _leave()
        try:  # noqa: SIM105
            os.setpgid(pid, pid)  # On both sides, so that it exists before the gate can kill it.
        except OSError:
            pass
        os.close(channel)
        os.close(log)
        send(control, encode({"pid": pid}))


def _leave() -> NoReturn:
    """Run exit handlers, without waiting for threads or tearing down a large heap."""
    _signal.alarm(5)
    try:
        atexit._run_exitfuncs()
    finally:
        os._exit(0)


class ForkSafety:
    """A context manager around an import, which finds out whether it is safe to fork after it."""

    def __enter__(self) -> None:
        self._inherited = _open_descriptors()
        self._unseeded: dict[int, Any] = {}
        self._seed: Any = None
        self._finder = AfterImport(["random"], self._watch_seeds)
        self._watch_seeds()

    def __exit__(self, *exception: object) -> None:
        self._finder.remove()
        if self._seed:
            self._generators.seed = self._seed

    def _watch_seeds(self) -> None:
        self._generators: Any = getattr(sys.modules.get("random"), "Random", None)
        if self._generators is None or self._seed:
            return
        self._seed = seed = self._generators.seed

        def watched_seed(generator: Any, a: Any = None, version: int = 2) -> None:
            if a is None:
                self._unseeded[id(generator)] = generator
            else:
                self._unseeded.pop(id(generator), None)
            seed(generator, a, version)

        self._generators.seed = watched_seed

    def is_safe(self) -> bool:
        """A fork loses threads, and shares connections and file positions with its siblings."""
        if sys.platform != "linux" or _thread._count():
            return False
        if any(map(_is_stateful, _open_descriptors() - self._inherited)):
            return False
        if len(os.listdir("/proc/self/task")) == 1:
            return True
        # Native pools that are ready for a fork, such as OpenBLAS's, stop their threads at one.
        warnings = import_own("warnings")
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
    fcntl = import_own("fcntl")
    mode = os.fstat(descriptor).st_mode
    is_log = stat.S_ISREG(mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND
    return not (is_log or stat.S_ISCHR(mode))
