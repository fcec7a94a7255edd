"""Run a command once, and say what its way of ending means."""

import re
import signal
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import anyio

from fairgate.model.case import Context
from fairgate.model.errors import Ungraded
from fairgate.model.values import as_text
from fairgate.process.children import Child, describe_exit, not_runnable
from fairgate.process.pipes import TooLarge, write
from fairgate.resources import Resources
from fairgate.worker.faults import is_own_module

EX_TEMPFAIL = 75
# How a shell reports a program that it cannot run, and one that a signal killed.
_NOT_RUNNABLE = (126, 127)
_SIGNALLED = tuple(128 + number for number in (signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM))
_MISSING_PYTHON = re.compile(r"No module named '?([\w.]+)'?\s*\Z")
_MISSING_OTHER = re.compile(
    r"Cannot find (?:module|package) '[^./][^']*'|can't open file '|error while loading shared lib"
    r"|code: 'MODULE_NOT_FOUND',\s+requireStack: \[\]"
)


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
        child = self.child
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._feed, stdin.encode(errors="replace"))
                try:
                    stdout: bytes | TooLarge = await child.stdout.until_end()
                    code = await child.wait()
                except TooLarge as error:
                    stdout = error
                tasks.cancel_scope.cancel()
            ms = round((time.perf_counter() - self._started) * 1000, 3)
        finally:
            await child.stop()
        if isinstance(stdout, TooLarge):
            raise Ungraded(f"`{self._name}` was stopped: {stdout}", "crash")
        return Ended(code, stdout.decode(errors="replace"), child.log.peek(), ms)

    async def _feed(self, data: bytes) -> None:
        await write(self.child.stdin, data)
        self.child.close_stdin()


def explain_failure(name: str, code: int, stderr: str, resources: Resources) -> str:
    """The message for a non-zero exit that is the program's own. Raises `Ungraded` for others."""
    message = f"`{name}` {describe_exit(code)}{last_words(stderr, resources)}"
    if code < 0 or code in _SIGNALLED:
        raise Ungraded(message, "crash")
    if code == EX_TEMPFAIL:
        raise Ungraded(message, "unavailable")
    module = _MISSING_PYTHON.search(stderr[-300:])
    lacks_module = module and not is_own_module(module[1], str(resources.folder))
    if code in _NOT_RUNNABLE or lacks_module or _MISSING_OTHER.search(stderr):
        raise not_runnable(message, resources)
    return message


def last_words(log: str, resources: Resources) -> str:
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
    }
