"""History and files, from the user's clone where it has them and else from the remote."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Self

from fairgate.git import objects
from fairgate.git.checkout import Checkout
from fairgate.git.program import GitError
from fairgate.git.remote import Clone, CommitSource, Connection, Origin, Remote, Snapshot, read_blob
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import JobError, UsageError

MAX_DISTANCE = 1000
_FIRST_DEPTH = 50
_WHOLE_HISTORY = 2**31 - 1


class Repository:
    """A context manager, made by `local` or `remote`. Commits are given by their whole ids."""

    def __init__(
        self,
        checkout: Checkout,
        clone: Clone | None,
        connection: Connection | None,
        cancellation: Cancellation,
    ) -> None:
        self.checkout = checkout
        self.clone = clone
        self.connection = connection
        self.cancellation = cancellation
        self.sources: list[CommitSource] = [source for source in (clone, connection) if source]
        self.changed_paths = cache(self._changed_paths)
        self.listing = cache(self._list)
        self._snapshots = [cache(source.snapshot) for source in self.sources]

    @classmethod
    def local(cls, checkout: Checkout, cancellation: Cancellation | None = None) -> Self:
        """The user's own repository, and `origin` when it can be reached."""
        cancellation = cancellation or Cancellation()
        url = next((url for key, url in checkout.settings if key == "remote.origin.url"), None)
        origin = Origin(checkout, Remote(url), cancellation) if url else None
        return cls(checkout, Clone(checkout.git), origin, cancellation)

    @classmethod
    def remote(
        cls, checkout: Checkout, remote: Remote, cancellation: Cancellation | None = None
    ) -> Self:
        """A remote alone. No note, history or setting comes from the checkout."""
        cancellation = cancellation or Cancellation()
        return cls(checkout, None, Connection(checkout, remote, cancellation), cancellation)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.connection:
            self.connection.close()

    def first_parents(self, commit: str) -> Iterator[list[str]]:
        """The commit and its first-parent ancestors, in stretches, so that few are downloaded.

        Where a shallow clone ends, the remote carries on.
        """
        yield [commit]
        left = MAX_DISTANCE
        for source in self.sources:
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

    def base(self, ref: str | None) -> tuple[str | None, str | None]:
        """The name of `ref` or of the default branch, and the commit at which HEAD left it.

        `origin` is asked what a shallow or single-branch clone does not show. Failing that, the
        commit is `ref` itself, or HEAD, whose nearest record is then the best to be had.
        """
        checkout = self.checkout
        if fork := checkout.fork(ref):
            return ref or checkout.default_branch, fork
        if self.connection and checkout.head:
            with suppress(JobError):  # The search for a baseline will tell of an outage.
                branch = ref or self.connection.default_branch()
                if branch and (tip := self.tip(branch.removeprefix("origin/"))):
                    pushed = checkout.last_pushed() or checkout.head
                    return branch, checkout.fork(branch) or self.merge_base(pushed, tip) or tip
        return (ref, checkout.resolve(ref)) if ref else (checkout.default_branch, checkout.head)

    def merge_base(self, a: str, b: str) -> str | None:
        """None if the two share no history."""
        base = None
        with failing(f"The merge base of {a[:7]} and {b[:7]} could not be found"):
            for source in self.sources:
                for depth in (_FIRST_DEPTH, MAX_DISTANCE, _WHOLE_HISTORY):
                    git = source.ancestry([whole_id(a), whole_id(b)], depth)
                    if not (objects.resolve(git, a) and objects.resolve(git, b)):
                        break
                    base = git.ask("merge-base", a, b)
                    # If a line of history ends short of this base, a better one may lie beyond.
                    if base and not git.text("rev-list", "--max-parents=0", a, b, f"^{base}", "--"):
                        return base
        return base

    def tip(self, branch: str) -> str | None:
        """Where a branch is now, on the remote if there is one. None if it does not exist."""
        with failing(f"The branch {branch} could not be read"):
            return self.sources[-1].branches().get(f"refs/heads/{branch}")

    def files(self, commit: str) -> objects.CommitFiles:
        """Raises `JobError`, now or at a later read, if the commit cannot be reached."""

        def read(oid: str, limit: int, along: set[str]) -> bytes:
            with failing(f"Commit {commit[:7]} could not be read"):
                for source, snapshot in self.holders(commit):
                    if (content := read_blob(source, snapshot, oid, limit, along)) is not None:
                        return content
                raise GitError(f"its blob {oid[:7]} was not found")

        return objects.CommitFiles(objects.tree(self.listing(commit)), read, self.checkout.root)

    def _changed_paths(self, commit: str) -> set[str]:
        """What differs between a commit and the checkout as it stands, untracked files included.

        A submodule that has moved is listed with a `/` at its end, which `matches` understands.
        """
        checkout = self.checkout
        paths = {path + "/" * (checkout.root / path).is_dir() for path in checkout.modified}
        if commit != checkout.head:
            now = objects.listing(checkout.git, checkout.head) if checkout.head else ()
            changed = objects.tree(set(self.listing(commit)).symmetric_difference(now))
            paths.update(p + "/" * (e.mode == objects.SUBMODULE) for p, e in changed.items())
        return paths.union(checkout.untracked())

    def _list(self, commit: str) -> list[str]:
        with failing(f"Commit {commit[:7]} could not be read"):
            for _, snapshot in self.holders(whole_id(commit)):
                with suppress(GitError):  # A partial clone can lack the trees of a commit it has.
                    return objects.listing(snapshot.git, commit)
            raise GitError("it was not found")

    def holders(self, commit: str) -> Iterator[tuple[CommitSource, Snapshot]]:
        """The sources that have a commit. One that is not needed is not contacted."""
        for source, snapshot_of in zip(self.sources, self._snapshots, strict=True):
            if (snapshot := snapshot_of(commit)).commit:
                yield source, snapshot


def whole_id(commit: str) -> str:
    if not objects.OBJECT_ID.fullmatch(commit):
        raise UsageError(f"{commit!r} is not the whole id of a commit")
    return commit


@contextmanager
def failing(what: str) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise JobError(f"{what}: {error}") from None
