"""The limits that `require` sets on a suite's measures."""

from typing import Literal

from fairgate.gate.aligning import (
    AlignedSuite,
)
from fairgate.gate.measures import (
    ROUNDING,
    graded_cases,
    is_half_graded,
    paired_means,
    paired_scores,
    pass_rate,
    spending_changes,
)
from fairgate.model.report import (
    Paired,
    Requirement,
)
from fairgate.model.results import Outcome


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
        _, tokens, cost = spending_changes(graded_cases(suite))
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
    outcome: Outcome = "fail" if change.head > change.base * (1 + most + ROUNDING) else "pass"
    return Requirement(
        name, outcome, f"the {measure} {went}; it may rise by {100 * most:g}% at most"
    )


def _min_pass_rate(suite: AlignedSuite, planned: int | None, least: float) -> Requirement:
    rate = pass_rate(suite, planned)
    if rate is None:
        return Requirement("min_pass_rate", "ungraded", "no case was graded")
    feedback = f"the pass rate is {100 * rate:.4g}%; at least {100 * least:.4g}% is required"
    if rate >= least - ROUNDING:
        return Requirement("min_pass_rate", "pass", feedback)
    if (pass_rate(suite, planned, at_best=True) or 0) >= least - ROUNDING:
        feedback += ", but the runs that a judge or scorer left ungraded could make that up"
        return Requirement("min_pass_rate", "ungraded", feedback)
    return Requirement("min_pass_rate", "fail", feedback)


def _max_score_drop(suite: AlignedSuite, planned: int | None, most: float) -> Requirement:
    scores, missing = paired_scores(suite, planned)
    if not (change := paired_means(scores)):
        feedback = "no case has scores both here and in a baseline"
        return Requirement("max_score_drop", "ungraded", feedback)
    feedback = (
        f"the mean score went from {change.base:.3f} to {change.head:.3f}; "
        f"it may drop by {most:g} at most"
    )
    drop = change.base - change.head
    unscored = missing + sum(
        each.outcome == "ungraded" and any(map(is_half_graded, each.case.trials))
        for each in suite.cases
    )
    if drop * len(scores) / (len(scores) + unscored) > most + ROUNDING:
        return Requirement("max_score_drop", "fail", feedback)
    if missing or drop > most + ROUNDING:
        feedback += f", but scores are missing for {unscored} of the cases"
        return Requirement("max_score_drop", "ungraded", feedback)
    return Requirement("max_score_drop", "pass", feedback)
