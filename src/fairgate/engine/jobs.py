"""The jobs that work in a checkout: run, record, merge, regrade and history."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from fairgate.engine.base_commit import BaseCommit
from fairgate.engine.earlier import check_belongs, read_report, read_saved, read_shards
from fairgate.engine.evaluate import run_to_end
from fairgate.engine.job import Finished, Job
from fairgate.engine.job_tapes import Tapes
from fairgate.engine.open_job import JobKind, open_job
from fairgate.engine.run_log import trials_in
from fairgate.engine.workspace import Workspace, repository_root
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import Fault, UsageError
from fairgate.model.record import Record
from fairgate.model.report import Report
from fairgate.model.results import Control
from fairgate.runner.work import not_run


def run(job: Job, cancellation: Cancellation) -> Finished:
    """Run the suites and gate. Like the other jobs, it raises `UsageError` or `JobError`."""
    if not job.resume:
        return _from_the_start(job, "run", cancellation)
    earlier, saved = read_saved(job.folder / job.resume)
    with open_job(_continuing(job, earlier), "run", cancellation) as opened:
        check_belongs(job.resume, earlier, opened.evaluation.header)
        opened.begin(each for each in saved if each.trial.outcome != "ungraded")
        opened.evaluation.tapes.others.append(Tapes.beside(job.folder / job.resume).read)
        for case in opened.evaluation.cases:
            case.drop_ungraded_reruns()
        return opened.finish()


def record(job: Job, cancellation: Cancellation) -> Finished:
    """Run the suites and store the results as HEAD's baseline."""
    return _from_the_start(job, "record", cancellation)


def merge(job: Job, paths: Sequence[Path], cancellation: Cancellation) -> Finished:
    """Join shards, and then gate or record, as they were made for."""
    shards = read_shards([job.folder / path for path in paths])
    path, first = next(iter(shards.items()))
    with open_job(replace(_continuing(job, first), shard=None), first.job, cancellation) as opened:
        evaluation = opened.evaluation
        check_belongs(path, first, evaluation.header)
        if all(shard.verdict == "skipped" for shard in shards.values()):
            return opened.skip()
        lost = not_run(Fault("shard", "the shard that had this case gave no report"))
        for case in evaluation.cases:
            case.put(lost)
        evaluation.header.started_at = min(shard.started_at for shard in shards.values())
        evaluation.header.duration_s += max(shard.duration_s for shard in shards.values())
        opened.begin(each for shard in shards.values() for each in trials_in(shard))
        evaluation.tapes.others += [Tapes.beside(path).read for path in shards]
        return opened.finish(planned=False)


def regrade(job: Job, path: Path, cancellation: Cancellation) -> Finished:
    """Grade a saved run with today's evals, and gate."""
    from fairgate.engine.regrade import regrade

    earlier, saved = read_saved(job.folder / path)
    if earlier.job == "record" or not (repository_root(job.folder) / ".git").exists():
        earlier = replace(earlier, base_commit=None)
    job = _continuing(job, replace(earlier, evals_from="head"))
    with open_job(job, "run", cancellation) as opened:
        header = opened.evaluation.header
        # The verdict is on the code that made the runs, whatever is checked out now.
        header.commit, header.head_commit = earlier.commit, earlier.head_commit
        header.changes_digest, header.regraded = earlier.changes_digest, True
        log = opened.open_log()
        report = run_to_end(
            regrade(opened.evaluation, saved, partial(_controls, job.folder / path))
        )
        log.publish()
        return opened.write(report)


def _controls(path: Path) -> dict[str, Control]:
    """Only a finished run says how far its control could be trusted."""
    with suppress(UsageError):
        return {suite.name: suite.control for suite in read_report(path).suites}
    return {}


def history(job: Job, limit: int) -> tuple[list[Record], str | None]:
    """The baselines along the base branch, newest first, and that branch."""
    workspace = Workspace.open(job)
    with workspace.repository(Cancellation()) as repository:
        if not repository:
            raise UsageError("there is no history outside a git repository with a commit")
        branch = job.base_branch or repository.checkout.default_branch
        commit = repository.checkout.resolve(branch or "HEAD")
        return workspace.store(repository).history(commit, limit), branch


def baseline_of(workspace: Workspace) -> Record | None:
    """The one that `run` would compare with."""
    with workspace.repository(Cancellation()) as repository:
        baseline = BaseCommit(workspace, repository, recording=False).baseline
        return baseline.record if baseline else None


def _from_the_start(job: Job, kind: JobKind, cancellation: Cancellation) -> Finished:
    with open_job(job, kind, cancellation) as opened:
        if not (job.selection or job.live) and opened.base.nothing_changed():
            return opened.skip()
        opened.begin(())
        return opened.finish()


def _continuing(job: Job, earlier: Report) -> Job:
    """What the earlier run was told need not be said again."""
    named = earlier.manifest and repository_root(job.folder) / earlier.manifest
    is_told_base = job.base_branch and not job.remote
    return replace(
        job,
        manifest=job.manifest or named or None,
        key=job.key or earlier.key,
        selection=job.selection or earlier.selection,
        shard=job.shard or earlier.shard,
        evals_from="base" if earlier.evals_from == "base" else job.evals_from,
        base_branch=job.base_branch or (earlier.base_commit and earlier.base_branch),
        base_commit=job.base_commit or (None if is_told_base else earlier.base_commit),
    )
