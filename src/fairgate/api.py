"""The Python API: what `import fairgate` offers."""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from fairgate.agents.agent import TraceBounds
from fairgate.agents.chat import AnthropicAgent, OpenAIAgent
from fairgate.agents.command import CommandAgent
from fairgate.agents.harness import Harness, HarnessRun, HarnessUnsupportedError
from fairgate.agents.http import HttpAgent
from fairgate.agents.python import FunctionAgent, PythonAgent
from fairgate.assertions.data import JsonMatch, JsonSchema
from fairgate.assertions.judge import Judge
from fairgate.assertions.limits import ExpectError, MaxCost, MaxLatency, MaxTokens, MaxTtft
from fairgate.assertions.scorer import Scorer
from fairgate.assertions.similar import Similar
from fairgate.assertions.text import Contains, Equals, NonEmpty, NotContains, Regex
from fairgate.assertions.tools import MaxToolCalls, ToolsCalled, ToolsForbidden, ToolsSucceeded
from fairgate.assertions.trajectory import Trajectory
from fairgate.assertions.verify import Verify
from fairgate.engine.earlier import read_report
from fairgate.engine.evaluate import Evaluation, run_to_end
from fairgate.engine.job_tapes import Tapes, as_record, tapes_named
from fairgate.engine.output import report_pieces, write_file
from fairgate.engine.reporters import Graded, Reporter, evaluate_with
from fairgate.evals.case import Case, Conversation
from fairgate.evals.project import Project
from fairgate.evals.suite import Require, Suite
from fairgate.gate import compare
from fairgate.llm.models import Anthropic, OpenAI
from fairgate.model.cancellation import Cancellation
from fairgate.model.case_data import Context
from fairgate.model.errors import Ungraded, UsageError
from fairgate.model.record import Baseline
from fairgate.model.report import CaseResult, Report, SuiteResult
from fairgate.model.run import Run
from fairgate.render import comment, html, junit
from fairgate.resources import Resources, side_environment

__all__ = [
    "Anthropic",
    "AnthropicAgent",
    "Cancellation",
    "Case",
    "CaseResult",
    "CommandAgent",
    "Contains",
    "Context",
    "Conversation",
    "Equals",
    "ExpectError",
    "FunctionAgent",
    "Graded",
    "Harness",
    "HarnessRun",
    "HarnessUnsupportedError",
    "HttpAgent",
    "JsonMatch",
    "JsonSchema",
    "Judge",
    "MaxCost",
    "MaxLatency",
    "MaxTokens",
    "MaxToolCalls",
    "MaxTtft",
    "NonEmpty",
    "NotContains",
    "OpenAI",
    "OpenAIAgent",
    "PythonAgent",
    "Regex",
    "Report",
    "Reporter",
    "Require",
    "Run",
    "Scorer",
    "Similar",
    "Suite",
    "SuiteResult",
    "ToolsCalled",
    "ToolsForbidden",
    "ToolsSucceeded",
    "TraceBounds",
    "Trajectory",
    "Ungraded",
    "UsageError",
    "Verify",
    "comment",
    "compare",
    "html",
    "junit",
    "load_report",
    "run",
    "run_async",
    "save_report",
]

Evals = Suite | Sequence[Suite] | str | os.PathLike[str]


class _Options(TypedDict, total=False):
    baseline: Report | None
    job: Literal["run", "record"]
    reporters: Sequence[Reporter]
    raise_reporter_errors: bool
    cancellation: Cancellation | None
    false_alarm: float | None
    live: bool


async def run_async(
    evals: Evals,
    *,
    baseline: Report | None = None,
    job: Literal["run", "record"] = "run",
    reporters: Sequence[Reporter] = (),
    raise_reporter_errors: bool = False,
    cancellation: Cancellation | None = None,
    false_alarm: float | None = None,
    live: bool = False,
) -> Report:
    """Run a suite, several suites or a manifest, and gate against an earlier report.

    `job="record"` runs as many trials as a baseline needs. The earlier report's tapes are
    replayed, unless `live`. Nothing is written or stored.
    """
    project, resources = _project(evals)
    if false_alarm is not None:
        if not 0 < false_alarm < 1:
            raise UsageError("`false_alarm` should be above 0 and below 1")
        project.false_alarm = false_alarm
    if job not in ("run", "record"):
        raise UsageError(f"`job` is {job!r}: use run or record")
    header = Report(
        started_at=datetime.now(UTC),
        job=job,
        false_alarm=project.false_alarm,
        warnings=project.warnings,
    )
    stop, theirs = Cancellation(), cancellation or Cancellation()
    earlier = Baseline(as_record(baseline), 0) if baseline else None
    evaluation = Evaluation(header, project, resources, earlier, stop)
    if earlier and baseline and baseline.tapes and not live:
        evaluation.offer_tapes(earlier.record, lambda _: baseline.tapes.read)
    header.tapes = evaluation.tapes
    # `max_time` and a reporter's error stop this run, and not others that share `cancellation`.
    with theirs.notifying(lambda: stop.cancel(str(theirs.reason))):
        return await evaluate_with(reporters, evaluation, raise_errors=raise_reporter_errors)


def run(evals: Evals, **options: Unpack[_Options]) -> Report:
    """`run_async`, for code that is not async. It also works inside a notebook's event loop."""
    work = run_async(evals, **options)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(run_to_end, work).result()
    return run_to_end(work)


def load_report(path: str | os.PathLike[str]) -> Report:
    """Read a `report.json`. Raises `UsageError` if it cannot be read."""
    return replace(read_report(Path(path)), tapes=Tapes.beside(Path(path)))


def save_report(report: Report, path: str | os.PathLike[str]) -> None:
    write_file(Path(path), report_pieces(report))
    if report.tapes:
        saved = Tapes.beside(Path(path))
        saved.others.append(report.tapes.read)
        saved.keep_only(tapes_named(report))


def _project(evals: Evals) -> tuple[Project, Resources]:
    if isinstance(evals, str | os.PathLike):
        from fairgate.engine.job import Job
        from fairgate.engine.workspace import Workspace

        workspace = Workspace.open(Job(manifest=Path(evals)))
        return workspace.project, workspace.resources(workspace.project)
    suites = [evals] if isinstance(evals, Suite) else list(evals)
    if not suites or len({suite.name for suite in suites}) < len(suites):
        raise UsageError("give at least one suite, and each a name of its own")
    secrets = [name for suite in suites for name in suite.prepared.agent.secrets]
    environment, redactor = side_environment(os.environ, Path.cwd(), secrets=secrets)
    project = Project([suite.prepared for suite in suites])
    return project, Resources(environment=environment, redactor=redactor)
