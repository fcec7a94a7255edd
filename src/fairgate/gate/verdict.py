"""From the runner's results to more trials, or to a verdict."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from fairgate.gate.cases import (
    conclude_case,
    judge_under_regression,
    state_at_merge,
    strict_change,
    strict_failures,
)
from fairgate.gate.chance import rate_change
from fairgate.gate.comparison import ComparedSuite, compare_suites
from fairgate.gate.drops import can_show_drop, tabulate
from fairgate.gate.evidence import Budget, Finding
from fairgate.gate.figures import add_figures, add_spending_changes, pass_hat_k, total_counts
from fairgate.gate.outcomes import mean
from fairgate.gate.requirements import check_requirements, score_change
from fairgate.gate.rule import decide
from fairgate.gate.streaks import streak_needed
from fairgate.model.record import Baseline, Record
from fairgate.model.report import (
    BaselineInfo,
    Report,
    Requirement,
    SuiteResult,
    Verdict,
)
from fairgate.model.results import Outcome, SuiteTrials


class Request(NamedTuple):
    """One more run of a case, named by its position and its suite's."""

    suite: int
    case: int
    kind: Literal["trial", "pair", "tape"] = "trial"


@dataclass(slots=True)
class _Weighed:
    suite: ComparedSuite
    planned: int | None
    """How many of each case's trials were run whatever happened. Null when all of them were."""
    requirements: list[Requirement]
    finding: Finding | None = None
    """Null under `strict`, and without a usable baseline."""
    budget: Budget | None = None


def next_trials(
    suites: Sequence[SuiteTrials], record: Record | None, false_alarm: float
) -> list[Request]:
    """What to run now. Empty once the verdict is settled."""
    if not record or all(suite.rules.policy == "strict" for suite in suites):
        return []
    wanted = [
        (position, index)
        for position, each in enumerate(_weigh(suites, record, false_alarm, recording=False))
        if each.finding
        for index in each.finding.wanted
    ]
    return [Request(*each) for each in wanted + _rest_of_sessions(suites, Counter(wanted))]


def _rest_of_sessions(
    suites: Sequence[SuiteTrials], wanted: Counter[tuple[int, int]]
) -> list[tuple[int, int]]:
    """A session may span suites, and a case run without its history could fail for that alone."""
    depths: dict[str, int] = {}
    for (position, index), times in wanted.items():
        case = suites[position].cases[index]
        if case.session is not None:
            depths[case.session] = max(depths.get(case.session, 0), len(case.trials) + times)
    return [
        (position, index)
        for position, suite in enumerate(suites if depths else ())
        for index, case in enumerate(suite.cases)
        if case.session in depths
        for _ in range(depths[case.session] - len(case.trials) - wanted[position, index])
    ]


def conclude(report: Report, suites: Sequence[SuiteTrials], baseline: Baseline | None) -> Report:
    """A copy of the report that holds the results of these suites, and the verdict."""
    record = baseline.record if baseline else None
    recording = report.job == "record"
    weighed = _weigh(suites, record, report.false_alarm, recording)
    results = [_conclude_suite(each, record is not None, recording) for each in weighed]
    verdicts = [suite.verdict for suite in results]
    if report.interrupted or not suites:
        verdicts.append("ungraded")
    return replace(
        report,
        suites=results,
        verdict=_worst(verdicts),
        counts=total_counts([suite.counts for suite in results]),
        graded_score=mean([case.score for suite in results for case in suite.cases]),
        baseline=BaselineInfo(
            baseline.record.commit, baseline.distance, baseline.record.recorded_at
        )
        if baseline
        else None,
        trend=record.trend if record else (),
    )


def _weigh(
    suites: Sequence[SuiteTrials], record: Record | None, false_alarm: float, recording: bool
) -> list[_Weighed]:
    weighed = []
    for suite in compare_suites(suites, record):
        rules = suite.result.rules
        planned = None if recording or rules.policy == "strict" else rules.trials
        weighed.append(_Weighed(suite, planned, check_requirements(suite, planned)))
    varying = [
        each
        for each in weighed
        if each.suite.result.rules.policy == "regression" and each.suite.usable and each.suite.cases
    ]
    if varying:
        evidence = [
            (each.suite.result.rules, [case.evidence for case in each.suite.cases])
            for each in varying
        ]
        failed = any(map(_fails_outright, weighed))
        findings = decide(evidence, false_alarm, failed=failed, final=recording)
        for each, finding in zip(varying, findings, strict=True):
            each.finding, each.budget = finding, Budget.of(evidence, false_alarm)
    return weighed


def _fails_outright(weighed: _Weighed) -> bool:
    strict = weighed.suite.result.rules.policy == "strict"
    return any(each.outcome == "fail" for each in weighed.requirements) or any(
        "f" in each.trials and (strict or strict_failures(each.case))
        for each in weighed.suite.cases
    )


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return "fail" if "fail" in found else "ungraded" if "ungraded" in found else "pass"


def _conclude_suite(weighed: _Weighed, has_baseline: bool, recording: bool) -> SuiteResult:
    old, compared = weighed.suite.result, weighed.suite.cases
    rules = old.rules
    cases = [conclude_case(each, rules) for each in compared]
    suite = SuiteResult(old.name, cases, rules, old.source, old.agent_name, old.agent_version)
    suite.requirements = weighed.requirements
    depth = weighed.planned
    if weighed.finding and weighed.budget:
        depth = depth and weighed.finding.depth
        _apply_finding(suite, weighed.suite, weighed.finding, recording)
        _check_drop(suite, weighed.suite, weighed.finding, weighed.budget)
    else:
        for case, each in zip(cases, compared, strict=True):
            case.change = strict_change(case, each) if has_baseline else None
            if case.outcome == "fail":
                case.blocking = rules.policy == "strict" or bool(strict_failures(case))
                case.unsettled = None if case.blocking else "no_baseline"

    add_figures(suite)
    graded = [
        each for each, case in zip(compared, cases, strict=True) if case.outcome != "ungraded"
    ]
    suite.pass_hat_k = pass_hat_k([each.trials[:depth] for each in graded])
    if has_baseline:
        alike = [each.evidence for each in graded if each.alike]
        suite.pass_rate_change = rate_change(tabulate(alike, depth))
        suite.score_change = score_change(weighed.suite, weighed.planned)
        add_spending_changes(suite, compared)
    suite.under_min_graded = suite.counts.graded < rules.min_graded * len(cases) - 1e-9

    verdicts: list[Verdict] = [each.outcome for each in suite.requirements]
    if any(case.blocking for case in cases):
        verdicts.append("fail")
    if suite.counts.ungraded or not cases or any(case.unsettled for case in cases):
        verdicts.append("ungraded")
    if weighed.finding and not recording and "already_failed" in weighed.finding.suspects.values():
        verdicts.append("ungraded")
    suite.verdict = _worst(verdicts)
    for case in cases if recording else ():
        case.unsettled = None  # A recording is what settles them.
    return suite


def _apply_finding(
    suite: SuiteResult, compared: ComparedSuite, finding: Finding, recording: bool
) -> None:
    known = [each.evidence for each in compared.cases if each.evidence.base_trials]
    steady = all(
        each.base_trials > 1 and each.base_passes in (0, each.base_trials) for each in known
    )
    for index, (case, each) in enumerate(zip(suite.cases, compared.cases, strict=True)):
        state = finding.suspects.get(index, "clear")
        if recording:
            state = state_at_merge(each.evidence, state)
        judge_under_regression(case, each, state, dropped=finding.drop == "dropped", steady=steady)


_DROP_FEEDBACK = {
    "clear": "no drop in the pass rate beyond what noise explains",
    "dropped": "the pass rate{scope} fell by more than noise explains",
    "open": "the pass rate{scope} may have fallen, and the run ended before that was settled",
    "outage": "the pass rate{scope} may have fallen, and too few re-runs were graded to tell",
    "max_runs": "the pass rate{scope} may have fallen, and `max_runs` leaves too few runs to tell",
    "already_failed": "a possible drop was not followed up, since the check fails anyway",
}


def _check_drop(
    suite: SuiteResult, compared: ComparedSuite, finding: Finding, budget: Budget
) -> None:
    """Add the policy's own requirement, and say what this baseline could not have shown."""
    evidence = [each.evidence for each in compared.cases]
    known = [each for each in evidence if each.base_trials]
    if not known:
        return
    watched = [streak_needed(each.base_passes, each.base_trials, budget.per_case) for each in known]
    thin = sum(
        not needed and each.base_passes == each.base_trials
        for each, needed in zip(known, watched, strict=True)
    )
    sees_drop = finding.drop == "dropped" or can_show_drop(suite.rules, evidence, budget)
    blind = not sees_drop and not any(watched)
    caveats = []
    if blind:
        caveats.append("The baseline has too few trials or cases to show any regression.")
    elif thin:
        caveats.append(
            f"For {thin} of {len(known)} cases, the baseline has too few trials "
            "to show that one of them alone broke."
        )
    elif not sees_drop:
        caveats.append("The baseline has too few cases to show a drop across this suite.")
    suite.caveats = caveats

    scope = " of all the suites together" if finding.pooled else ""
    feedback = _DROP_FEEDBACK[finding.drop].format(scope=scope)
    if finding.drop == "dropped":
        requirement = Requirement("no_drop", "fail", feedback)
    elif any(case.blocking for case in suite.cases):
        return
    elif blind and any(each.base_passes and "f" in each.here for each in known):
        requirement = Requirement("no_drop", "ungraded", "the baseline is too thin to tell")
    else:
        outcome: Outcome = "pass" if finding.drop == "clear" else "ungraded"
        requirement = Requirement("no_drop", outcome, feedback)
    suite.requirements = [*suite.requirements, requirement]
