"""The notes ref as it stood at one moment: reading its records, and making its next commit."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from fairgate.git import objects
from fairgate.git.sources import Source, read_blob
from fairgate.model.codec import Unreadable, decode, decode_record, encode
from fairgate.model.record import Record

LARGEST_RECORD = 100_000_000
"""In bytes. GitHub refuses a larger object."""

# `git notes` passes over, and keeps, a file that is not named like a commit.
_LEDGER = "fairgate.json"
_AUTHOR = "fairgate <fairgate@noreply.invalid>"


@dataclass(slots=True)
class Ledger:
    """What pruning needs to know, so that it downloads no record."""

    writes: int = 0
    """Since the ref was last compacted."""
    recorded: dict[str, int] = field(default_factory=dict)
    """When each commit was recorded, in Unix time, in the order of writing."""


class Notes:
    def __init__(self, source: Source, ref: str) -> None:
        self.source = source
        self.snapshot = source.snapshot(ref)
        git, tip = self.snapshot
        self._tree = objects.tree(objects.listing(git, tip)) if tip else {}
        # Git spreads notes over as many levels of folders as it sees fit.
        names = {path.replace("/", ""): path for path in self._tree}
        self._paths = {n: path for n, path in names.items() if objects.OBJECT_ID.fullmatch(n)}

    def __contains__(self, commit: str) -> bool:
        return commit in self._paths

    @property
    def is_foreign(self) -> bool:
        """The ref exists, and fairgate has never written to it."""
        return self.snapshot.commit is not None and _LEDGER not in self._tree

    def text(self, commit: str, along: Iterable[str] = ()) -> bytes | None:
        """`along` are the commits whose records will be read next."""
        if commit not in self:
            return None
        return self._read(self._paths[commit], [self._paths[each] for each in along])

    def record(self, commit: str, along: Iterable[str] = ()) -> Record:
        """Raises `Unreadable`, with a whole sentence."""
        text = self.text(commit, along) or b""
        try:
            if len(text) > LARGEST_RECORD:
                raise Unreadable(f"is larger than {LARGEST_RECORD:,} bytes")
            record = decode_record(text)
            if record.commit != commit:
                # `git commit --amend` and `git rebase` can be set to copy notes.
                raise Unreadable("was made for another commit")
            if record.recorded_at.tzinfo is None:
                raise Unreadable("is corrupt (recorded_at: it has no time zone)")
        except Unreadable as error:
            raise type(error)(f"The record of {commit[:7]} in {self.source.name} {error}") from None
        return record

    def ledger(self) -> Ledger:
        """A record that someone else added, or any if the ledger is lost, counts as new."""
        try:
            known = decode(Ledger, self._read(_LEDGER)) if _LEDGER in self._tree else Ledger()
        except Unreadable:
            known = Ledger()
        recorded = {commit: when for commit, when in known.recorded.items() if commit in self}
        unknown = [commit for commit in self._paths if commit not in recorded]
        return Ledger(known.writes, dict.fromkeys(unknown, int(time.time())) | recorded)

    def write(self, commit: str, text: bytes, ledger: Ledger, *, squash: bool) -> str:
        """Makes a commit with this note added and those not in the ledger gone. It moves no ref.

        With `squash` the commit has no parent, which lets go of the ref's history.
        """
        git, tip = self.snapshot
        script = [
            b"commit refs/fairgate-draft\nmark :1",
            f"committer {_AUTHOR} {int(time.time())} +0000".encode(),
            _data(f"Record {commit}\n".encode()),
        ]
        if tip and not squash:
            script.append(f"from {tip}".encode())
        elif tip:
            script.append(f'M 040000 {git.text("rev-parse", tip + ":")} ""'.encode())
        for noted, path in self._paths.items():
            if noted == commit or noted not in ledger.recorded:
                script.append(os.fsencode(f"D {path}"))
        for path, content in ((f"{commit[:2]}/{commit[2:]}", text), (_LEDGER, encode(ledger))):
            script += [f"M {objects.FILE} inline {path}".encode(), _data(content)]
        # Resetting the draft's branch keeps git from creating it.
        script.append(b"\nget-mark :1\nreset refs/fairgate-draft\n\ndone\n")
        return git.text("fast-import", "--quiet", "--done", stdin=b"\n".join(script))

    def _read(self, path: str, along: Iterable[str] = ()) -> bytes:
        """A blob that is lost reads as empty, and so as corrupt."""
        oid, others = self._tree[path].oid, [self._tree[each].oid for each in along]
        return read_blob(self.source, self.snapshot, oid, LARGEST_RECORD + 1, others) or b""


def _data(content: bytes) -> bytes:
    return b"data %d\n%b" % (len(content), content)
