"""A script that clears up after a run once its stdin closes, even if the gate was killed.

`processes MARK` ends the run's processes. Stdin lists the live groups, as `+id` and `-id` lines,
and the variable MARK, which every child inherits, finds those that left their group.
`folder PATH` removes a folder.
"""

import os
import sys

_SIGKILL = 9  # Importing `signal` would double this script's start-up.


def _marked(mark: bytes) -> list[int]:
    found = []
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        try:
            with open(f"/proc/{int(name)}/environ", "rb") as environment:
                if mark in environment.read():
                    found.append(int(name))
        except (OSError, ValueError):
            continue
    return found


def _kill(targets: list[int]) -> None:
    for target in targets:
        try:
            os.kill(target, _SIGKILL)
        except OSError:
            continue


def end_processes(mark: str) -> None:
    groups = set()
    for line in sys.stdin.buffer:
        if (group := int(line)) > 0:
            groups.add(group)
        else:
            groups.discard(-group)
    _kill([-group for group in groups])
    for _ in range(50):  # A process can fork between being listed and being killed.
        if not (strays := _marked(f"{mark}=".encode())):
            break
        _kill(strays)


def remove(folder: str) -> None:
    """Follows no link."""
    import shutil

    for _ in range(10):  # A process that is being killed may still write to it.
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.isdir(folder) or os.path.islink(folder):
            return
        # Some tools, such as Go, leave read-only folders.
        _make_writable(folder)
        for parent, names, _files in os.walk(folder):
            for name in names:
                _make_writable(os.path.join(parent, name))


def _make_writable(folder: str) -> None:
    try:
        if not os.path.islink(folder):
            os.chmod(folder, 0o700)
    except OSError:
        return


if __name__ == "__main__":
    if sys.argv[1] == "processes":
        end_processes(sys.argv[2])
    else:
        sys.stdin.buffer.read()
        remove(sys.argv[2])
