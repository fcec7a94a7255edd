"""The baselines of one key, and the history that they hang on."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Self

from fairgate.baseline import writing
from fairgate.baseline.keys import check_ref
from fairgate.baseline.notes import Notes
from fairgate.git import objects
from fairgate.git.checkout import Checkout
from fairgate.git.command import GitError
from fairgate.git.files import CommitFiles
from fairgate.git.history import Commit, first_parents, merge_base
from fairgate.git.remote import Connection, Origin, Remote
from fairgate.git.sources import Clone, Source
from fairgate.model.cancellation import Cancellation
from fairgate.model.codec import Unreadable
from fairgate.model.errors import JobError, UsageError
from fairgate.model.files import Files
from fairgate.model.record import Baseline, Record

_MOST_SKIPPED = 10


@dataclass(frozen=True, slots=True)
class Lookup:
    baseline: Baseline | None
    problem: str | None = None
    """Why the store could not be read. With no baseline and no problem, there is none yet."""
    warnings: Sequence[str] = ()


class Store:
    """A context manager, made by `local` or `remote`. Commits are given by their whole ids."""

    def __init__(
        self, ref: str, checkout: Checkout, clone: Clone | None, remote: Connection | None
    ) -> None:
        self.ref = check_ref(ref)
        self._checkout = checkout
        self._clone = clone
        self._remote = remote
        self._sources: list[Source] = [source for source in (clone, remote) if source]
        self._notes: dict[Source, Notes | str] = {}
        self._commits: dict[str, Commit] = {}

    @classmethod
    def local(cls, checkout: Checkout, ref: str, cancellation: Cancellation | None = None) -> Self:
        """The user's own repository, and `origin` when it can be reached."""
        cancellation = cancellation or Cancellation()
        url = next((url for key, url in checkout.settings if key == "remote.origin.url"), None)
        origin = Origin(checkout, Remote(url), cancellation) if url else None
        return cls(ref, checkout, Clone(checkout.git), origin)

    @classmethod
    def remote(
        cls, checkout: Checkout, ref: str, remote: Remote, cancellation: Cancellation | None = None
    ) -> Self:
        """A remote alone. No record, history or setting comes from the checkout."""
        return cls(
            ref, checkout, None, Connection(checkout, remote, cancellation or Cancellation())
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._remote:
            self._remote.close()

    def nearest(self, commit: str, *, before: bool = False) -> Lookup:
        """The commit's record, else its nearest first-parent ancestor's.

        With `before`, the commit's own record is passed over.
        """
        problems: list[str] = []
        warnings: list[str] = []
        baseline = next(self._walk(_checked(commit), int(before), 1, problems, warnings), None)
        if baseline or not problems:
            return Lookup(baseline, None, warnings + problems)
        return Lookup(None, problems[0], warnings)

    def history(self, commit: str, limit: int) -> list[Record]:
        """The readable records along first parents, newest first."""
        problems: list[str] = []
        found = list(islice(self._walk(_checked(commit), 0, limit, problems, []), limit))
        if problems and not found:
            raise JobError(problems[0])
        return [baseline.record for baseline in found]

    def store(self, commit: str, build: writing.Build, *, push: bool = False) -> Record:
        """Stores what `build` makes of the commit's present record. It may be called again.

        A local store writes to `origin` too if asked to `push`. A remote one always does.
        """
        commit = _checked(commit)
        self._notes.clear()
        if self._remote:
            self._remote.insist()
        if not self._clone:
            return writing.write(self._sources[0], self.ref, commit, build)
        with _failing("The baseline was not stored"):
            self._clone.check_owner()
        ours: list[Record | None] = []

        def build_here(existing: Record | None) -> Record:
            ours[:] = [existing]
            return build(existing)

        # The local copy comes first, so that a refused push loses nothing.
        record = writing.write(self._clone, self.ref, commit, build_here)
        if not push:
            return record
        if not self._remote:
            raise JobError("The baseline is stored here, but there is no `origin` to push it to.")
        try:
            return writing.write(
                self._remote, self.ref, commit, lambda theirs: build(_newest([theirs, *ours]))
            )
        except JobError as error:
            raise JobError(f"{error}\nIt is stored here, in this repository.") from None

    def base(self, ref: str | None) -> tuple[str | None, str | None]:
        """The name of `ref` or of the default branch, and the commit at which HEAD left it.

        `origin` is asked what a shallow or single-branch clone does not show. Failing that, the
        commit is `ref` itself, or HEAD, whose nearest record is then the best to be had.
        """
        checkout = self._checkout
        if fork := checkout.fork(ref):
            return ref or checkout.default_branch, fork
        if self._remote and checkout.head:
            with suppress(JobError):  # The search for a baseline will tell of an outage.
                branch = ref or self._remote.default_branch()
                if branch and (tip := self.tip(branch.removeprefix("origin/"))):
                    pushed = checkout.last_pushed() or checkout.head
                    return branch, checkout.fork(branch) or self.merge_base(pushed, tip) or tip
        return (ref, checkout.resolve(ref)) if ref else (checkout.default_branch, checkout.head)

    def merge_base(self, a: str, b: str) -> str | None:
        """None if the two share no history."""
        with _failing(f"The merge base of {a[:7]} and {b[:7]} could not be found"):
            return merge_base(self._sources, _checked(a), _checked(b))

    def tip(self, branch: str) -> str | None:
        """Where a branch is now, on the remote if there is one. None if it does not exist."""
        with _failing(f"The branch {branch} could not be read"):
            return self._sources[-1].branches().get(f"refs/heads/{branch}")

    def files(self, commit: str) -> Files:
        """Raises `JobError`, now or at a later read, if the commit cannot be reached."""
        content = self._commit(commit)

        def read(oid: str, limit: int, along: set[str]) -> bytes:
            with _failing(f"Commit {commit[:7]} could not be read"):
                return content.blob(oid, limit, along)

        return CommitFiles(objects.tree(content.listing), read, self._checkout.root)

    def changed_paths(self, commit: str) -> set[str]:
        """What differs between a commit and the checkout as it stands, untracked files included.

        A submodule that has moved is listed with a `/` at its end, which `matches` understands.
        """
        checkout = self._checkout
        paths = {path + "/" * (checkout.root / path).is_dir() for path in checkout.modified}
        if commit != checkout.head:
            now = objects.listing(checkout.git, checkout.head) if checkout.head else ()
            changed = objects.tree(set(self._commit(commit).listing).symmetric_difference(now))
            paths.update(p + "/" * (e.mode == objects.SUBMODULE) for p, e in changed.items())
        return paths.union(checkout.untracked())

    def _commit(self, commit: str) -> Commit:
        if commit not in self._commits:
            with _failing(f"Commit {commit[:7]} could not be read"):
                self._commits[commit] = Commit(self._sources, _checked(commit))
        return self._commits[commit]

    def _walk(
        self, commit: str, start: int, batch: int, problems: list[str], warnings: list[str]
    ) -> Iterator[Baseline]:
        """The readable records from a distance on, downloaded `batch` at a time."""
        distance = 0
        try:
            for stretch in first_parents(self._sources, commit):
                for position in range(len(stretch)):
                    shelves = self._shelves(problems) if distance >= start else ()
                    if record := _read(shelves, stretch[position:], batch, warnings):
                        yield Baseline(record, distance)
                    elif len(warnings) >= _MOST_SKIPPED * batch:
                        return
                    distance += 1
                if not any(notes.snapshot.commit for notes in self._shelves(problems)):
                    return
        except GitError as error:
            problems.append(f"The baselines up to {commit[:7]} could not be read: {error}")

    def _shelves(self, problems: list[str]) -> Iterator[Notes]:
        """The notes of each source in turn. One that is not needed is not contacted."""
        for source in self._sources:
            if source not in self._notes:
                try:
                    self._notes[source] = Notes(source, self.ref)
                except GitError as error:
                    problem = f"The baselines in {source.name} could not be reached: {error}"
                    self._notes[source] = problem + source.advice(error, "read")
            notes = self._notes[source]
            if isinstance(notes, Notes):
                yield notes
            elif notes not in problems:
                problems.append(notes)


def _read(
    shelves: Iterable[Notes], commits: Sequence[str], batch: int, warnings: list[str]
) -> Record | None:
    """The first readable record of the first commit."""
    for notes in shelves:
        if commits[0] in notes:
            try:
                return notes.record(commits[0], islice(filter(notes.__contains__, commits), batch))
            except Unreadable as error:
                warnings.append(f"{error}. It was skipped.")
    return None


def _newest(records: Sequence[Record | None]) -> Record | None:
    """Of two made at the same time, the later in the list."""
    return max(filter(None, reversed(records)), key=lambda r: r.recorded_at, default=None)


def _checked(commit: str) -> str:
    if not objects.OBJECT_ID.fullmatch(commit):
        raise UsageError(f"{commit!r} is not the whole id of a commit")
    return commit


@contextmanager
def _failing(what: str) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise JobError(f"{what}: {error}") from None
