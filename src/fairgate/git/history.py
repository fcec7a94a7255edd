"""Questions about commits, put to each source in turn until one can answer."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from fairgate.git import objects
from fairgate.git.command import GitError
from fairgate.git.sources import Snapshot, Source, read_blob

MAX_DISTANCE = 1000
_FIRST_DEPTH = 50
_WHOLE_HISTORY = 2**31 - 1


def first_parents(sources: Sequence[Source], commit: str) -> Iterator[list[str]]:
    """The commit and its first-parent ancestors, in stretches, so that few are downloaded.

    Where a shallow clone ends, the remote carries on.
    """
    yield [commit]
    left = MAX_DISTANCE
    for source in sources:
        for depth in (_FIRST_DEPTH, MAX_DISTANCE):
            depth = min(depth, left) + 1
            git = source.ancestry([commit], depth)
            chain = objects.first_parents(git, commit, depth)
            if not chain:
                break
            yield chain[1:]
            commit, left = chain[-1], left - len(chain) + 1
            if not left or (len(chain) < depth and not objects.parents(git, commit)):
                return


def merge_base(sources: Sequence[Source], a: str, b: str) -> str | None:
    base = None
    for source in sources:
        for depth in (_FIRST_DEPTH, MAX_DISTANCE, _WHOLE_HISTORY):
            git = source.ancestry([a, b], depth)
            if not (objects.resolve(git, a) and objects.resolve(git, b)):
                break
            base = git.ask("merge-base", a, b)
            # If a line of history is cut off short of this base, a better one may lie beyond.
            if base and not git.text("rev-list", "--max-parents=0", a, b, f"^{base}", "--"):
                return base
    return base


class Commit:
    """A commit's tree and blobs."""

    def __init__(self, sources: Sequence[Source], commit: str) -> None:
        self._sources = sources
        self._commit = commit
        self._snapshots: dict[Source, Snapshot] = {}
        self.listing = self._list()

    def _list(self) -> list[str]:
        for _, snapshot in self._holders():
            with suppress(GitError):  # A partial clone can lack the trees of a commit it has.
                return objects.listing(snapshot.git, self._commit)
        raise GitError("it was not found")

    def blob(self, oid: str, limit: int, along: set[str]) -> bytes:
        for source, snapshot in self._holders():
            if (content := read_blob(source, snapshot, oid, limit, along)) is not None:
                return content
        raise GitError(f"its blob {oid[:7]} was not found")

    def _holders(self) -> Iterator[tuple[Source, Snapshot]]:
        for source in self._sources:
            if source not in self._snapshots:
                self._snapshots[source] = source.snapshot(self._commit)
            if self._snapshots[source].commit:
                yield source, self._snapshots[source]
