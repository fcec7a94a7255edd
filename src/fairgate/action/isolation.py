"""What keeps an agent from the gate's token, and from root. None of it is a sandbox."""

import os
import pwd
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp

_PR_SET_DUMPABLE = 4


def hide_token(token: str) -> None:
    """From the programs that the gate starts, and from whatever else runs as its user."""
    for name in [name for name, value in os.environ.items() if value.strip() == token]:
        del os.environ[name]
    if sys.platform == "linux":
        import ctypes

        # Else /proc would go on showing the environment that we started with, and our memory.
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, *[ctypes.c_ulong(0)] * 4)


def owner_of(workspace: Path) -> tuple[int, int] | None:
    """The user and group to step down to, where we are root in another user's folder."""
    found = workspace.stat()
    return (found.st_uid, found.st_gid) if os.geteuid() == 0 and found.st_uid != 0 else None


def login_of(owner: tuple[int, int], environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that a user needs whom the container does not know."""
    home = environment.get("HOME", "")
    if not (os.path.isdir(home) and os.stat(home).st_uid == owner[0]):
        home = mkdtemp(prefix="fairgate-home-")
        os.chown(home, *owner)
    try:
        name = pwd.getpwuid(owner[0]).pw_name
    except KeyError:
        name = "runner"
    return {"HOME": home, "USER": name, "LOGNAME": name}
