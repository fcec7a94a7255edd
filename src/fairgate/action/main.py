"""`fairgate action`: do what the event and the inputs call for, and report it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fairgate import render
from fairgate.action import isolation, located, publish, runner
from fairgate.action.inputs import Inputs, read_inputs
from fairgate.action.plan import Gate, Nothing, Publish, PublishClaim, Record, Target, plan
from fairgate.action.posts import check_of
from fairgate.action.step import Address, Step, perform
from fairgate.engine import jobs
from fairgate.engine.files import read_report
from fairgate.engine.job import Finished, Job
from fairgate.engine.workspace import Workspace
from fairgate.git.checkout import Checkout
from fairgate.git.remote import Remote
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import UsageError
from fairgate.model.report import Report


def main(environment: Mapping[str, str]) -> int:
    return perform(environment, _act)


def _act(step: Step) -> int:
    inputs = read_inputs(step.environment)
    chosen = plan(step.event, inputs)
    if isinstance(chosen, Nothing):
        return step.pass_over(chosen)
    if isinstance(chosen, Publish | PublishClaim):
        return publish.post(step, chosen, inputs, located.report_paths(step.workspace, inputs))
    _address(step, chosen, inputs)
    if inputs.mode == "merge":
        return _merge(step, chosen, inputs)
    return _evaluate(step, chosen, inputs)


def _address(step: Step, chosen: Gate | Record, inputs: Inputs) -> None:
    step.address = None
    if isinstance(chosen, Gate) and not inputs.shard:
        key = located.key_of(step.workspace, inputs)
        step.address = Address(chosen.target, key, located.comment_mode_of(step.workspace, inputs))


def _merge(step: Step, expected: Gate | Record, inputs: Inputs) -> int:
    paths = located.report_paths(step.workspace, inputs)
    if not paths:
        # A mistake in the manifest stops every shard, and is the thing to say.
        Workspace.open(_job(step, expected, inputs))
        pattern = inputs.reports or located.DEFAULT_REPORTS
        raise UsageError(f"there is nothing to merge: no shard's report matches `{pattern}`")
    # The shards say whether they gate or record, but the event says whether they may.
    first = read_report(paths[0])
    chosen = plan(step.event, replace(inputs, mode=first.job))
    if isinstance(chosen, Nothing):
        raise UsageError(f"the report {paths[0]} is for a baseline, but {chosen.reason}")
    assert isinstance(chosen, Gate | Record)
    if not (inputs.manifest or inputs.key):
        inputs = replace(inputs, key=first.key)
    _address(step, chosen, inputs)
    return _evaluate(step, chosen, inputs, paths)


def _evaluate(
    step: Step, chosen: Gate | Record, inputs: Inputs, shards: Sequence[Path] = ()
) -> int:
    if isinstance(chosen, Gate):
        _check_checkout(step, chosen.target, inputs)
    job = _job(step, chosen, inputs)
    # `max_time` cancels the job too, but only a signal means that the step must end.
    cancellation, signalled = Cancellation(), step.signalled
    with (
        signalled.notifying(lambda: cancellation.cancel(str(signalled.reason))),
        runner.commands_stopped(),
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
            Address(chosen.target, report.key, inputs.comment or finished.comment_mode),
            report,
        )
    else:
        _tell_of_baseline(step, finished)
    return finished.exit_code


def _check_checkout(step: Step, target: Target, inputs: Inputs) -> None:
    """A verdict on other code must not be posted as this commit's."""
    checkout = Checkout.find(located.manifest_path(step.workspace, inputs).parent)
    if not (checkout and checkout.head) or checkout.head in (step.event.sha, target.commit):
        return
    if target.commit not in checkout.parents(checkout.head)[1:]:
        raise UsageError(
            f"the workspace holds commit {checkout.head[:7]}, but this run is for "
            f"{target.commit[:7]}. Leave `ref` out of the checkout step, and commit nothing "
            "before this one"
        )


def _job(step: Step, chosen: Gate | Record, inputs: Inputs) -> Job:
    environment = dict(step.environment)
    in_container = environment.get("FAIRGATE_CONTAINER") == "1"
    owner = isolation.owner_of(step.workspace) if in_container else None
    job = Job(
        folder=step.workspace,
        manifest=Path(inputs.manifest) if inputs.manifest else None,
        key=inputs.key,
        shard=inputs.shard,
        remote=Remote(step.site.git_url, step.token),
        links=step.links,
        environment=environment | (isolation.login_of(owner, environment) if owner else {}),
        owner=owner,
        in_container=in_container,
    )
    if isinstance(chosen, Record):
        return replace(job, base_branch=chosen.branch, push=True)
    return replace(
        job,
        evals_from=inputs.evals_from,
        base_branch=chosen.base_branch,
        base_commit=chosen.base_commit,
        head_commit=chosen.target.commit,
    )


def _post_verdict(step: Step, address: Address, report: Report) -> None:
    step.address = address
    check = check_of(report, step.links)
    receipt = step.post_report(report, check)
    if receipt.check:
        # These need no token. Beside a check run's own, each would show twice.
        for each in check.annotations:
            level = "error" if each.level == "failure" else each.level
            runner.annotate(level, each.message, title=each.title, path=each.path, line=each.line)
    elif report.verdict in ("fail", "ungraded"):
        runner.annotate("error" if report.exit_code else "warning", check.title)
    if report.baseline_problem:
        runner.annotate("warning", report.baseline_problem, title="No baseline could be read")
    step.warn(receipt)


def _tell_of_baseline(step: Step, finished: Finished) -> None:
    if finished.not_stored:
        runner.annotate("error", finished.not_stored)
        runner.add_summary(step.environment, render.problem_comment(finished.not_stored))
    elif finished.stored_in:
        runner.log(f"The baseline is stored under {finished.stored_in}.")
