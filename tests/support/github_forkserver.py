"""Runs `fairgate` in forks of one interpreter, as imports are most of a step's time."""

import json
import os
import subprocess
import sys
from functools import cache


def run_forked(workspace, environment, arguments, log):
    """The exit code. What it prints goes to the file `log`."""
    server = _server()
    print(json.dumps([str(workspace), environment, arguments, str(log)]), file=server.stdin)
    server.stdin.flush()
    return int(server.stdout.readline())


@cache
def _server():
    """It ends when its input does, with the tests."""
    command = [sys.executable, "-I", __file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _serve():
    import gc

    from fairgate import cli

    gc.freeze()
    for line in sys.stdin:
        workspace, environment, arguments, log = json.loads(line)
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        os.chdir(workspace)
        os.environ.clear()
        os.environ.update(environment)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 1)
        os.dup2(1, 2)
        sys.argv[1:] = arguments
        cli.main()


if __name__ == "__main__":
    _serve()
