"""What the Action does for an event. Every rule of trust is here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from fairgate.action.events import DEPENDABOT, Event, WorkflowRun
from fairgate.action.inputs import Inputs
from fairgate.model.errors import UsageError

T = TypeVar("T")

_BRANCH_EVENTS = ("push", "workflow_dispatch", "schedule")
_EVENTS = ("pull_request", "merge_group", *_BRANCH_EVENTS, "workflow_run")


@dataclass(frozen=True, slots=True)
class Target:
    """What is reported on: a commit gets the check run, and its pull requests the comment."""

    commit: str
    pull_requests: Sequence[int] = ()


@dataclass(frozen=True, slots=True)
class Gate:
    target: Target
    base_branch: str | None = None
    base_commit: str | None = None
    """Null where only git knows it, as a pull request's event can name a stale base."""


@dataclass(frozen=True, slots=True)
class Recording:
    branch: str
    live: bool = False
    """No commit started it, so it is there to find what changed outside the repository."""


@dataclass(frozen=True, slots=True)
class Publish:
    """Post a report that another job of this run made."""

    target: Target


@dataclass(frozen=True, slots=True)
class PublishClaim:
    """Post a report that a run with a read-only token made, and may have forged."""

    run: WorkflowRun


@dataclass(frozen=True, slots=True)
class Nothing:
    reason: str
    surprising: bool = False
    """The workflow probably meant something to happen."""


Plan = Gate | Recording | Publish | PublishClaim | Nothing


def plan(event: Event, inputs: Inputs) -> Plan:
    """Raises `UsageError` to refuse. `mode: merge` has the plan of its shards."""
    if event.name == "workflow_run":
        return _after_another_run(event, inputs)
    if event.name in _BRANCH_EVENTS:
        chosen = _on_branch(event, inputs)
    elif event.name in ("pull_request", "merge_group"):
        chosen = _before_merging(event, inputs)
    elif event.name == "pull_request_target":
        raise UsageError(
            "fairgate does not run under `pull_request_target`, which would hand a fork's code "
            "your secrets and a token that can write. Use `pull_request`, and comment on forks "
            "from a second workflow, on `workflow_run`"
        )
    else:
        raise UsageError(f"fairgate does not run on `{event.name}`: use {', '.join(_EVENTS)}")
    if inputs.mode == "publish" and isinstance(chosen, Gate):
        return Publish(chosen.target)
    return chosen


def _before_merging(event: Event, inputs: Inputs) -> Gate | Nothing:
    if inputs.mode == "record":
        raise UsageError(
            f"a `{event.name}` run never records a baseline, since its code is not merged yet. "
            "Give the job with `mode: record` the condition `if: github.event_name == 'push'`"
        )
    if event.name == "merge_group":
        group = _part(event, event.payload.merge_group)
        branch = group.base_ref.removeprefix("refs/heads/")
        return Gate(Target(group.head_sha), branch, group.base_sha)
    pull = _part(event, event.payload.pull_request)
    if pull.state != "open":
        return Nothing("the pull request is closed")
    return Gate(Target(pull.head.sha, (pull.number,)), pull.base.ref)


def _on_branch(event: Event, inputs: Inputs) -> Gate | Recording | Nothing:
    if event.payload.deleted:
        return Nothing("a branch or a tag was deleted")
    # A schedule only ever runs on the default branch, and its event may not name it.
    default = event.branch if event.name == "schedule" else event.payload.repository.default_branch
    branch = event.branch
    if branch is None and (event.name == "push" or inputs.mode == "record"):
        return Nothing("a tag is neither recorded nor gated when it is pushed")
    trusted = branch and (branch == default or _listed(branch, inputs.record_branches))
    if branch and trusted and inputs.mode in ("auto", "record", "merge"):
        return Recording(branch, live=event.name != "push")
    if inputs.mode == "record":
        reason = f"`{branch}` is not the default branch, and `record-branches` does not list it"
        return Nothing(reason, surprising=True)
    return Gate(Target(event.sha), branch if trusted else default)


def _after_another_run(event: Event, inputs: Inputs) -> PublishClaim | Nothing:
    if inputs.mode not in ("auto", "publish"):
        raise UsageError(
            f"`mode: {inputs.mode}` is refused under `workflow_run`, which has your secrets and a "
            "token that can write. Only `mode: publish` runs there"
        )
    run = _part(event, event.payload.workflow_run)
    if run.event != "pull_request":
        return Nothing(f"the other run was for `{run.event}`, not for a pull request")
    if run.conclusion in (None, "cancelled", "skipped", "action_required"):
        return Nothing("the other run did not run to its end")
    if not event.is_fork(run.head_repository) and not (run.actor and run.actor.login == DEPENDABOT):
        return Nothing("a pull request from this repository is reported on by its own run")
    return PublishClaim(run)


def _part(event: Event, part: T | None) -> T:
    if part is None:
        raise UsageError(f"the event file holds no `{event.name}`")
    return part


def _listed(branch: str, globs: Sequence[str]) -> bool:
    """As in a workflow's `branches:`, `**` spans slashes and `*` does not."""
    patterns = (re.escape(glob).replace(r"\*\*", ".*").replace(r"\*", "[^/]*") for glob in globs)
    return any(re.fullmatch(pattern, branch) for pattern in patterns)
