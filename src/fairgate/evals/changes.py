"""How a pull request changed the evals themselves."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any, get_args, get_type_hints

from fairgate.gate.pairing import SAME_OR_EDITED_CASE, Key, pair, placed
from fairgate.gate.spending import most_runs
from fairgate.model.evals import AssertionSpec, CaseSpec, EvalChange, Evals, SuiteSpec
from fairgate.model.values import MISSING, as_text, same

_ORDER = get_args(get_type_hints(EvalChange)["kind"])
_QUOTES_A_CASE = ("expected_changed", "case_edited", "assertion_edited", "scorer_changed")
_SCORERS = ("python", "verify")
_ABOUT_CASES = ("case_removed", "expected_changed", "case_edited", "renamed")

_SAME_ASSERTION: Sequence[Key] = (
    lambda each: (each.fingerprint, each.required, each.strict),
    lambda each: each.fingerprint,
    lambda each: (each.kind, as_text(each.settings.get("value"))),
    lambda each: (each.kind, each.name),
    lambda each: each.kind,
)

_Pairs = list[tuple[CaseSpec, CaseSpec]]


def eval_changes(base: Evals, head: Evals) -> list[EvalChange]:
    """What differs, the gravest kind first. Order, spelling and file layout are no difference."""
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


def _moves(base: Evals, head: Evals, renames: Mapping[str, str]) -> dict[tuple[str, str], _Pairs]:
    """The cases that both sides have, by the names of the suites that they went from and to."""
    old = [(renames.get(suite, suite), case, suite) for suite, case in placed(base.suites)]
    new = placed(head.suites)
    moves = defaultdict(list)
    for (suite, case), partner in zip(new, pair(old, new, SAME_OR_EDITED_CASE), strict=True):
        if partner:
            moves[partner[2], suite].append((partner[1], case))
    return moves


def _renames(
    moves: Mapping[tuple[str, str], _Pairs],
    olds: Mapping[str, SuiteSpec],
    news: Mapping[str, SuiteSpec],
) -> dict[str, str]:
    renames: dict[str, str] = {}
    for (old, new), _ in Counter({names: len(each) for names, each in moves.items()}).most_common():
        if old not in news and new not in olds and new not in renames.values():
            renames.setdefault(old, new)
    return renames


def _run_changes(base: Evals, head: Evals) -> Iterator[EvalChange]:
    # The lower the budget for false alarms, the more a real drop needs to show.
    yield from _limit("false_alarm", base.false_alarm, head.false_alarm, floor=True)
    yield from _limit("max_time", base.max_time, head.max_time)
    before, after = base.paths, head.paths
    if (before and set(before)) != (after and set(after)):
        wider = after is None or (before is not None and set(after) > set(before))
        yield _edit("tightened" if wider else "loosened", "paths", before, after)


def _suite_changes(
    old: SuiteSpec, new: SuiteSpec, pairs: _Pairs, *, moved: bool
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


def _rule_changes(old: SuiteSpec, new: SuiteSpec) -> Iterator[EvalChange]:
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
    yield from _limit("max_score_drop", before.max_score_drop, after.max_score_drop)
    if before.details != after.details:
        kind = "loosened" if after.details == "full" else "tightened"
        yield _edit(kind, "details", before.details, after.details)
    for name in _differing(old.agent_rules, new.agent_rules):
        yield _edit("policy_changed", name, old.agent_rules.get(name), new.agent_rules.get(name))


def _case_changes(old: CaseSpec, new: CaseSpec) -> Iterator[EvalChange]:
    if old.id != new.id:
        yield EvalChange("renamed", before=old.id, after=new.id)
    if old.fingerprint != new.fingerprint:
        edited = [
            name
            for name in ("input", "expected", "options")
            if not same(getattr(old, name), getattr(new, name))
        ]
        for name in edited:
            before, after = _texts(getattr(old, name), getattr(new, name), unset=MISSING)
            if name == "expected":
                yield EvalChange("expected_changed", before=before, after=after)
            else:
                yield EvalChange("case_edited", subject=name, before=before, after=after)
        if not edited:
            yield EvalChange("case_edited", subject="conversation")
    if old.session != new.session:
        yield _edit("case_edited", "session", old.session, new.session)
    # Metadata is only a label, unless the user's own code can read it.
    if any(each.kind in _SCORERS for each in new.assertions) and not same(
        old.metadata, new.metadata
    ):
        yield _edit("case_edited", "metadata", old.metadata, new.metadata)
    yield from _limit("timeout", old.timeout, new.timeout)
    if old.assertions != new.assertions:
        yield from _assertion_changes(old.assertions, new.assertions)


def _assertion_changes(
    olds: Sequence[AssertionSpec], news: Sequence[AssertionSpec]
) -> Iterator[EvalChange]:
    for old, new in zip(olds, pair(news, olds, _SAME_ASSERTION), strict=True):
        if not new:
            yield EvalChange("assertion_removed", subject=old.name)
            continue
        if old.required != new.required:
            yield (
                _edit("tightened", new.name, "advisory", "required")
                if new.required
                else EvalChange("made_advisory", subject=new.name)
            )
        if old.strict != new.strict:
            policies = ("strict" if each.strict else "regression" for each in (old, new))
            yield _edit("tightened" if new.strict else "policy_changed", new.name, *policies)
        if old.fingerprint != new.fingerprint:
            yield from _setting_changes(old, new)
    for each, earlier in zip(news, pair(olds, news, _SAME_ASSERTION), strict=True):
        if not earlier:
            yield EvalChange("added", subject=each.name)


def _setting_changes(old: AssertionSpec, new: AssertionSpec) -> Iterator[EvalChange]:
    for name in _differing(old.settings, new.settings):
        before, after = old.settings.get(name), new.settings.get(name)
        numbers = isinstance(before, int | float) and isinstance(after, int | float)
        if name == "threshold" and numbers:
            yield from _limit(new.name, before, after, floor=True)
        elif name == "value" and numbers and new.kind.startswith("max_"):
            yield from _limit(new.name, before, after)
        elif name in ("judge", "scorer"):
            yield _edit(f"{name}_changed", new.name, before, after)
        elif name == "value":
            code = new.kind in _SCORERS
            yield _edit("scorer_changed" if code else "assertion_edited", new.name, before, after)
        else:
            texts = (text and f"{name}: {text}" for text in _texts(before, after))
            yield _edit("assertion_edited", new.name, *texts)


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        name for name in {**old, **new} if not same(old.get(name, MISSING), new.get(name, MISSING))
    ]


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
