"""Git LFS pointers, which stand in a commit for the files that the checkout has."""

import hashlib
import re
from pathlib import Path

POINTER_BYTES = 1024


def pointed_to(blob: bytes) -> str | None:
    """The SHA-256 of the real file, if this blob is a pointer."""
    found = re.match(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n", blob)
    return found[1].decode() if found else None


def sha256(file: Path) -> str | None:
    """None unless it is a regular file that can be read."""
    try:
        if file.is_symlink() or not file.is_file():
            return None
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except OSError:
        return None
