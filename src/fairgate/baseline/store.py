"""Finding a commit's baseline, and storing one while other jobs store theirs."""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from fairgate.baseline.keys import NAMESPACE, check_ref
from fairgate.baseline.notes import LARGEST_RECORD, Notes, next_index
from fairgate.git.program import GitError, GitTimeout
from fairgate.git.remote import Source
from fairgate.git.repository import Repository, failing, whole_id
from fairgate.model.codec import NewerFormat, Unreadable, encode
from fairgate.model.errors import JobError, UsageError
from fairgate.model.record import Baseline, Record

Build = Callable[[Record | None], Record]

RACE_SECONDS = 300
"""How long a job goes on trying while other jobs keep getting there first."""
FAULT_PAUSES = (0.2, 1.0, 3.0)
_MOST_SKIPPED = 10


@dataclass(frozen=True, slots=True)
class Lookup:
    baseline: Baseline | None
    problem: str | None = None
    """Why the store could not be read. With no baseline and no problem, there is none yet."""
    warnings: Sequence[str] = ()


class Store:
    """The baselines under one ref."""

    def __init__(self, repository: Repository, ref: str) -> None:
        self.repository = repository
        self.ref = check_ref(ref)
        self._notes: dict[Source, Notes | str] = {}

    def nearest(self, commit: str, *, before: bool = False) -> Lookup:
        """The commit's record, else its nearest first-parent ancestor's.

        With `before`, the commit's own record is passed over.
        """
        problems: list[str] = []
        warnings: list[str] = []
        baseline = next(self._walk(whole_id(commit), int(before), 1, problems, warnings), None)
        if baseline or not problems:
            return Lookup(baseline, None, warnings + problems)
        return Lookup(None, problems[0], warnings)

    def history(self, commit: str, limit: int) -> list[Record]:
        """The readable records along first parents, newest first."""
        problems: list[str] = []
        found = list(islice(self._walk(whole_id(commit), 0, limit, problems, []), limit))
        if problems and not found:
            raise JobError(problems[0])
        return [baseline.record for baseline in found]

    def store(self, commit: str, build: Build, *, push: bool = False) -> Record:
        """Stores what `build` makes of the commit's present record. It may be called again.

        A local store writes to `origin` too if asked to `push`. A remote one always does.
        """
        commit = whole_id(commit)
        clone, remote = self.repository.clone, self.repository.connection
        self._notes.clear()
        if remote:
            remote.require()
        if not clone:
            return _write(self.repository.sources[0], self.ref, commit, build)
        with failing("The baseline was not stored"):
            clone.check_owner()
        ours: list[Record | None] = []

        def build_here(existing: Record | None) -> Record:
            ours[:] = [existing]
            return build(existing)

        # The local copy comes first, so that a refused push loses nothing.
        record = _write(clone, self.ref, commit, build_here)
        if not push:
            return record
        if not remote:
            raise JobError("The baseline is stored here, but there is no `origin` to push it to.")
        try:
            return _write(remote, self.ref, commit, lambda theirs: build(_newest([theirs, *ours])))
        except JobError as error:
            raise JobError(f"{error}\nIt is stored here, in this repository.") from None

    def _walk(
        self, commit: str, start: int, batch: int, problems: list[str], warnings: list[str]
    ) -> Iterator[Baseline]:
        """The readable records from a distance on, downloaded `batch` at a time."""
        distance = 0
        try:
            for stretch in self.repository.first_parents(commit):
                for position in range(len(stretch)):
                    reachable = self._reachable_notes(problems) if distance >= start else ()
                    if record := _read(reachable, stretch[position:], batch, warnings):
                        yield Baseline(record, distance)
                    elif len(warnings) >= _MOST_SKIPPED * batch:
                        return
                    distance += 1
                if not any(notes.snapshot.commit for notes in self._reachable_notes(problems)):
                    return
        except GitError as error:
            problems.append(f"The baselines up to {commit[:7]} could not be read: {error}")

    def _reachable_notes(self, problems: list[str]) -> Iterator[Notes]:
        """The notes of each source in turn. One that is not needed is not contacted."""
        for source in self.repository.sources:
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
    reachable: Iterable[Notes], commits: Sequence[str], batch: int, warnings: list[str]
) -> Record | None:
    """The first readable record of the first commit."""
    for notes in reachable:
        if commits[0] in notes:
            try:
                return notes.record(commits[0], islice(filter(notes.__contains__, commits), batch))
            except Unreadable as error:
                warnings.append(f"{error}. It was skipped.")
    return None


def _newest(records: Sequence[Record | None]) -> Record | None:
    """Of two made at the same time, the later in the list."""
    return max(filter(None, reversed(records)), key=lambda r: r.recorded_at, default=None)


def _write(source: Source, ref: str, commit: str, build: Build) -> Record:
    try:
        return _write_until_it_lands(source, ref, commit, build)
    except GitError as error:
        message = f"The baseline was not stored in {ref} of {source.name}: {error}"
        raise JobError(message + source.advice(error, "write")) from None


def _write_until_it_lands(source: Source, ref: str, commit: str, build: Build) -> Record:
    pauses, deadline = list(FAULT_PAUSES), time.monotonic() + RACE_SECONDS
    lost_at: set[str | None] = set()
    may_squash = True
    while True:
        started = time.monotonic()
        notes = _open(source, ref)
        git, tip = notes.snapshot
        record = build(_existing(notes, commit))
        text = _encode(record)
        index = next_index(notes.index(), record, source)
        squash = may_squash and not index.writes
        try:
            source.update_ref(notes.snapshot, ref, notes.write(commit, text, index, squash=squash))
            return record
        except GitError as error:
            lost = "stale info" in str(error) and tip not in lost_at
            if not lost and not error.refused:
                # The answer may have gone astray after the ref moved.
                after = _open(source, ref)
                if after.text(commit) == text:
                    return record
                lost = after.snapshot.commit != tip
            if lost and time.monotonic() < deadline:
                # The more often a job loses, the more jobs there are to spread out.
                lost_at.add(tip)
                window = (time.monotonic() - started) * min(len(lost_at), 8)
                git.pause(random.uniform(0, min(window, 20)))
            elif squash:
                may_squash = False  # A rule may forbid force-pushes to this ref.
            elif pauses and not (lost or error.refused or isinstance(error, GitTimeout)):
                git.pause(pauses.pop(0))
            else:
                raise


def _open(source: Source, ref: str) -> Notes:
    notes = Notes(source, ref)
    if notes.is_foreign and not ref.startswith(NAMESPACE):
        # Compacting it would destroy a branch's history, or someone's own notes.
        raise UsageError(f"{ref} in {source.name} is already in use: choose a new ref")
    return notes


def _existing(notes: Notes, commit: str) -> Record | None:
    """A corrupt record is as good as none, so recording again mends it."""
    try:
        return notes.record(commit) if commit in notes else None
    except NewerFormat as error:
        raise JobError(f"{error}. It was left as it is.") from None
    except Unreadable:
        return None


def _encode(record: Record) -> bytes:
    text = encode(record, compact=True) + b"\n"
    if len(text) > LARGEST_RECORD:
        raise JobError(
            f"The baseline was not stored: it has {len(text):,} bytes, and the limit is "
            f"{LARGEST_RECORD:,}. Set `details: none` on the largest suites, or split the manifest."
        )
    return text
