"""Every child process of a run: each leads its own group, and none outlives the run."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio

from fairgate.model.errors import Ungraded
from fairgate.process.pipes import Log, Replies
from fairgate.resources import Resources

GRACE_SECONDS = 1.0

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
        self._family = family = Family.of(resources)
        user, group = resources.owner or (None, None)
        try:
            self._process = process = subprocess.Popen(
                argv,
                bufsize=0,
                cwd=resources.folder,
                env={**resources.environment, **variables, family.mark: "1"},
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
        family.adopt(self)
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
        self._family.forget_group(self.pid)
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
        self._family.children.discard(self)


class Family:
    """A run's children, and the janitor that clears up after them."""

    def __init__(self) -> None:
        self.mark = f"FAIRGATE_RUN_{os.urandom(8).hex()}"
        self.children: set[Child] = set()
        script = Path(__file__).with_name("janitor.py")
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", script, self.mark],
            bufsize=0,
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @staticmethod
    def of(resources: Resources) -> "Family":
        return resources.shared(Family, Family, closes_last=True)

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
        assert self._janitor.stdin
        self._janitor.stdin.close()
        await anyio.to_thread.run_sync(self._janitor.wait)


def kill_group(group: int, number: int = signal.SIGKILL) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"


def not_runnable(message: str, resources: Resources) -> Ungraded:
    return Ungraded(with_container_hint(message, resources), "build", lasting=True)


def with_container_hint(message: str, resources: Resources) -> str:
    """On the first line, which is the one that a comment shows."""
    first, newline, rest = message.partition("\n")
    return f"{first}. {CONTAINER_HINT}{newline}{rest}" if resources.in_container else message


def _detach(pipe: object) -> int:
    with pipe as file:  # type: ignore[attr-defined]
        return os.dup(file.fileno())
