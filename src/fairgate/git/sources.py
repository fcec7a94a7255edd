"""A place that holds commits and records. The user's own repository is one; a remote is another."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple, Protocol

from fairgate.git import objects
from fairgate.git.command import Git, GitError, GitTimeout


class Snapshot(NamedTuple):
    """A commit, in a repository that has its trees but perhaps not its blobs."""

    git: Git
    commit: str | None
    """None if the ref or commit that was asked for is not there."""


class Source(Protocol):
    name: str

    def snapshot(self, name: str) -> Snapshot:
        """What a whole ref or a commit id names."""

    def load(self, snapshot: Snapshot, blobs: Iterable[str]) -> None:
        """Downloads these blobs into the snapshot, if it is ours to add to."""

    def ancestry(self, commits: Collection[str], depth: int) -> Git:
        """A repository with the history of these commits, at least this deep if there is more."""

    def branches(self) -> dict[str, str]:
        """The tip of each branch, by its whole ref."""

    def swap(self, snapshot: Snapshot, ref: str, new: str) -> None:
        """Moves the ref to `new`. Raises `GitError` unless it was still at the snapshot."""

    def advice(self, error: GitError, access: str) -> str:
        """What to do about a refusal to `read` or `write`, as a further line or nothing."""


class Clone:
    """The user's repository. Reading it changes nothing in it."""

    name = "this repository"

    def __init__(self, git: Git) -> None:
        self._git = git

    def snapshot(self, name: str) -> Snapshot:
        return Snapshot(self._git, objects.resolve(self._git, name))

    def load(self, snapshot: Snapshot, blobs: Iterable[str]) -> None:
        """A partial clone stays as partial as it is."""

    def ancestry(self, commits: Collection[str], depth: int) -> Git:
        return self._git

    def branches(self) -> dict[str, str]:
        options = ["--format=%(objectname)\t%(refname)", "refs/heads", "refs/remotes"]
        return tips(self._git.text("for-each-ref", *options))

    def swap(self, snapshot: Snapshot, ref: str, new: str) -> None:
        self._git.run("update-ref", ref, new, snapshot.commit or "")

    def advice(self, error: GitError, access: str) -> str:
        return ""

    def check_owner(self) -> None:
        """Git's own test, before we write to the repository or use its credential helpers."""
        self._git.at(self._git.folder).run("rev-parse", "--git-dir")


def read_blob(
    source: Source, snapshot: Snapshot, oid: str, limit: int, along: Iterable[str]
) -> bytes | None:
    """None if the source lacks it. If it has to be downloaded, those `along` come with it."""
    with suppress(GitError):
        return snapshot.git.run("cat-file", "blob", oid, limit=limit)
    source.load(snapshot, {oid, *along})
    try:
        return snapshot.git.run("cat-file", "blob", oid, limit=limit)
    except GitTimeout:
        raise
    except GitError:
        return None


def tips(listing: str) -> dict[str, str]:
    lines = (line.partition("\t") for line in listing.split("\n"))
    return {ref: commit for commit, _, ref in lines if ref}
