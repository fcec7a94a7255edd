"""A notes ref as it stood at one moment: its records and tapes, and those that it keeps next."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from fairgate.baseline.stored_tapes import LARGEST_TAPE, tape_ids
from fairgate.git import objects
from fairgate.git.program import GitError
from fairgate.git.remote import CommitSource, read_blob
from fairgate.model.codec import NewerFormat, Unreadable, decode, decode_record, encode
from fairgate.model.record import Record

LARGEST_RECORD = 100_000_000
"""In bytes. GitHub refuses a larger object."""
COMPACT_EVERY = 50
KEEP_DAYS = 90
KEEP_AT_LEAST = 50
KEEP_AT_MOST = 500
KEEP_FOR_BRANCHES = 100
BRANCH_DEPTH = 100


# `git notes` passes over, and keeps, a file that is not named like a commit.
_INDEX = "fairgate.json"
_TAPES = "tapes"
_AUTHOR = "fairgate <fairgate@noreply.invalid>"


@dataclass(slots=True)
class Index:
    """What pruning needs to know, so that it downloads no record."""

    writes: int = 0
    """Since the ref was last compacted."""
    recorded: dict[str, int] = field(default_factory=dict)
    """When each commit was recorded, in Unix time, in the order of writing."""


class Notes:
    def __init__(self, source: CommitSource, ref: str) -> None:
        self.source = source
        self.snapshot = source.snapshot(ref)
        git, tip = self.snapshot
        top = git.fields("ls-tree", "-z", "--name-only", "--full-tree", tip) if tip else []
        self._has_tapes = _TAPES in top
        # The tapes far outnumber the notes, and are listed only when they are needed.
        others = [name for name in top if name != _TAPES]
        self._tree = objects.tree(objects.listing(git, tip, *others)) if tip and others else {}
        # Git spreads notes over as many levels of folders as it sees fit.
        names = {path.replace("/", ""): path for path in self._tree}
        self._paths = {n: path for n, path in names.items() if objects.OBJECT_ID.fullmatch(n)}

    def __contains__(self, commit: str) -> bool:
        return commit in self._paths

    @property
    def is_foreign(self) -> bool:
        """The ref exists, and fairgate has never written to it."""
        return self.snapshot.commit is not None and _INDEX not in self._tree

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

    def index(self) -> Index:
        """A record that someone else added, or any if the index is lost, counts as new."""
        try:
            known = decode(Index, self._read(_INDEX)) if _INDEX in self._tree else Index()
        except Unreadable:
            known = Index()
        recorded = {commit: when for commit, when in known.recorded.items() if commit in self}
        unknown = [commit for commit in self._paths if commit not in recorded]
        return Index(known.writes, dict.fromkeys(unknown, int(time.time())) | recorded)

    @cached_property
    def tapes(self) -> dict[str, str]:
        """The blob of each tape, by the tape's id."""
        git, tip = self.snapshot
        tree = objects.tree(objects.listing(git, tip, _TAPES)) if tip and self._has_tapes else {}
        return {path[len(_TAPES) :].replace("/", ""): entry.oid for path, entry in tree.items()}

    def read_tapes(self, ids: Iterable[str]) -> Iterator[tuple[str, bytes | None]]:
        """Those that the ref holds, downloaded in one batch. None for one that is too large."""
        blobs = {tape: self.tapes[tape] for tape in ids if tape in self.tapes}
        if blobs:
            self.source.load(self.snapshot, blobs.values())
            contents = objects.blobs(self.snapshot.git, list(blobs.values()), LARGEST_TAPE)
            yield from zip(blobs, contents, strict=True)

    def unused_tapes(self, index: Index, record: Record) -> set[str]:
        """Those that neither a recent record nor the baseline of a branch names.

        Tapes are far larger than records, and nothing is compared with the other records.
        """
        if not (unused := self.tapes.keys() - tape_ids(record)):
            return set()
        users = _newest_first(index.recorded)[:KEEP_AT_LEAST]
        try:
            users += _needed_by_branches(self.source, index.recorded, users)
            users = [commit for commit in users if commit != record.commit]
            for commit in users:
                try:
                    unused -= tape_ids(self.record(commit, users))
                except Unreadable as error:
                    if isinstance(error, NewerFormat):
                        return set()
        except GitError:
            return set()  # Storing matters more. The next compaction will try again.
        return unused

    def write(
        self,
        commit: str,
        text: bytes,
        index: Index,
        tapes: Mapping[str, bytes],
        unused_tapes: Iterable[str],
        *,
        squash: bool,
    ) -> str:
        """Makes a commit that adds a note and tapes, and drops the notes not in the index.

        It moves no ref. With `squash` the commit has no parent, which lets go of the history.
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
            if noted == commit or noted not in index.recorded:
                script.append(os.fsencode(f"D {path}"))
        script += [f"D {_TAPES}/{_spread(tape)}".encode() for tape in unused_tapes]
        files = chain(
            [(_spread(commit), text), (_INDEX, encode(index))],
            ((f"{_TAPES}/{_spread(tape)}", content) for tape, content in tapes.items()),
        )
        added = (f"M {objects.FILE} inline {path}\n".encode() + _data(each) for path, each in files)
        # Resetting the draft's branch keeps git from creating it.
        end = b"\nget-mark :1\nreset refs/fairgate-draft\n\ndone"
        lines = (line + b"\n" for line in chain(script, added, [end]))
        return git.text("fast-import", "--quiet", "--done", stdin=lines)

    def _read(self, path: str, along: Iterable[str] = ()) -> bytes:
        """A blob that is lost reads as empty, and so as corrupt."""
        oid, others = self._tree[path].oid, [self._tree[each].oid for each in along]
        return read_blob(self.source, self.snapshot, oid, LARGEST_RECORD + 1, others) or b""


def _spread(name: str) -> str:
    return f"{name[:2]}/{name[2:]}"


def _data(content: bytes) -> bytes:
    return b"data %d\n%b" % (len(content), content)


def next_index(index: Index, record: Record, source: CommitSource) -> Index:
    """Enters a record. Every so many writes, drops old records and starts the count again."""
    recorded = {commit: when for commit, when in index.recorded.items() if commit != record.commit}
    recorded[record.commit] = int(record.recorded_at.timestamp())
    if index.writes + 1 < COMPACT_EVERY:
        return Index(index.writes + 1, recorded)
    kept = _recent(recorded, time.time()) | {record.commit}
    if len(kept) < len(recorded):
        try:
            kept |= _needed_by_branches(source, recorded, kept)
        except GitError:
            kept = set(recorded)  # Storing matters more. The next compaction will try again.
    return Index(0, {commit: when for commit, when in recorded.items() if commit in kept})


def _newest_first(recorded: Mapping[str, int]) -> list[str]:
    # Of records made in the same second, the one added last is the newest.
    return sorted(recorded, key=recorded.__getitem__)[::-1]


def _recent(recorded: Mapping[str, int], now: float) -> set[str]:
    newest = _newest_first(recorded)[:KEEP_AT_MOST]
    young = (commit for commit in newest if now - recorded[commit] <= KEEP_DAYS * 86400)
    return {*newest[:KEEP_AT_LEAST], *young}


def _needed_by_branches(
    source: CommitSource, recorded: Mapping[str, int], kept: Collection[str]
) -> set[str]:
    """The old records that are still the baseline of a branch, those nearest its tip first."""
    tips = set(source.branches().values())
    if not tips:
        return set()
    listing = source.ancestry(tips, BRANCH_DEPTH).text(
        "rev-list", "--first-parent", "--parents", "--stdin", stdin="\n".join(tips).encode()
    )
    parent = {line[0]: line[1] for line in map(str.split, listing.splitlines()) if len(line) > 1}
    needed: list[str] = []
    for _ in range(BRANCH_DEPTH):
        reached = {tip for tip in tips if tip in recorded}
        needed += sorted(reached.difference(kept, needed), key=lambda commit: -recorded[commit])
        tips = {parent[tip] for tip in tips - reached if tip in parent}
    return set(needed[:KEEP_FOR_BRANCHES])
