"""Why a case has no verdict, and what to do about it."""

from fairgate.model.errors import Cause, Fault

UNGRADED: dict[Cause | None, tuple[str, str]] = {
    "unavailable": (
        "a service was unavailable",
        "Run the job again once the service is back, or check its key and quota.",
    ),
    "timeout": (
        "the deadline passed",
        "Look for a hang or a slow service, or raise the `timeout`.",
    ),
    "cancelled": (
        "the run was stopped first",
        "Run the job again, or finish this run with `fairgate run --resume .fairgate`.",
    ),
    "crash": (
        "the agent's process died",
        "Read the agent's log with `fairgate run --case`. A lack of memory is a common cause.",
    ),
    "build": (
        "the agent could not be built or started",
        "Check that what `agent` names exists, and that `build` installs its dependencies.",
    ),
    "secret": (
        "a secret or variable is not set",
        "Pass it in the job's `env`. Forks and Dependabot do not get the repository's secrets.",
    ),
    "agent_error": (
        "the agent raised an error",
        "Fix the error. It would be a failure, but the agent has `errors: ungraded`.",
    ),
    "scorer": (
        "a scorer broke",
        "Fix the scorer: it raised an error, or returned something that is not a score.",
    ),
    "judge": (
        "a judge or simulated user gave no usable answer",
        "Run the job again. If this lasts, check that model's key, quota and reply format.",
    ),
    "evidence": (
        "the run did not report what an assertion needs",
        "Have the agent report its usage and all of its tool calls.",
    ),
    "session": (
        "an earlier run still held the session",
        "Fix the case before it in that session, which did not end in time.",
    ),
    "shard": (
        "a shard's report is missing",
        "Run the lost shard's job again, and then the merge.",
    ),
    None: ("no cause was given", "Run the job again."),
}

_KEY_REFUSED = (
    "a service refused the key",
    "Replace the key, which may have expired or been rotated, and run the job again.",
)

QUOTES_NO_CASE: frozenset[Cause | None] = frozenset({"secret", "cancelled", "shard"})
"""Causes whose messages are safe to show under `details: none`."""

_FIRST_RESULT = "Make it pass, or merge it to record this as its baseline."

UNSETTLED: dict[str | None, tuple[str, str]] = {
    "no_baseline": (
        "there is no usable baseline to compare with",
        "Record one on the base branch, then run this job again.",
    ),
    "new": ("a new case has no earlier result", _FIRST_RESULT),
    "edited": ("an edited case has no earlier result", _FIRST_RESULT),
    "outage": ("the re-runs that would tell could not be graded", "Run the job again."),
    "max_runs": ("the suite reached its limit of runs", "Raise the suite's `max_runs`."),
}


def explain(fault: Fault | None) -> tuple[str, str]:
    """What happened, and what to do next."""
    if fault and fault.evidence == "key_refused":
        return _KEY_REFUSED
    return UNGRADED[fault.cause if fault else None]
