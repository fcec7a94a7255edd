"""Which cases vary along the base branch."""

from collections.abc import Sequence
from itertools import pairwise

from fairgate.gate.outcomes import graded_count, required_before
from fairgate.gate.pairing import SAME_CASE, pair, placed
from fairgate.model.record import Record, Unstable


def instability(records: Sequence[Record]) -> list[Unstable]:
    """The newest record's cases that both passed and failed, the least stable first.

    `records` are newest first. A case is followed through renames, but not through an edit to it
    or to its required assertions. A carried result is not counted a second time.
    """
    cases = placed(records[0].suites) if records else []
    histories: list[list[str]] = [[] for _ in cases]
    checks: dict[int, set[str]] = {}
    for record in records:
        for index, partner in enumerate(pair(placed(record.suites), cases, SAME_CASE)):
            if partner and not partner[1].carried_from and graded_count(partner[1].outcomes):
                required = required_before(partner[1])
                if required is None or checks.setdefault(index, required) == required:
                    histories[index].append(partner[1].outcomes.replace("u", ""))
    found = []
    for (suite, case), history in zip(cases, histories, strict=True):
        trials = "".join(reversed(history))
        if flips := sum(earlier != later for earlier, later in pairwise(trials)):
            found.append(Unstable(suite, case.id, trials.count("p"), len(trials), flips))
    # A case that broke once and stayed broken has one flip, however evenly its trials are split.
    return sorted(
        found, key=lambda each: (-each.flips / (each.trials + 1), each.suite, each.case_id)
    )
