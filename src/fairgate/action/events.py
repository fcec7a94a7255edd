"""The workflow run's event, as GitHub's variables and event file give it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from fairgate.model.codec import Unreadable, decode
from fairgate.model.errors import UsageError

DEPENDABOT = "dependabot[bot]"

Sha = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]


@dataclass(frozen=True, slots=True)
class User:
    login: str


@dataclass(frozen=True, slots=True)
class EventRepository:
    id: int | None = None
    default_branch: str | None = None
    owner: User | None = None


@dataclass(frozen=True, slots=True)
class Branch:
    ref: str
    sha: Sha
    repo: EventRepository | None = None
    """Null for a deleted fork."""


@dataclass(frozen=True, slots=True)
class PullRequest:
    number: int
    head: Branch
    base: Branch
    state: str = "open"


@dataclass(frozen=True, slots=True)
class MergeGroup:
    head_sha: Sha
    base_sha: Sha
    base_ref: str


@dataclass(frozen=True, slots=True)
class WorkflowRun:
    """The run whose end started this one."""

    id: int
    event: str
    head_sha: Sha
    run_attempt: int = 1
    conclusion: str | None = None
    head_branch: str | None = None
    head_repository: EventRepository | None = None
    actor: User | None = None


@dataclass(frozen=True, slots=True)
class Payload:
    repository: EventRepository = EventRepository()
    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None
    workflow_run: WorkflowRun | None = None
    deleted: bool = False


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    sha: str
    ref: str
    payload: Payload
    actor: str = ""

    @property
    def branch(self) -> str | None:
        """Null for a tag, and for a pull request's merge ref."""
        return self.ref.removeprefix("refs/heads/") if self.ref.startswith("refs/heads/") else None

    def is_fork(self, repository: EventRepository | None) -> bool:
        return repository is None or repository.id != self.payload.repository.id

    @property
    def read_only(self) -> bool:
        """Whether GitHub gives such a run a read-only token by default."""
        pull = self.payload.pull_request
        return self.actor == DEPENDABOT or (pull is not None and self.is_fork(pull.head.repo))


@dataclass(frozen=True, slots=True)
class Site:
    """Where the workflow runs: on github.com, or on a GitHub Enterprise Server."""

    server_url: str
    api_url: str
    repository: str
    run_id: str | None = None
    run_attempt: str = "1"

    @property
    def git_url(self) -> str:
        return f"{self.server_url}/{self.repository}"

    def run_url(self, run_id: int | None = None) -> str | None:
        """The page of this run, or of another."""
        run = run_id or self.run_id
        return f"{self.git_url}/actions/runs/{run}" if run else None


def read_site(environment: Mapping[str, str]) -> Site:
    server = (environment.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")
    # An Enterprise Server's token must not be sent to github.com for want of a variable.
    usual_api = "https://api.github.com" if server == "https://github.com" else f"{server}/api/v3"
    return Site(
        server_url=server,
        api_url=(environment.get("GITHUB_API_URL") or usual_api).rstrip("/"),
        repository=_required(environment, "GITHUB_REPOSITORY"),
        run_id=environment.get("GITHUB_RUN_ID"),
        run_attempt=environment.get("GITHUB_RUN_ATTEMPT") or "1",
    )


def read_event(environment: Mapping[str, str]) -> Event:
    name = _required(environment, "GITHUB_EVENT_NAME")
    path = _required(environment, "GITHUB_EVENT_PATH")
    try:
        payload = decode(Payload, Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"the event file {path} cannot be read: {error.strerror}") from None
    except Unreadable as error:
        raise UsageError(f"the event file {path} {error}") from None
    return Event(
        name=name,
        sha=_required(environment, "GITHUB_SHA"),
        ref=environment.get("GITHUB_REF", ""),
        payload=payload,
        actor=environment.get("GITHUB_ACTOR", ""),
    )


def _required(environment: Mapping[str, str], name: str) -> str:
    if value := environment.get(name):
        return value
    raise UsageError(f"{name} is not set: outside GitHub Actions, use `fairgate run`")
