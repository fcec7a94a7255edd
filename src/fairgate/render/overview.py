"""The suites in figures."""

from collections import Counter
from itertools import islice

from fairgate.model.report import RateChange, SuiteResult
from fairgate.render import costs, numbers
from fairgate.render.eval_changes import count_changes, minor_changes
from fairgate.render.grouping import has_dropped
from fairgate.render.numbers import (
    count,
    counted,
    out_of,
    percent,
    points,
    points_between,
    relative,
    some,
)
from fairgate.render.summary import Summary

_TREND_POINTS = 20
_SUITES_IN_BRIEF = 3
_NOTICEABLE_MS = 50
_CHANGES = {
    "regressed": "regressed",
    "accepted": "accepted",
    "fixed": "fixed",
    "new": "new",
    "edited": "edited",
    "flaky": "varied",
}


def table(summary: Summary, most: int) -> list[list[str]]:
    """A heading and a row for each suite, failing ones first, without empty columns."""
    if not summary.report.counts.graded:
        return []
    order = {"fail": 0, "ungraded": 1}
    suites = sorted(summary.report.suites, key=lambda suite: order.get(suite.verdict, 2))[:most]
    heading = ["Suite", "Passed", f"Against {summary.base}", "Not graded"]
    rows = [[summary.markup.name(suite.name), *_cells(suite)] for suite in suites]
    paid = summary.report.paid
    heading += ["Median time", "Tokens", "Cost without replay" if paid and paid.saved else "Cost"]
    columns = zip(heading, *rows, strict=True)
    return [list(row) for row in zip(*(c for c in columns if any(c[1:])), strict=True)]


def _cells(suite: SuiteResult) -> list[str]:
    counts = suite.counts
    passed = out_of(counts.passed, counts.graded) if counts.graded else "–"
    ungraded = count(counts.ungraded) if counts.ungraded else ""
    return [passed, _changes(suite), ungraded, *_spending(suite)]


def _changes(suite: SuiteResult) -> str:
    seen = Counter(
        "accepted" if case.accepted and not case.blocking else case.change for case in suite.cases
    )
    parts = []
    if has_dropped(suite):
        parts.append("pass rate dropped")
        del seen["flaky"]
    parts += [f"{count(seen[c])} {label}" for c, label in _CHANGES.items() if seen[c]]
    return ", ".join(parts) or ("no change" if seen["same"] else "")


def _spending(suite: SuiteResult) -> tuple[str, str, str]:
    """Median time, tokens and cost, each with its change. Empty where it was not measured."""
    time, usage = suite.median_latency_ms, suite.usage
    tokens, cost = (usage.tokens, usage.cost) if usage else (None, None)
    slower = relative(suite.latency_change, _NOTICEABLE_MS)
    return (
        "" if time is None else numbers.milliseconds(time) + slower,
        "" if tokens is None else numbers.tokens(tokens) + relative(suite.tokens_change),
        "" if cost is None else numbers.cost(cost) + relative(suite.cost_change),
    )


def in_brief(summary: Summary) -> str:
    """Stands for the table when every case passes and there is nothing to list."""
    report = summary.report
    unchanged = not report.eval_changes and all(c.change == "same" for _, c in report.cases())
    parts = [
        f"No change against {summary.base}" if report.baseline and unchanged else "",
        count_changes(minor_changes(summary)),
        costs.replayed(summary),
        paid := costs.paid(summary),
    ]
    for suite in report.suites[:_SUITES_IN_BRIEF]:
        spent = zip(("median {}", "tokens {}", "cost {}"), _spending(suite), strict=True)
        # What was paid gives the totals already, so they are repeated only with a change.
        moved = (True, relative(suite.tokens_change), relative(suite.cost_change))
        said = ", ".join(
            label.format(amount)
            for (label, amount), has_moved in zip(spent, moved, strict=True)
            if amount and (has_moved or not paid)
        )
        if said and len(report.suites) > 1:
            said = f"{summary.markup.name(suite.name)} {said}"
        parts.append(said)
    text = " · ".join(filter(None, [*parts, trend(summary)]))
    return text[:1].upper() + text[1:]


def rates(summary: Summary, most: int) -> list[str]:
    """For suites with repeated trials: the pass rate's change, its interval, and pass^k."""
    said_of = ((suite, _rates_of(suite)) for suite in summary.report.suites)
    lines = (f"{summary.markup.name(s.name)}: {' · '.join(said)}" for s, said in said_of if said)
    return list(islice(lines, most))


def _rates_of(suite: SuiteResult) -> list[str]:
    parts = []
    rate = suite.pass_rate_change
    if rate and rate.low != rate.high and suite.rules.policy == "regression":
        doubt = ": lower, but not confirmed" if suite.lower_unconfirmed else ""
        parts.append(
            f"{_rate_change(suite, rate)} ({points_between(rate.base, rate.head)} points, "
            f"95% interval {points(rate.low)} to {points(rate.high)}){doubt}"
        )
    if (k := max(suite.pass_hat_k, default=1)) > 1:
        ks = sorted({min(suite.pass_hat_k), k})
        parts.append(", ".join(f"pass^{count(k)} {percent(suite.pass_hat_k[k])}" for k in ks))
    return parts


def _rate_change(suite: SuiteResult, rate: RateChange) -> str:
    text = f"pass rate {percent(rate.base)} → {percent(rate.head)}"
    if rate.cases == suite.counts.graded:
        return text
    return f"{text} over the {counted(rate.cases, 'case')} that can be compared"


def can_be_accepted(summary: Summary) -> bool:
    """Whether the run is red for something that a team might want. A broken build never is."""
    faults = (view.blamed_fault for view in summary.lists.blocking)
    broken_build = any(fault and fault.cause == "build" for fault in faults)
    return summary.gating and summary.report.verdict == "fail" and not broken_build


def trade(summary: Summary) -> str:
    """All that got better and worse, for whoever decides whether to accept a red run."""
    lists, report = summary.lists, summary.report
    if not report.baseline:
        return ""
    worse = sum(view.blamed or view.case.change == "regressed" for view in lists.blocking)
    better = sum(view.fall < 0 for view in lists.varied)
    moves = {
        "broken": worse,
        "passing less often": len(lists.dropped),
        "fixed": len(lists.fixed),
        "passing more often": better if lists.dropped else 0,
    }
    said = [f"{count(n)} {what}" for what, n in moves.items() if n or what in ("broken", "fixed")]
    suites = list(filter(None, (_suite_trade(summary, suite) for suite in report.suites)))
    if not (suites or any(moves.values())):
        return ""
    return " · ".join([", ".join(said), *some(suites, len(suites), _SUITES_IN_BRIEF)])


def _suite_trade(summary: Summary, suite: SuiteResult) -> str:
    rate = suite.pass_rate_change
    parts = [_rate_change(suite, rate)] if rate and rate.head != rate.base else []
    for name, change in (
        ("time", relative(suite.latency_change, _NOTICEABLE_MS)),
        ("tokens", relative(suite.tokens_change)),
        ("cost", relative(suite.cost_change)),
    ):
        parts += [f"{name} {change.strip(' ()')}"] if change else []
    return f"{summary.markup.name(suite.name)} {', '.join(parts)}" if parts else ""


def trend(summary: Summary) -> str:
    shares = [point.pass_rate for point in summary.report.trend[-_TREND_POINTS:]]
    if len(shares) < 2:
        return ""
    line = f"{numbers.sparkline(shares)} " if len(set(shares)) > 1 else ""
    return f"last {len(shares)} runs on {summary.branch}: {line}{numbers.trend_in_words(shares)}"
