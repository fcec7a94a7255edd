"""An agent that is a program: started for each run, or kept and sent one JSON line for each."""

import array
import fcntl
import json
import termios
import time
from dataclasses import replace
from typing import Any

import anyio
from pydantic import Field

from fairgate.agents.base import Agent, Argv, LoadFailure, Slot, register
from fairgate.agents.record import is_record, receive_reply
from fairgate.model.case import Context
from fairgate.model.errors import Ungraded
from fairgate.model.run import Run
from fairgate.model.values import MISSING, as_text
from fairgate.process.children import Child, Command, describe_exit, explain_failure, last_words
from fairgate.process.pipes import TooLarge, write
from fairgate.resources import Resources

_LOG_KEYS = frozenset({"level", "levelname", "severity"})
_SECONDS_FOR_A_RECORD = 1.0


@register
class CommandAgent(Agent):
    """A program that reads the input on stdin and replies on stdout."""

    kind = "command"

    command: Argv = Field(kw_only=False, description="The program and its arguments.")
    persistent: bool = Field(
        default=False, description="Start it once, and exchange one JSON line each way for a run."
    )

    def open_slot(self, resources: Resources) -> Slot:
        argv = resources.expand(self.command)
        return (_PersistentSlot if self.persistent else _OneShotSlot)(self, argv, resources)


class _CommandSlot(Slot):
    def __init__(self, agent: CommandAgent, argv: list[str], resources: Resources) -> None:
        self._agent = agent
        self._argv = argv
        self._resources = resources
        self._child: Child | None = None

    def take_log(self) -> str:
        return self._child.log.take() if self._child else ""

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    def _own_failure(self, code: int, stderr: str) -> str:
        """The message for a non-zero exit. Raises `Ungraded` if the program is not to blame."""
        return explain_failure(self._argv[0], code, stderr, self._resources)


class _OneShotSlot(_CommandSlot):
    async def run(self, input: Any, context: Context) -> Run:
        command = Command(self._argv, context, self._resources)
        self._child = command.child
        ended = await command.communicate(as_text(input))
        text = ended.stdout.removesuffix("\n").removesuffix("\r")
        value = _parse(text)
        reply = value if isinstance(value, dict | list) else text
        error = self._own_failure(ended.code, ended.stderr) if ended.code else None
        run = await receive_reply(reply, self._agent, context)
        if error:
            run = replace(run, status="error", error=run.error or error, trace_gap="error")
        return replace(run, latency_ms=ended.ms)


class _PersistentSlot(_CommandSlot):
    _sends_records: bool | None = None
    """Learned from its first reply that is not text."""

    async def prepare(self) -> None:
        if self._child:
            if not self._child.stdout.ended:
                return
            await self._child.stop()
        self._child = child = Child(self._argv, self._resources, talks=True)
        try:
            with anyio.fail_after(self._agent.start_timeout):
                await _until_reading(child)
        except TimeoutError:
            await child.stop()
            waited = f"{self._agent.start_timeout:g} s"
            message = f"`{self._argv[0]}` did not read its stdin within {waited}"
            raise Ungraded(message, "timeout", lasting=True) from None
        if child.exit_code:
            raise LoadFailure(self._own_failure(child.exit_code, child.log.peek()))

    async def run(self, input: Any, context: Context) -> Run:
        child = self._child
        assert child
        request = json.dumps({"input": input, **context.as_json()}, default=str)
        try:
            child.stdout.drain()
            if unasked := child.stdout.rest():
                child.log.add(unasked)
            started = time.perf_counter()
            await write(child.stdin, request.encode() + b"\n")
            reply, answered = await self._reply(child)
        except BaseException as error:
            await child.stop()
            if isinstance(error, TooLarge):
                raise Ungraded(f"`{self._argv[0]}` was stopped: {error}", "crash") from None
            raise
        run = await receive_reply(reply, self._agent, context)
        return replace(run, latency_ms=round((answered - started) * 1000, 3))

    async def _reply(self, child: Child) -> tuple[Any, float]:
        """The reply and its time of arrival. Whatever else is on stdout goes to the log."""
        doubtful = None
        with anyio.CancelScope() as patience:
            while (line := await child.stdout.line()) is not None:
                value = _parse(line.decode(errors="replace"))
                if is_record(value):
                    self._sends_records = True
                    return value, time.perf_counter()
                if isinstance(value, str):
                    return value, time.perf_counter()
                is_log = value is MISSING or (isinstance(value, dict) and _LOG_KEYS & value.keys())
                if is_log or self._sends_records:
                    child.log.add(line)
                    continue
                # A number or a plain object may be the reply, or a stray print before it.
                doubtful = value, time.perf_counter()
                if self._sends_records is False:
                    return doubtful
                patience.deadline = anyio.current_time() + _SECONDS_FOR_A_RECORD
        if doubtful and patience.cancelled_caught:
            self._sends_records = False
            return doubtful
        await child.stop(grace=0.2)
        said = last_words(child.log.peek(), self._resources)
        ending = describe_exit(child.exit_code or 0)
        raise Ungraded(f"`{self._argv[0]}` {ending} mid-run{said}", "crash")


async def _until_reading(child: Child) -> None:
    """Wait out start-up. JSON ignores a leading space, so we send one and see it taken."""
    await write(child.stdin, b" ")
    unread = array.array("i", [1])
    while unread[0] and child.exit_code is None:
        await anyio.sleep(0.003)
        fcntl.ioctl(child.stdin, termios.FIONREAD, unread)


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return MISSING
