"""The files of a commit, downloaded as they are read."""

import errno
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from posixpath import dirname, join

from fairgate.git import lfs, objects

_MOST_LINKS = 40
_LONGEST_LINK = 4096

ReadBlob = Callable[[str, int, set[str]], bytes]
"""Takes a blob, a limit, and the other blobs that are worth downloading along with it."""


class CommitFiles:
    def __init__(self, tree: objects.Tree, read_blob: ReadBlob, work_tree: Path) -> None:
        self._tree = tree
        self._read_blob = read_blob
        self._work_tree = work_tree
        self._expected: set[str] = set()

    def read(self, path: str, limit: int) -> bytes:
        real = self._resolve(path)
        if real in self._folders:
            raise IsADirectoryError(errno.EISDIR, "Is a directory", path)
        blob = self._blob(real, max(limit, lfs.POINTER_BYTES))
        if not (digest := lfs.pointed_to(blob)):
            return blob[:limit]
        if lfs.sha256(self._work_tree / real) != digest:
            raise OSError(errno.ENODATA, "This version is in Git LFS, not in the checkout", path)
        with (self._work_tree / real).open("rb") as file:
            return file.read(limit)

    def glob(self, pattern: str) -> Sequence[str]:
        parts = [part for part in pattern.split("/") if part not in ("", ".")]
        found = dict(self._walk("", parts + ["*"] * (parts[-1:] == ["**"])))
        self._expected.update(self._tree[real].oid for real in found.values())
        return sorted(found)

    def _walk(
        self, path: str, parts: list[str], above: tuple[str, ...] = ()
    ) -> Iterator[tuple[str, str]]:
        """Each matching file under a path, and where it really is."""
        try:
            real = self._resolve(path)
        except OSError:
            return
        if not parts:
            if real not in self._folders:
                yield path, real
            return
        part, *rest = parts
        if real not in self._folders or real in above:  # A link can lead back up.
            return
        if part == "..":
            yield from self._walk(join(path, part), rest)
        elif part == "**":
            yield from self._walk(path, rest)
            for name in self._names(real, "*"):
                yield from self._walk(join(path, name), parts, (*above, real))
        else:
            for name in self._names(real, part):
                yield from self._walk(join(path, name), rest)

    def _names(self, folder: str, pattern: str) -> list[str]:
        """As on disk, a wildcard does not match a leading dot."""
        names = (name for name in self._folders[folder] if fnmatchcase(name, pattern))
        return [name for name in names if pattern.startswith(".") or not name.startswith(".")]

    def _resolve(self, path: str) -> str:
        """The file or folder that a path leads to, through links that stay inside the commit."""
        real, names, links = "", path.split("/"), 0
        while names:
            name = names.pop(0)
            if name in ("", "."):
                continue
            step = dirname(real) if name == ".." and real else join(real, name)
            entry = self._tree.get(step)
            if entry is None and step not in self._folders:
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)
            if entry and entry.mode == objects.SUBMODULE:
                raise FileNotFoundError(errno.ENOENT, "It is in a submodule", path)
            if entry and entry.mode == objects.SYMLINK:
                target = self._blob(step, _LONGEST_LINK).decode(errors="surrogateescape")
                links += 1
                if target.startswith("/") or links > _MOST_LINKS:
                    raise FileNotFoundError(errno.ENOENT, "A link leads to no tracked file", path)
                names[:0] = target.split("/")
            else:
                real = step
        return real

    def _blob(self, path: str, limit: int) -> bytes:
        expected, self._expected = self._expected, set()
        return self._read_blob(self._tree[path].oid, limit, expected)

    @cached_property
    def _folders(self) -> dict[str, set[str]]:
        """The names in each folder."""
        folders: dict[str, set[str]] = defaultdict(set)
        for path in self._tree:
            while path:
                path, _, name = path.rpartition("/")
                folders[path].add(name)
        return dict(folders)
