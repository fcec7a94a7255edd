"""The working tree, as a place to read evals from."""

import errno
import glob
import stat
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class LocalFiles:
    root: Path

    def read(self, path: str, limit: int) -> bytes:
        file = self.root / path
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(file.stat().st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        with file.open("rb") as stream:
            return stream.read(limit)

    def glob(self, pattern: str) -> list[str]:
        found = glob.iglob(pattern, root_dir=self.root, recursive=True, include_hidden=True)
        return sorted({path for path in found if (self.root / path).is_file()})
