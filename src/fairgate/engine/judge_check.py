"""Run one of the manifest's judges over labelled outputs."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fairgate.assertions.assertion import Assertion
from fairgate.engine.evaluate import Evaluation, run_to_end
from fairgate.engine.job import Job
from fairgate.engine.progress import show_progress
from fairgate.engine.workspace import Workspace
from fairgate.evals.project import Project
from fairgate.evals.suite import Suite
from fairgate.manifest import read_labels
from fairgate.model.cancellation import Cancellation
from fairgate.model.case_data import Context
from fairgate.model.errors import UsageError
from fairgate.model.report import Report
from fairgate.model.values import MISSING, as_text, shorten

_CONCURRENCY = 8


def judge_labels(
    job: Job, path: Path, name: str | None, trials: int, cancellation: Cancellation
) -> tuple[Report, list[bool]]:
    """A report with a case for each row, and the rows' labels."""
    workspace = Workspace.open(job)
    judge, timeout = _choose(workspace.project, name)
    labels = read_labels(path)
    records = {label.case.id: label.record for label in labels}

    async def labelled_output(input: Any, context: Context) -> Any:
        return records[context.case_id]

    suite = Suite(
        name=path.name,
        agent=labelled_output,
        cases=[label.case for label in labels],
        assertions=[judge],
        trials=trials,
        timeout=timeout,
        concurrency=_CONCURRENCY,
    )
    project = replace(workspace.project, suites=[suite.prepared], accepted=())
    header = Report(started_at=datetime.now(UTC))
    evaluation = Evaluation(header, project, workspace.resources(project), None, cancellation)
    with show_progress(lines=False) as progress:
        evaluation.observers.append(progress)
        return run_to_end(evaluation.evaluate()), [label.passes for label in labels]


def _choose(project: Project, name: str | None) -> tuple[Assertion, float]:
    """`name` is an assertion's, with its suite and case before it where that is needed."""
    found: dict[str, tuple[str, Assertion, float]] = {}
    for suite in project.suites:
        for case in suite.cases:
            for check in case.checks:
                labels = [check.name, f"{suite.name}/{check.name}"]
                labels.append(f"{suite.name}/{case.case.id}/{check.name}")
                if check.assertion.kind != "judge" or name not in (None, *labels):
                    continue
                judge = check.assertion.replace(required=True)
                # A rubric that comes from the case comes from each row here.
                own_rubric = check.fingerprint != judge.fingerprint and not judge.from_
                if judge.value is MISSING and own_rubric:
                    judge = judge.replace(value=check.value)
                found.setdefault(judge.fingerprint, (labels[-1], judge, case.timeout))
    if len(found) == 1:
        return next(iter(found.values()))[1:]
    if not found:
        named = f" named `{name}`" if name else ""
        raise UsageError(f"the manifest has no `judge` assertion{named}")
    raise UsageError(f"choose one judge with --assertion:\n{_listed(list(found.values()))}")


def _listed(judges: Sequence[tuple[str, Assertion, float]]) -> str:
    rubrics = (
        (label, "" if each.value is MISSING else each.value) for label, each, _ in judges[:10]
    )
    return "\n".join(f"  {label}  {shorten(as_text(rubric), 60)}" for label, rubric in rubrics)
