"""How a pull request changed the evals themselves."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf
from operator import attrgetter
from typing import Any, get_args, get_type_hints

from fairgate.evals.prepared import Check, PreparedCase, PreparedSuite
from fairgate.evals.project import Project
from fairgate.gate.aligning import SAME_OR_EDITED_CASE, Key, match_up
from fairgate.gate.budget import most_runs
from fairgate.model.evals import Accepted, EvalChange
from fairgate.model.gateway import ReplaySettings
from fairgate.model.values import MISSING, as_text, number_spellings, same

_ORDER = get_args(get_type_hints(EvalChange)["kind"])
_QUOTES_A_CASE = ("expected_changed", "case_edited", "assertion_edited", "scorer_changed")
_SCORERS = ("python", "verify")
_ABOUT_CASES = ("case_removed", "expected_changed", "case_edited", "renamed")
_DECIDES_OUTCOMES = {"errors", "tool_error_pattern", "trace", "control"}
_GIVEN = ("input", "history", "expected", "options")


def _identity(check: Check) -> tuple[object, ...]:
    typed = () if check.takes_expected else number_spellings(check.value)
    return check.fingerprint, check.assertion.required, check.is_strict, check.code, *typed


_SAME_ASSERTION: Sequence[Key] = (
    _identity,
    lambda each: each.fingerprint,
    lambda each: (each.assertion.kind, as_text(each.settings().get("value"))),
    lambda each: (each.assertion.kind, each.name),
    lambda each: each.assertion.kind,
)

_Pairs = list[tuple[PreparedCase, PreparedCase]]


def eval_changes(base: Project, head: Project) -> list[EvalChange]:
    """What differs, the gravest kind first. Order and file layout are no difference."""
    olds = {suite.name: suite for suite in base.suites}
    news = {suite.name: suite for suite in head.suites}
    moves = _moves(base, head, {})
    if renames := _renames(moves, olds, news):
        moves = _moves(base, head, renames)
    changes = list(_run_changes(base, head))
    changes += [EvalChange("renamed", new, before=old, after=new) for old, new in renames.items()]
    for (old, new), pairs in moves.items():
        changes += _suite_changes(olds[old], news[new], pairs, moved=renames.get(old, old) != new)

    kept = {(old, case.id) for (old, _), pairs in moves.items() for case, _ in pairs}
    for suite in base.suites:
        if gone := [case.id for case in suite.cases if (suite.name, case.id) not in kept]:
            name = renames.get(suite.name, suite.name)
            whole = name not in news and len(gone) == len(suite.cases)
            changes.append(
                EvalChange("suite_removed", name)
                if whole
                else EvalChange("case_removed", name, gone)
            )
    known = {(new, case.id) for (_, new), pairs in moves.items() for _, case in pairs}
    for suite in head.suites:
        if added := [case.id for case in suite.cases if (suite.name, case.id) not in known]:
            whole = suite.name not in olds and len(added) == len(suite.cases)
            changes.append(EvalChange("added", suite.name, () if whole else added))
    return sorted(changes, key=lambda change: _ORDER.index(change.kind))


def _moves(
    base: Project, head: Project, renames: Mapping[str, str]
) -> dict[tuple[str, str], _Pairs]:
    """The cases that both sides have, by the names of the suites that they went from and to."""
    old = [(renames.get(s.name, s.name), case, s.name) for s in base.suites for case in s.cases]
    new = [(suite.name, case) for suite in head.suites for case in suite.cases]
    moves = defaultdict(list)
    for (suite, case), partner in zip(new, match_up(old, new, SAME_OR_EDITED_CASE), strict=True):
        if partner:
            moves[partner[2], suite].append((partner[1], case))
    return moves


def _renames(
    moves: Mapping[tuple[str, str], _Pairs],
    olds: Mapping[str, PreparedSuite],
    news: Mapping[str, PreparedSuite],
) -> dict[str, str]:
    renames: dict[str, str] = {}
    for (old, new), _ in Counter({names: len(each) for names, each in moves.items()}).most_common():
        if old not in news and new not in olds and new not in renames.values():
            renames.setdefault(old, new)
    return renames


def _run_changes(base: Project, head: Project) -> Iterator[EvalChange]:
    # The lower the budget for false alarms, the more a real drop needs to show.
    yield from _limit("false_alarm", base.false_alarm, head.false_alarm, floor=True)
    yield from _limit("max_time", base.max_time, head.max_time)
    yield from _limit("max_spend", base.max_spend, head.max_spend)
    yield from _replay_changes(base.replay, head.replay)
    # Another price may let a cost through, and whether it does depends on the run.
    for model, *prices in _differences(base.prices.listed, head.prices.listed):
        written = (each and each.model_dump(exclude_none=True) for each in prices)
        yield _edit("policy_changed", f"prices.{model}", *written)
    yield from _accepted_changes(base.accepted, head.accepted)
    before, after = base.paths, head.paths
    if (before and set(before)) != (after and set(after)):
        wider = after is None or (before is not None and set(after) > set(before))
        yield _edit("tightened" if wider else "loosened", "paths", before, after)


def _replay_changes(old: ReplaySettings | None, new: ReplaySettings | None) -> Iterator[EvalChange]:
    """The more that is replayed, the less is tried live."""
    if bool(old) != bool(new):
        yield _edit("loosened" if new else "tightened", "replay", bool(old), bool(new))
    before, after = (each.ignore if each else [] for each in (old, new))
    if new and set(before) != set(after):
        kind = "tightened" if set(after) < set(before) else "loosened"
        yield _edit(kind, "replay.ignore", before or None, after or None)


def _accepted_changes(olds: Sequence[Accepted], news: Sequence[Accepted]) -> Iterator[EvalChange]:
    """An entry is new unless the base has one that accepts as much, for as long."""
    subject = attrgetter("suite", "case", "assertion")
    earlier = defaultdict(list)
    for old in olds:
        earlier[subject(old)].append(old)
    for new in news:
        if not any(
            old.until >= new.until and (old.pass_rate or 0) <= (new.pass_rate or 0)
            for old in earlier[subject(new)]
        ):
            rate = "" if new.pass_rate is None else f"{new.pass_rate * 100:.4g}% "
            yield _about(new, "accepted", None, f"{rate}until {new.until}: {new.reason}")
    kept = set(map(subject, news))
    for old in olds:
        if subject(old) not in kept:
            yield _about(old, "tightened", "accepted", "required")


def _about(entry: Accepted, kind: Any, before: str | None, after: str) -> EvalChange:
    cases = () if entry.case is None else [entry.case]
    return EvalChange(kind, entry.suite, cases, entry.assertion or "pass_rate", before, after)


def _suite_changes(
    old: PreparedSuite, new: PreparedSuite, pairs: _Pairs, *, moved: bool
) -> Iterator[EvalChange]:
    """One change stands for all the cases that it touches."""
    ids = [case.id for _, case in pairs]
    for change in _rule_changes(old, new):
        yield replace(change, suite=new.name, cases=ids if moved else ())
    private = "none" in (old.rules.details, new.rules.details)
    touched: defaultdict[EvalChange, dict[str, None]] = defaultdict(dict)
    for before, after in pairs:
        for change in _case_changes(before, after):
            hidden = private and change.kind in _QUOTES_A_CASE
            touched[replace(change, before=None, after=None) if hidden else change][after.id] = None
    for change, cases in touched.items():
        whole = change.kind not in _ABOUT_CASES and len(cases) == len(new.cases) > 1
        yield replace(change, suite=new.name, cases=() if whole else list(cases))


def _rule_changes(old: PreparedSuite, new: PreparedSuite) -> Iterator[EvalChange]:
    before, after = old.rules, new.rules
    if before.policy != after.policy:
        yield _edit("policy_changed", "policy", before.policy, after.policy)
    elif after.policy == "regression":
        yield from _limit(
            "baseline_trials", before.baseline_trials, after.baseline_trials, floor=True
        )
        if before.max_runs != after.max_runs:
            runs = (most_runs(rules, len(new.cases)) for rules in (before, after))
            yield from _limit("max_runs", *runs, floor=True)
    for name in ("trials", "min_graded", "min_pass_rate"):
        yield from _limit(name, getattr(before, name), getattr(after, name), floor=True)
    for name in ("max_score_drop", "max_token_increase", "max_cost_increase"):
        yield from _limit(name, getattr(before, name), getattr(after, name))
    if before.details != after.details:
        kind = "loosened" if after.details == "full" else "tightened"
        yield _edit(kind, "details", before.details, after.details)
    agents = (suite.agent.model_dump(include=_DECIDES_OUTCOMES) for suite in (old, new))
    for difference in _differences(*agents):
        yield _edit("policy_changed", *difference)


def _case_changes(old: PreparedCase, new: PreparedCase) -> Iterator[EvalChange]:
    if old.id != new.id:
        yield EvalChange("renamed", before=old.id, after=new.id)
    is_edited = old.fingerprint != new.fingerprint
    edits = [
        (name, before, after)
        for name in _GIVEN
        for before, after in [(getattr(old.case, name), getattr(new.case, name))]
        if (is_edited and not same(before, after)) or not _typed_alike(before, after)
    ]
    for name, *values in edits:
        before, after = _texts(values[0], values[1], unset=MISSING)
        if name == "expected":
            yield EvalChange("expected_changed", before=before, after=after)
        else:
            yield EvalChange("case_edited", subject=name, before=before, after=after)
    if is_edited and not edits:
        yield EvalChange("case_edited", subject="conversation")
    if old.case.session != new.case.session:
        yield _edit("case_edited", "session", old.case.session, new.case.session)
    # Metadata is only a label, unless the user's own code can read it.
    if any(each.assertion.kind in _SCORERS for each in new.checks) and not same(
        old.case.metadata, new.case.metadata
    ):
        yield _edit("case_edited", "metadata", old.case.metadata, new.case.metadata)
    yield from _limit("timeout", old.timeout, new.timeout)
    if list(map(_identity, old.checks)) != list(map(_identity, new.checks)):
        yield from _assertion_changes(old.checks, new.checks)


def _assertion_changes(olds: Sequence[Check], news: Sequence[Check]) -> Iterator[EvalChange]:
    for old, new in zip(olds, match_up(news, olds, _SAME_ASSERTION), strict=True):
        if not new:
            yield EvalChange("assertion_removed", subject=old.name)
            continue
        if old.assertion.required != new.assertion.required:
            yield (
                _edit("tightened", new.name, "advisory", "required")
                if new.assertion.required
                else EvalChange("made_advisory", subject=new.name)
            )
        if old.is_strict != new.is_strict:
            policies = ("strict" if each.is_strict else "regression" for each in (old, new))
            yield _edit("tightened" if new.is_strict else "policy_changed", new.name, *policies)
        if _identity(old) != _identity(new):
            yield from _setting_changes(old, new)
    for each, earlier in zip(news, match_up(olds, news, _SAME_ASSERTION), strict=True):
        if not earlier:
            yield EvalChange("added", subject=each.name)


def _setting_changes(old: Check, new: Check) -> Iterator[EvalChange]:
    for name, before, after in _differences(old.settings(), new.settings()):
        numbers = isinstance(before, int | float) and isinstance(after, int | float)
        if name == "threshold" and numbers:
            yield from _limit(new.name, before, after, floor=True)
        elif name == "value" and numbers and new.assertion.kind.startswith("max_"):
            yield from _limit(new.name, before, after)
        elif name in ("judge", "scorer"):
            yield _edit(f"{name}_changed", new.name, before, after)
        elif name == "value":
            code = new.assertion.kind in _SCORERS
            yield _edit("scorer_changed" if code else "assertion_edited", new.name, before, after)
        else:
            texts = (text and f"{name}: {text}" for text in _texts(before, after))
            yield _edit("assertion_edited", new.name, *texts)


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    return [
        (name, old.get(name), new.get(name))
        for name in {**old, **new}
        if not same(old.get(name, MISSING), new.get(name, MISSING))
        or (name == "value" and not _typed_alike(old[name], new[name]))
    ]


def _typed_alike(old: Any, new: Any) -> bool:
    """Fingerprints take 3.10 for 3.1, but they are compared with text as they were typed."""
    return number_spellings(old) == number_spellings(new)


def _limit(
    subject: str, before: float | None, after: float | None, *, floor: bool = False
) -> Iterator[EvalChange]:
    """A ceiling is loosened by raising it, a floor by lowering it, and either by leaving it out."""
    if before != after:
        old, new = (inf if each is None else -each if floor else each for each in (before, after))
        texts = (None if each is None else f"{each:.12g}" for each in (before, after))
        yield _edit("loosened" if new > old else "tightened", subject, *texts)


def _edit(kind: Any, subject: str, before: Any, after: Any) -> EvalChange:
    return EvalChange(kind, None, (), subject, *_texts(before, after))


def _texts(before: Any, after: Any, unset: Any = None) -> tuple[str | None, str | None]:
    """Text is put in quotes only where it would look like the other side, as `"1"` and `1` do."""
    old, new = (None if each is unset else as_text(each) for each in (before, after))
    if old == new and old is not None:
        return (f'"{old}"', new) if isinstance(before, str) else (old, f'"{new}"')
    return old, new
