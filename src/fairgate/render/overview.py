"""The suites in figures."""

from collections import Counter
from itertools import islice

from fairgate.model.report import Change, SuiteResult
from fairgate.render import numbers
from fairgate.render.grouping import has_dropped
from fairgate.render.notices import count_changes
from fairgate.render.numbers import count, out_of, percent, points, points_between, relative
from fairgate.render.summary import Summary

_TREND_POINTS = 20
_SUITES_IN_BRIEF = 3
_NOTICEABLE_MS = 50
_CHANGES: dict[Change, str] = {
    "regressed": "regressed",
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
    columns = zip([*heading, "Median time", "Tokens", "Cost"], *rows, strict=True)
    return [list(row) for row in zip(*(c for c in columns if any(c[1:])), strict=True)]


def _cells(suite: SuiteResult) -> list[str]:
    counts = suite.counts
    passed = out_of(counts.passed, counts.graded) if counts.graded else "–"
    ungraded = count(counts.ungraded) if counts.ungraded else ""
    return [passed, _changes(suite), ungraded, *_spending(suite)]


def _changes(suite: SuiteResult) -> str:
    seen = Counter(case.change for case in suite.cases)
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
        count_changes(each for each in report.eval_changes if not each.needs_review),
    ]
    for suite in report.suites[:_SUITES_IN_BRIEF]:
        spent = zip(("median {}", "tokens {}", "cost {}"), _spending(suite), strict=True)
        said = ", ".join(label.format(amount) for label, amount in spent if amount)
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
    if (rate := suite.pass_rate_change) and suite.rules.policy == "regression":
        parts.append(
            f"pass rate {percent(rate.base)} → {percent(rate.head)} "
            f"({points_between(rate.base, rate.head)} points, "
            f"95% interval {points(rate.low)} to {points(rate.high)})"
        )
    if (k := max(suite.pass_hat_k, default=1)) > 1:
        ks = sorted({min(suite.pass_hat_k), k})
        parts.append(", ".join(f"pass^{count(k)} {percent(suite.pass_hat_k[k])}" for k in ks))
    return parts


def trend(summary: Summary) -> str:
    shares = [point.pass_rate for point in summary.report.trend[-_TREND_POINTS:]]
    if len(shares) < 2:
        return ""
    runs = f"last {len(shares)} runs on {summary.branch}"
    if len(set(shares)) == 1:
        return f"{runs}: steady at {percent(shares[0])}"
    return f"{runs}: {numbers.sparkline(shares)} {percent(shares[0])} → {percent(shares[-1])}"
