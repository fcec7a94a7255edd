"""Adding a record to a notes ref that other jobs are adding to as well."""

import random
import time
from collections.abc import Callable

from fairgate.baseline import pruning
from fairgate.baseline.keys import NAMESPACE
from fairgate.baseline.notes import LARGEST_RECORD, Notes
from fairgate.git.command import GitError, GitTimeout
from fairgate.git.sources import Source
from fairgate.model.codec import NewerFormat, Unreadable, encode
from fairgate.model.errors import JobError, UsageError
from fairgate.model.record import Record

Build = Callable[[Record | None], Record]

RACE_SECONDS = 300
"""How long a job goes on trying while other jobs keep getting there first."""
FAULT_PAUSES = (0.2, 1.0, 3.0)


def write(source: Source, ref: str, commit: str, build: Build) -> Record:
    try:
        return _write(source, ref, commit, build)
    except GitError as error:
        message = f"The baseline was not stored in {ref} of {source.name}: {error}"
        raise JobError(message + source.advice(error, "write")) from None


def _write(source: Source, ref: str, commit: str, build: Build) -> Record:
    pauses, deadline = list(FAULT_PAUSES), time.monotonic() + RACE_SECONDS
    lost_at: set[str | None] = set()
    may_squash = True
    while True:
        started = time.monotonic()
        notes = _open(source, ref)
        git, tip = notes.snapshot
        record = build(_existing(notes, commit))
        text = _encode(record)
        ledger = pruning.add(notes.ledger(), record, source)
        squash = may_squash and not ledger.writes
        try:
            source.swap(notes.snapshot, ref, notes.write(commit, text, ledger, squash=squash))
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
