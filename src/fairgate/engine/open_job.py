"""An evaluation in a checkout, with the files that it writes and the baseline that it stores."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from fairgate import render
from fairgate.engine.base_commit import BaseCommit, redact_record, with_agents_of
from fairgate.engine.control_runner import ControlRunner
from fairgate.engine.earlier import read_report
from fairgate.engine.evaluate import Evaluation, run_to_end
from fairgate.engine.job import Finished, Job
from fairgate.engine.job_tapes import Tapes, as_record, tapes_named
from fairgate.engine.output import (
    COMMENT,
    REPORT,
    make_folder,
    report_pieces,
    write_file,
    write_renderings,
)
from fairgate.engine.progress import show_progress
from fairgate.engine.run_log import RunLog, Saved
from fairgate.engine.workspace import Workspace
from fairgate.evals.changes import eval_changes
from fairgate.evals.project import digest, named, shard_of
from fairgate.gate import to_record, why_not_recordable
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import JobError
from fairgate.model.report import BaselineInfo, Report
from fairgate.model.stored_trial import encode_trial

JobKind = Literal["run", "record"]


@contextmanager
def open_job(job: Job, kind: JobKind, cancellation: Cancellation) -> Iterator["OpenJob"]:
    started = time.monotonic()
    workspace = Workspace.open(job)
    if kind == "record":
        _check_recordable(workspace)
    with workspace.repository(cancellation) as repository:
        base = BaseCommit(workspace, repository, recording=kind == "record")
        evaluation = _evaluation(workspace, base, kind, cancellation)
        evaluation.header.duration_s = time.monotonic() - started
        yield OpenJob(job, base, evaluation)


def _evaluation(
    workspace: Workspace, base: BaseCommit, kind: JobKind, cancellation: Cancellation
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


class OpenJob:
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
