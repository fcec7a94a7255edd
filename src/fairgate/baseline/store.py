"""Finding a commit's baseline, and storing one while other jobs store theirs."""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from fairgate.baseline.keys import NAMESPACE, check_ref
from fairgate.baseline.notes import LARGEST_RECORD, Notes, next_index
from fairgate.baseline.stored_tapes import LARGEST_TAPE, CheckedTapes, tape_ids
from fairgate.git.program import GitError, GitTimeout
from fairgate.git.remote import CommitSource
from fairgate.git.repository import Repository, failing, whole_id
from fairgate.model.codec import NewerFormat, Unreadable, encode
from fairgate.model.errors import JobError, UsageError
from fairgate.model.record import Baseline, ReadTape, Record, RecordedCase

Build = Callable[[Record | None], Record]

RACE_SECONDS = 300
"""How long a job goes on trying while other jobs keep getting there first."""
FAULT_PAUSES = (0.2, 1.0, 3.0)
_MOST_SKIPPED = 10
_UNUSABLE = f"missing, corrupt or larger than {LARGEST_TAPE // 2**20} MiB"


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
        self.warnings: list[str] = []
        """What `tapes` and `store` had to leave out."""
        self._notes: dict[CommitSource, Notes | str] = {}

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

    def tapes(self, record: Record, ids: Iterable[str]) -> Mapping[str, bytes]:
        """Those of a record's tapes. One that cannot be had is left out, with a warning."""
        wanted, found = set(ids), CheckedTapes()
        problems = self._fetch_tapes(wanted, found)
        if lost := len(wanted) - len(found):
            why = problems[0] if problems else f"Each is {_UNUSABLE}."
            self._warn(
                f"{lost} of the tapes of {record.commit[:7]} could not be read, so their cases run "
                f"live. {why}"
            )
        return found

    def store(
        self, commit: str, build: Build, *, tapes: ReadTape = lambda _: None, push: bool = False
    ) -> Record:
        """Stores what `build` makes of the commit's present record. It may be called again.

        `tapes` is asked for those that the record names and the ref lacks. A local store writes to
        `origin` too if asked to `push`. A remote one always does.
        """
        commit = whole_id(commit)
        clone, remote = self.repository.clone, self.repository.connection
        if remote and (push or not clone):
            remote.require()
        if not clone:
            return self._write(self.repository.sources[0], commit, build, tapes)
        with failing("The baseline was not stored"):
            clone.check_owner()
        ours: list[Record | None] = []

        def build_here(existing: Record | None) -> Record:
            ours[:] = [existing]
            return build(existing)

        # The local copy comes first, so that a refused push loses nothing.
        record = self._write(clone, commit, build_here, tapes)
        if not push:
            return record
        if not remote:
            raise JobError("The baseline is stored here, but there is no `origin` to push it to.")
        try:
            return self._write(
                remote, commit, lambda theirs: build(_newest([theirs, *ours])), tapes
            )
        except JobError as error:
            raise JobError(f"{error}\nIt is stored here, in this repository.") from None

    def _write(self, source: CommitSource, commit: str, build: Build, tapes: ReadTape) -> Record:
        try:
            return self._write_with_retries(source, commit, build, tapes)
        except GitError as error:
            message = f"The baseline was not stored in {self.ref} of {source.name}: {error}"
            raise JobError(message + source.advice(error, "write")) from None
        finally:
            self._notes.clear()

    def _write_with_retries(
        self, source: CommitSource, commit: str, build: Build, read_tape: ReadTape
    ) -> Record:
        pauses, deadline = list(FAULT_PAUSES), time.monotonic() + RACE_SECONDS
        lost_at: set[str | None] = set()
        may_squash, tapes_refused = True, None
        while True:
            started = time.monotonic()
            notes = self._notes[source] = _open(source, self.ref)
            git, tip = notes.snapshot
            record = build(_existing(notes, commit))
            text = self._encode(record)
            index = next_index(notes.index(), record, source)
            squash = may_squash and not index.writes
            tapes = {} if tapes_refused else self._new_tapes(record, notes, read_tape)
            unused = () if index.writes else notes.unused_tapes(index, record)
            try:
                draft = notes.write(commit, text, index, tapes, unused, squash=squash)
                source.update_ref(notes.snapshot, self.ref, draft)
                break
            except GitError as error:
                lost = "stale info" in str(error) and tip not in lost_at
                if not lost and not error.refused:
                    # The ref may have moved, and only the answer been lost.
                    after = _open(source, self.ref)
                    if after.text(commit) == text:
                        break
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
                elif tapes and not (lost or error.lacks_access):
                    tapes_refused = error  # They may have made the push too large or too slow.
                else:
                    raise
        if tapes_refused:
            self._warn(f"The baseline was stored without its new tapes: {tapes_refused}")
        return record

    def _new_tapes(self, record: Record, notes: Notes, read: ReadTape) -> Mapping[str, bytes]:
        """Those that the record names and the ref lacks."""
        wanted, found = tape_ids(record), CheckedTapes()
        wanted -= notes.tapes.keys() if wanted else set()
        for tape_id in sorted(wanted):
            found.add(tape_id, read(tape_id))
        self._fetch_tapes(wanted, found)  # A result that is carried may come from another source.
        if lost := len(wanted) - len(found):
            self._warn(
                f"{lost} of the baseline's tapes could not be stored, so their cases will run "
                f"live. Each is {_UNUSABLE}."
            )
        return found

    def _fetch_tapes(self, wanted: set[str], found: CheckedTapes) -> list[str]:
        """Adds what it can to `found`, and says which sources could not be read."""
        problems: list[str] = []
        reachable = self._reachable_notes(problems)
        while (lacking := sorted(wanted - found.keys())) and (notes := next(reachable, None)):
            try:
                for tape_id, tape in notes.read_tapes(lacking):
                    found.add(tape_id, tape)
            except GitError as error:
                problems.append(f"They could not be fetched from {notes.source.name}: {error}")
        return problems

    def _encode(self, record: Record) -> bytes:
        """Drops the largest excerpts from the record, until it is within the limit."""
        text = encode(record, compact=True) + b"\n"
        if (excess := len(text) - LARGEST_RECORD) <= 0:
            return text
        cases = [case for suite in record.suites for case in suite.cases]
        sized = sorted(((_excerpt_bytes(case), case) for case in cases), key=lambda pair: -pair[0])
        dropped = 0
        for size, case in sized:
            if excess <= 0:
                break
            case.output = case.tool_calls = None
            excess, dropped = excess - size, dropped + 1
        if excess > 0:
            raise JobError(
                f"The baseline was not stored: even without excerpts it has "
                f"{LARGEST_RECORD + excess:,} bytes, and the limit is {LARGEST_RECORD:,}. "
                "Split the manifest."
            )
        self._warn(
            f"The baseline would be over {LARGEST_RECORD:,} bytes, so the outputs and tool calls "
            f"of {dropped:,} of its {len(cases):,} cases were left out. It holds every result."
        )
        return encode(record, compact=True) + b"\n"

    def _warn(self, sentence: str) -> None:
        if sentence not in self.warnings:
            self.warnings.append(sentence)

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


def _open(source: CommitSource, ref: str) -> Notes:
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


def _excerpt_bytes(case: RecordedCase) -> int:
    bare = replace(case, output=None, tool_calls=None)
    return len(encode(case, compact=True)) - len(encode(bare, compact=True))
