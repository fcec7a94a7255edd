"""Which records a notes ref keeps."""

import time
from collections.abc import Collection, Mapping

from fairgate.baseline.notes import Ledger
from fairgate.git.command import GitError
from fairgate.git.sources import Source
from fairgate.model.record import Record

COMPACT_EVERY = 50
KEEP_DAYS = 90
KEEP_AT_LEAST = 50
KEEP_AT_MOST = 500
KEEP_FOR_BRANCHES = 100
BRANCH_DEPTH = 100


def add(ledger: Ledger, record: Record, source: Source) -> Ledger:
    """Enters a record. Every so many writes, drops old records and starts the count again."""
    recorded = {commit: when for commit, when in ledger.recorded.items() if commit != record.commit}
    recorded[record.commit] = int(record.recorded_at.timestamp())
    if ledger.writes + 1 < COMPACT_EVERY:
        return Ledger(ledger.writes + 1, recorded)
    kept = _recent(recorded, time.time()) | {record.commit}
    if len(kept) < len(recorded):
        try:
            kept |= _needed_by_branches(source, recorded, kept)
        except GitError:
            kept = set(recorded)  # Storing matters more. The next compaction will try again.
    return Ledger(0, {commit: when for commit, when in recorded.items() if commit in kept})


def _recent(recorded: Mapping[str, int], now: float) -> set[str]:
    # Of records made in the same second, the one added last is the newest.
    newest = sorted(recorded, key=recorded.__getitem__)[::-1][:KEEP_AT_MOST]
    young = (commit for commit in newest if now - recorded[commit] <= KEEP_DAYS * 86400)
    return {*newest[:KEEP_AT_LEAST], *young}


def _needed_by_branches(
    source: Source, recorded: Mapping[str, int], kept: Collection[str]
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
