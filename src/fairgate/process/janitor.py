"""A script that ends a run's processes once its stdin closes, even if the gate was killed.

Its argument is the name of a variable that every child of the run inherits, which finds those
that left their process group. Stdin lists the live groups, as `+id` and `-id` lines.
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


def main() -> None:
    groups = set()
    for line in sys.stdin.buffer:
        if (group := int(line)) > 0:
            groups.add(group)
        else:
            groups.discard(-group)
    _kill([-group for group in groups])
    for _ in range(50):  # A process can fork between being listed and being killed.
        if not (strays := _marked(f"{sys.argv[1]}=".encode())):
            break
        _kill(strays)


if __name__ == "__main__":
    main()
