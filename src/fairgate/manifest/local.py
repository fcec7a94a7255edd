"""The working tree, as a place to read evals from."""

import errno
import glob
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class LocalFiles:
    root: Path

    def read(self, path: str, limit: int) -> bytes:
        file = self.root / path
        status = file.stat()
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        with file.open("rb") as stream:
            return stream.read(min(limit, status.st_size))

    def glob(self, pattern: str) -> list[str]:
        return sorted({path for path in self._matches(pattern) if (self.root / path).is_file()})

    def _matches(self, pattern: str) -> Iterator[str]:
        """The library's own `**` goes round and round a link that leads back up."""
        spanning = re.search(r"(?<![^/])(\*\*(/|$))+", pattern)
        if not spanning:
            yield from glob.iglob(pattern, root_dir=self.root)
            return
        head, tail = pattern[: spanning.start()], pattern[spanning.end() :] or "*"
        for top in glob.iglob(head, root_dir=self.root) if head else [""]:
            for folder in self._folders(top, ()):
                yield from self._matches(glob.escape(folder) + tail)

    def _folders(self, top: str, above: tuple[Path, ...]) -> Iterator[str]:
        real = (self.root / top).resolve()
        if real not in above:
            yield top
            for name in glob.glob("*/", root_dir=real):
                yield from self._folders(top + name, (*above, real))
