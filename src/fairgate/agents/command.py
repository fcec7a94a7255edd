"""An agent that is a program: started for each run, or kept and sent one JSON line for each."""

import array
import fcntl
import json
import os
import re
import termios
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import anyio
from pydantic import Field

from fairgate.agents.agent import Agent, Argv, LoadFailure, Slot
from fairgate.agents.run_record import RunReader, is_record, read_reply
from fairgate.faults.rules import from_exit
from fairgate.model.case_data import Context
from fairgate.model.errors import Ungraded
from fairgate.model.run import Run, ToolCall
from fairgate.model.values import MISSING, as_text
from fairgate.process.children import Child, Command, describe_exit, end_of_log, explain_failure
from fairgate.process.pipes import TooLarge, write
from fairgate.resources import Resources
from fairgate.traces.calls import merge_calls
from fairgate.worker.plain_data import encode

_LOG_KEYS = frozenset({"level", "levelname", "severity"})
# A fenced block, which is part of an answer; an object on one line; or an indented object.
_PRINTED = re.compile(
    r"^```.*\n(?:(?!```).*\n)*+(?:```)?"
    r"|^(\{.*\})[ \t\r]*$|^(\{\r?\n(?:[ \t].*\n)++\})",
    re.MULTILINE,
)
_SECONDS_FOR_A_RECORD = 1.0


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
        self._reader = RunReader(agent, resources)
        self._child: Child | None = None

    def take_log(self) -> str:
        return self._child.log.take() if self._child else ""

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None


class _OneShotSlot(_CommandSlot):
    _stdout: str | None = ""
    """Of a run that has given no answer. Null until the command ends by itself."""

    def calls_so_far(self) -> Sequence[ToolCall]:
        if self._stdout is None and self._child:
            with suppress(TooLarge):
                self._stdout = self._child.stdout.rest().decode(errors="replace")
        calls: list[ToolCall] = []
        for reply in _replies_in(self._stdout or "")[0]:
            calls = merge_calls(calls, read_reply(reply, self._agent).tool_calls)
        return calls

    async def run(self, input: Any, context: Context) -> Run:
        self._stdout = None
        with _with_history_file(context, self._resources) as told:
            command = Command(self._argv, told, self._resources)
            self._child = command.child
            ended = await command.communicate(as_text(input))
        self._stdout = ended.stdout
        (reply, *others), printed = _replies_in(ended.stdout)
        if printed:
            command.child.log.add(printed.encode())
        name, code = self._argv[0], ended.code
        error = explain_failure(name, code, ended.stderr, self._resources) if code else None
        run = await self._reader.read(reply, context)
        if others and len(self.calls_so_far()) > len(run.tool_calls):
            run = replace(run, trace_gap="unread")
        if error:
            gap = run.trace_gap or "error"
            run = replace(run, status="error", error=run.error or error, trace_gap=gap)
        self._stdout = ""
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
            code, stderr = child.exit_code, child.log.peek()
            raise LoadFailure(explain_failure(self._argv[0], code, stderr, self._resources))

    async def run(self, input: Any, context: Context) -> Run:
        child = self._child
        assert child
        request = encode({"input": input, **context.as_json()})
        try:
            child.stdout.drain()
            if unasked := child.stdout.rest():
                child.log.add(unasked)
            started = time.perf_counter()
            await write(child.stdin, request)
            reply, answered = await self._reply(child)
        except BaseException as error:
            await child.stop()
            if isinstance(error, TooLarge):
                raise Ungraded(f"`{self._argv[0]}` was stopped: {error}", "crash") from None
            raise
        run = await self._reader.read(reply, context)
        return replace(run, latency_ms=round((answered - started) * 1000, 3))

    async def _reply(self, child: Child) -> tuple[Any, float]:
        """The reply and its time of arrival. Whatever else is on stdout goes to the log."""
        doubtful = None
        with anyio.CancelScope() as waiting:
            while (line := await child.stdout.line()) is not None:
                value = _parse(line.decode(errors="replace"))
                if is_record(value) and not _is_log(value):
                    self._sends_records = True
                    return value, time.perf_counter()
                if isinstance(value, str):
                    return value, time.perf_counter()
                if value is MISSING or _is_log(value) or self._sends_records:
                    child.log.add(line)
                    continue
                # A number or a plain object may be the reply, or a stray print before it.
                doubtful = value, time.perf_counter()
                if self._sends_records is False:
                    return doubtful
                waiting.deadline = anyio.current_time() + _SECONDS_FOR_A_RECORD
        if doubtful and waiting.cancelled_caught:
            self._sends_records = False
            return doubtful
        await child.stop(grace=0.2)
        code, stderr = child.exit_code or 0, child.log.peek()
        said = end_of_log(stderr, self._resources)
        message = f"`{self._argv[0]}` {describe_exit(code)} mid-run{said}"
        fault = from_exit(code, stderr, message, self._resources.folder)
        raise fault or Ungraded(message, "crash")


async def _until_reading(child: Child) -> None:
    """Wait out start-up. JSON ignores a leading space, so we send one and see it taken."""
    await write(child.stdin, b" ")
    unread = array.array("i", [1])
    while unread[0] and child.exit_code is None:
        await anyio.sleep(0.003)
        fcntl.ioctl(child.stdin, termios.FIONREAD, unread)


@contextmanager
def _with_history_file(context: Context, resources: Resources) -> Iterator[Context]:
    """A variable holds at most 128 KiB, which a conversation soon passes."""
    if not context.history:
        yield context
        return
    import tempfile

    with tempfile.NamedTemporaryFile(prefix="fairgate-history-", suffix=".json") as file:
        file.write(encode(context.history))
        file.flush()
        if resources.owner:
            os.fchown(file.fileno(), *resources.owner)
        yield replace(context, variables={**context.variables, "FAIRGATE_HISTORY_FILE": file.name})


def _replies_in(stdout: str) -> tuple[list[Any], str]:
    """The reply, then any other run records that were printed; and the rest, for the log."""
    text = stdout.removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")
    if (whole := _parse(text)) is not MISSING:
        return [whole if isinstance(whole, dict | list) else text], ""
    records: list[tuple[Any, re.Match[str]]] = []
    for match in _PRINTED.finditer(text) if "{" in text else ():
        value = _parse(match[match.lastindex]) if match.lastindex else None
        if is_record(value) and not _is_log(value):
            records.append((value, match))
    if not records:
        return [text], ""
    records.reverse()
    records.sort(key=lambda found: ("output" not in found[0], "tool_calls" not in found[0]))
    start, end = records[0][1].span()
    return [value for value, _ in records], (text[:start] + text[end + 1 :]).rstrip()


def _is_log(value: Any) -> bool:
    if not isinstance(value, dict) or not _LOG_KEYS & value.keys():
        return False
    # A run record may have a `severity` of its own.
    return not is_record(value) or bool(value.keys() & {"msg", "message", "event"})


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return MISSING
