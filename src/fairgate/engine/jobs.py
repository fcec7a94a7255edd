"""The jobs that work in a checkout: run, record, merge, regrade and history."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal

from fairgate import render
from fairgate.engine.base_commit import BaseCommit, redact_record, with_agents_of
from fairgate.engine.control import ControlRunner
from fairgate.engine.earlier import check_belongs, read_report, read_saved, read_shards
from fairgate.engine.evaluate import Evaluation, run_to_end
from fairgate.engine.job import Finished, Job
from fairgate.engine.output import (
    COMMENT,
    REPORT,
    make_folder,
    report_pieces,
    write_file,
    write_renderings,
)
from fairgate.engine.progress import show_progress
from fairgate.engine.run_log import RunLog, Saved, trials_in
from fairgate.engine.tapes import Tapes, as_record, tapes_named
from fairgate.engine.workspace import Workspace, repository_root
from fairgate.evals.changes import eval_changes
from fairgate.evals.project import digest, named, shard_of
from fairgate.gate import to_record, why_not_recordable
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import Fault, JobError, UsageError
from fairgate.model.record import Record
from fairgate.model.report import BaselineInfo, Report
from fairgate.model.results import Control
from fairgate.model.stored_trial import encode_trial
from fairgate.runner.work import not_run

Kind = Literal["run", "record"]


def run(job: Job, cancellation: Cancellation) -> Finished:
    """Run the suites and gate. Like the other jobs, it raises `UsageError` or `JobError`."""
    if not job.resume:
        return _from_the_start(job, "run", cancellation)
    earlier, saved = read_saved(job.folder / job.resume)
    with _opened(_continuing(job, earlier), "run", cancellation) as opened:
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
    with _opened(replace(_continuing(job, first), shard=None), first.job, cancellation) as opened:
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
    with _opened(job, "run", cancellation) as opened:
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


def _from_the_start(job: Job, kind: Kind, cancellation: Cancellation) -> Finished:
    with _opened(job, kind, cancellation) as opened:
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


@contextmanager
def _opened(job: Job, kind: Kind, cancellation: Cancellation) -> Iterator["_OpenJob"]:
    started = time.monotonic()
    workspace = Workspace.open(job)
    if kind == "record":
        _check_recordable(workspace)
    with workspace.repository(cancellation) as repository:
        base = BaseCommit(workspace, repository, recording=kind == "record")
        evaluation = _evaluation(workspace, base, kind, cancellation)
        evaluation.header.duration_s = time.monotonic() - started
        yield _OpenJob(job, base, evaluation)


def _evaluation(
    workspace: Workspace, base: BaseCommit, kind: Kind, cancellation: Cancellation
) -> Evaluation:
    job, project, checkout = workspace.job, workspace.project, workspace.checkout
    from_base = kind == "run" and job.evals_from == "base"
    compares = kind == "run" and (from_base or not (job.shard or job.selection))
    theirs = base.evals(needed=from_base) if compares else None
    changes = eval_changes(theirs, project) if theirs else []
    if from_base and theirs:
        project = with_agents_of(project, theirs)
    resources = workspace.resources(project)
    header = Report(
        commit=workspace.commit,
        head_commit=None if job.head_commit == workspace.commit else job.head_commit,
        job=kind,
        key=workspace.key,
        manifest=workspace.manifest,
        evals=digest(project),
        changes_digest=checkout.changes_digest if checkout and checkout.head else None,
        selection=job.selection,
        shard=job.shard,
        started_at=datetime.now(UTC),
        base_branch=base.branch,
        base_commit=base.commit,
        false_alarm=project.false_alarm,
        evals_from="base" if from_base else "head",
    )
    if job.selection:
        project = named(project, job.selection)
    if job.shard:
        project = shard_of(project, job.shard)
    is_shared = bool(job.shard or job.remote)
    evaluation = Evaluation(
        header, project, resources, base.baseline, cancellation, is_shared=is_shared
    )
    evaluation.tapes = Tapes.beside(job.folder / job.out / REPORT, job.owner)
    # A recording runs no control, but needs to know whether pull requests will have one.
    commit = base.commit if kind == "record" else base.control_commit()
    if base.repository and commit:
        evaluation.control = ControlRunner(base.repository, commit, workspace.manifest)
    if base.baseline:
        redact_record(base.baseline.record, resources.redactor)
    header.eval_changes = [
        replace(
            change,
            cases=[resources.redactor.text(case) for case in change.cases],
            before=change.before and resources.quote(change.before, 500),
            after=change.after and resources.quote(change.after, 500),
        )
        for change in changes
    ]
    return evaluation


class _OpenJob:
    """An evaluation, with the files that it writes and the baseline that it stores."""

    def __init__(self, job: Job, base: BaseCommit, evaluation: Evaluation) -> None:
        self.base = base
        self.evaluation = evaluation
        self._job = job
        self._out = job.folder / job.out
        # Read first, since this job's own report may take its place.
        self._to_replay = as_record(read_report(job.folder / job.replay)) if job.replay else None
        self._redact = evaluation.graders.redactor.text

    def skip(self) -> Finished:
        header = self.evaluation.header
        report = replace(header, verdict="skipped", duration_s=round(header.duration_s, 3))
        if baseline := self.base.baseline:
            stored = baseline.record
            report.baseline = BaselineInfo(stored.commit, baseline.distance, stored.recorded_at)
        make_folder(self._out, self._job.owner)
        return self.write(report)

    def open_log(self) -> RunLog:
        make_folder(self._out, self._job.owner)
        self.evaluation.log = RunLog(self._out, self.evaluation.header, self._job.owner)
        return self.evaluation.log

    def begin(self, saved: Iterable[Saved]) -> None:
        log = self.open_log()
        self.evaluation.restore(saved)
        log.publish()
        # An earlier run's verdict must not pass for that of a run that was killed.
        for name in (REPORT, COMMENT):
            (self._out / name).unlink(missing_ok=True)

    def finish(self, *, planned: bool = True) -> Finished:
        if planned:
            self._offer_tapes()
        with show_progress() as progress:
            self.evaluation.observers.append(progress)
            report = run_to_end(self.evaluation.evaluate(planned=planned))
        self.evaluation.tapes.keep_only(tapes_named(report))
        finished = self.write(report)
        if report.job == "run" or report.shard:
            return finished
        assert self.base.store
        told = len(self.base.store.warnings)
        finished = self._store(finished)
        return replace(finished, warnings=self.base.store.warnings[told:])

    def _offer_tapes(self) -> None:
        job, baseline, store = self._job, self.base.baseline, self.base.store
        if job.replay:
            path = job.folder / job.replay
            assert self._to_replay
            self.evaluation.offer_tapes(self._to_replay, lambda _: Tapes.beside(path).read)
        elif baseline and store and not job.live:
            record = baseline.record
            self.evaluation.offer_tapes(record, lambda ids: store.tapes(record, ids).get)

    def write(self, report: Report) -> Finished:
        job, evaluation, base = self._job, self.evaluation, self.base
        warnings = [*evaluation.project.warnings, *base.warnings, *report.warnings]
        warnings += base.store.warnings if base.store else ()
        report = replace(
            report,
            baseline_problem=base.problem and self._redact(base.problem),
            warnings=list(map(self._redact, warnings)),
        )
        encoded = evaluation.log.encoded if evaluation.log else encode_trial
        write_file(self._out / REPORT, report_pieces(report, encoded), job.owner)
        if not job.shard:
            write_file(self._out / COMMENT, [render.comment(report, job.links).encode()], job.owner)
        write_renderings(
            report,
            job.junit and job.folder / job.junit,
            job.html and job.folder / job.html,
            job.owner,
        )
        return Finished(report, self._out / REPORT, evaluation.project.comment)

    def _store(self, finished: Finished) -> Finished:
        report, now, store = finished.report, datetime.now(UTC), self.base.store
        ancestor = self.base.baseline.record if self.base.baseline else None
        assert store
        assert report.commit
        if reason := why_not_recordable(report):
            return replace(finished, not_stored=f"No baseline was stored: {reason}.")
        try:
            store.store(
                report.commit,
                lambda previous: to_record(report, now, ancestor=ancestor, previous=previous),
                tapes=self.evaluation.tapes.read,
                push=self._job.push,
            )
        except JobError as error:
            return replace(finished, not_stored=self._redact(str(error)))
        return replace(finished, stored_in=store.ref)


def _check_recordable(workspace: Workspace) -> None:
    """Before any run is paid for."""
    if not (workspace.checkout and workspace.commit):
        raise JobError("No baseline was stored: one belongs to a git commit, and there is none.")
    if modified := workspace.checkout.modified:
        listed = ", ".join(modified[:5]) + (", …" if len(modified) > 5 else "")
        raise JobError(
            f"No baseline was stored: tracked files are modified ({listed}), so the results "
            "would not be this commit's. Commit or stash them."
        )
