"""What each command does. Each imports only what it needs."""

import gc
import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fairgate.model.errors import JobError, UsageError

if TYPE_CHECKING:
    from fairgate.engine.job import Finished, Job
    from fairgate.model.report import Report


def dispatch(arguments: Namespace) -> int:
    try:
        return _COMMANDS[arguments.command](arguments)
    except (UsageError, JobError) as error:
        _complain(str(error))
        return 2 if isinstance(error, UsageError) else 3


def _evaluate(arguments: Namespace) -> int:
    import ssl

    from fairgate.engine import jobs
    from fairgate.engine.signals import cancel_on_signals

    gc.freeze()  # What imports made is no garbage, and is most of what a collection would scan.
    # Importing aiohttp loads the system's authorities twice, but every client here names its own.
    ssl.SSLContext.set_default_verify_paths = lambda _: None  # type: ignore[assignment,method-assign]
    job = _job(arguments)
    with cancel_on_signals() as cancellation:
        if arguments.command == "merge":
            finished = jobs.merge(job, arguments.reports, cancellation)
        elif arguments.command == "regrade":
            finished = jobs.regrade(job, arguments.saved, cancellation)
        else:
            finished = (jobs.run if arguments.command == "run" else jobs.record)(job, cancellation)
        _summarise(finished, job)
    return finished.exit_code


def _job(arguments: Namespace) -> "Job":
    from fairgate.engine.job import Job
    from fairgate.model.report import Selection, Shard

    given = {name: value for name, value in vars(arguments).items() if value is not None}
    suites, cases = given.get("suite", []), given.get("case", [])
    same = (
        "manifest",
        "out",
        "junit",
        "html",
        "key",
        "resume",
        "live",
        "replay",
        "evals_from",
        "push",
    )
    if given.get("live") and "replay" in given:
        raise UsageError("--live replays nothing, so it cannot go with --replay")
    return Job(
        selection=Selection(suites, cases) if suites or cases else None,
        shard=Shard.parse(given["shard"]) if "shard" in given else None,
        base_branch=given.get("base"),
        **{name: given[name] for name in same if name in given},
    )


def _summarise(finished: "Finished", job: "Job") -> None:
    from fairgate import render

    report = finished.report
    _say(render.terminal_summary(report, color=_color()))
    for text in _cases_in_full(report, job.selection.cases if job.selection else ()):
        _say("\n" + text)
    _say(f"\nReport: {render.plain(str(job.out / finished.path.name))}")
    if finished.stored_in and report.commit:
        where = "here and in origin" if job.push else "here; --push also sends it to origin"
        _say(f"The baseline of {report.commit[:7]} is stored under {finished.stored_in}, {where}.")
    for warning in finished.warnings:
        _complain(f"warning: {warning}")
    if finished.not_stored:
        _complain(finished.not_stored)


def _show(arguments: Namespace) -> int:
    from fairgate import render
    from fairgate.engine.earlier import read_report
    from fairgate.engine.output import write_renderings

    report = read_report(arguments.saved)
    if asked := arguments.case:
        known = [f"{suite.name}/{case.id}" for suite, case in report.cases()]
        if not set(asked) <= set(known):
            from fairgate.evals.project import check_known

            check_known("--case", asked, known)
        _say("\n\n".join(_cases_in_full(report, asked)))
    else:
        _say(render.terminal_summary(report, color=_color()))
    write_renderings(report, arguments.junit, arguments.html)
    return 0


def _cases_in_full(report: "Report", labels: Sequence[str]) -> list[str]:
    from fairgate.render import case_in_full

    return [
        case_in_full(suite, case, color=_color())
        for suite, case in (report.cases() if labels else ())
        if f"{suite.name}/{case.id}" in labels
    ]


def _color() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def _validate(arguments: Namespace) -> int:
    from fairgate.cli.forecast import forecast
    from fairgate.engine.jobs import baseline_of
    from fairgate.engine.workspace import Workspace
    from fairgate.render import plain

    workspace = Workspace.open(_job(arguments))
    for warning in workspace.project.warnings:
        _complain(f"warning: {warning}")
    _say(f"{plain(workspace.manifest)} is valid.")
    _say("\n" + forecast(workspace.project, baseline_of(workspace)))
    return 0


def _accept(arguments: Namespace) -> int:
    from fairgate.cli.accept import accept

    _say(
        accept(
            arguments.saved,
            arguments.manifest,
            arguments.reason,
            arguments.until,
            arguments.case or (),
        )
    )
    return 0


def _import(arguments: Namespace) -> int:
    from fairgate.resources import side_environment

    _, redactor = side_environment(os.environ, Path.cwd())
    if arguments.source == "trace":
        from fairgate.importers.trace_cases import import_traces

        imported = import_traces(arguments.files, redactor)
    else:
        from fairgate.importers.promptfoo import import_promptfoo

        imported = import_promptfoo(arguments.files, redactor)
    for note in imported.notes:
        _complain(note)
    with suppress(OSError):
        sys.stdout.buffer.write(imported.dataset.encode())  # A dataset is UTF-8 in any locale.
    return 0


def _judge_check(arguments: Namespace) -> int:
    from fairgate.cli.agreement import agreement
    from fairgate.engine.judge_check import judge_labels
    from fairgate.engine.signals import cancel_on_signals

    if arguments.trials < 1:
        raise UsageError("--trials should be 1 or more")
    with cancel_on_signals() as cancellation:
        report, labels = judge_labels(
            _job(arguments), arguments.labels, arguments.assertion, arguments.trials, cancellation
        )
    _say(agreement(report, labels))
    return 0 if report.counts.graded else 3


def _history(arguments: Namespace) -> int:
    from fairgate import render
    from fairgate.engine import jobs
    from fairgate.gate import instability

    if arguments.limit < 1:
        raise UsageError("--limit should be 1 or more")
    records, branch = jobs.history(_job(arguments), arguments.limit)
    _say(render.history(records, instability(records), branch))
    return 0


def _compare(arguments: Namespace) -> int:
    from fairgate.engine.earlier import read_report
    from fairgate.gate import compare
    from fairgate.render import matchups

    pairs = compare(read_report(arguments.a), read_report(arguments.b))
    _say(matchups(pairs, str(arguments.a), str(arguments.b)))
    return 0


def _schema(arguments: Namespace) -> int:
    from fairgate.manifest import json_schema

    _say(json.dumps(json_schema(), indent=2))
    return 0


def _init(arguments: Namespace) -> int:
    from fairgate.cli.init import write_starters

    _say(write_starters(Path.cwd(), arguments.agent, arguments.action))
    return 0


def _action(arguments: Namespace) -> int:
    from fairgate.action.modes import main

    return main(os.environ)


def _publish(arguments: Namespace) -> int:
    from fairgate.action.modes import publish

    return publish(arguments.report, os.environ, arguments.key)


def _say(text: str) -> None:
    # A reader such as `head` may leave early, which must not change the exit code.
    with suppress(OSError):
        print(text.rstrip("\n"), flush=True)


def _complain(message: str) -> None:
    from fairgate.render import plain

    with suppress(OSError):
        print("fairgate:", "\n".join(map(plain, message.splitlines())), file=sys.stderr)


_COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "run": _evaluate,
    "record": _evaluate,
    "merge": _evaluate,
    "regrade": _evaluate,
    "show": _show,
    "accept": _accept,
    "import": _import,
    "judge-check": _judge_check,
    "validate": _validate,
    "history": _history,
    "compare": _compare,
    "schema": _schema,
    "init": _init,
    "action": _action,
    "publish": _publish,
}
