"""Write a job's files."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic_core import to_json

from fairgate import render
from fairgate.model.errors import JobError, UsageError
from fairgate.model.report import Report
from fairgate.model.results import Trial
from fairgate.model.stored_trial import encode_trial

REPORT = "report.json"
COMMENT = "comment.md"


def make_folder(folder: Path, owner: tuple[int, int] | None) -> None:
    """A folder that we make ignores itself. One that was there is the user's to look after."""
    if folder.is_symlink() and owner:
        raise UsageError(f"{folder} is a link, and fairgate writes only inside the workspace")
    is_ours = not folder.exists() or folder.name == ".fairgate"
    if is_ours and not (folder / ".gitignore").exists():
        write_file(folder / ".gitignore", [b"*\n"], owner)


def write_file(path: Path, pieces: Iterable[bytes], owner: tuple[int, int] | None = None) -> None:
    """All or nothing, and never through a link that the checkout has put in its place."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        made = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb", buffering=2**18) as file:
            file.writelines(pieces)
        for each in (*made, draft) if owner else ():
            os.lchown(each, *owner or ())
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise JobError(f"{path} cannot be written: {error.strerror}") from None


def write_renderings(
    report: Report, junit: Path | None, html: Path | None, owner: tuple[int, int] | None = None
) -> None:
    if junit:
        write_file(junit, [render.junit(report).encode()], owner)
    if html:
        write_file(html, map(str.encode, render.html_pieces(report)), owner)


def report_pieces(
    report: Report, encoded: Callable[[Trial], bytes] = encode_trial
) -> Iterator[bytes]:
    """`report.json`. Each trial has a line to itself, so that it can be read without the rest."""

    def opened(data: object, *inner: str) -> bytes:
        head = to_json(data, exclude=set(inner), inf_nan_mode="null")
        return b'%b,"%b":[' % (head[:-1], inner[0].encode())

    yield opened(report, "suites", "tapes")
    for position, suite in enumerate(report.suites):
        yield b"," * bool(position) + opened(suite, "cases")
        for index, case in enumerate(suite.cases):
            yield b"," * bool(index) + opened(case, "trials", "pairs")
            for number, trial in enumerate(case.trials):
                yield b"%b\n%b\n" % (b"," * bool(number), encoded(trial))
            yield b'],"pairs":['
            for number, pair in enumerate(case.pairs):
                sides = encoded(pair.base), encoded(pair.head)
                yield b"," * bool(number) + b'{"base":\n%b\n,"head":\n%b\n}' % sides
            yield b"]}"
        yield b"]}"
    yield b"]}\n"
