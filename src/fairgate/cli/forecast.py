"""How many agent runs a manifest will take, and what they will cost, so no bill is a surprise."""

from statistics import fmean

from fairgate.engine.control_runner import expected_control
from fairgate.evals.prepared import PreparedSuite
from fairgate.evals.project import Project
from fairgate.gate import planned_runs
from fairgate.model.record import Record
from fairgate.render import plain
from fairgate.render.lines import aligned


def forecast(project: Project, record: Record | None) -> str:
    recorded = {
        case.fingerprint: case.cost
        for suite in (record.suites if record else ())
        for case in suite.cases
    }
    figures, costs, first_merge = [], [], 0
    for suite in project.suites:
        control = expected_control(suite.agent)
        runs = planned_runs(suite.rules, len(suite.cases), control)
        figures.append((len(suite.cases), runs.least, runs.typical, runs.most, runs.merge))
        new = sum(case.fingerprint not in recorded for case in suite.cases)
        first_merge += planned_runs(suite.rules, new).merge
        first_merge += planned_runs(suite.rules, len(suite.cases) - new, control).merge
        if (cost := _cost_of_a_run(suite, recorded)) is not None:
            costs.append((cost * runs.typical, cost * runs.merge))
    labels = [(plain(suite.name), str(suite.rules.policy)) for suite in project.suites]
    rows = [_row(*label, *each) for label, each in zip(labels, figures, strict=True)]
    if len(rows) > 1:
        rows.append(_row("In all", "", *map(sum, zip(*figures, strict=True))))
    heading = ["Suite", "Policy", "Cases", "Agent runs for a pull request", "For a merge"]
    lines = [*aligned([heading, *rows])]
    if any(least < most for _, least, _, most, _ in figures):
        lines.append("\nThe most is the suite's `max_runs`. Only a suspected break takes many.")
    if first_merge > sum(each[-1] for each in figures):
        lines.append(
            f"\nThe next merge takes {first_merge:,} runs, to fill the baseline of each new case."
        )
    if costs and record:
        pull, merge = (_dollars(sum(each)) for each in zip(*costs, strict=True))
        part = "" if len(costs) == len(figures) else f" in {len(costs)} of the suites"
        lines.append(
            f"\nBy the baseline of {record.commit[:7]}, the agent costs about {pull} for a pull "
            f"request and {merge} for a merge{part}. Judges cost more, and what replays is free."
        )
    return "\n".join(lines)


def _cost_of_a_run(suite: PreparedSuite, recorded: dict[str, float | None]) -> float | None:
    """A new case is taken to cost as much as the others."""
    known = [cost for case in suite.cases if (cost := recorded.get(case.fingerprint)) is not None]
    return fmean(known) if known else None


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"


def _row(name: str, policy: str, *figures: int) -> list[str]:
    cases, least, typical, most, merge = figures
    pull = f"{least:,}" if least == most else f"about {typical:,} ({least:,} to {most:,})"
    return [name, policy, f"{cases:,}", pull, f"{merge:,}"]
