"""Accepted failures: which entries apply, what became of each, and which to write."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from math import floor, sqrt

from fairgate.gate.aligning import AlignedCase, AlignedSuite, assertion_before, outcomes_of
from fairgate.gate.measures import pass_rate
from fairgate.gate.statistics import tally
from fairgate.model.evals import Accepted
from fairgate.model.report import AcceptedState, EntryState, Report, Requirement, SuiteResult

_OF_THE_PASS_RATE = ("no_drop", "min_pass_rate")


def in_force(entries: Sequence[Accepted], today: date | None) -> list[Accepted]:
    return [each for each in entries if not today or today <= each.until]


def accepted_rate(suite: AlignedSuite, planned: int | None) -> Accepted | None:
    """The entry that covers the suite's pass rate, which may be lower by as much as noise."""
    entries = [each for each in suite.accepted if each.pass_rate is not None]
    if not entries or (rate := pass_rate(suite, planned)) is None:
        return None
    graded = [each for each in suite.cases if each.outcome != "ungraded"]
    # Both rates were measured. Two runs of one agent are further apart one time in a hundred.
    noise = 2.33 * sqrt(2 * sum(map(_variance, graded)) / planned) / len(graded) if planned else 0
    return next((each for each in entries if rate + noise + 1e-9 >= (each.pass_rate or 0)), None)


def _variance(each: AlignedCase) -> float:
    """Of one trial, by all that is known of the case."""
    here = tally(outcomes_of(each.case.trials))
    passes, trials = here.passes + each.before.passes, here.trials + each.before.trials
    return passes * (trials - passes) / trials / (trials - 1) if trials > 1 else 0.25


def with_accepted(
    requirement: Requirement, suite: AlignedSuite, rate: Accepted | None
) -> Requirement:
    if requirement.outcome != "fail":
        return requirement
    named = next((each for each in suite.accepted if each.assertion == requirement.name), None)
    return replace(requirement, accepted=rate if requirement.name in _OF_THE_PASS_RATE else named)


def used_entries(each: AlignedCase) -> list[Accepted]:
    results = (one for trial in each.case.trials for one in trial.assertions)
    failed = {one.name for one in results if one.required and one.outcome == "fail"}
    return [entry for entry in each.accepted if entry.assertion in failed]


def entry_states(
    entries: Sequence[Accepted],
    report: Report,
    aligned: Sequence[AlignedSuite],
    results: Sequence[SuiteResult],
) -> list[AcceptedState]:
    if not entries:
        return []
    suites = {suite.name: suite for suite in results}
    cases = {(suite.suite.name, each.case.id): each for suite in aligned for each in suite.cases}

    def state(entry: Accepted) -> EntryState:
        if entry.until < report.started_at.date():
            return "run_out"
        suite, each = suites.get(entry.suite), cases.get((entry.suite, entry.case or ""))
        if not suite or (entry.case is not None and not each):
            return "not_seen" if report.selection or report.shard else "not_needed"
        if each and entry.case is not None:
            return _case_state(entry, each, suite.rules.policy == "strict")
        names = [entry.assertion] if entry.assertion else _OF_THE_PASS_RATE
        own = [one for one in suite.requirements if one.name in names]
        if any(one.accepted == entry for one in own):
            return "used"
        settled = suite.verdict == "pass" and not report.selection and not report.shard
        return "not_needed" if settled and all(one.outcome == "pass" for one in own) else "not_seen"

    return [AcceptedState(entry, state(entry)) for entry in entries]


def _case_state(entry: Accepted, each: AlignedCase, strict: bool) -> EntryState:
    results = [one for trial in each.case.trials for one in trial.assertions]
    own = [one for one in results if one.name == entry.assertion and one.required]
    if failed := next((one for one in own if one.outcome == "fail"), None):
        # Under `regression`, a failure that the baseline has taken in blocks no longer.
        known = assertion_before(each.recorded, failed.fingerprint).never_passed
        return "not_needed" if known and not strict and not failed.strict else "used"
    seen = any(one.outcome == "pass" for one in own) or (not own and each.outcome == "pass")
    return "not_needed" if seen else "not_seen"


def to_accept(
    report: Report, reason: str, until: date, cases: Sequence[str] = ()
) -> list[Accepted]:
    """An entry for all that blocked, or for the cases named, each as `SUITE/ID` or `ID`."""
    entries = []
    for suite in report.suites:
        for case in suite.cases:
            if case.blocking and (not cases or {f"{suite.name}/{case.id}", case.id} & {*cases}):
                results = [one for trial in case.trials for one in trial.assertions]
                failed = [one.name for one in results if one.required and one.outcome == "fail"]
                names = case.blocked_by or dict.fromkeys(failed)
                entries += [Accepted(suite.name, reason, until, case.id, name) for name in names]
        blocked = [one.name for one in suite.requirements if one.blocks and not cases]
        if suite.pass_rate is not None and {*blocked} & {*_OF_THE_PASS_RATE}:
            rate = floor(suite.pass_rate * 1000 + 1e-6) / 1000
            entries.append(Accepted(suite.name, reason, until, pass_rate=rate))
        entries += [
            Accepted(suite.name, reason, until, assertion=name)
            for name in blocked
            if name not in _OF_THE_PASS_RATE
        ]
    return entries
