"""Bounded, non-blocking reads and writes on a child's descriptors.

These sit on the event loop's own readers: a stream object for each would cost more than a
trivial agent's whole run.
"""

import asyncio
import os

import anyio

MAX_REPLY_BYTES = 32 * 2**20
_LOG_BYTES = 64 * 2**10
_READ_BYTES = 64 * 2**10


class TooLarge(Exception):
    def __str__(self) -> str:
        return f"its reply is larger than {MAX_REPLY_BYTES // 2**20} MiB"


class _Reader:
    """Owns a descriptor, and reads it whenever it has data."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.ended = False
        self._buffer = bytearray()
        self._loop = asyncio.get_running_loop()
        os.set_blocking(descriptor, False)
        self._loop.add_reader(descriptor, self._read)

    def _read(self) -> bool:
        try:
            chunk = os.read(self.descriptor, _READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            chunk = b""
        self._buffer += chunk
        if not chunk:
            self._stop()
        self._received(chunk)
        return bool(chunk)

    def _received(self, chunk: bytes) -> None:
        raise NotImplementedError

    def _stop(self) -> None:
        if not self.ended:
            self.ended = True
            self._loop.remove_reader(self.descriptor)

    def drain(self) -> None:
        """Take in what is already written. Bounded, since a stray child may go on writing."""
        for _ in range(32):
            if self.ended or not self._read():
                break

    def close(self) -> None:
        if self.descriptor >= 0:
            self.drain()
            self._stop()
            os.close(self.descriptor)
            self.descriptor = -1
            self._received(b"")


class Log(_Reader):
    """Keeps the end of what a child prints."""

    _cut = False

    def _received(self, chunk: bytes) -> None:
        if len(self._buffer) > _LOG_BYTES:
            del self._buffer[:-_LOG_BYTES]
            self._cut = True

    def add(self, line: bytes) -> None:
        self._buffer += line + b"\n"
        self._received(line)

    def peek(self) -> str:
        self.drain()
        # The cut may have split a secret, which redaction would then miss.
        return self._buffer[_LOG_BYTES // 8 if self._cut else 0 :].decode(errors="replace")

    def take(self) -> str:
        text = self.peek()
        self._buffer.clear()
        self._cut = False
        return text


class Replies(_Reader):
    """A child's answers, by line or as a whole."""

    _waiter: asyncio.Future[None] | None = None
    _searched = 0

    def _received(self, chunk: bytes) -> None:
        if len(self._buffer) > MAX_REPLY_BYTES:
            self._stop()
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def _more(self) -> None:
        self._waiter = self._loop.create_future()
        await self._waiter

    async def line(self) -> bytes | None:
        """The next line, or None once there will be no more. Raises `TooLarge`."""
        while (end := self._buffer.find(b"\n", self._searched)) < 0:
            self._searched = len(self._buffer)
            if self.ended:
                return self.rest() or None
            await self._more()
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        self._searched = 0
        return line

    async def until_end(self) -> bytes:
        while not self.ended:
            await self._more()
        return self.rest()

    def rest(self) -> bytes:
        """Whatever has come and is not yet taken. Raises `TooLarge`."""
        if len(self._buffer) > MAX_REPLY_BYTES:
            self._buffer.clear()
            raise TooLarge
        rest = bytes(self._buffer)
        self._buffer.clear()
        self._searched = 0
        return rest


async def write(descriptor: int, data: bytes) -> None:
    """Write to a non-blocking descriptor. A reader that has gone shows as its missing reply."""
    unsent = memoryview(data)
    while unsent:
        try:
            unsent = unsent[os.write(descriptor, unsent) :]
        except BlockingIOError:
            await anyio.wait_writable(descriptor)
        except OSError:
            return
