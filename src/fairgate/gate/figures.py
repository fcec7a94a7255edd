"""Counts and averages. Averages cover what was graded, and are null when nothing was."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from math import comb
from statistics import median

from fairgate.gate.comparison import Comparison
from fairgate.gate.outcomes import graded_count, mean
from fairgate.model.report import CaseResult, Counts, Paired, SuiteResult
from fairgate.model.results import Trial
from fairgate.model.run import total_usage


def add_figures(suite: SuiteResult) -> None:
    """Fill in what a suite's concluded cases say by themselves."""
    trials = [trial for case in suite.cases for trial in case.trials]
    graded = [trial for trial in trials if trial.outcome != "ungraded"]
    latencies = [trial.latency_ms for trial in graded if trial.latency_ms is not None]
    suite.counts = _count(suite.cases, trials)
    suite.graded_score = mean([case.score for case in suite.cases])
    suite.assertion_scores = _assertion_scores(suite.cases)
    suite.mean_turns = mean([trial.turns for trial in graded])
    suite.median_latency_ms = median(latencies) if latencies else None
    suite.usage = total_usage([trial.usage for trial in trials])
    suite.judge_usage = total_usage([trial.judge_usage for trial in trials])


def _count(cases: Sequence[CaseResult], trials: Sequence[Trial]) -> Counts:
    outcomes = Counter([case.outcome for case in cases])
    causes = Counter([case.cause for case in cases if case.outcome == "ungraded"])
    assertions = Counter([each.outcome for trial in trials for each in trial.assertions])
    return Counts(
        total=len(cases),
        passed=outcomes["pass"],
        failed=outcomes["fail"],
        ungraded=outcomes["ungraded"],
        agent_runs=sum([trial.ran for trial in trials]),
        graded=outcomes["pass"] + outcomes["fail"],
        timed_out=causes.pop("timeout", 0),
        cancelled=causes.pop("cancelled", 0),
        infrastructure=causes.total() - causes["agent_error"],
        assertions_passed=assertions["pass"],
        assertions_failed=assertions["fail"],
        assertions_ungraded=assertions["ungraded"],
    )


def total_counts(parts: Sequence[Counts]) -> Counts:
    return Counts(*(sum(getattr(part, each.name) for part in parts) for each in fields(Counts)))


def _assertion_scores(cases: Sequence[CaseResult]) -> dict[str, float | None]:
    """Each case counts once, however often it ran."""
    scores: defaultdict[str, list[float | None]] = defaultdict(list)
    for case in cases:
        graded = case.outcome != "ungraded"
        if len(case.trials) == 1:
            for each in case.trials[0].assertions:
                scores[each.name].append(each.score if graded else None)
            continue
        own = defaultdict(list)
        for trial in case.trials:
            for each in trial.assertions:
                own[each.name].append(each.score)
        for name, values in own.items():
            scores[name].append(mean(values) if graded else None)
    return {name: mean(values) for name, values in scores.items()}


def pass_hat_k(samples: Iterable[str]) -> dict[int, float]:
    """The unbiased estimate for each k, over the cases that have k graded trials."""
    tallies = [
        (trials.count("p"), graded_count(trials), cases)
        for trials, cases in Counter(samples).items()
    ]
    deepest = max((graded for _, graded, _ in tallies), default=0)
    estimates = {}
    for k in range(1, deepest + 1) if deepest > 1 else ():
        enough = [tally for tally in tallies if tally[1] >= k]
        total = sum(cases * comb(passes, k) / comb(graded, k) for passes, graded, cases in enough)
        estimates[k] = total / sum(cases for _, _, cases in enough)
    return estimates


def spending(trials: Sequence[Trial]) -> tuple[float | None, float | None, float | None]:
    """A case's mean latency, tokens and cost, over its graded trials."""
    if len(trials) == 1 and trials[0].outcome != "ungraded":
        usage = trials[0].usage
        return trials[0].latency_ms, usage.tokens if usage else None, usage.cost if usage else None
    rows = [spending([trial]) for trial in trials if trial.outcome != "ungraded"]
    latency, tokens, cost = (mean([row[column] for row in rows]) for column in range(3))
    return latency, tokens, cost


def add_spending_changes(suite: SuiteResult, cases: Sequence[Comparison]) -> None:
    """The median time, and the tokens and cost of one trial of each case."""
    rows = [
        ((old.latency_ms, old.tokens, old.cost), spending(each.case.trials))
        for each, case in zip(cases, suite.cases, strict=True)
        if (old := each.recorded) and case.outcome != "ungraded"
    ]
    changes = []
    totals: list[Callable[[Sequence[float]], float]] = [median, sum, sum]
    for column, total in enumerate(totals):
        both = [
            (before, after)
            for base, head in rows
            if (before := base[column]) is not None and (after := head[column]) is not None
        ]
        changes.append(Paired(*map(total, zip(*both, strict=True))) if both else None)
    suite.latency_change, suite.tokens_change, suite.cost_change = changes
