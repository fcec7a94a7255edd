"""Python workers: a module is imported once, and forked for each slot where that is safe."""

import asyncio
import json
import os
import re
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio

import fairgate.worker
from fairgate.faults.rules import from_exception
from fairgate.model.case_data import Context
from fairgate.model.errors import Ungraded
from fairgate.process.children import (
    GRACE_SECONDS,
    Child,
    Supervisor,
    describe_exit,
    end_of_log,
    kill_group,
    with_container_hint,
)
from fairgate.process.interpreter import find_interpreter
from fairgate.process.pipes import Log, Replies, TooLarge, write
from fairgate.resources import Resources
from fairgate.worker.plain_data import encode

_BOOT = str(Path(fairgate.worker.__file__).with_name("boot.py"))


@dataclass(slots=True)
class Returned:
    value: Any
    ms: float
    ttft_ms: float | None = None
    memory_kb: int | None = None


class CallError(Exception):
    """The function raised."""

    def __init__(
        self, described: Mapping[str, Any], not_its_fault: Ungraded | None, ms: float | None
    ) -> None:
        super().__init__(described["summary"])
        self.summary: str = not_its_fault.message if not_its_fault else described["summary"]
        traceback = described["traceback"]
        self.text = self.summary if traceback == self.summary else f"{self.summary}\n{traceback}"
        """The exception comes first, since a comment may show only the first line."""
        self.refused = _is_a(described, "HarnessUnsupportedError")
        self.assertion = None if not_its_fault else _failed_assertion(described)
        """The message of the function's own failed `assert`, if that is what it raised."""
        self.ms = ms
        self.not_its_fault = not_its_fault
        """What to raise instead, where a service, a module or a credential was missing."""


def error_of(
    described: Mapping[str, Any],
    ms: float | None = None,
    folder: Path | None = None,
    importing: str | None = None,
) -> CallError | Ungraded:
    """What to raise for an exception that `worker.exceptions.describe` described."""
    fault = from_exception(described, folder, importing)
    return fault if fault and _is_a(described, "Ungraded") else CallError(described, fault, ms)


def _failed_assertion(described: Mapping[str, Any]) -> str | None:
    # `pytest.fail` and `pytest.raises` raise a class of pytest's own.
    from_pytest = _is_a(described, "Failed") and _is_a(described, "OutcomeException")
    if not (from_pytest or _is_a(described, "AssertionError")):
        return None
    last_frame = described["traceback"].rpartition('\n  File "')[2]
    statement = re.match(r".*\n +(assert\b.*)", last_frame)
    # A library that checks for the caller raises. Its own `assert` fails only when it is misused.
    if statement and "site-packages" in described["error"]["file"]:
        return None
    return described["error"]["message"] or (statement[1] if statement else "an `assert` failed")


def _is_a(described: Mapping[str, Any], name: str) -> bool:
    return any(kind.endswith(f".{name}") for kind in described["error"]["classes"])


class Worker:
    """A process that has the module loaded. After any `Ungraded` or cancellation it may be dead."""

    def __init__(self, pool: "Pool", channel: Replies, log: Log, process: Child | int) -> None:
        self._pool = pool
        self.channel = channel
        self.log = log
        self.process = process
        self.pid = process if isinstance(process, int) else process.pid
        self._stopped = False
        self._reported: list[bytes] = []
        self._observed: dict[str, Any] | None = None

    @property
    def alive(self) -> bool:
        return not self.channel.ended

    async def find_agent(self, name: str, deps: str | None) -> bool:
        """Whether it takes messages. Raises `CallError` unless there is such a thing to call."""
        reply = await self._exchange({"name": name, "deps": deps}, f"while looking for `{name}`")
        return bool(reply["takes_messages"])

    async def has_leftovers(self) -> bool:
        """Whether a call left the project's code running. One that is too busy to say, has."""
        with anyio.move_on_after(GRACE_SECONDS):
            return bool((await self._exchange({"leftovers": True}, "between runs"))["leftovers"])
        return True

    def observed(self) -> dict[str, Any] | None:
        """A run record of the framework's calls that the last call's value does not hold."""
        if not self._reported:
            return self._observed
        messages = []
        for line in self._reported:
            with suppress(ValueError):  # The worker was killed while it wrote.
                messages.append(json.loads(line[1:]))
        return {"messages": messages, "trace_complete": False}

    async def call(self, name: str, arguments: Sequence[Any], context: Context) -> Returned:
        objects = [index for index, value in enumerate(arguments) if hasattr(value, "as_json")]
        request = {
            "name": name,
            "arguments": [v.as_json() if i in objects else v for i, v in enumerate(arguments)],
            "objects": objects,
            "context": context.as_json(),
        }
        reply = await self._exchange(request, "mid-run")
        return Returned(reply["value"], reply["ms"], reply["ttft_ms"], reply["memory_kb"])

    async def _exchange(self, request: dict[str, Any], when: str) -> dict[str, Any]:
        self._reported, self._observed = [], None
        try:
            await write(self.channel.descriptor, encode(request))
            reply = await self.receive(when)
        except BaseException:
            await self.stop()
            with suppress(TooLarge):
                unread = self.channel.rest().splitlines()
                self._reported += [line for line in unread if line.startswith(b"+")]
            raise
        self._reported, self._observed = [], reply.get("observed")
        if fault := reply.get("fault"):
            raise error_of(fault, reply.get("ms"), self._pool.resources.folder)
        return reply

    async def receive(self, when: str) -> dict[str, Any]:
        try:
            while (line := await self.channel.line()) and line.startswith(b"+"):
                self._reported.append(line)
            if line:
                message: dict[str, Any] = json.loads(line.decode())
                return message
            # Its channel closes a moment before its exit code is known.
            ending = describe_exit(await self.stop(grace=0.2))
            said = end_of_log(self.log.peek(), self._pool.resources)
            problem = f"{ending} {when}{said}"
        except TooLarge as error:
            problem = f"was stopped: {error}"
        except (ValueError, RecursionError):
            problem = "sent a reply that cannot be read"
        raise Ungraded(f"the Python worker {problem}", "crash")

    async def stop(self, grace: float = 0) -> int:
        """End the worker and all that it started, and give its exit code."""
        if self._stopped:
            return -9
        self._stopped = True
        if grace:
            with anyio.move_on_after(grace, shield=True):
                await self._hang_up()
        self.channel.close()
        if isinstance(self.process, Child):
            await self.process.stop(grace)
            code = self.process.exit_code
        else:
            kill_group(self.process)
            code = await self._pool.reap(self.process)
            self.log.close()
        self._pool.workers.discard(self)
        return -9 if code is None else code

    async def _hang_up(self) -> None:
        """Tell the worker to leave, and wait until it has."""
        if self.alive:
            with socket.socket(fileno=os.dup(self.channel.descriptor)) as end:
                end.shutdown(socket.SHUT_WR)
            await self.channel.until_end()


class Pool:
    """The workers of one module."""

    def __init__(
        self, module: str, python: str, fork: bool, timeout: float, resources: Resources
    ) -> None:
        self.resources = resources
        self.workers: set[Worker] = set()
        self._module = module
        self._python = python
        self._timeout = timeout
        self._idle: list[Worker] = []
        self._parent: Worker | None = None
        self._asking = asyncio.Lock()
        # A task of its own, so that no one case's deadline can cut the shared import short.
        self._first = asyncio.create_task(self._start_first(fork))

    @staticmethod
    def of(
        module: str,
        resources: Resources,
        interpreter: str | None = None,
        *,
        fork: bool = True,
        timeout: float = 120,
        role: str = "scorer",
    ) -> "Pool":
        return resources.shared(
            (Pool, role, module, interpreter, fork),
            lambda: Pool(
                module, find_interpreter(interpreter, resources), fork, timeout, resources
            ),
        )

    async def acquire(self) -> Worker:
        """Raises `CallError` if the module's own code raised, and else `Ungraded`."""
        if not self._first.done():
            await asyncio.wait([self._first])
        if failure := self._first.result():
            raise failure.with_traceback(None)
        while self._idle:
            if (worker := self._idle.pop()).alive:
                return worker
            await worker.stop()
        # Waiting for a turn can be cancelled, so no worker is forked for work that is already done.
        async with self._asking:
            forked = await self._fork()
        return forked or (await self._start(fork=False))[0]

    def release(self, worker: Worker) -> None:
        self._idle.append(worker)

    async def reap(self, pid: int) -> int | None:
        Supervisor.of(self.resources).forget_group(pid)
        with anyio.CancelScope(shield=True):
            async with self._asking:
                return await self._ask("exit", b"%d" % pid)
        return None

    async def _start_first(self, fork: bool) -> Exception | None:
        try:
            worker, forks = await self._start(fork)
        except Exception as error:
            return error
        if forks:
            self._parent = worker
        else:
            self._idle.append(worker)
        return None

    async def _start(self, fork: bool) -> tuple[Worker, bool]:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            mode = "fork" if fork else "serve"
            argv = [self._python, "-u", _BOOT, str(theirs.fileno()), self._module, mode]
            child = Child(argv, self.resources, pass_fds=[theirs.fileno()])
            worker = Worker(self, Replies(ours.detach()), child.log, child)
        self.workers.add(worker)
        try:
            with anyio.fail_after(self._timeout):
                greeting = await worker.receive(f"while importing `{self._module}`")
            if fault := greeting.get("fault"):
                raise self._import_error(fault)
        except BaseException as error:
            await worker.stop()
            if isinstance(error, TimeoutError):
                message = f"importing `{self._module}` took more than {self._timeout:g} s"
                raise Ungraded(message, "timeout", lasting=True) from None
            raise
        return worker, greeting["forks"]

    def _import_error(self, described: Mapping[str, Any]) -> Exception:
        error = error_of(described, folder=self.resources.folder, importing=self._module)
        fault = error.not_its_fault if isinstance(error, CallError) else None
        if fault and fault.cause == "build":
            message = with_container_hint(f"{fault.message} (with {self._python})", self.resources)
            return CallError(described, fault.reworded(message), None)
        return error

    async def _fork(self) -> Worker | None:
        if not self._parent:
            return None
        ours, theirs = socket.socketpair()
        log, log_end = os.pipe()
        with ours, theirs:
            pid = await self._ask("pid", b"fork", [theirs.fileno(), log_end])
            os.close(log_end)
            if pid is None:
                os.close(log)
                return None
            worker = Worker(self, Replies(ours.detach()), Log(log), pid)
        Supervisor.of(self.resources).note_group(pid)
        self.workers.add(worker)
        return worker

    async def _ask(self, key: str, request: bytes, descriptors: Sequence[int] = ()) -> int | None:
        """One exchange with the parent, under `_asking`. If it fails, workers start unforked."""
        if not (parent := self._parent):
            return None
        with anyio.CancelScope(shield=True):
            try:
                with socket.socket(fileno=os.dup(parent.channel.descriptor)) as control:
                    socket.send_fds(control, [request], descriptors)
                with anyio.fail_after(2 * GRACE_SECONDS if key == "exit" else self._timeout):
                    return int((await parent.receive("between runs"))[key])
            except (OSError, Ungraded):
                self._parent = None
                await parent.stop()
        return None

    async def aclose(self) -> None:
        self._first.cancel()
        await asyncio.wait([self._first])
        parent = self._parent
        async with anyio.create_task_group() as stopping:
            for worker in self.workers - {parent}:
                stopping.start_soon(worker.stop, GRACE_SECONDS / 2)
        if parent:
            await parent.stop(GRACE_SECONDS / 2)
