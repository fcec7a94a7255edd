"""The comment and the check run, through PyGithub, which is slow to import: import this late."""

import re
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar
from urllib.parse import quote

from github import Auth, Github, GithubException, RateLimitExceededException, UnknownObjectException
from github.Issue import Issue
from github.IssueComment import IssueComment

from fairgate.action.events import Site, WorkflowRun
from fairgate.action.reporting import CheckRun, Forbidden, Undelivered
from fairgate.model.values import shorten
from fairgate.render import Annotation
from fairgate.render.check_run import MOST_ANNOTATIONS
from fairgate.version import __version__

T = TypeVar("T")
CommentResult = Literal["created", "updated", "not needed", "superseded"]

ATTEMPTS = 4
RETRY_SECONDS = 120.0
_FIRST_PAUSE = 0.5
_RATE_LIMIT_PAUSE = 60.0
_API_VERSION = "2022-11-28"
_TITLE_LENGTH = 255
_MESSAGE_LENGTH = 4096
_FOUR_BYTES = re.compile(r"[\U00010000-\U0010ffff]")


@dataclass(frozen=True, slots=True)
class OpenPull:
    number: int
    base_branch: str


class _Rejected(Undelivered):
    """Asking again would get the same answer."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(f"GitHub answered {status} ({reason})")
        self.status = status
        self.reason = reason


class Retries:
    """One allowance of time for all of a run's calls, since a rate limit applies to them all.

    PyGithub's own retries would repeat a POST ten times at once.
    """

    def __init__(
        self,
        sleep: Callable[[float], None] = time.sleep,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._sleep = sleep
        self._clock = clock
        self._deadline = clock() + RETRY_SECONDS
        self._not_before = 0.0
        self._problem = ""

    def call(self, attempt: Callable[[], T]) -> T:
        """`attempt` must be safe to repeat, even where its last write landed unanswered."""
        for number in range(ATTEMPTS):
            if (wait := self._not_before - self._clock()) > 0:
                if self._not_before > self._deadline:
                    raise Undelivered(f"{self._problem}, and there is no time to wait {wait:.0f} s")
                self._sleep(wait)
            try:
                return attempt()
            except GithubException as error:
                self._problem = f"GitHub answered {error.status} ({_reason(error)})"
                asked = self._pause_asked(error)
                if asked is None and error.status < 500:
                    raise _Rejected(error.status, _reason(error)) from None
            except OSError as error:
                # Every error of `requests` is one. Its text can quote the token's header.
                self._problem = f"GitHub could not be reached ({type(error).__name__})"
                asked = None
            except Exception as error:
                # PyGithub trusts a reply's shape, and a proxy's own page can come with a 200.
                self._problem = f"GitHub's reply could not be read ({type(error).__name__})"
                asked = None
            backoff = _FIRST_PAUSE * 2**number if number + 1 < ATTEMPTS else 0
            self._not_before = self._clock() + (backoff if asked is None else asked)
        raise Undelivered(f"{self._problem} at the last of {ATTEMPTS} tries")

    def _pause_asked(self, error: GithubException) -> float | None:
        """The seconds that GitHub's rules for rate limits ask us to wait, if any."""
        headers = error.headers or {}
        if headers.get("retry-after", "").isdecimal():
            return float(headers["retry-after"])
        # The limit on new comments is answered as if the comment were invalid.
        if "submitted too quickly" in _reason(error):
            return _RATE_LIMIT_PAUSE
        if error.status not in (403, 429):
            return None
        reset = headers.get("x-ratelimit-reset", "")
        if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            return max(1.0, float(reset) - self._clock())
        limited = error.status == 429 or isinstance(error, RateLimitExceededException)
        return _RATE_LIMIT_PAUSE if limited else None


class Client:
    """Every method raises `Undelivered` where GitHub would not do it."""

    def __init__(self, site: Site, token: str, retries: Retries | None = None) -> None:
        self._site = site
        self._retries = retries or Retries()
        self._github = Github(
            auth=Auth.Token(token),
            base_url=site.api_url,
            api_version=_API_VERSION,
            user_agent=f"fairgate/{__version__}",
            retry=None,
            lazy=True,
            per_page=100,
            # Spacing is for bulk writes, and a run makes two.
            seconds_between_requests=None,
            seconds_between_writes=None,
        )
        self._repository = self._github.get_repo(site.repository)

    def post_comment(
        self, key: str, number: int, commit: str, text: str, *, create: bool = True
    ) -> CommentResult:
        """Make `text` our one comment on a pull request, if `commit` is still its head."""
        issue = self._repository.get_issue(number)
        # Quoted, so that no key can end the HTML comment.
        marker = f"<!-- fairgate:{quote(key)} -->"
        body = f"{marker}\n{text}"
        posts = 0

        def attempt() -> CommentResult:
            nonlocal posts
            ours = self._our_comments(issue, marker)
            if not ours and not create:
                return "not needed"
            # GitHub has no conditional write, so this is asked last, and again after any wait.
            if self._repository.get_pull(number).head.sha != commit:
                return "superseded"
            _delete(ours[1:])
            if ours and _edit(ours[0], body):
                return "updated"
            posts += 1
            issue.create_comment(body)
            if posts > 1:
                # A post that went unanswered can land after we have looked for it.
                _delete(self._our_comments(issue, marker)[1:])
            return "created"

        return self._call(attempt, "pull-requests: write")

    def create_check(self, key: str, commit: str, check: CheckRun) -> None:
        """Create it once, completed: one left in progress would outlive a job that dies."""
        identity = f"{self._site.run_id}/{self._site.run_attempt}/{secrets.token_hex(8)}"
        output: dict[str, Any] = {
            "title": _fitted(check.title, _TITLE_LENGTH),
            "summary": check.summary,
            "annotations": [_annotation(each) for each in check.annotations[:MOST_ANNOTATIONS]],
        }
        link: dict[str, Any] = {"details_url": url} if (url := self._site.run_url()) else {}
        sent = False

        def attempt() -> None:
            nonlocal sent
            if sent and self._has_check(key, commit, identity):
                return
            sent = True
            self._repository.create_check_run(
                _check_name(key),
                commit,
                external_id=identity,
                status="completed",
                conclusion=check.conclusion,
                output=output,
                **link,
            )

        self._call(attempt, "checks: write")

    def checked_by(self, key: str, run: WorkflowRun) -> bool:
        """Whether that run could write after all, and created its own check."""
        prefix = f"{run.id}/{run.run_attempt}/"
        return self._call(lambda: self._has_check(key, run.head_sha, prefix), "checks: write")

    def pulls_of(self, run: WorkflowRun) -> list[OpenPull]:
        """The open pull requests whose head that run tested. Its event lists none for a fork."""
        source = run.head_repository
        if source is None or source.owner is None:
            return []
        head = f"{source.owner.login}:{run.head_branch}"

        def attempt() -> list[OpenPull]:
            return [
                OpenPull(pull.number, pull.base.ref)
                for pull in self._repository.get_pulls(state="open", head=head)
                if pull.head.sha == run.head_sha
                and pull.head.repo
                and pull.head.repo.id == source.id
            ]

        return self._call(attempt, "pull-requests: write")

    def _call(self, attempt: Callable[[], T], permission: str) -> T:
        try:
            return self._retries.call(attempt)
        except _Rejected as error:
            reason = error.reason.lower()
            if "personal access token" in reason or "via a github app" in reason:
                raise Undelivered(f"{error}. Leave `github-token` at its default") from None
            # GitHub hides from a token what it may not read.
            if "not accessible" in reason or error.status == 404:
                raise Forbidden(f"{error}. Add `{permission}` under `permissions:`") from None
            raise

    def _has_check(self, key: str, commit: str, prefix: str) -> bool:
        found = self._repository.get_commit(commit).get_check_runs(_check_name(key), filter="all")
        return any((check.external_id or "").startswith(prefix) for check in found)

    def _our_comments(self, issue: Issue, marker: str) -> list[IssueComment]:
        """Oldest first. Anyone can write the marker, so the author must match too."""
        return [
            comment
            for comment in issue.get_comments()
            if (comment.body or "").startswith(marker)
            and comment.user
            and (comment.user.login == self._login if self._login else comment.user.type == "Bot")
        ]

    @cached_property
    def _login(self) -> str | None:
        """Null for an app's token, such as the workflow's own, which may not ask who it is."""
        try:
            return self._github.get_user().login
        except GithubException as error:
            if error.status == 403 and "not accessible" in str(error.data).lower():
                return None
            raise


def _check_name(key: str) -> str:
    return "fairgate" if key == "default" else f"fairgate ({key})"


def _edit(comment: IssueComment, body: str) -> bool:
    """False if someone has just deleted it."""
    try:
        if comment.body != body:
            comment.edit(body)
    except UnknownObjectException:
        return False
    return True


def _delete(comments: Sequence[IssueComment]) -> None:
    for comment in comments:
        with suppress(UnknownObjectException):
            comment.delete()


def _annotation(annotation: Annotation) -> dict[str, str | int]:
    return {
        "path": annotation.path,
        "start_line": annotation.line,
        "end_line": annotation.line,
        "annotation_level": annotation.level,
        "title": _fitted(annotation.title, _TITLE_LENGTH),
        "message": _fitted(annotation.message, _MESSAGE_LENGTH),
    }


def _fitted(text: str, limit: int) -> str:
    """GitHub has refused whole check runs for one four-byte character, such as an emoji."""
    return shorten(_FOUR_BYTES.sub(lambda found: f"\\U{ord(found[0]):08x}", text), limit)


def _reason(error: GithubException) -> str:
    data = error.data if isinstance(error.data, dict) else {}
    details = map(_detail, data.get("errors") or ())
    return ": ".join(filter(None, [data.get("message"), *details])) or "with no message"


def _detail(error: object) -> str:
    """Only `code` is sure to be there, and some routes list plain strings."""
    if not isinstance(error, dict):
        return str(error)
    return str(error.get("message") or f"{error.get('field', 'it')} is {error.get('code')}")
