"""Counts, averages and what was paid, and the limits that `require` sets on them.

Averages cover what was graded, and are null when nothing was.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from statistics import median
from typing import Literal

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
    Paid,
    Paired,
    RateChange,
    ReplayCounts,
    Requirement,
    SentLive,
    SuiteResult,
)
from fairgate.model.results import COMPLETED, Outcome, SuiteTrials, Trial
from fairgate.model.run import Difference, Run, Usage, total_usage

_ROUNDING = 1e-9
_PATTERNS = 5


def measured(
    aligned: AlignedSuite, cases: list[CaseResult], planned: int | None, depth: int | None
) -> SuiteResult:
    """A suite's result, short of its verdict. Pass rates cover the first `depth` trials."""
    suite, trials = aligned.suite, [trial for case in cases for trial in case.trials]
    runs = [trial.run for trial in trials if trial.outcome != "ungraded"]
    latencies = [run.latency_ms for run in runs if run.latency_ms is not None]
    graded, counts = _graded(aligned), _count(cases, trials)
    latency_change, tokens_change, cost_change = _spending_changes(graded)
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
        under_min_graded=counts.graded < suite.rules.min_graded * len(cases) - _ROUNDING,
        graded_score=mean([case.score for case in cases]),
        assertion_scores=_assertion_scores(cases),
        pass_hat_k=pass_hat_k([tally(outcomes_of(each.case.trials[:whole])) for each in graded]),
        mean_turns=mean([run.turns for run in runs]),
        median_latency_ms=median(latencies) if latencies else None,
        usage=total_usage([trial.run.usage for trial in trials]),
        judge_usage=total_usage([trial.judge_usage for trial in trials]),
        pass_rate_change=_pass_rate_change(graded, depth),
        pass_rate=pass_rate(aligned, planned),
        score_change=_means(_paired_scores(aligned, planned)[0]),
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


def _spending_changes(cases: Sequence[AlignedCase]) -> list[Paired | None]:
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


def check_requirements(suite: AlignedSuite, planned: int | None) -> list[Requirement]:
    """Only the `planned` first graded trials of a case count, since the rest were run because of
    how those ended."""
    rules = suite.rules
    requirements = []
    if rules.min_pass_rate is not None:
        requirements.append(_min_pass_rate(suite, planned, rules.min_pass_rate))
    if rules.max_score_drop is not None:
        requirements.append(_max_score_drop(suite, planned, rules.max_score_drop))
    if rules.max_token_increase is not None or rules.max_cost_increase is not None:
        _, tokens, cost = _spending_changes(_graded(suite))
        if rules.max_token_increase is not None:
            requirements.append(
                _max_increase("max_token_increase", tokens, rules.max_token_increase)
            )
        if rules.max_cost_increase is not None:
            requirements.append(_max_increase("max_cost_increase", cost, rules.max_cost_increase))
    return requirements


def _max_increase(
    name: Literal["max_token_increase", "max_cost_increase"], change: Paired | None, most: float
) -> Requirement:
    measure = "cost" if name == "max_cost_increase" else "token count"
    if not change:
        return Requirement(name, "ungraded", f"no case has a {measure} both here and in a baseline")
    if change.base:
        went = f"changed by {100 * (change.head / change.base - 1):+.3g}%"
    else:
        went = "rose from nothing" if change.head else "is still nothing"
    outcome: Outcome = "fail" if change.head > change.base * (1 + most + _ROUNDING) else "pass"
    return Requirement(
        name, outcome, f"the {measure} {went}; it may rise by {100 * most:g}% at most"
    )


def _graded(suite: AlignedSuite) -> list[AlignedCase]:
    return [each for each in suite.cases if each.outcome != "ungraded"]


def _half_graded(trial: Trial) -> bool:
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
            ["pass" if at_best and _half_graded(one) else one.outcome for one in each.case.trials]
        )
        if suite.rules.policy == "strict":
            outcome = outcome_of(trials, "strict") if each.outcome == "ungraded" else each.outcome
            return None if outcome == "ungraded" else outcome == "pass"
        if each.replay == "unchanged" and each.replayed and each.before.trials and not each.edited:
            return each.before.passes / each.before.trials  # One taped draw would stick.
        return mean([one == "pass" for one in trials if one != "ungraded"][:planned])

    return mean(map(share, suite.cases))


def _min_pass_rate(suite: AlignedSuite, planned: int | None, least: float) -> Requirement:
    rate = pass_rate(suite, planned)
    if rate is None:
        return Requirement("min_pass_rate", "ungraded", "no case was graded")
    feedback = f"the pass rate is {100 * rate:.4g}%; at least {100 * least:.4g}% is required"
    if rate >= least - _ROUNDING:
        return Requirement("min_pass_rate", "pass", feedback)
    if (pass_rate(suite, planned, at_best=True) or 0) >= least - _ROUNDING:
        feedback += ", but the runs that a judge or scorer left ungraded could make that up"
        return Requirement("min_pass_rate", "ungraded", feedback)
    return Requirement("min_pass_rate", "fail", feedback)


def _max_score_drop(suite: AlignedSuite, planned: int | None, most: float) -> Requirement:
    scores, missing = _paired_scores(suite, planned)
    if not (change := _means(scores)):
        feedback = "no case has scores both here and in a baseline"
        return Requirement("max_score_drop", "ungraded", feedback)
    feedback = (
        f"the mean score went from {change.base:.3f} to {change.head:.3f}; "
        f"it may drop by {most:g} at most"
    )
    drop = change.base - change.head
    unscored = missing + sum(
        each.outcome == "ungraded" and any(map(_half_graded, each.case.trials))
        for each in suite.cases
    )
    if drop * len(scores) / (len(scores) + unscored) > most + _ROUNDING:
        return Requirement("max_score_drop", "fail", feedback)
    if missing or drop > most + _ROUNDING:
        feedback += f", but scores are missing for {unscored} of the cases"
        return Requirement("max_score_drop", "ungraded", feedback)
    return Requirement("max_score_drop", "pass", feedback)


def _means(scores: Sequence[tuple[float, float]]) -> Paired | None:
    sides = zip(*scores, strict=True)
    return Paired(*(sum(side) / len(scores) for side in sides)) if scores else None


def _paired_scores(
    suite: AlignedSuite, planned: int | None
) -> tuple[list[tuple[float, float]], int]:
    """Also gives how many graded cases lack a score that the baseline has."""
    scores, missing = [], 0
    for each in _graded(suite):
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


def paid_for(trial: Trial) -> float:
    """In US dollars, for the live calls of the agent and its judges."""
    return sum(part.cost or 0 for part in (_split(trial.run)[0], trial.judge_usage) if part)


def _split(run: Run) -> tuple[Usage | None, Usage | None]:
    """The agent's usage: live, and replayed. Only a run that is part of each has its calls read."""
    if not run.replay:
        return run.usage, None
    if run.replay.whole:
        return None, run.usage
    calls = run.model_calls
    if not any(call.replayed for call in calls):
        return run.usage, None
    live = total_usage([call.usage for call in calls if not call.replayed])
    return live, total_usage([call.usage for call in calls if call.replayed])


def paid(suites: Sequence[SuiteTrials], *, regraded: bool) -> Paid | None:
    agent: list[Usage | None] = []
    judge: list[Usage | None] = []
    control: list[Usage | None] = []
    saved: list[Usage | None] = []

    def add(trial: Trial, runs: list[Usage | None], grades: list[Usage | None]) -> None:
        live, replayed = (None, None) if regraded else _split(trial.run)
        runs.append(live)
        grades.append(trial.judge_usage)
        saved.extend((replayed, trial.judge_replayed))

    for suite in suites:
        for case in suite.cases:
            for trial in case.trials:
                add(trial, agent, judge)
            for pair in case.pairs:
                add(pair.base, control, control)
                add(pair.head, control, control)
    totals = [total_usage(parts) for parts in (agent, judge, control, saved)]
    return Paid(*totals) if any(totals) else None


def replay_counts(suites: Sequence[SuiteResult]) -> ReplayCounts | None:
    cases = [case for suite in suites for case in suite.cases]
    counts = Counter([case.replay for case in cases])
    if counts[None] == len(cases):
        return None
    parts: Counter[tuple[str, str | None]] = Counter()
    patterns: dict[str, Difference] = {}
    for suite in suites:
        for case in suite.cases:
            if case.replay == "partly" and (replay := case.trials[0].run.replay):
                parts.update(dict.fromkeys([(one.part, one.name) for one in replay.differences], 1))
                if suite.rules.details == "full":
                    patterns |= {one.ignore: one for one in replay.differences if one.ignore}
    return ReplayCounts(
        counts["unchanged"],
        counts["better"] + counts["worse"],
        counts["partly"],
        counts[None],
        [SentLive(*part, count) for part, count in parts.most_common()],
        list(patterns.values())[:_PATTERNS],
    )
