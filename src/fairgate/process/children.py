"""Every child process of a run: each leads its own group, and none outlives the run."""

import asyncio
import contextlib
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import anyio

from fairgate.faults.rules import from_exit
from fairgate.model.case_data import Context
from fairgate.model.errors import Ungraded
from fairgate.model.values import as_text
from fairgate.process import janitor
from fairgate.process.pipes import Log, Replies, TooLarge, write
from fairgate.resources import Resources

GRACE_SECONDS = 1.0
_PIP_LOG_BYTES = 2**16

CONTAINER_HINT = (
    "The Action's container has only Python, uv, git and what `build` installs: for the runner's "
    "own tools and packages, use OWNER/fairgate/host@main"
)


class Child:
    """With `talks`, stdin and stdout are pipes of their own. Else all that it prints is its log."""

    def __init__(
        self,
        argv: Sequence[str],
        resources: Resources,
        *,
        talks: bool = False,
        variables: Mapping[str, str] = {},
        pass_fds: Sequence[int] = (),
    ) -> None:
        self._supervisor = supervisor = Supervisor.of(resources)
        user, group = resources.owner or (None, None)
        try:
            self._process = process = subprocess.Popen(
                argv,
                bufsize=0,
                cwd=resources.folder,
                env={**resources.environment, **variables, supervisor.mark: "1"},
                stdin=subprocess.PIPE if talks else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if talks else subprocess.STDOUT,
                pass_fds=pass_fds,
                start_new_session=True,
                user=user,
                group=group,
                extra_groups=[] if resources.owner else None,
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise not_runnable(f"`{argv[0]}` could not be started: {reason}", resources) from None
        self.pid = process.pid
        self.log = Log(_detach(process.stderr or process.stdout))
        if talks:
            self.stdin = _detach(process.stdin)
            os.set_blocking(self.stdin, False)
            self.stdout = Replies(_detach(process.stdout))
        self._talks = talks
        self._exited = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self.keeps_group = False
        """Whether what it started may go on after it, until the run ends."""
        supervisor.adopt(self)
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def exit_code(self) -> int | None:
        """Negative for a signal, and None while it runs."""
        return self._process.returncode if self._exited.is_set() else None

    def _watch(self) -> None:
        self._process.wait()
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._on_exit)

    def _on_exit(self) -> None:
        if not self.keeps_group:
            self.signal(signal.SIGKILL)
        self._supervisor.forget_group(self.pid)
        self._exited.set()
        if self._talks:
            # A grandchild may hold the pipe open, so its end cannot be waited for.
            self.stdout.close()

    async def wait(self) -> int:
        await self._exited.wait()
        return self._process.returncode

    def signal(self, number: int) -> None:
        if not self._exited.is_set():
            kill_group(self.pid, number)

    def close_stdin(self) -> None:
        if self._talks and self.stdin >= 0:
            os.close(self.stdin)
            self.stdin = -1

    async def stop(self, grace: float = 0) -> None:
        """Let it end by itself for `grace` seconds, then kill its group. The log stays readable."""
        self.close_stdin()
        for patience in (grace, GRACE_SECONDS):
            if patience and not self._exited.is_set():
                with anyio.move_on_after(patience, shield=True):
                    await self.wait()
            self.signal(signal.SIGKILL)
        self.log.close()
        if self._talks:
            self.stdout.close()
        self._supervisor.children.discard(self)


class Supervisor:
    """A run's children, and the janitor that clears up after them."""

    def __init__(self) -> None:
        self.mark = f"FAIRGATE_RUN_{os.urandom(8).hex()}"
        self.children: set[Child] = set()
        self._janitor = _start_janitor("processes", self.mark, subprocess.PIPE, _exit_pipe()[1])

    @staticmethod
    def of(resources: Resources) -> "Supervisor":
        return resources.shared(Supervisor, Supervisor, closes_last=True)

    def adopt(self, child: Child) -> None:
        self.children.add(child)
        self.note_group(child.pid)

    def note_group(self, group: int) -> None:
        assert self._janitor.stdin
        with contextlib.suppress(OSError, ValueError):
            self._janitor.stdin.write(b"%+d\n" % group)

    def forget_group(self, group: int) -> None:
        self.note_group(-group)

    async def aclose(self) -> None:
        async with anyio.create_task_group() as stopping:
            for child in list(self.children):
                stopping.start_soon(child.stop, GRACE_SECONDS)
        await anyio.to_thread.run_sync(self.close)

    def close(self) -> None:
        """Ends what is left of the noted groups."""
        assert self._janitor.stdin
        self._janitor.stdin.close()
        self._janitor.wait()


@cache
def _exit_pipe() -> tuple[int, int]:
    """A pipe that closes once the gate, and each janitor that ends its processes, has exited."""
    return os.pipe()


def _start_janitor(job: str, target: str, stdin: int, *held: int) -> "subprocess.Popen[bytes]":
    # Some builds of Python find their own library only through these.
    names = os.environ.keys() & {"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"}
    return subprocess.Popen(
        [sys.executable, "-I", "-S", janitor.__file__, job, target],
        bufsize=0,
        cwd="/",
        env={name: os.environ[name] for name in names},
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=held,
        start_new_session=True,
    )


@contextlib.contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder that is removed on exit, or by a janitor if the gate is killed."""
    folder = Path(parent or tempfile.gettempdir()).resolve() / f"fairgate-{os.urandom(8).hex()}"
    with _start_janitor("folder", str(folder), _exit_pipe()[0]) as waiting:
        try:
            folder.mkdir(0o700)
            yield folder
        finally:
            janitor.remove(str(folder))
            waiting.kill()


@contextlib.contextmanager
def pip_log(resources: Resources) -> Iterator[tuple[dict[str, str], Callable[[], str]]]:
    """The variables for a build, and a function that reads the end of what pip logged in it.

    pip prints the same for an index that answers 503 as for a package that does not exist.
    """
    with temporary_folder() as folder, open(folder / "pip.log", "xb+") as file:
        if resources.owner:
            os.fchown(file.fileno(), *resources.owner)
            folder.chmod(0o711)

        def read() -> str:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _PIP_LOG_BYTES))
            return file.read(_PIP_LOG_BYTES).decode(errors="replace")

        yield {"PIP_LOG": resources.environment.get("PIP_LOG", str(file.name))}, read


@dataclass(slots=True)
class Ended:
    code: int
    stdout: str
    stderr: str
    ms: float


class Command:
    """One start of a program. Its log can be read even after it was cancelled."""

    def __init__(self, argv: Sequence[str], context: Context, resources: Resources) -> None:
        self._name = argv[0]
        self.child = Child(argv, resources, talks=True, variables=_context_variables(context))
        self._started = time.perf_counter()

    async def communicate(self, stdin: str) -> Ended:
        child, data = self.child, stdin.encode(errors="replace")
        # A pipe always has room for a short input. A longer one is written while we read.
        feeding = asyncio.create_task(self._feed(data)) if len(data) > select.PIPE_BUF else None
        try:
            if not feeding:
                await self._feed(data)
            stdout = await child.stdout.until_end()
            code = await child.wait()
            ms = round((time.perf_counter() - self._started) * 1000, 3)
        except TooLarge as error:
            raise Ungraded(f"`{self._name}` was stopped: {error}", "crash") from None
        finally:
            if feeding:
                feeding.cancel()
                with anyio.CancelScope(shield=True):
                    await asyncio.wait([feeding])
            await child.stop()
        return Ended(code, stdout.decode(errors="replace"), child.log.peek(), ms)

    async def _feed(self, data: bytes) -> None:
        await write(self.child.stdin, data)
        self.child.close_stdin()


def explain_failure(name: str, code: int, stderr: str, resources: Resources) -> str:
    """The message for a non-zero exit that is the program's own. Raises `Ungraded` for others."""
    message = f"`{name}` {describe_exit(code)}{end_of_log(stderr, resources)}"
    if fault := from_exit(code, stderr, message, resources.folder):
        lacks = fault.evidence == "missing_module"
        raise fault.reworded(with_container_hint(message, resources)) if lacks else fault
    return message


def end_of_log(log: str, resources: Resources) -> str:
    """The end of a log, to follow a message."""
    lines = resources.redactor.text(log).strip()[-3000:].splitlines()[-30:]
    return "".join(f"\n{line}" for line in lines)


def _context_variables(context: Context) -> Mapping[str, str]:
    return {
        "FAIRGATE_CASE_ID": context.case_id,
        "FAIRGATE_TRIAL": str(context.trial),
        "FAIRGATE_SESSION": context.session,
        "FAIRGATE_OPTIONS": as_text(context.options),
        "FAIRGATE_DEADLINE": f"{context.deadline:.3f}",
        **context.variables,
    }


def kill_group(group: int, number: int = signal.SIGKILL) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"


def not_runnable(message: str, resources: Resources) -> Ungraded:
    message = with_container_hint(message, resources)
    return Ungraded(message, "build", evidence="missing_module", lasting=True)


def with_container_hint(message: str, resources: Resources) -> str:
    """On the first line, which is the one that a comment shows."""
    first, newline, rest = message.partition("\n")
    return f"{first}. {CONTAINER_HINT}{newline}{rest}" if resources.in_container else message


def _detach(pipe: object) -> int:
    with pipe as file:  # type: ignore[attr-defined]
        return os.dup(file.fileno())
