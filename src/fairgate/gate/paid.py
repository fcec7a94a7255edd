"""What a run paid for its model calls, and what it replayed."""

from collections import Counter
from collections.abc import Sequence

from fairgate.model.report import (
    Paid,
    ReplayCounts,
    SentLive,
    SuiteResult,
)
from fairgate.model.results import SuiteTrials, Trial
from fairgate.model.run import Difference, Run, Usage, total_usage

_PATTERNS = 5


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
