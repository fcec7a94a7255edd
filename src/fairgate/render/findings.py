"""A report's cases, sorted by what a reviewer needs to know about them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from fairgate.model.report import CaseResult, Report, SuiteResult
from fairgate.model.results import AssertionResult, Trial

_NO_TRIAL = Trial("ungraded", ran=False)
_MANY = 4


@dataclass(slots=True)
class Found:
    suite: SuiteResult
    case: CaseResult

    @property
    def label(self) -> str:
        return f"{self.suite.name}/{self.case.id}"

    @property
    def private(self) -> bool:
        return self.suite.rules.details == "none"

    @property
    def trial(self) -> Trial:
        """The first trial that ended as the case did."""
        trials = self.case.trials
        alike = (trial for trial in trials if trial.outcome == self.case.outcome)
        return next(alike, trials[0] if trials else _NO_TRIAL)

    @property
    def failures(self) -> list[AssertionResult]:
        """The first failure of each required assertion, in any trial."""
        first: dict[str, AssertionResult] = {}
        for trial in self.case.trials:
            for result in trial.assertions:
                if result.required and result.outcome == "fail":
                    first.setdefault(result.name, result)
        return list(first.values())

    @property
    def passes(self) -> int:
        return sum(trial.outcome == "pass" for trial in self.case.trials)

    @property
    def graded_trials(self) -> int:
        return sum(trial.outcome != "ungraded" for trial in self.case.trials)

    @property
    def inherited(self) -> bool:
        """Whether everything that fails here fails on the base too."""
        base = self.case.base
        if not base or self.case.change not in ("same", "flaky"):
            return False
        return all(result.name in base.failed_assertions for result in self.failures)


@dataclass(slots=True)
class Findings:
    blocking: list[Found] = field(default_factory=list)
    """Blocking, and not known to fail on the base in the same way."""
    inherited: list[Found] = field(default_factory=list)
    """Blocking, though the base has the same failures."""
    unsettled: list[Found] = field(default_factory=list)
    varied: list[Found] = field(default_factory=list)
    excused: list[Found] = field(default_factory=list)
    """Failing without blocking, and not as noise."""
    ungraded: list[Found] = field(default_factory=list)
    fixed: list[Found] = field(default_factory=list)
    advisory: list[Found] = field(default_factory=list)
    carried: int = 0

    @classmethod
    def of(cls, report: Report) -> "Findings":
        findings = cls()
        for suite, case in report.cases():
            findings._add(Found(suite, case))
        findings.blocking.sort(key=lambda found: found.case.change != "regressed")
        return findings

    def _add(self, found: Found) -> None:
        case = found.case
        if case.blocking:
            (self.inherited if found.inherited else self.blocking).append(found)
        elif case.outcome == "ungraded":
            self.ungraded.append(found)
        elif case.unsettled:
            self.unsettled.append(found)
        elif case.change == "flaky":
            self.varied.append(found)
        elif case.outcome == "fail":
            self.excused.append(found)
        elif case.change == "fixed":
            self.fixed.append(found)
        if case.advisory_changes:
            self.advisory.append(found)
        self.carried += bool(case.base and case.base.carried_from)


def grouped(cases: Iterable[Found], key: Callable[[Found], Hashable]) -> list[list[Found]]:
    groups: defaultdict[Hashable, list[Found]] = defaultdict(list)
    for found in cases:
        groups[key(found)].append(found)
    return list(groups.values())


def by_reason(cases: Iterable[Found]) -> list[list[Found]]:
    """Many cases that fail the same assertions are one finding. So are a few, in the same words."""

    def assertions(found: Found) -> Hashable:
        case = found.case
        return found.suite.name, case.change, case.unsettled, *(f.name for f in found.failures)

    groups = []
    for alike in grouped(cases, assertions):
        exact = grouped(alike, feedback_of)
        common = [group for group in exact if len(group) >= _MANY or len(exact) == 1]
        rest = [group for group in exact if len(group) < _MANY and len(exact) > 1]
        pooled = [found for group in rest for found in group]
        groups += common + ([pooled] if len(rest) >= _MANY else rest)
    return groups


def feedback_of(found: Found) -> tuple[str, ...]:
    return tuple(result.feedback for result in found.failures)
