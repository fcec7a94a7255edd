"""Why a case has no verdict, and what to do about it."""

from fairgate.model.errors import Cause, Evidence, Fault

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
        "Read the agent's log with `fairgate show --case`. A lack of memory is a common cause.",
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
    "environment": (
        "the base commit now fails what its baseline passed",
        "This pull request is not the cause. Find what changed outside the repository, such as "
        "the model or a service. Then pin or fix it, or run `fairgate record --live` on the base.",
    ),
    None: ("no cause was given", "Run the job again."),
}

# What was seen says more than the cause, and calls for other advice.
_BY_EVIDENCE: dict[Evidence | None, tuple[str, str]] = {
    "key_refused": (
        "a service refused the key",
        "Replace the key, which may have expired or been rotated, and run the job again.",
    ),
    "quota": (
        "the account's quota or credit is spent",
        "Add credit or raise the quota. Until then, another run will end in the same way.",
    ),
    "network": (
        "a service was unavailable",
        "It could not be reached. Check its address and that it is up, then run the job again.",
    ),
    "missing_secret": UNGRADED["secret"],
    "out_of_resources": (
        "the machine ran out of memory, disk space or file handles",
        "Lower `concurrency`, or use a larger runner.",
    ),
    "missing_module": (
        "a module could not be imported",
        "Restore the module, correct its name, or have `build` install it.",
    ),
    "missing_model": (
        "the provider has no such model",
        "Correct the model's name, or replace the model if it was retired.",
    ),
    "own_time_limit": (
        "the agent's own time limit passed",
        "Look for a hang or a slow service, or raise the limit in the agent's code.",
    ),
    "own_server": (
        "the agent's own server answered with an error",
        "Check the path in its `url`, and read the server's log with `fairgate show --case`.",
    ),
}

MAX_SPEND = (
    "the run reached `max_spend` first",
    "Raise `max_spend`, then finish this run with `fairgate run --resume .fairgate`.",
)

_BROKEN: dict[Cause | Evidence | None, str] = {
    "build": "the agent does not build or load",
    "timeout": "the agent misses its deadline",
    "crash": "the agent crashes",
    "scorer": "a scorer raises an error",
    "missing_model": "the agent names a model that is not there",
    "own_time_limit": "the agent runs past its own time limit",
    "own_server": "the agent's server answers with an error",
}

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
    if not fault:
        return UNGRADED[None]
    if fault.evidence == "service_error" and fault.cause != "judge":
        return UNGRADED["unavailable"]  # Such as a registry that is down during `build`.
    return _BY_EVIDENCE.get(fault.evidence) or UNGRADED[fault.cause]


def what_broke(fault: Fault) -> str:
    """For a fault that the base commit does not have."""
    return _BROKEN.get(fault.evidence) or _BROKEN.get(fault.cause, "the agent gives no answer")


def could_be_the_commits(fault: Fault) -> bool:
    """Whether a run of the base commit could have shown that a commit caused it."""
    return not fault.is_external and (fault.cause in _BROKEN or fault.evidence in _BROKEN)
