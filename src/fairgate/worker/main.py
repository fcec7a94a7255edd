"""Import the user's module once, then fork workers from it, or else be the only worker."""

from __future__ import annotations

import atexit
import contextlib
import gc
import json
import os
import signal
import socket
import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn

from .faults import describe
from .forking import ForkSafety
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
        send(control, {"fault": describe(error, importing=module_name)})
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
