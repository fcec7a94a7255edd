"""`fairgate action` and `fairgate publish`: gate, record, merge shards, or publish a report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fairgate import render
from fairgate.action import isolation, reporting
from fairgate.action.events import WorkflowRun
from fairgate.action.inputs import (
    DEFAULT_REPORTS,
    Inputs,
    comment_mode_of,
    key_of,
    manifest_path,
    read_inputs,
    report_paths,
)
from fairgate.action.plans import Gate, Nothing, Publish, PublishClaim, Recording, Target, plan
from fairgate.action.reporting import CheckRun, Undelivered, check_of, check_of_claim
from fairgate.action.step import Destination, Step, run_step
from fairgate.baseline import normalise_key
from fairgate.engine import jobs
from fairgate.engine.earlier import MAX_REPORT_BYTES, read_report
from fairgate.engine.job import Finished, Job
from fairgate.engine.workspace import Workspace
from fairgate.git.checkout import Checkout
from fairgate.git.remote import Remote
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import JobError, UsageError
from fairgate.model.report import Report

MAX_CLAIM_BYTES = 32 * 2**20
MAX_CANDIDATES = 32


def main(environment: Mapping[str, str]) -> int:
    return run_step(environment, _act)


def _act(step: Step) -> int:
    inputs = read_inputs(step.environment)
    chosen = plan(step.event, inputs)
    if isinstance(chosen, Nothing):
        return step.skip(chosen)
    if isinstance(chosen, Publish | PublishClaim):
        return _publish(step, chosen, inputs, report_paths(step.workspace, inputs))
    _set_destination(step, chosen, inputs)
    if inputs.mode == "merge":
        return _merge(step, chosen, inputs)
    return _evaluate(step, chosen, inputs)


def _set_destination(step: Step, chosen: Gate | Recording, inputs: Inputs) -> None:
    step.destination = None
    if isinstance(chosen, Gate) and not inputs.shard:
        key = key_of(step.workspace, inputs)
        step.destination = Destination(chosen.target, key, comment_mode_of(step.workspace, inputs))


def _merge(step: Step, expected: Gate | Recording, inputs: Inputs) -> int:
    paths = report_paths(step.workspace, inputs)
    if not paths:
        # A mistake in the manifest stops every shard, and is the thing to say.
        Workspace.open(_job(step, expected, inputs))
        pattern = inputs.reports or DEFAULT_REPORTS
        raise UsageError(f"there is nothing to merge: no shard's report matches `{pattern}`")
    # The shards say whether they gate or record, but the event says whether they may.
    first = read_report(paths[0])
    chosen = plan(step.event, replace(inputs, mode=first.job))
    if isinstance(chosen, Nothing):
        raise UsageError(f"the report {paths[0]} is for a baseline, but {chosen.reason}")
    assert isinstance(chosen, Gate | Recording)
    if not (inputs.manifest or inputs.key):
        inputs = replace(inputs, key=first.key)
    _set_destination(step, chosen, inputs)
    return _evaluate(step, chosen, inputs, paths)


def _evaluate(
    step: Step, chosen: Gate | Recording, inputs: Inputs, shards: Sequence[Path] = ()
) -> int:
    if isinstance(chosen, Gate):
        _check_checkout(step, chosen.target, inputs)
    job = _job(step, chosen, inputs)
    # `max_time` cancels the job too, but only a signal means that the step must end.
    cancellation, signalled = Cancellation(), step.signalled
    with (
        signalled.notifying(lambda: cancellation.cancel(str(signalled.reason))),
        reporting.commands_stopped(),
    ):
        if shards:
            finished = jobs.merge(job, shards, cancellation)
        else:
            finished = (jobs.run if isinstance(chosen, Gate) else jobs.record)(job, cancellation)
        print(render.terminal_summary(finished.report))
    report = finished.report
    step.set_outputs(report, finished.path, "" if report.shard else report.verdict)
    if report.shard:
        return finished.exit_code
    step.summarise(report)
    if isinstance(chosen, Gate):
        _post_verdict(
            step,
            Destination(chosen.target, report.key, inputs.comment or finished.comment_mode),
            report,
        )
    else:
        _report_recording(step, finished)
    return finished.exit_code


def _check_checkout(step: Step, target: Target, inputs: Inputs) -> None:
    """A verdict on other code must not be posted as this commit's."""
    checkout = Checkout.find(manifest_path(step.workspace, inputs).parent)
    if not (checkout and checkout.head) or checkout.head in (step.event.sha, target.commit):
        return
    if target.commit not in checkout.parents(checkout.head)[1:]:
        raise UsageError(
            f"the workspace holds commit {checkout.head[:7]}, but this run is for "
            f"{target.commit[:7]}. Leave `ref` out of the checkout step, and commit nothing "
            "before this one"
        )


def _job(step: Step, chosen: Gate | Recording, inputs: Inputs) -> Job:
    environment = dict(step.environment)
    in_container = environment.get("FAIRGATE_CONTAINER") == "1"
    owner = isolation.owner_of(step.workspace) if in_container else None
    is_live = isinstance(chosen, Recording) and chosen.live
    job = Job(
        folder=step.workspace,
        manifest=Path(inputs.manifest) if inputs.manifest else None,
        key=inputs.key,
        shard=inputs.shard,
        live=is_live if inputs.live is None else inputs.live,
        remote=Remote(step.site.git_url, step.token),
        links=step.links,
        environment=environment | (isolation.login_of(owner, environment) if owner else {}),
        owner=owner,
        in_container=in_container,
    )
    if isinstance(chosen, Recording):
        return replace(job, base_branch=chosen.branch, push=True)
    return replace(
        job,
        evals_from=inputs.evals_from,
        base_branch=chosen.base_branch,
        base_commit=chosen.base_commit,
        head_commit=chosen.target.commit,
    )


def _post_verdict(step: Step, destination: Destination, report: Report) -> None:
    step.destination = destination
    check = check_of(report, step.links)
    errors = step.post_report(report, check)
    if errors.check:
        # These need no token. Beside a check run's own, each would show twice.
        for each in check.annotations:
            level = "error" if each.level == "failure" else each.level
            reporting.annotate(
                level, each.message, title=each.title, path=each.path, line=each.line
            )
    elif report.verdict in ("fail", "ungraded"):
        reporting.annotate("error" if report.exit_code else "warning", check.title)
    if report.baseline_problem:
        reporting.annotate("warning", report.baseline_problem, title="No baseline could be read")
    step.warn(errors)


def _report_recording(step: Step, finished: Finished) -> None:
    for warning in finished.warnings:
        reporting.annotate("warning", step.redact(warning))
    if finished.not_stored:
        reporting.annotate("error", finished.not_stored)
        reporting.add_summary(step.environment, render.problem_comment(finished.not_stored))
    elif finished.stored_in:
        reporting.log(f"The baseline is stored under {finished.stored_in}.")


def publish(report_path: Path, environment: Mapping[str, str], key: str | None = None) -> int:
    def work(step: Step) -> int:
        inputs = Inputs(mode="publish", key=key, reports=str(report_path))
        chosen = plan(step.event, inputs)
        if isinstance(chosen, Nothing):
            return step.skip(chosen)
        assert isinstance(chosen, Publish | PublishClaim)
        return _publish(step, chosen, inputs, [report_path.absolute()])

    return run_step(environment, work)


def _publish(
    step: Step, chosen: Publish | PublishClaim, inputs: Inputs, paths: Sequence[Path]
) -> int:
    """0 once it is delivered, whatever its verdict: the job that made it is the gate."""
    if isinstance(chosen, Publish):
        return _post_ours(step, chosen.target, inputs, paths)
    return _post_claim(step, chosen.run, inputs, paths)


def _post_ours(step: Step, target: Target, inputs: Inputs, paths: Sequence[Path]) -> int:
    key = key_of(step.workspace, inputs)
    path, report = _choose_report(paths, key, inputs, MAX_REPORT_BYTES)
    if not {report.commit, report.head_commit} & {step.event.sha, target.commit}:
        raise _for_another_commit(path, target.commit)
    key = key if inputs.key else normalise_key(report.key)
    step.destination = Destination(target, key, comment_mode_of(step.workspace, inputs))
    step.set_outputs(report, path, report.verdict)
    step.summarise(report)
    return _deliver(step, report, check_of(report, step.links))


def _post_claim(step: Step, run: WorkflowRun, inputs: Inputs, paths: Sequence[Path]) -> int:
    """The report may be forged, so GitHub names the commit, and the workflow names the key."""
    key = key_of(step.workspace, inputs)
    try:
        pulls = step.ask(lambda client: client.pulls_of(run))
        if not pulls:
            return step.skip(Nothing("no open pull request ends at that run's commit now"))
        if step.ask(lambda client: client.checked_by(key, run)):
            return step.skip(Nothing("the other run has posted its own results"))
    except Undelivered as error:
        raise JobError(f"The pull request could not be looked up: {error}.") from None
    target = Target(run.head_sha, [pull.number for pull in pulls])
    step.destination = Destination(target, key, comment_mode_of(step.workspace, inputs))
    path, report = _choose_report(paths, key, inputs, MAX_CLAIM_BYTES)
    if report.head_commit not in (None, run.head_sha):
        raise _for_another_commit(path, run.head_sha)
    report = replace(
        report, commit=run.head_sha, head_commit=None, key=key, base_branch=pulls[0].base_branch
    )
    check = check_of_claim(report, replace(step.links, run_url=step.site.run_url(run.id)))
    step.set_outputs(report, path, "fail" if report.verdict == "fail" else "ungraded")
    reporting.add_summary(step.environment, check.summary)
    return _deliver(step, report, check)


def _choose_report(
    paths: Sequence[Path], key: str, inputs: Inputs, limit: int
) -> tuple[Path, Report]:
    """The only report, or of several the one for this key."""
    pattern = inputs.reports or DEFAULT_REPORTS
    if not paths:
        raise UsageError(
            f"no report matches `{pattern}`: the run that should have made one stopped early, or "
            "its report was not uploaded and downloaded"
        )
    if len(paths) > MAX_CANDIDATES:
        raise UsageError(f"more than {MAX_CANDIDATES} files match `{pattern}`")
    if len(paths) > 1:
        keyed = [path for path in paths if read_report(path, limit).key == key]
        if len(keyed) != 1:
            raise UsageError(
                f"{len(paths)} reports match `{pattern}`, and {len(keyed)} of them have the key "
                f"`{key}`. Publish each in a step of its own, with its `key`"
            )
        paths = keyed
    path, report = paths[0], read_report(paths[0], limit)
    if report.shard:
        raise UsageError(f"the report {path} is one shard's: merge the shards, and publish that")
    if report.job == "record":
        raise UsageError(f"the report {path} is of a baseline run, which has no verdict to post")
    return path, report


def _for_another_commit(path: Path, commit: str) -> UsageError:
    return UsageError(f"the report {path} is not for commit {commit[:7]}, which this run is for")


def _deliver(step: Step, report: Report, check: CheckRun) -> int:
    problems = step.post_report(report, check).problems
    for problem in problems:
        reporting.annotate("error", step.redact(problem))
    if not problems:
        reporting.log(f"Posted: {check.title}")
    return 3 if problems else 0
