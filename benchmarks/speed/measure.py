"""Install tools, and time whole processes."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAMS = Path(__file__).resolve().with_name("programs")
TOOLS = REPOSITORY / ".cache" / "benchmark"

_QUIET = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "DO_NOT_TRACK": "1",
}
# A child inherits its parent's peak memory, so a small process stands between it and us.
_STOPWATCH = """
import os, sys, time
started = time.perf_counter()
quiet = [(os.POSIX_SPAWN_DUP2, 2, 1)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
seconds = time.perf_counter() - started
if os.environ.get("BENCHMARK_CPU"):
    seconds = usage.ru_utime + usage.ru_stime
print(seconds, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1

Argv = Sequence[str | Path]


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float
    """The peak of the largest single process."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def timed(argv: Argv, folder: Path, codes: Sequence[int] = (0, 1), **variables: str) -> Cost:
    """With BENCHMARK_CPU set, it gives CPU time, which a busy machine distorts less."""
    # Without bytecode, every start would compile all that it imports.
    variables |= {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(
        [sys.executable, "-S", "-c", _STOPWATCH, *argv],
        cwd=folder,
        env=os.environ | _QUIET | variables,
        capture_output=True,
        text=True,
    )
    if done.returncode or int(done.stdout.split()[2]) not in codes:
        raise SystemExit(f"{' '.join(map(str, argv))} failed:\n{done.stderr[-3000:]}")
    seconds, peak, _ = done.stdout.split()
    return Cost(float(seconds), int(peak) / 2 ** (20 if sys.platform == "darwin" else 10))


def median(costs: Sequence[Cost]) -> Cost:
    return sorted(costs)[len(costs) // 2]


def install_python(name: str, *packages: str) -> None:
    """Each tool gets an environment of its own, as its users would give it."""
    print(f"Installing {name}", file=sys.stderr)
    if not program(name, "python").exists():
        subprocess.run([sys.executable, "-m", "venv", TOOLS / name], check=True)
    pip = [program(name, "pip"), "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, *packages], check=True)


def program(tool: str, name: str) -> Path:
    return TOOLS / tool / "bin" / name


def leave_the_network() -> bool:
    """Start again with only loopback, where Linux allows it. False where it does not."""
    if os.environ.get("BENCHMARK_IS_ISOLATED"):
        with socket.socket() as control:
            fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", _IFF_UP))
        return True
    if subprocess.run("unshare -rn true", shell=True, capture_output=True).returncode:
        return False
    environment = os.environ | {"BENCHMARK_IS_ISOLATED": "1"}
    return os.execvpe("unshare", ["unshare", "-rn", sys.executable, *sys.argv], environment)


@contextmanager
def slow_server(seconds: float = 0.05) -> Iterator[str]:
    """The URL of an agent and a model."""
    argv: Argv = [sys.executable, PROGRAMS / "server.py", str(seconds)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout
            yield f"http://127.0.0.1:{int(child.stdout.readline())}"
        finally:
            child.kill()


def requests_to(server: str) -> int:
    """How many a `slow_server` has answered."""
    with build_opener(ProxyHandler({})).open(f"{server}/requests", b"{}") as reply:
        return int(reply.read())


@contextmanager
def refusing_server() -> Iterator[str]:
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"
