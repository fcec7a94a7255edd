"""Two reports, case by case, for `fairgate compare`."""

from typing import Literal

from fairgate.gate.aligning import SAME_OR_EDITED_CASE, match_up, named_cases, required_here
from fairgate.gate.statistics import mean
from fairgate.model.report import CaseResult, Matchup, Report


def compare(a: Report, b: Report) -> list[Matchup]:
    """Two reports, in the order of A's cases, then those that only B has. Scores play no part."""
    left, right = named_cases(a.suites), named_cases(b.suites)
    matchups, matched = [], set()
    for (suite, case), partner in zip(
        left, match_up(right, left, SAME_OR_EDITED_CASE), strict=True
    ):
        if partner:
            matched.add(id(partner))
            matchups.append(Matchup(suite, case.id, case, partner[1], *_winner(case, partner[1])))
        else:
            matchups.append(Matchup(suite, case.id, case, None, None, "only in A"))
    only_b = [each for each in right if id(each) not in matched]
    return matchups + [
        Matchup(suite, case.id, None, case, None, "only in B") for suite, case in only_b
    ]


def _winner(a: CaseResult, b: CaseResult) -> tuple[Literal["a", "b", "tie"] | None, str]:
    if a.fingerprint != b.fingerprint:
        return None, "the case differs between the reports"
    if ungraded := [name for name, case in (("A", a), ("B", b)) if case.outcome == "ungraded"]:
        return None, f"not graded in {' or '.join(ungraded)}"
    in_a, in_b = required_here(a.trials), required_here(b.trials)
    if None not in (in_a, in_b) and in_a != in_b:
        return None, "its required assertions differ between the reports"
    if a.outcome != b.outcome:
        return ("a", "only A passed") if a.outcome == "pass" else ("b", "only B passed")
    if a.outcome == "fail":
        return "tie", "both failed"
    turns_a, turns_b = _turns(a), _turns(b)
    if turns_a == turns_b:
        return "tie", "both passed"
    fewer, more = sorted((turns_a, turns_b))
    return "a" if turns_a < turns_b else "b", f"fewer turns: {fewer:.3g} against {more:.3g}"


def _turns(case: CaseResult) -> float:
    return mean([trial.run.turns for trial in case.trials if trial.outcome == "pass"]) or 0
