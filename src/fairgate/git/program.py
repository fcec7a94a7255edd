"""One call of the git CLI: bounded in time, never prompting, and offline unless it says so."""

import os
import re
import signal
import subprocess
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Self

from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import JobError

if TYPE_CHECKING:
    from fairgate.process.children import Supervisor

Config = Sequence[tuple[str, str]]
Input = bytes | Iterable[bytes]

_CONFIG: Config = (
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
)
_ENVIRONMENT = {
    "LC_ALL": "C",  # We read git's messages.
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",  # Or `status` rewrites the index.
    "GIT_NO_REPLACE_OBJECTS": "1",
} | dict.fromkeys(("GIT_TRACE2", "GIT_TRACE2_EVENT", "GIT_TRACE2_PERF"), "0")
# A partial clone fetches what it lacks, by whatever program its config names.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
# Git's other variables point at a repository (inside a hook, say) or trace credentials.
_INHERITED = ("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_HTTP_", "GIT_PROXY_", "GIT_SSH", "GIT_SSL_")
# Each has a space, so that no repository's name can match. Git's messages repeat the URL.
_NO_ACCESS = re.compile(
    r"(error:|HTTP) 40[13]\b| denied|not granted|Authentication failed|could not read Username"
    r"|Repository not found"
)
_AGAINST_A_RULE = re.compile(r" declined|hidden ref")


class GitError(JobError):
    """Git failed. The message is its own, on one line."""

    @property
    def lacks_access(self) -> bool:
        return bool(_NO_ACCESS.search(str(self)))

    @property
    def refused(self) -> bool:
        """The remote understood, and said no."""
        return self.lacks_access or bool(_AGAINST_A_RULE.search(str(self)))


class GitTimeout(GitError):
    """Git was stopped at its deadline, or because the run was cancelled."""


@dataclass(frozen=True, slots=True)
class Git:
    """A repository, and how git is run in it."""

    folder: Path
    env: Mapping[str, str]
    """Has a `PATH`."""
    config: Config = field(default=(), repr=False)
    online: bool = False
    timeout: float = 120
    cancellation: Cancellation = field(default_factory=Cancellation)
    supervisor: "Supervisor | None" = None
    """Ends a command that may run for long, if the gate is killed."""

    def at(self, folder: Path, **env: str) -> Self:
        """The same program, for another repository."""
        return type(self)(folder, {"PATH": self.env["PATH"], **env})

    def configured(self, config: Config) -> Self:
        return replace(self, config=(*self.config, *config))

    def text(self, *args: str, stdin: Input = b"") -> str:
        return os.fsdecode(self.run(*args, stdin=stdin)).rstrip("\n")

    def fields(self, *args: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*args)).split("\0")[:-1]

    def ask(self, *args: str) -> str | None:
        """The output of a command that answers "there is none" by exiting 1."""
        return os.fsdecode(self.run(*args, accept=(0, 1))).rstrip("\n") or None

    def settings(self, *options: str) -> Config:
        entries = (
            entry.partition("\n") for entry in self.fields("config", *options, "--list", "-z")
        )
        return [(key, value if valued else "true") for key, valued, value in entries]

    def filtered(self, paths: Sequence[str]) -> list[str]:
        """Those that `.gitattributes` gives a filter, such as Git LFS."""
        listed = os.fsencode("\0".join(paths))
        answers = self.text("check-attr", "-z", "--stdin", "filter", stdin=listed).split("\0")
        drivers = zip(paths, answers[2::3], strict=True)
        return [path for path, driver in drivers if driver not in ("unspecified", "unset")]

    def run(
        self, *args: str, stdin: Input = b"", limit: int = -1, accept: Sequence[int] = (0,)
    ) -> bytes:
        """What the command prints, up to `limit` bytes."""
        with self._running(args, stdin) as (process, errors):
            assert process.stdout
            output = process.stdout.read(limit)
            if len(output) == limit or process.wait() in accept:
                return output
            errors.seek(0)
            raise GitError(_summary(errors.read(65536) + b"\n" + output[:2000], args[0]))

    @contextmanager
    def reading(self, *args: str, stdin: bytes) -> Iterator[IO[bytes]]:
        """What the command prints, as a stream. It ends early if the command fails."""
        with self._running(args, stdin) as (process, _):
            assert process.stdout
            yield process.stdout

    def pause(self, seconds: float) -> None:
        """Waits before another try, unless the run is cancelled."""
        cancelled = threading.Event()
        with self.cancellation.notifying(cancelled.set):
            if cancelled.wait(seconds):
                raise GitTimeout(self.cancellation.reason)

    @contextmanager
    def _running(
        self, args: Sequence[str], stdin: Input
    ) -> Iterator[tuple[subprocess.Popen[bytes], IO[bytes]]]:
        # Files cannot fill up as pipes do, nor be held open by ssh's background process.
        with TemporaryFile() as given, TemporaryFile() as errors:
            given.writelines([stdin] if isinstance(stdin, bytes) else stdin)
            given.seek(0)
            with self._start(args, given, errors) as process, self._watch(process):
                yield process, errors

    def _start(
        self, args: Sequence[str], stdin: IO[bytes], stderr: IO[bytes]
    ) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["git", *args],
                cwd=self.folder,
                env=self._environment(),
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,  # No terminal to prompt on, and one group to kill.
            )
        except OSError as error:
            raise GitError(f"git could not be started ({error.strerror})") from None

    @contextmanager
    def _watch(self, process: subprocess.Popen[bytes]) -> Iterator[None]:
        def kill() -> None:
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(self.timeout, kill)
        timer.daemon = True
        timer.start()
        if self.supervisor:
            self.supervisor.note_group(process.pid)
        try:
            with self.cancellation.notifying(kill):
                yield
        except GitError:
            if process.returncode == -signal.SIGKILL:
                late = f"git had no answer within {self.timeout:g} s"
                raise GitTimeout(self.cancellation.reason or late) from None
            raise
        finally:
            timer.cancel()
            kill()
            if self.supervisor:
                self.supervisor.forget_group(process.pid)

    def _environment(self) -> dict[str, str]:
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_INHERITED)
        }
        env |= _ENVIRONMENT | ({} if self.online else _OFFLINE) | dict(self.env)
        if self.supervisor:  # The gate may be killed before it has told the janitor of this group.
            env[self.supervisor.mark] = "1"
        # Settings go by environment, where other users of the machine cannot read a token.
        count = int(env.get("GIT_CONFIG_COUNT") or 0)
        for key, value in (*_CONFIG, *self.config):
            env[f"GIT_CONFIG_KEY_{count}"], env[f"GIT_CONFIG_VALUE_{count}"] = key, value
            count += 1
        return env | {"GIT_CONFIG_COUNT": str(count)}


def _summary(printed: bytes, command: str) -> str:
    # Git repeats URLs, and the user's own may hold a password.
    lines = re.sub(r"(?<=://)[^/\s]*@", "", printed.decode(errors="replace")).splitlines()
    kept = [line.removeprefix("fatal: ") for line in lines if not line.startswith(("hint", "warn"))]
    return " ".join(" ".join(kept).split())[:1000] or f"git {command} failed"
