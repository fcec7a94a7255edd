"""How many agent runs a manifest will take, so that no bill is a surprise."""

from fairgate.evals.project import Project
from fairgate.gate import planned_runs
from fairgate.render import plain
from fairgate.render.terminal import aligned


def forecast(project: Project) -> str:
    figures = []
    for suite in project.suites:
        runs = planned_runs(suite.rules, len(suite.cases))
        figures.append((len(suite.cases), runs.least, runs.typical, runs.most, runs.merge))
    labels = [(plain(suite.name), str(suite.rules.policy)) for suite in project.suites]
    rows = [_row(*label, *each) for label, each in zip(labels, figures, strict=True)]
    if len(rows) > 1:
        rows.append(_row("In all", "", *map(sum, zip(*figures, strict=True))))
    heading = ["Suite", "Policy", "Cases", "Agent runs for a pull request", "For a merge"]
    return "\n".join(aligned([heading, *rows]))


def _row(name: str, policy: str, *figures: int) -> list[str]:
    cases, least, typical, most, merge = figures
    pull = f"{least:,}" if least == most else f"about {typical:,} ({least:,} to {most:,})"
    return [name, policy, f"{cases:,}", pull, f"{merge:,}"]
