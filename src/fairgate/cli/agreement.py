"""How well a judge agrees with labels, as `judge-check` prints it."""

from collections import Counter
from collections.abc import Sequence

from fairgate.model.report import CaseResult, Report
from fairgate.model.values import shorten
from fairgate.render import plain

_MOST_LISTED = 50


def agreement(report: Report, labels: Sequence[bool]) -> str:
    """A row's verdict is that of its first graded trial, as in a run that asks once."""
    rows = [(case, label) for (_, case), label in zip(report.cases(), labels, strict=True)]
    judged = [(case, label, found[0]) for case, label in rows if (found := _verdicts(case))]
    table = Counter((label, verdict) for _, label, verdict in judged)
    lines = [*_figures(table)] if judged else ["No row was graded."]
    if repeated := [found for case, _ in rows if len(found := _verdicts(case)) > 1]:
        varied = sum(len(set(found)) > 1 for found in repeated)
        lines.append(f"Contradicts itself  {_share(varied, len(repeated))} rows")
    if ungraded := [case for case, _ in rows if not _verdicts(case)]:
        lines.append(f"Not graded          {_share(len(ungraded), len(rows))} rows")
    if report.paid and report.paid.judge and report.paid.judge.cost:
        lines.append(f"Paid                ${report.paid.judge.cost:.4g}")

    wrong = [
        f"{_place(case)}  {'false pass' if verdict else 'false fail'}  {_feedback(case)}"
        for case, label, verdict in judged
        if verdict != label
    ]
    lines += _section("Rows that disagree", wrong)
    lines += _section("Rows not graded", [f"{_place(case)}  {case.message}" for case in ungraded])
    return "\n".join(lines)


def _verdicts(case: CaseResult) -> list[bool]:
    return [trial.outcome == "pass" for trial in case.trials if trial.outcome != "ungraded"]


def _figures(table: Counter[tuple[bool, bool]]) -> list[str]:
    """`table` counts rows by their label and their verdict."""
    total, agreed = table.total(), table[True, True] + table[False, False]
    good, passed = table[True, True] + table[True, False], table[True, True] + table[False, True]
    by_chance = (good * passed + (total - good) * (total - passed)) / total**2
    kappa = "undefined, since every label and verdict is the same"
    if by_chance < 1:
        kappa = f"{(agreed / total - by_chance) / (1 - by_chance):.4f}"
    return [
        f"Agreement           {_share(agreed, total)} rows",
        f"Cohen's kappa       {kappa}",
        f"False passes        {_share(table[False, True], total - good)} rows labelled fail",
        f"False fails         {_share(table[True, False], good)} rows labelled pass",
    ]


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}, {part:,} of {whole:,}" if whole else "0 of 0"


def _place(case: CaseResult) -> str:
    return f"{case.source}  {case.id}"


def _feedback(case: CaseResult) -> str:
    return next(each for each in case.trials if each.outcome != "ungraded").assertions[-1].feedback


def _section(title: str, lines: Sequence[str]) -> list[str]:
    shown = [f"  {shorten(plain(line), 200)}" for line in lines[:_MOST_LISTED]]
    more = [f"  and {len(lines) - _MOST_LISTED:,} more"] if len(lines) > _MOST_LISTED else []
    return ["", f"{title}:", *shown, *more] if lines else []
