"""Files into documents, within the limits on size."""

import errno
import glob
import io
import posixpath
import re
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fairgate.manifest.document import (
    MARKS,
    MAX_FILE_BYTES,
    MAX_MARKS,
    MAX_TOTAL_BYTES,
    Document,
    Mistake,
    shown,
    suggest,
)
from fairgate.manifest.json_format import read_json, read_json_dataset
from fairgate.manifest.tables import read_csv
from fairgate.manifest.yaml_format import read_yaml
from fairgate.model.errors import Source, UsageError
from fairgate.model.evals import Files

ACCEPTED = "fairgate.accepted.yml"

Format = Callable[[str, str], Document]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".yml", ".yaml"), read_yaml),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json_dataset),
}
_TABLES = (".csv", ".tsv")
_WORKBOOK = re.compile(r"(.*\.xls[xm])(?:#(.+))?", re.IGNORECASE)
_LFS_POINTER = b"version https://git-lfs."


class Reader:
    """Reads what one manifest names, and remembers what that was."""

    def __init__(self, manifest: str, files: Files) -> None:
        self._manifest = posixpath.normpath(manifest)
        self._folder = posixpath.dirname(self._manifest)
        self._files = files
        self._bytes = 0
        self._marks = 0
        self._sources: dict[str, bytes | None] = {}
        self.paths: list[str] = []
        self.globs: list[str] = []

    def manifest(self) -> Document:
        return self._settings(self._manifest)

    def accepted(self) -> Document | None:
        """The file of accepted changes, if there is one."""
        path = self._path(ACCEPTED)
        try:
            self._files.read(path, 1)
        except FileNotFoundError:
            self.globs.append(glob.escape(path))  # So that its removal is noticed.
            return None
        except OSError:
            pass  # Reading it whole says why.
        return self._settings(path)

    def _settings(self, path: str) -> Document:
        try:
            return self._document(path, read_json if path.endswith(".json") else read_yaml)
        except Mistake as mistake:
            raise UsageError(mistake.message, Source(path)) from None

    def find(self, written: str) -> Sequence[str]:
        """The dataset files that a path or a glob names."""
        workbook = _WORKBOOK.fullmatch(written)
        sheet = f"#{workbook[2]}" if workbook and workbook[2] else ""
        written = written.removesuffix(sheet)
        if not glob.has_magic(written):
            return [self._path(written) + sheet]
        pattern = self.pattern(written)
        self.globs.append(pattern)
        own = self._manifest, self._path(ACCEPTED)
        # Excel keeps a `~$` file beside a workbook that is open.
        matches = (path for path in self._files.glob(pattern) if "/~$" not in f"/{path}")
        if found := [path + sheet for path in matches if path not in own]:
            return found
        raise Mistake(f"no file matches {shown(pattern)}")

    def dataset(
        self, path: str, input_names: Collection[str], used: Collection[str] = ()
    ) -> list[Document]:
        """A file's document, or one for each sheet of a workbook."""
        extension = posixpath.splitext(path)[1].lower()
        if workbook := _WORKBOOK.fullmatch(path):
            from fairgate.manifest.workbooks import read_workbook

            path, sheet = workbook.groups()
            documents, size = read_workbook(path, self._read(path), sheet, input_names, used)
            self._count(size)
            return documents
        if extension in _TABLES:
            return [self._document(path, partial(read_csv, input_names=input_names))]
        if extension in _FORMATS:
            return [self._document(path, _FORMATS[extension])]
        extensions = ", ".join([*_FORMATS, *_TABLES, ".xlsx"])
        raise Mistake(
            f"{shown(path)} is not a dataset file ({extensions}); `cases` takes paths, "
            "globs such as `evals/*.yml`, and mappings with an `input`"
        )

    def source_file(self, written: str) -> bytes | None:
        """A scorer's source, if it is there."""
        path = self._path(written)
        if path not in self._sources:
            try:
                self._sources[path] = self._files.read(path, MAX_FILE_BYTES)
                self.paths.append(path)
            except (OSError, ValueError):  # No path may hold a NUL.
                self._sources[path] = None
        return self._sources[path]

    def pattern(self, written: str) -> str:
        """A glob from the manifest's folder, as one from the repository's root."""
        return posixpath.normpath(posixpath.join(glob.escape(self._folder), written))

    def _path(self, written: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, written))

    def _document(self, path: str, read: Format) -> Document:
        text = decode(path, self._read(path))
        self._marks += sum(map(text.count, MARKS))
        if self._marks > MAX_MARKS:
            raise Mistake(
                f"with {shown(path)}, the evals are over the limit of {MAX_MARKS:,} lines, "
                "commas, brackets and list items"
            )
        document = read(path, text)
        self._count(document.aliased_bytes)
        return document

    def _count(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_TOTAL_BYTES:
            limit = f"{MAX_TOTAL_BYTES // 10**6} MB"
            raise Mistake(f"the evals are over the limit of {limit} in all")

    def _read(self, path: str) -> bytes:
        try:
            data = self._files.read(path, MAX_FILE_BYTES + 1)
        except FileNotFoundError:
            raise Mistake(f"there is no file {shown(path)}{self._hint(path)}") from None
        except OSError as error:
            raise Mistake(f"cannot read {shown(path)}: {error.strerror or error}") from None
        if len(data) > MAX_FILE_BYTES:
            raise Mistake(f"{shown(path)} is over the limit of {MAX_FILE_BYTES // 10**6} MB")
        if data.startswith(_LFS_POINTER):
            raise UsageError("this is a Git LFS pointer; check out with `lfs: true`", Source(path))
        self._count(len(data))
        self.paths.append(path)
        return data

    def _hint(self, missing: str) -> str:
        if "\\" in missing:
            return "; write paths with `/`"
        folder, name = posixpath.split(missing)
        beside = self._files.glob(posixpath.join(glob.escape(folder), "*"))
        hint = suggest(name, map(posixpath.basename, beside))
        return hint or ("; `fairgate init` writes one" if missing == self._manifest else "")


def decode(path: str, data: bytes) -> str:
    advice = "save the file as UTF-8 (in Excel, as `CSV UTF-8`)"
    try:
        # A checkout with Windows line ends has the same cases as any other.
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"this is not UTF-8 text; {advice}", Source(path, line)) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UsageError(f"this line has a NUL byte; remove it, or {advice}", Source(path, line))
    if text.startswith("```"):
        raise UsageError("this is a Markdown code fence; remove it, and the last", Source(path))
    return text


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
