"""Read reports, and write what a job leaves behind."""

import os
import stat
from pathlib import Path

from fairgate.model.codec import Unreadable, decode_report
from fairgate.model.errors import JobError, UsageError
from fairgate.model.report import Report

REPORT = "report.json"
COMMENT = "comment.md"
MAX_REPORT_BYTES = 2**30


def read_report(path: Path, limit: int = MAX_REPORT_BYTES) -> Report:
    """`path` may also be the folder that holds it."""
    if path.is_dir():
        path /= REPORT
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):
            raise Unreadable("is not a regular file")
        if found.st_size > limit:
            raise Unreadable(f"is larger than {limit // 2**20} MiB")
        return decode_report(path.read_bytes())
    except OSError as error:
        raise UsageError(f"the report {path} cannot be read: {error.strerror}") from None
    except Unreadable as error:
        raise UsageError(f"the report {path} {error}") from None


def make_folder(folder: Path, owner: tuple[int, int] | None) -> None:
    """A folder that we make ignores itself. One that was there is the user's to look after."""
    if folder.is_symlink() and owner:
        raise UsageError(f"{folder} is a link, and fairgate writes only inside the workspace")
    is_ours = not folder.exists() or folder.name == ".fairgate"
    if is_ours and not (folder / ".gitignore").exists():
        write_file(folder / ".gitignore", b"*\n", owner)


def clear(folder: Path) -> None:
    """An earlier run's verdict must not pass for that of a run that was killed."""
    for name in (REPORT, COMMENT):
        (folder / name).unlink(missing_ok=True)


def write_file(path: Path, content: bytes, owner: tuple[int, int] | None = None) -> None:
    """All or nothing, and never through a link that the checkout has put in its place."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        made = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            file.write(content)
        for each in (*made, draft) if owner else ():
            os.lchown(each, *owner or ())
        draft.replace(path)
    except OSError as error:
        raise JobError(f"{path} cannot be written: {error.strerror}") from None
