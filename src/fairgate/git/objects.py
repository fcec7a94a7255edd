"""Reading the commits, trees and files of a repository that has them."""

import errno
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from posixpath import dirname, join
from typing import NamedTuple

from fairgate.git.program import Git

OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
FILE, SYMLINK, SUBMODULE = "100644", "120000", "160000"
LFS_POINTER_BYTES = 1024
_MOST_LINKS = 40
_LONGEST_LINK = 4096


class TreeEntry(NamedTuple):
    mode: str
    oid: str


Tree = dict[str, TreeEntry]
"""Every file, by its whole path."""


def object_format(oid: str) -> str:
    return "sha256" if len(oid) == 64 else "sha1"


def resolve(git: Git, name: str) -> str | None:
    return git.ask("rev-parse", "--verify", "--quiet", "--end-of-options", name + "^{commit}")


def parents(git: Git, commit: str) -> list[str]:
    # The commit itself names its parents even where a shallow clone hides them.
    header = git.text("cat-file", "commit", commit).partition("\n\n")[0]
    return re.findall(r"^parent ([0-9a-f]+)$", header, re.MULTILINE)


def first_parents(git: Git, commit: str, limit: int) -> list[str]:
    """The commit and its first-parent ancestors, nearest first, as far as they are present."""
    options = ["--first-parent", "--ignore-missing", f"--max-count={limit}"]
    return git.text("rev-list", *options, commit, "--").split()


def listing(git: Git, commit: str, *paths: str) -> list[str]:
    """A line for every file. Two commits are compared faster by these than by their trees."""
    return git.fields("ls-tree", "-r", "-z", "--full-tree", commit, "--", *paths)


def blobs(git: Git, oids: Sequence[str], limit: int) -> Iterator[bytes | None]:
    """Each in turn, from one call of git. None for one that is missing or over the limit."""
    with git.reading("cat-file", "--batch", stdin="\n".join(oids).encode()) as output:
        for _ in oids:
            _, _, size = (*output.readline().split(), b"", b"", b"")[:3]
            content = output.read(int(size)) if size and int(size) <= limit else None
            unread = int(size) + 1 - len(content or b"") if size else 0
            while unread and (skipped := output.read(min(unread, 2**20))):
                unread -= len(skipped)
            yield content


def tree(lines: Iterable[str]) -> Tree:
    entries = {}
    for line in lines:
        mode, _, rest = line.split(" ", 2)
        oid, _, path = rest.partition("\t")
        entries[path] = TreeEntry(mode, oid)
    return entries


def lfs_digest(blob: bytes) -> str | None:
    """The SHA-256 of the real file, if this blob is a Git LFS pointer."""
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


ReadBlob = Callable[[str, int, set[str]], bytes]
"""Takes a blob, a limit, and the other blobs that are worth downloading along with it."""


class CommitFiles:
    """The files of a commit, downloaded as they are read."""

    def __init__(self, tree: Tree, read_blob: ReadBlob, work_tree: Path) -> None:
        self._tree = tree
        self._read_blob = read_blob
        self._work_tree = work_tree
        self._expected: set[str] = set()

    def read(self, path: str, limit: int) -> bytes:
        real = self._resolve(path)
        if real in self._folders:
            raise IsADirectoryError(errno.EISDIR, "Is a directory", path)
        blob = self._blob(real, max(limit, LFS_POINTER_BYTES))
        if not (digest := lfs_digest(blob)):
            return blob[:limit]
        if sha256(self._work_tree / real) != digest:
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
            if entry and entry.mode == SUBMODULE:
                raise FileNotFoundError(errno.ENOENT, "It is in a submodule", path)
            if entry and entry.mode == SYMLINK:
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
