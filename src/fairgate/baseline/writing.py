"""Adding a record to a notes ref that other jobs are adding to as well."""

import random
import re
import time
from collections.abc import Callable
from contextlib import suppress

from fairgate.baseline import pruning
from fairgate.baseline.git import GitError, GitTimeout
from fairgate.baseline.keys import NAMESPACE
from fairgate.baseline.notes import LARGEST_RECORD, Notes
from fairgate.baseline.sources import Source
from fairgate.model.codec import NewerFormat, Unreadable, encode
from fairgate.model.errors import JobError, UsageError
from fairgate.model.record import Record

Build = Callable[[Record | None], Record]

RACE_SECONDS = 300
"""How long a job goes on trying while other jobs keep getting there first."""
FAULT_PAUSES = (0.2, 1.0, 3.0)

_REFUSAL = re.compile(
    r"error: 40[13]\b|HTTP 40[13]\b|denied|declined|not granted|Authentication failed"
    r"|could not read Username|hidden ref"
)


def write(source: Source, ref: str, commit: str, build: Build) -> Record:
    try:
        return _write(source, ref, commit, build)
    except GitError as error:
        message = f"The baseline was not stored in {ref} of {source.name}: {error}"
        if _REFUSAL.search(str(error)):
            message += "\nA workflow's record job needs `contents: write` under `permissions:`."
        raise JobError(message) from None


def _write(source: Source, ref: str, commit: str, build: Build) -> Record:
    pauses, losses, deadline = list(FAULT_PAUSES), 0, time.monotonic() + RACE_SECONDS
    while True:
        started = time.monotonic()
        notes = _open(source, ref, commit)
        record = build(_existing(notes, commit))
        text = _encode(record)
        ledger = notes.ledger()
        ledger.recorded.pop(commit, None)
        ledger.recorded[commit] = int(record.recorded_at.timestamp())
        ledger = pruning.after_write(ledger, source)
        ledger.recorded.setdefault(commit, int(time.time()))
        try:
            source.swap(notes.snapshot, ref, notes.write(commit, text, ledger))
            return record
        except GitError as error:
            if _REFUSAL.search(str(error)):
                raise
            if "stale info" in str(error):
                lost = True
            else:
                # The answer may have gone astray after the ref moved.
                after = _open(source, ref, commit)
                if after.text(commit) == text:
                    return record
                lost = after.snapshot.commit != notes.snapshot.commit
            if lost and time.monotonic() < deadline:
                # The more often a job loses, the more jobs there are to spread out.
                losses += 1
                window = (time.monotonic() - started) * min(losses, 8)
                time.sleep(random.uniform(0, min(window, 20)))
            elif not lost and pauses and not isinstance(error, GitTimeout):
                time.sleep(pauses.pop(0))
            else:
                raise


def _open(source: Source, ref: str, commit: str) -> Notes:
    notes = Notes(source, ref)
    if notes.is_foreign and not ref.startswith(NAMESPACE):
        # Compacting it would destroy a branch's history, or someone's own notes.
        raise UsageError(f"{ref} in {source.name} is already in use: choose a new ref")
    notes.load([commit], ledger=True)
    return notes


def _existing(notes: Notes, commit: str) -> Record | None:
    """A corrupt record is as good as none, so recording again mends it."""
    with suppress(Unreadable):
        try:
            return notes.record(commit) if commit in notes else None
        except NewerFormat as error:
            raise JobError(f"{error}. It was left as it is.") from None
    return None


def _encode(record: Record) -> bytes:
    text = encode(record, compact=True) + b"\n"
    if len(text) > LARGEST_RECORD:
        raise JobError(
            f"The baseline was not stored: it has {len(text):,} bytes, and the limit is "
            f"{LARGEST_RECORD:,}. Set `details: none` on the largest suites, or split the manifest."
        )
    return text
