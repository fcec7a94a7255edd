"""Everything that one manifest describes, and parts of it: by name, or as shards."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from hashlib import blake2b
from typing import Literal

from fairgate.evals.prepared import PreparedCase, PreparedSuite
from fairgate.evals.suite import Require
from fairgate.model.errors import UsageError
from fairgate.model.evals import DEFAULT_FALSE_ALARM, Accepted
from fairgate.model.gateway import ReplaySettings
from fairgate.model.report import Selection, Shard
from fairgate.prices import Prices

CommentMode = Literal["always", "changes", "never"]


@dataclass(slots=True)
class Project:
    suites: Sequence[PreparedSuite]
    false_alarm: float = DEFAULT_FALSE_ALARM
    max_time: float | None = None
    paths: Sequence[str] | None = None
    """Globs from the repository's root."""
    redact: Sequence[str] = ()
    comment: CommentMode = "always"
    baseline_ref: str | None = None
    files: Sequence[str] = ()
    """Every file that the evals were read from, scorers included, from the repository's root."""
    globs: Sequence[str] = ()
    """The dataset globs, likewise, so that a file removed from one is noticed."""
    warnings: Sequence[str] = ()
    replay: ReplaySettings | None = field(default_factory=ReplaySettings.model_construct)
    """None where the gateway only observes."""
    max_spend: float | None = None
    """US dollars, for the whole run."""
    prices: Prices = field(default_factory=Prices)
    accepted: Sequence[Accepted] = ()
    """Those that have run out too."""


def named(project: Project, selection: Selection) -> Project:
    """The named suites and cases, with the other cases of their sessions."""
    suites, cases = selection.suites, selection.cases
    labelled = {
        f"{suite.name}/{each.case.id}": each.case
        for suite in project.suites
        for each in suite.cases
    }
    check_known("--suite", suites, [suite.name for suite in project.suites])
    check_known("--case", cases, list(labelled))
    chosen = {id(labelled[label]) for label in cases}
    chosen |= {id(each.case) for s in project.suites if s.name in suites for each in s.cases}
    sessions = {case.session for case in labelled.values() if id(case) in chosen} - {None}
    part = _keep(project, lambda each: id(each.case) in chosen or each.case.session in sessions)
    whole = {suite.name: len(suite.cases) for suite in project.suites}
    for suite in part.suites:
        if len(suite.cases) < whole[suite.name]:
            # A rate over a few chosen cases says nothing about the suite.
            suite.rules = replace(suite.rules, **dict(Require()))
    return part


def shard_of(project: Project, shard: Shard) -> Project:
    """Cases go to each shard in turn. Those that share a session go to one shard."""
    groups: dict[str | int, int] = {}

    def is_ours(each: PreparedCase) -> bool:
        group = id(each) if each.case.session is None else each.case.session
        return groups.setdefault(group, len(groups)) % shard.of == shard.index - 1

    return _keep(project, is_ours)


def digest(project: Project) -> str:
    """Equal for two projects exactly when one's results can stand for the other's."""
    hashed = blake2b(digest_size=8)
    for suite in project.suites:
        agent = suite.agent
        hashed.update(
            repr((suite.name, suite.rules, agent.errors, agent.tool_error_pattern)).encode()
        )
        parts: list[object] = []
        for each in suite.cases:
            parts += each.case.id, each.case.session, each.fingerprint
            for check in each.checks:
                given = check.assertion
                parts += check.name, check.fingerprint, check.code, given.required, given.policy
        hashed.update(json.dumps(parts).encode())
    return hashed.hexdigest()


def _keep(project: Project, wanted: Callable[[PreparedCase], bool]) -> Project:
    suites: list[PreparedSuite] = [
        replace(suite, cases=cases)
        for suite in project.suites
        if (cases := list(filter(wanted, suite.cases)))
    ]
    return replace(project, suites=suites)


def check_known(flag: str, asked: Sequence[str], known: Sequence[str]) -> None:
    for name in asked:
        if not known:
            raise UsageError(f"{flag} `{name}` matches nothing, since that run has no cases")
        if name not in known:
            meant = [each for each in known if each.endswith(f"/{name}")]
            meant = meant or get_close_matches(name, known[:5000], 1)
            hint = f"did you mean `{meant[0]}`?" if meant else f"the first is `{known[0]}`"
            raise UsageError(f"{flag} `{name}` matches nothing; {hint}")
