"""The files that evals are read from: a working tree, or a commit."""

from collections.abc import Sequence
from typing import Protocol


class Files(Protocol):
    """Paths are POSIX paths from the repository's root."""

    def read(self, path: str, limit: int) -> bytes:
        """At most `limit` bytes of a file. Raises `OSError` if it cannot be read."""

    def glob(self, pattern: str) -> Sequence[str]:
        """The files that match, sorted. `**` spans folders, and `*` does not."""
