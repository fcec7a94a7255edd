"""A suite's counts and averages, and how they changed from the baseline's.

Averages cover what was graded, and are null when nothing was.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from statistics import median

from fairgate.gate.aligning import (
    AlignedCase,
    AlignedSuite,
    completed_before,
    outcome_of,
    outcomes_of,
    raised,
    required_here,
)
from fairgate.gate.statistics import Outcomes, Table, Tables, mean, pass_hat_k, rate_change, tally
from fairgate.model.record import RecordedCase
from fairgate.model.report import (
    CaseResult,
    Counts,
    Paired,
    RateChange,
    SuiteResult,
)
from fairgate.model.results import COMPLETED, Trial
from fairgate.model.run import total_usage

ROUNDING = 1e-9


def measured(
    aligned: AlignedSuite, cases: list[CaseResult], planned: int | None, depth: int | None
) -> SuiteResult:
    """A suite's result, short of its verdict. Pass rates cover the first `depth` trials."""
    suite, trials = aligned.suite, [trial for case in cases for trial in case.trials]
    runs = [trial.run for trial in trials if trial.outcome != "ungraded"]
    latencies = [run.latency_ms for run in runs if run.latency_ms is not None]
    graded, counts = graded_cases(aligned), _count(cases, trials)
    latency_change, tokens_change, cost_change = spending_changes(graded)
    # Only cases of some kinds may have been in the further rounds.
    skipped = any(len(each.trials) < (depth or 0) and not each.stopped for each in graded)
    whole = planned if skipped else depth
    return SuiteResult(
        suite.name,
        cases,
        suite.rules,
        suite.source,
        suite.agent_name,
        suite.agent_version,
        control=suite.control,
        counts=counts,
        under_min_graded=counts.graded < suite.rules.min_graded * len(cases) - ROUNDING,
        graded_score=mean([case.score for case in cases]),
        assertion_scores=_assertion_scores(cases),
        pass_hat_k=pass_hat_k([tally(outcomes_of(each.case.trials[:whole])) for each in graded]),
        mean_turns=mean([run.turns for run in runs]),
        median_latency_ms=median(latencies) if latencies else None,
        usage=total_usage([trial.run.usage for trial in trials]),
        judge_usage=total_usage([trial.judge_usage for trial in trials]),
        pass_rate_change=_pass_rate_change(graded, depth),
        pass_rate=pass_rate(aligned, planned),
        score_change=paired_means(paired_scores(aligned, planned)[0]),
        latency_change=latency_change,
        tokens_change=tokens_change,
        cost_change=cost_change,
    )


def tabulate(cases: Sequence[AlignedCase], depth: int | None) -> Tables:
    """The first trials of the cases that are graded on both sides."""
    tables: Counter[Table] = Counter()
    for (base, here), count in Counter(
        [(each.base, each.shared[:depth]) for each in cases]
    ).items():
        if base.trials and tally(here).trials:
            tables[Table(*base, *tally(here))] += count
    return tables


def _pass_rate_change(graded: Sequence[AlignedCase], depth: int | None) -> RateChange | None:
    """Over the cases that both sides grade alike, so that it agrees with their outcomes."""

    def as_it_ended(each: AlignedCase) -> AlignedCase:
        first = each.case.trials[0]
        if each.replayed and first.run.replay and not tally(each.shared).trials:
            taped = tally((first.run.replay.recorded_outcome,))
            return replace(each, base=taped, shared=(first.outcome,))
        if each.accepted:
            live = each.case.trials[each.replayed :]
            return replace(each, base=each.before, shared=outcomes_of(live))
        return each

    alike = [each for each in graded if each.recorded and not each.edited and not each.added]
    return rate_change(tabulate([as_it_ended(each) for each in alike], depth))


def case_score(trials: Sequence[Trial]) -> float | None:
    return mean([_trial_score(each) for each in trials if each.outcome != "ungraded"])


def _trial_score(trial: Trial) -> float:
    """The mean of a graded trial's scores. Finishing counts only if nothing else is asked."""
    if raised(trial):
        return 0.0
    scores = [
        each.score
        for each in trial.assertions
        if each.score is not None and each.fingerprint != COMPLETED
    ]
    return sum(scores) / len(scores) if scores else float(trial.outcome == "pass")


def _count(cases: Sequence[CaseResult], trials: Sequence[Trial]) -> Counts:
    outcomes = Counter([case.outcome for case in cases])
    causes = Counter([case.cause for case in cases if case.outcome == "ungraded"])
    assertions = Counter([each.outcome for trial in trials for each in trial.assertions])
    return Counts(
        total=len(cases),
        passed=outcomes["pass"],
        failed=outcomes["fail"],
        ungraded=outcomes["ungraded"],
        agent_runs=sum([trial.run.ran for trial in trials]),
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


def spending(trials: Sequence[Trial]) -> tuple[float | None, float | None, float | None]:
    """A case's mean latency, tokens and cost, over its graded trials."""
    if len(trials) == 1 and trials[0].outcome != "ungraded":
        usage = trials[0].run.usage
        return (
            trials[0].run.latency_ms,
            usage.tokens if usage else None,
            usage.cost if usage else None,
        )
    rows = [spending([trial]) for trial in trials if trial.outcome != "ungraded"]
    latency, tokens, cost = (mean([row[column] for row in rows]) for column in range(3))
    return latency, tokens, cost


def spending_changes(cases: Sequence[AlignedCase]) -> list[Paired | None]:
    """The median time, and the tokens and cost of one trial of each case."""
    rows = [
        (here if each.replay == "unchanged" and each.replayed else before, here)
        for each in cases
        if (old := each.recorded)
        for before, here in [((old.latency_ms, old.tokens, old.cost), spending(each.case.trials))]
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
    return changes


def graded_cases(suite: AlignedSuite) -> list[AlignedCase]:
    return [each for each in suite.cases if each.outcome != "ungraded"]


def is_half_graded(trial: Trial) -> bool:
    """The agent finished and nothing failed, but a grader gave no answer.

    A grader's outage removes only such trials and leaves the failures, so what is left is no
    fair sample. A requirement fails only if it would with these trials at their best.
    """
    return trial.outcome == "ungraded" and required_here([trial]) is not None


def pass_rate(suite: AlignedSuite, planned: int | None, at_best: bool = False) -> float | None:
    def share(each: AlignedCase) -> float | None:
        if each.outcome == "ungraded" and each.failed:
            return None  # The base commit fails it too.
        trials: Outcomes = tuple(
            ["pass" if at_best and is_half_graded(one) else one.outcome for one in each.case.trials]
        )
        if suite.rules.policy == "strict":
            outcome = outcome_of(trials, "strict") if each.outcome == "ungraded" else each.outcome
            return None if outcome == "ungraded" else outcome == "pass"
        if each.replay == "unchanged" and each.replayed and each.before.trials and not each.edited:
            return each.before.passes / each.before.trials  # One taped draw would stick.
        return mean([one == "pass" for one in trials if one != "ungraded"][:planned])

    return mean(map(share, suite.cases))


def paired_means(scores: Sequence[tuple[float, float]]) -> Paired | None:
    sides = zip(*scores, strict=True)
    return Paired(*(sum(side) / len(scores) for side in sides)) if scores else None


def paired_scores(
    suite: AlignedSuite, planned: int | None
) -> tuple[list[tuple[float, float]], int]:
    """Also gives how many graded cases lack a score that the baseline has."""
    scores, missing = [], 0
    for each in graded_cases(suite):
        if each.recorded and each.base.trials:
            trials = each.case.trials
            if len(trials) > 1:
                trials = [trial for trial in trials if trial.outcome != "ungraded"][:planned]
            before, after = _scores(each.recorded, trials)
            if each.replayed and not each.live and not each.edited and each.recorded.tape:
                # The baseline's mean differs from its taped trial by chance, and would each time.
                before = each.recorded.tape.score
                after = None if after is None else case_score(trials)
            if after is None:
                missing += 1
            elif before is not None:
                scores.append((before, after))
    return scores, missing


def _scores(recorded: RecordedCase, trials: Sequence[Trial]) -> tuple[float | None, float | None]:
    """A case's score on both sides, by the assertions that they share. An error scores 0.

    The base's is null when they share none, and the head's when one of them is ungraded.
    """
    known = {
        old.fingerprint: old.score
        for old in recorded.assertions
        if old.score is not None and old.fingerprint != COMPLETED
    }
    errors = completed_before(recorded).count("fail")
    base_ended = 1 - errors / max(tally(recorded.trials).trials, errors, 1)
    ended = [trial for trial in trials if not raised(trial)]
    before = after = 0.0
    shared = 0
    for trial in ended:
        for each in trial.assertions:
            if each.fingerprint in known or (not base_ended and each.fingerprint != COMPLETED):
                if each.score is None:
                    return None, None
                before += known.get(each.fingerprint, 0)
                after += each.score
                shared += 1
    head_ended = len(ended) / len(trials)
    if shared:
        return base_ended * before / shared, head_ended * after / shared
    if not known:
        return base_ended, head_ended
    return None if ended else base_ended * sum(known.values()) / len(known), 0
