"""Which process is at the other end of a loopback connection. Linux only."""

import ctypes
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

Address = tuple[str, int]

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_INODE_OFFSET = 84


class SocketOwners:
    def __init__(self, user: tuple[int, int] | None) -> None:
        """`user` is the user and group that children run as, where that is not our own."""
        self._user = user
        self._last_descriptor = "0"

    def find(self, client: Address, server: Address, likely: Sequence[int]) -> list[int] | None:
        """The owner and its ancestors, groups and sessions, up to the first one that is `likely`.

        It is empty if the connection has gone, and None if the owner is hidden from us."""
        if not (inode := _ask_kernel(client, server) or _read_table(client, server)):
            return []
        with _reading_as(self._user):
            owner = self._owner(f"socket:[{inode}]", likely)
        return None if owner is None else _lineage(owner, likely)

    def _owner(self, link: str, likely: Sequence[int]) -> int | None:
        # Workers that run the same code tend to get the same descriptor.
        for pid in likely:
            if _link(pid, self._last_descriptor) == link:
                return pid
        for pid in _candidates(likely):
            with suppress(OSError):
                for descriptor in os.listdir(f"/proc/{pid}/fd"):
                    if _link(pid, descriptor) == link:
                        self._last_descriptor = descriptor
                        return pid
        return None


def _candidates(likely: Sequence[int]) -> Iterator[int]:
    yield from likely
    others = {int(name) for name in os.listdir("/proc") if name.isdigit()}
    yield from sorted(others.difference(likely), reverse=True)


def _link(pid: int, descriptor: str) -> str | None:
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except OSError:
        return None


def _lineage(pid: int, likely: Sequence[int]) -> list[int]:
    lineage = [pid]
    with suppress(OSError):
        while pid > 1 and pid not in likely and pid != os.getpid():
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            pid, group, session = map(int, fields[1:4])
            lineage += [group, session, pid]
    return lineage


def _ask_kernel(client: Address, server: Address) -> int | None:
    """The client's socket's inode, in microseconds. Some sandboxes have no such call."""
    hosts = [socket.inet_aton(host) for host, _ in (client, server)]
    which = struct.pack("!HH16s16s4x", client[1], server[1], *hosts) + b"\xff" * 8
    query = struct.pack("=BBxxI", socket.AF_INET, socket.IPPROTO_TCP, 0xFFFFFFFF) + which
    header = struct.pack("=IHHII", 16 + len(query), _SOCK_DIAG_BY_FAMILY, 1, 0, 0)
    with (
        suppress(OSError, struct.error),
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel,
    ):
        kernel.send(header + query)
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)
        if struct.unpack_from("=H", answer, 4)[0] == _SOCK_DIAG_BY_FAMILY:
            return int(struct.unpack_from("=I", answer, _INODE_OFFSET)[0])
    return None


def _read_table(client: Address, server: Address) -> int | None:
    """The same in milliseconds. Java and Go may reach an IPv4 address from an IPv6 socket."""
    ports = (f":{client[1]:04X}", f":{server[1]:04X}")
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError), open(table) as rows:
            for fields in map(str.split, rows):
                if (fields[1][-5:], fields[2][-5:]) == ports and fields[9] != "0":
                    return int(fields[9])
    return None


@contextmanager
def _reading_as(user: tuple[int, int] | None) -> Iterator[None]:
    """In a container, root may not read another user's descriptors. Only this thread changes."""
    if not user:
        yield
        return
    libc = ctypes.CDLL(None)
    group, own = libc.setfsgid(user[1]), libc.setfsuid(user[0])
    try:
        yield
    finally:
        libc.setfsuid(own)
        libc.setfsgid(group)
