"""Cases that would pass whatever the agent answers."""

from collections.abc import Iterator, Mapping, Sequence

from fairgate.evals.prepared import Check, PreparedCase, PreparedSuite
from fairgate.model.errors import UsageError
from fairgate.model.values import MISSING


def refuse_unchecked(
    suites: Sequence[PreparedSuite], unused: Mapping[int, str] | None = None
) -> None:
    """Refuse a case that says what is right, where nothing looks at the answer.

    `unused` says, by a case's `id()`, what its row has in place of `assert` or `expected`.
    """
    unused = unused or {}
    idle = [
        (suite, each)
        for suite in suites
        for each in suite.cases
        if (each.case.expected is not MISSING or id(each.case) in unused) and not _is_checked(each)
    ]
    if not idle:
        return
    # One suite may time the cases whose answers another checks.
    checked = {each.fingerprint for suite in suites for each in suite.cases if _is_checked(each)}
    for suite, each in idle:
        if not (each.checks and each.fingerprint in checked):
            case = each.case
            why = unused.get(id(case)) or (
                "nothing reads its `expected`: add `assert: [equals]` or `assert: [contains]` "
                f"to suite `{suite.name}`"
                if case.source
                else "nothing reads its `expected`: give the suite `assertions=[Equals()]`"
            )
            raise UsageError(
                f"case `{case.id}` would pass with any answer, since {why}", case.source
            )


def unchecked_warnings(suite: PreparedSuite) -> Iterator[str]:
    if bare := [each.case for each in suite.cases if not each.checks and not _has_goal(each)]:
        yield (
            f"{bare[0].source}: suite `{suite.name}` has no assertion for {len(bare)} of its "
            f"{len(suite.cases)} cases, so any answer passes there"
        )


def _has_goal(case: PreparedCase) -> bool:
    return bool(case.conversation and case.conversation.goal)


def _is_checked(case: PreparedCase) -> bool:
    return any(map(_sees_answer, case.checks)) or _has_goal(case)


def _sees_answer(check: Check) -> bool:
    """Limits and `tools_succeeded` pass for any answer. A limit may itself be what is expected."""
    kind, selector = check.assertion.kind, check.assertion.from_
    if kind != "tools_succeeded" and not kind.startswith("max_"):
        return True
    return check.takes_expected or callable(selector) or "expected" in str(selector)
