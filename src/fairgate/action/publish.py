"""`fairgate publish`: post a report that another job, or a fork's run, made."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fairgate.action import located, runner
from fairgate.action.events import WorkflowRun
from fairgate.action.inputs import Inputs
from fairgate.action.plan import Nothing, Publish, PublishClaim, Target, plan
from fairgate.action.posts import Check, Undelivered, check_of, check_of_claim
from fairgate.action.step import Address, Step, perform
from fairgate.baseline import normalise_key
from fairgate.engine.files import MAX_REPORT_BYTES, read_report
from fairgate.model.errors import JobError, UsageError
from fairgate.model.report import Report

MAX_CLAIM_BYTES = 32 * 2**20
MAX_CANDIDATES = 32


def main(report_path: Path, environment: Mapping[str, str], key: str | None = None) -> int:
    def work(step: Step) -> int:
        inputs = Inputs(mode="publish", key=key, reports=str(report_path))
        chosen = plan(step.event, inputs)
        if isinstance(chosen, Nothing):
            return step.pass_over(chosen)
        assert isinstance(chosen, Publish | PublishClaim)
        return post(step, chosen, inputs, [report_path.absolute()])

    return perform(environment, work)


def post(step: Step, chosen: Publish | PublishClaim, inputs: Inputs, paths: Sequence[Path]) -> int:
    """0 once it is delivered, whatever its verdict: the job that made it is the gate."""
    if isinstance(chosen, Publish):
        return _post_ours(step, chosen.target, inputs, paths)
    return _post_claim(step, chosen.run, inputs, paths)


def _post_ours(step: Step, target: Target, inputs: Inputs, paths: Sequence[Path]) -> int:
    key = located.key_of(step.workspace, inputs)
    path, report = _choose(paths, key, inputs, MAX_REPORT_BYTES)
    if not {report.commit, report.head_commit} & {step.event.sha, target.commit}:
        raise _for_another_commit(path, target.commit)
    key = key if inputs.key else normalise_key(report.key)
    step.address = Address(target, key, located.comment_mode_of(step.workspace, inputs))
    step.set_outputs(report, path, report.verdict)
    step.summarise(report)
    return _deliver(step, report, check_of(report, step.links))


def _post_claim(step: Step, run: WorkflowRun, inputs: Inputs, paths: Sequence[Path]) -> int:
    """GitHub says which commit and pull request, and the workflow which key. The report, never."""
    key = located.key_of(step.workspace, inputs)
    try:
        pulls = step.ask(lambda client: client.pulls_of(run))
        if not pulls:
            return step.pass_over(Nothing("no open pull request ends at that run's commit now"))
        if step.ask(lambda client: client.checked_by(key, run)):
            return step.pass_over(Nothing("the other run has posted its own results"))
    except Undelivered as error:
        raise JobError(f"The pull request could not be looked up: {error}.") from None
    target = Target(run.head_sha, [pull.number for pull in pulls])
    step.address = Address(target, key, located.comment_mode_of(step.workspace, inputs))
    path, report = _choose(paths, key, inputs, MAX_CLAIM_BYTES)
    if report.head_commit not in (None, run.head_sha):
        raise _for_another_commit(path, run.head_sha)
    report = replace(
        report, commit=run.head_sha, head_commit=None, key=key, base_branch=pulls[0].base_branch
    )
    check = check_of_claim(report, replace(step.links, run_url=step.site.run_url(run.id)))
    step.set_outputs(report, path, "fail" if report.verdict == "fail" else "ungraded")
    runner.add_summary(step.environment, check.summary)
    return _deliver(step, report, check)


def _choose(paths: Sequence[Path], key: str, inputs: Inputs, limit: int) -> tuple[Path, Report]:
    """The only report, or of several the one for this key."""
    pattern = inputs.reports or located.DEFAULT_REPORTS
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


def _deliver(step: Step, report: Report, check: Check) -> int:
    problems = step.post_report(report, check).problems
    for problem in problems:
        runner.annotate("error", step.redact(problem))
    if not problems:
        runner.log(f"Posted: {check.title}")
    return 3 if problems else 0
