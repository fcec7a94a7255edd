"""Finding each case's earlier self, through renames and moves."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from fairgate.model.evals import CaseSpec, SuiteSpec
from fairgate.model.record import RecordedCase, RecordedSuite
from fairgate.model.results import COMPLETED, CaseTrials, SuiteTrials

Item = TypeVar("Item")
Key = Callable[[Any], Hashable]
AnySuite = SuiteTrials | RecordedSuite | SuiteSpec


def pair(old: Sequence[Item], new: Sequence[Any], keys: Iterable[Key]) -> list[Item | None]:
    """For each new item, an old one with an equal key, trying the keys in turn. One to one."""
    partners: list[Item | None] = [None] * len(new)
    free, single = dict(enumerate(old)), list(range(len(new)))
    for key in keys:
        if not free or not single:
            break
        waiting = defaultdict(list)
        for index in reversed(free):
            waiting[key(free[index])].append(index)
        for index in single:
            if candidates := waiting.get(key(new[index])):
                partners[index] = free.pop(candidates.pop())
        single = [index for index in single if partners[index] is None]
    return partners


def placed(suites: Iterable[AnySuite]) -> list[tuple[str, Any]]:
    """Every case, after the name of its suite."""
    return [(suite.name, case) for suite in suites for case in suite.cases]


def _checks(case: CaseTrials | RecordedCase | CaseSpec) -> frozenset[str]:
    parts = case.trials if isinstance(case, CaseTrials) else [case]
    return frozenset(each.fingerprint for part in parts for each in part.assertions) - {COMPLETED}


SAME_CASE: Sequence[Key] = (
    lambda each: (each[1].fingerprint, each[0], each[1].id),
    lambda each: (each[1].fingerprint, each[0], _checks(each[1])),
    lambda each: (each[1].fingerprint, each[1].id, _checks(each[1])),
    lambda each: (each[1].fingerprint, _checks(each[1])),
    lambda each: (each[1].fingerprint, each[1].id),
    lambda each: (each[1].fingerprint, each[0]),
    lambda each: each[1].fingerprint,
)
"""Keys of `placed` cases. Many cases may share a fingerprint, so the closest likeness is first."""

SAME_OR_EDITED_CASE: Sequence[Key] = (*SAME_CASE, lambda each: (each[0], each[1].id))
