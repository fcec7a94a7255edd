"""Which cases both passed and failed along a series of baselines."""

from collections.abc import Sequence
from itertools import pairwise

from fairgate.gate.aligning import (
    SAME_CASE,
    match_up,
    named_cases,
    required_before,
)
from fairgate.gate.statistics import tally
from fairgate.model.record import (
    Record,
    RecordedCase,
    Unstable,
)


def instability(records: Sequence[Record]) -> list[Unstable]:
    """The newest record's cases that both passed and failed, the least stable first.

    `records` are newest first. A case is followed through renames, but not through an edit to it
    or to its required assertions. A carried or inherited trial is not counted a second time.
    """
    cases = named_cases(records[0].suites) if records else []
    histories: list[list[RecordedCase]] = [[] for _ in cases]
    checks: dict[int, set[str]] = {}
    for record in records:
        for index, partner in enumerate(match_up(named_cases(record.suites), cases, SAME_CASE)):
            if partner and not partner[1].carried_from and tally(partner[1].trials).trials:
                required = required_before(partner[1])
                if required is None or checks.setdefault(index, required) == required:
                    histories[index].append(partner[1])
    found = []
    for (suite, case), history in zip(cases, histories, strict=True):
        parts = [old.trials[old.inherited if age else 0 :] for age, old in enumerate(history[::-1])]
        trials = [each for part in parts for each in part if each != "ungraded"]
        if flips := sum(earlier != later for earlier, later in pairwise(trials)):
            found.append(Unstable(suite, case.id, trials.count("pass"), len(trials), flips))
    # A case that broke once and stayed broken has one flip, however evenly its trials are split.
    return sorted(
        found, key=lambda each: (-each.flips / (each.trials + 1), each.suite, each.case_id)
    )
