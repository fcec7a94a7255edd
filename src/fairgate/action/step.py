"""One step of a workflow: how its result, or its failure, reaches the log, the job and GitHub."""

import io
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fairgate import render
from fairgate.action import reporting
from fairgate.action.events import read_event, read_site
from fairgate.action.inputs import read_token
from fairgate.action.isolation import hide_token
from fairgate.action.plans import Nothing, Target
from fairgate.action.reporting import CheckRun, Forbidden, Undelivered
from fairgate.engine.signals import cancel_on_signals
from fairgate.evals.project import CommentMode
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import JobError, UsageError
from fairgate.model.report import Report
from fairgate.redact import Redactor, credentials_in

if TYPE_CHECKING:
    from fairgate.action.rest_api import Client

T = TypeVar("T")

_SECONDS_AFTER_SIGNAL = 4.0
"""The runner kills a cancelled step after ten."""
_COUNTS = ("total", "passed", "failed", "ungraded")


@dataclass(frozen=True, slots=True)
class Destination:
    """Where the check run and the comment go."""

    target: Target
    key: str
    comment: CommentMode


@dataclass(frozen=True, slots=True)
class PostErrors:
    """Why each of the two did not arrive, where it did not."""

    comment: Undelivered | None = None
    check: Undelivered | None = None

    @property
    def problems(self) -> list[str]:
        parts = {"comment": self.comment, "check run": self.check}
        return [f"The {name} was not posted: {why}." for name, why in parts.items() if why]


def run_step(environment: Mapping[str, str], work: Callable[["Step"], int]) -> int:
    """The exit code of `work`, which is never 1 for a fault of fairgate's or of the workflow's."""
    environment = dict(environment)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    with cancel_on_signals() as signalled:
        step = Step(environment, signalled)
        with signalled.notifying(step.set_deadline):
            try:
                return work(step)
            except (UsageError, JobError) as error:
                step.report_error(error)
                return 2 if isinstance(error, UsageError) else 3
            except Exception as error:
                reporting.log(step.redact(traceback.format_exc()))
                kind = type(error).__name__
                step.report_error(
                    JobError(f"This is a bug in fairgate ({kind}): see the job's log.")
                )
                return 3


class Step:
    def __init__(self, environment: Mapping[str, str], signalled: Cancellation) -> None:
        """Raises `UsageError` outside GitHub Actions."""
        self.environment = environment
        self.signalled = signalled
        self.token = read_token(environment)
        if self.token:
            hide_token(self.token)
        self.event = read_event(environment)
        self.site = read_site(environment)
        self.links = render.Links(self.site.server_url, self.site.repository, self.site.run_url())
        self.workspace = Path(environment.get("GITHUB_WORKSPACE") or os.curdir).absolute()
        self.redact = Redactor(credentials_in(environment)).text
        self.destination: Destination | None = None
        """Set once it is known, so that no earlier verdict stays up when this step gives none."""
        self._client: Client | None = None
        self._deadline = float("inf")

    def set_deadline(self) -> None:
        self._deadline = min(self._deadline, time.monotonic() + _SECONDS_AFTER_SIGNAL)

    def skip(self, nothing: Nothing) -> int:
        reporting.annotate(
            "warning" if nothing.surprising else "notice", f"Nothing to do: {nothing.reason}."
        )
        return 0

    def report_error(self, error: UsageError | JobError) -> None:
        message = self.redact(str(error))
        source = error.source if isinstance(error, UsageError) else None
        path, line = (source.path, source.line) if source else (None, None)
        reporting.annotate("error", message, path=path, line=line)
        text = render.problem_comment(message)
        reporting.add_summary(self.environment, text)
        if self.destination:
            check = CheckRun("action_required", "fairgate could not do its job", text)
            self.warn(self.post(check, is_news=True))

    def set_outputs(self, report: Report, path: Path, verdict: str) -> None:
        # The container's paths mean nothing to the steps that follow.
        shown = path.relative_to(self.workspace) if path.is_relative_to(self.workspace) else path
        counts = {name: getattr(report.counts, name) for name in _COUNTS}
        reporting.set_outputs(self.environment, {"verdict": verdict, "report": shown, **counts})

    def summarise(self, report: Report) -> None:
        summary = render.comment(report, self.links, limit=reporting.SUMMARY_BYTES)
        reporting.add_summary(self.environment, summary)

    def post_report(self, report: Report, check: CheckRun) -> PostErrors:
        assert self.destination
        always = self.destination.comment == "always" and report.verdict != "skipped"
        return self.post(check, is_news=always or render.has_news(report))

    def post(self, check: CheckRun, *, is_news: bool) -> PostErrors:
        """Without news, a comment that is there is brought up to date, and none is started."""
        assert self.destination
        key, target = self.destination.key, self.destination.target
        pulls: Sequence[int] = () if self.destination.comment == "never" else target.pull_requests

        def comment(client: "Client") -> list[str]:
            return [
                client.post_comment(key, number, target.commit, check.summary, create=is_news)
                for number in pulls
            ]

        no_comment = no_check = None
        try:
            if pulls and "superseded" in self.ask(comment):
                reporting.annotate("notice", "The comment is left to the run of a newer commit.")
        except Undelivered as error:
            no_comment = error
        try:
            self.ask(lambda client: client.create_check(key, target.commit, check))
        except Undelivered as error:
            no_check = error
        return PostErrors(no_comment, no_check)

    def warn(self, errors: PostErrors) -> None:
        refused = any(isinstance(each, Forbidden) for each in (errors.comment, errors.check))
        if refused and self.event.read_only:
            reporting.annotate(
                "notice",
                "Runs for forks and Dependabot have a read-only token, so the results are in the "
                "job summary. A second workflow, on `workflow_run`, can post them.",
            )
            return
        for problem in errors.problems:
            reporting.annotate("warning", self.redact(problem))

    def ask(self, question: Callable[["Client"], T]) -> T:
        """Raises `Undelivered`. It waits in a thread, so that a cancelled job still ends soon."""
        if not self.token:
            raise Undelivered("there is no token. Set the input `github-token`, or GITHUB_TOKEN")
        if time.monotonic() > self._deadline:
            raise Undelivered(self.signalled.reason)
        token, answer = self.token, Future[T]()

        def call() -> None:
            try:
                from fairgate.action.rest_api import Client

                self._client = self._client or Client(self.site, token)
                answer.set_result(question(self._client))
            except Undelivered as error:
                answer.set_exception(error)
            except Exception as error:
                # Whatever it is, it must not change the verdict's exit code.
                answer.set_exception(Undelivered(f"GitHub's client failed ({error!r})"))

        threading.Thread(target=call, daemon=True).start()
        while not wait([answer], 0.05).done:
            if time.monotonic() > self._deadline:
                raise Undelivered(self.signalled.reason)
        return answer.result()
