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
        status = file.stat()
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        with file.open("rb") as stream:
            return stream.read(min(limit, status.st_size))

    def glob(self, pattern: str) -> list[str]:
        found = glob.iglob(pattern, root_dir=self.root, recursive=True)
        return sorted({path for path in found if (self.root / path).is_file()})
