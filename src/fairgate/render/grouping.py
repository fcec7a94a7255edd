"""A report's cases, sorted into those that block, vary, were not graded, and so on."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from fairgate.model.errors import Fault
from fairgate.model.report import CaseResult, Report, SideBySide, SuiteResult
from fairgate.model.results import AssertionResult, Pair, Trial
from fairgate.model.run import Difference, Run
from fairgate.render.causes import QUOTES_NO_CASE

_NO_TRIAL = Trial(Run(ran=False), "ungraded")
_MANY = 4


@dataclass(slots=True)
class CaseView:
    """A case with its suite, and what the formats ask about it."""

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
    def side_by_side(self) -> SideBySide | None:
        result = self.case.side_by_side
        return result if result and result.pairs else None

    @property
    def blamed(self) -> bool:
        """Whether runs of the base commit showed that the pull request broke it."""
        result = self.case.side_by_side
        return result is not None and result.result == "blamed"

    @property
    def fails_on_base_now(self) -> bool:
        """Whether it regressed against the baseline, though the base commit now fails it too."""
        result = self.side_by_side
        return self.case.change == "regressed" and bool(result and result.result == "both_fail")

    @property
    def blamed_fault(self) -> Fault | None:
        result = self.case.side_by_side
        return result.fault if result and self.blamed else None

    @property
    def shown_pair(self) -> Pair | None:
        """The first in which only the base passed, else the first."""
        pairs = self.case.pairs
        return max(pairs, key=lambda p: p.base.outcome == "pass" != p.head.outcome, default=None)

    @property
    def differences(self) -> Sequence[Difference]:
        """Of the first request that was not as recorded. Those that have both texts come first."""
        trials = (*self.case.trials, *(pair.head for pair in self.case.pairs))
        known = [replay.differences for trial in trials if (replay := trial.run.replay)]
        return max(known, key=lambda parts: sum(1 + bool(p.before) for p in parts[:1]), default=())

    @property
    def message(self) -> str | None:
        """Why it was not graded, where that may be shown."""
        case = self.case
        never_started = case.cause == "build" and not any(trial.run.ran for trial in case.trials)
        safe = never_started or case.cause in QUOTES_NO_CASE
        return case.message if safe or not self.private else None

    @property
    def fault(self) -> Fault | None:
        """Why it was not graded."""
        cause = self.case.cause
        faults = (trial.fault for trial in self.case.trials if trial.cause == cause)
        return next(faults, cause and Fault(cause, ""))

    @property
    def failures(self) -> list[AssertionResult]:
        """Those that block come first. A blamed case leaves out the noise of its other trials."""
        failures = self._failures(required=True)
        if self.blamed and self.case.blocked_by:
            shown = {result.name for result in self.trial.assertions if result.outcome == "fail"}
            failures = [each for each in failures if each.name in {*shown, *self.case.blocked_by}]
        return sorted(failures, key=lambda result: result.name not in self.case.blocked_by)

    @property
    def advisory_failures(self) -> list[AssertionResult]:
        return self._failures(required=False)

    def _failures(self, *, required: bool) -> list[AssertionResult]:
        """The first failure of each assertion, in any trial."""
        first: dict[str, AssertionResult] = {}
        for trial in (*self.case.trials, *(pair.head for pair in self.case.pairs)):
            for result in trial.assertions:
                if result.outcome == "fail" and result.required == required:
                    first.setdefault(result.name, result)
        return list(first.values())

    @property
    def passes(self) -> int:
        return sum(trial.outcome == "pass" for trial in self.case.trials)

    @property
    def graded_trials(self) -> int:
        return sum(trial.outcome != "ungraded" for trial in self.case.trials)

    @property
    def fall(self) -> float:
        """By how much the share of passing trials is under the base's."""
        base, trials = self.case.base, self.graded_trials
        if not (base and trials and 0 <= base.passes <= base.trials and base.trials):
            return 0
        return base.passes / base.trials - self.passes / trials

    @property
    def also_on_base(self) -> bool:
        """Whether everything that fails here fails on the base too."""
        base = self.case.base
        if not base or self.blamed or self.case.change not in ("same", "flaky"):
            return False
        return all(result.name in base.failed_assertions for result in self.failures)

    @property
    def as_before(self) -> bool:
        """Whether the base always failed in this way, so that its run shows nothing better."""
        return self.case.change == "same" and self.case.outcome == "fail" and self.also_on_base


@dataclass(slots=True)
class CaseLists:
    blocking: list[CaseView] = field(default_factory=list)
    """Blocking, and not known to fail on the base in the same way."""
    also_on_base: list[CaseView] = field(default_factory=list)
    """Blocking, though the base has the same failures."""
    accepted: list[CaseView] = field(default_factory=list)
    unsettled: list[CaseView] = field(default_factory=list)
    dropped: list[CaseView] = field(default_factory=list)
    """What a suite's drop is made of, where no one case proves it. The largest fall is first."""
    varied: list[CaseView] = field(default_factory=list)
    not_blocking: list[CaseView] = field(default_factory=list)
    """Failing without blocking, and not as noise."""
    ungraded: list[CaseView] = field(default_factory=list)
    fixed: list[CaseView] = field(default_factory=list)
    advisory: list[CaseView] = field(default_factory=list)
    """With an advisory assertion that ends otherwise than on the base."""
    advisory_failing: list[CaseView] = field(default_factory=list)
    """With one that fails, and no such change."""
    advisory_ungraded: list[Fault | None] = field(default_factory=list)
    """The fault of each ungraded advisory result of a graded case."""
    judge_varies: list[CaseView] = field(default_factory=list)
    carried: int = 0

    @classmethod
    def of(cls, report: Report) -> "CaseLists":
        lists = cls()
        for suite in report.suites:
            dropped = has_dropped(suite)
            for case in suite.cases:
                view = CaseView(suite, case)
                lists._add(view, dropped)
                lists._add_advisory(view)
        lists.dropped.sort(key=lambda view: -view.fall)
        lists.blocking.sort(key=lambda view: view.case.change != "regressed")
        return lists

    def _add(self, view: CaseView, dropped: bool) -> None:
        case = view.case
        if case.blocking:
            (self.also_on_base if view.also_on_base else self.blocking).append(view)
        elif case.outcome == "ungraded":
            self.ungraded.append(view)
        elif case.accepted:
            self.accepted.append(view)
        elif case.unsettled:
            self.unsettled.append(view)
        elif case.change == "flaky":
            (self.dropped if dropped and view.fall > 0 else self.varied).append(view)
        elif case.outcome == "fail":
            self.not_blocking.append(view)
        elif case.change == "fixed":
            self.fixed.append(view)
        if case.judge_varies:
            self.judge_varies.append(view)
        self.carried += bool(case.base and case.base.carried_from)

    def _add_advisory(self, view: CaseView) -> None:
        case, failing = view.case, False
        for trial in case.trials if case.outcome != "ungraded" else ():
            for result in trial.assertions:
                if result.outcome == "fail" and not result.required:
                    failing = True
                elif result.outcome == "ungraded" and not result.required:
                    self.advisory_ungraded.append(
                        result.cause and Fault(result.cause, "", result.evidence)
                    )
        if case.advisory_changes:
            self.advisory.append(view)
        elif failing:
            self.advisory_failing.append(view)


def has_dropped(suite: SuiteResult) -> bool:
    return any(each.name == "no_drop" and each.outcome == "fail" for each in suite.requirements)


def grouped(cases: Iterable[CaseView], key: Callable[[CaseView], Hashable]) -> list[list[CaseView]]:
    groups: defaultdict[Hashable, list[CaseView]] = defaultdict(list)
    for view in cases:
        groups[key(view)].append(view)
    return list(groups.values())


def by_reason(cases: Iterable[CaseView]) -> list[list[CaseView]]:
    """Many cases that fail the same assertions form a group. So do a few with equal feedback.

    Regressions come first, and then the larger groups.
    """

    def assertions(view: CaseView) -> Hashable:
        case = view.case
        fault = view.blamed_fault
        names = (result.name for result in view.failures)
        return view.suite.name, case.change, case.unsettled, fault and fault.cause, *names

    groups = []
    for alike in grouped(cases, assertions):
        exact = grouped(alike, _feedback)
        common = [group for group in exact if len(group) >= _MANY or len(exact) == 1]
        rest = [group for group in exact if len(group) < _MANY and len(exact) > 1]
        pooled = [view for group in rest for view in group]
        groups += common + ([pooled] if len(rest) >= _MANY else rest)
    return sorted(groups, key=lambda group: (group[0].case.change != "regressed", -len(group)))


def _feedback(view: CaseView) -> tuple[str, ...]:
    return tuple(result.feedback for result in view.failures)
