"""Runs `fairgate` in forks of one interpreter, since imports are most of a short run's time."""

import json
import os
import subprocess
import sys
import tempfile

PRELOADED = (
    "action.modes",
    "agents.command",
    "agents.http",
    "agents.python",
    "cli.commands",
    "engine.jobs",
    "engine.pairs",
    "gateway.service",
    "net.endpoint",
)
PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
"""The control starts each `python` that it finds, and a version manager's shim is slow."""
_idle_servers = []


class Forked:
    """Like a `Popen` of the command, in text mode."""

    def __init__(self, arguments, folder, environment):
        self.args, self.returncode = list(map(str, arguments)), None
        self._logs = [tempfile.NamedTemporaryFile("r") for _ in range(2)]  # noqa: SIM115
        request = [self.args, str(folder), environment, [log.name for log in self._logs]]
        self._server = _idle_servers.pop() if _idle_servers else _start_server()
        print(json.dumps(request), file=self._server.stdin, flush=True)
        self.pid = int(self._server.stdout.readline())

    def send_signal(self, number):
        os.kill(self.pid, number)

    def communicate(self):
        self.returncode = int(self._server.stdout.readline())
        _idle_servers.append(self._server)
        with self._logs[0] as stdout, self._logs[1] as stderr:
            return stdout.read(), stderr.read()


def _start_server():
    """It ends when its input does, with the tests."""
    command = [sys.executable, "-I", __file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _serve():
    import gc
    import importlib

    from fairgate import cli

    for name in PRELOADED:
        importlib.import_module(f"fairgate.{name}")
    gc.freeze()
    for line in sys.stdin:
        arguments, folder, environment, logs = json.loads(line)
        if child := os.fork():
            print(child, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        tempfile.tempdir = None
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for stream, log in enumerate(logs, 1):
            os.dup2(os.open(log, os.O_WRONLY), stream)
        sys.argv[1:] = arguments
        cli.main()


if __name__ == "__main__":
    _serve()
