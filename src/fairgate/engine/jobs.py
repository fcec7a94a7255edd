"""Run, record and merge: three ways through one job."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from fairgate import render
from fairgate.baseline import Store
from fairgate.engine.base_side import BaseSide, changes_between, with_agents_of
from fairgate.engine.earlier import check_belongs, read_shards
from fairgate.engine.files import COMMENT, REPORT, clear, make_folder, write_file
from fairgate.engine.job import Finished, Job
from fairgate.engine.journal import Journal, lines_of, read_earlier, restore
from fairgate.engine.progress import show_progress
from fairgate.engine.trials import Trials, run_to_end
from fairgate.engine.workspace import Workspace, repository_root
from fairgate.evals import selection
from fairgate.gate import conclude, to_record, why_not_recordable
from fairgate.model.cancellation import Cancellation
from fairgate.model.codec import encode
from fairgate.model.errors import JobError
from fairgate.model.evals import EvalChange
from fairgate.model.record import Record
from fairgate.model.report import BaselineInfo, Report
from fairgate.runner import Work, not_run

__all__ = ["Finished", "Job", "merge", "record", "run"]

Kind = Literal["run", "record"]


def run(job: Job, cancellation: Cancellation) -> Finished:
    """Run the suites and gate. Like the other two, it raises `UsageError` or `JobError`."""
    if not job.resume:
        return _from_the_start(job, "run", cancellation)
    earlier, lines = read_earlier(job.folder / job.resume)
    with _Evaluation.open(_continuing(job, earlier), "run", cancellation) as evaluation:
        check_belongs(job.resume, earlier, evaluation.report)
        restore(evaluation.trials.entries, lines)
        return evaluation.finish(evaluation.trials.first_round_again())


def record(job: Job, cancellation: Cancellation) -> Finished:
    """Run the suites and store the results as HEAD's baseline."""
    return _from_the_start(job, "record", cancellation)


def merge(job: Job, paths: Sequence[Path], cancellation: Cancellation) -> Finished:
    """Join shards, and then gate or record, as they were made for."""
    shards = read_shards([job.folder / path for path in paths])
    path, first = next(iter(shards.items()))
    job = replace(_continuing(job, first), shard=None)
    with _Evaluation.open(job, first.job, cancellation) as evaluation:
        check_belongs(path, first, evaluation.report)
        if all(shard.verdict == "skipped" for shard in shards.values()):
            return evaluation.skip()
        lost = not_run("shard", "the shard that had this case gave no report")
        for entry in evaluation.trials.entries:
            entry.put(0, lost)
        for shard in shards.values():
            restore(evaluation.trials.entries, lines_of(shard))
        evaluation.report.started_at = min(shard.started_at for shard in shards.values())
        evaluation.report.duration_s = max(shard.duration_s for shard in shards.values())
        return evaluation.finish([])


def _from_the_start(job: Job, kind: Kind, cancellation: Cancellation) -> Finished:
    with _Evaluation.open(job, kind, cancellation) as evaluation:
        if not job.selection and evaluation.base.nothing_changed():
            return evaluation.skip()
        return evaluation.finish(evaluation.trials.first_round(kind))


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


class _Evaluation:
    @classmethod
    @contextmanager
    def open(cls, job: Job, kind: Kind, cancellation: Cancellation) -> Iterator["_Evaluation"]:
        started = time.monotonic()
        workspace = Workspace.open(job)
        if kind == "record":
            _check_recordable(workspace)
        with workspace.store(cancellation) as store:
            yield cls(workspace, store, kind, cancellation, started)

    def __init__(
        self,
        workspace: Workspace,
        store: Store | None,
        kind: Kind,
        cancellation: Cancellation,
        started: float,
    ) -> None:
        job, project, checkout = workspace.job, workspace.project, workspace.checkout
        self._job, self._store, self._cancellation = job, store, cancellation
        self._started = started
        self._out = job.folder / job.out
        self.base = base = BaseSide(workspace, store, recording=kind == "record")
        from_base = kind == "run" and job.evals_from == "base"
        compares = kind == "run" and (from_base or not (job.shard or job.selection))
        theirs = base.evals(needed=from_base) if compares else None
        changes = changes_between(theirs, project)
        if from_base and theirs:
            project = with_agents_of(project, theirs)
        self.report = Report(
            commit=workspace.commit,
            head_commit=None if job.head_commit == workspace.commit else job.head_commit,
            job=kind,
            key=workspace.key,
            manifest=workspace.manifest,
            evals=selection.digest(project),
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
            project = selection.named(project, job.selection)
        if job.shard:
            project = selection.shard_of(project, job.shard)
        self.trials = Trials.blank(project, workspace.resources(project), workspace.commit)
        self.report.eval_changes = [self._redacted(change) for change in changes]

    def skip(self) -> Finished:
        report = self._closed()
        report.verdict = "skipped"
        if baseline := self.base.baseline:
            stored = baseline.record
            report.baseline = BaselineInfo(stored.commit, baseline.distance, stored.recorded_at)
        make_folder(self._out, self._job.owner)
        return self._write(report)

    def finish(self, first_round: list[Work]) -> Finished:
        job, trials, baseline = self._job, self.trials, self.base.baseline
        ancestor = baseline.record if baseline else None
        decides = self.report.job == "run" and not job.shard
        further = (lambda: trials.further_round(ancestor)) if decides else None
        make_folder(self._out, self._job.owner)
        journal = Journal(self._out, self.report, trials.entries, job.owner)
        clear(self._out)
        with closing(journal), show_progress() as progress:
            run_to_end(trials.run(first_round, further, self._cancellation, [journal, progress]))
        self.report.interrupted = self._cancellation.reason is not None
        finished = self._write(conclude(self._closed(), trials.results, baseline))
        journal.remove()
        if self.report.job == "record" and not job.shard:
            return self._stored(finished, ancestor)
        return finished

    def _closed(self) -> Report:
        report, redact = self.report, self.trials.resources.redactor.text
        report.duration_s = round(report.duration_s + time.monotonic() - self._started, 3)
        report.baseline_problem = self.base.problem and redact(self.base.problem)
        report.warnings = [redact(w) for w in (*self.trials.project.warnings, *self.base.warnings)]
        return report

    def _redacted(self, change: EvalChange) -> EvalChange:
        quote = self.trials.resources.quote
        return replace(
            change,
            cases=[self.trials.resources.redactor.text(case) for case in change.cases],
            before=change.before and quote(change.before, 500),
            after=change.after and quote(change.after, 500),
        )

    def _write(self, report: Report) -> Finished:
        job = self._job
        write_file(self._out / REPORT, encode(report) + b"\n", job.owner)
        if not job.shard:
            write_file(self._out / COMMENT, render.comment(report, job.links).encode(), job.owner)
        if job.junit:
            write_file(job.folder / job.junit, render.junit(report).encode(), job.owner)
        if job.html:
            write_file(job.folder / job.html, render.html(report).encode(), job.owner)
        return Finished(report, self._out / REPORT, self.trials.project.comment)

    def _stored(self, finished: Finished, ancestor: Record | None) -> Finished:
        report, now = finished.report, datetime.now(UTC)
        assert self._store
        assert report.commit
        if reason := why_not_recordable(report):
            return replace(finished, not_stored=f"No baseline was stored: {reason}.")
        try:
            self._store.store(
                report.commit,
                lambda previous: to_record(report, now, ancestor=ancestor, previous=previous),
                push=self._job.push,
            )
        except JobError as error:
            return replace(finished, not_stored=self.trials.resources.redactor.text(str(error)))
        return replace(finished, stored_in=self._store.ref)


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
