"""Agent runs under `regression`: which to make next, and how many to expect."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fairgate.gate.drops import ROUNDS, joins_round
from fairgate.gate.evidence import Evidence, Finding
from fairgate.gate.streaks import LONGEST_STREAK, TRIES, streak_needed
from fairgate.model.evals import Rules


class Purse:
    """Turns a suite's open questions into trials, within `max_runs`."""

    def __init__(self, rules: Rules, cases: Sequence[Evidence], finding: Finding) -> None:
        self._cases = cases
        self._finding = finding
        self._left = most_runs(rules, len(cases)) - sum([len(case.here) for case in cases])
        self._sessions = defaultdict(list)
        for index, case in enumerate(cases):
            if case.session is not None:
                self._sessions[case.session].append(index)

    def _company(self, index: int) -> list[int]:
        session = self._cases[index].session
        return [index] if session is None else self._sessions[session]

    def follow_suspects(self, allowance: float) -> None:
        suspects, asked = self._finding.suspects, set()
        waiting = [index for index, state in suspects.items() if state == "open"]
        for index in sorted(waiting, key=lambda index: -suspicion(self._cases[index])):
            case, company = self._cases[index], self._company(index)
            if company[0] in asked:
                continue
            if case.halted or "u" * TRIES in (case.here[-TRIES:], case.fresh[-TRIES:]):
                suspects[index] = "outage"
            elif (affordable := self._left // len(company)) > 0:
                now, in_all = _stride(case, allowance)
                asked.add(company[0])
                self._finding.wanted += company * min(now, affordable)
                # A small purse that is spread over many suspects would settle none of them.
                self._left -= len(company) * in_all
            else:
                suspects[index] = "max_runs"

    def buy_round(self) -> None:
        finding = self._finding
        if finding.drop != "open":
            return
        leaders = {
            self._company(index)[0]
            for index, case in enumerate(self._cases)
            if case.base_trials and joins_round(case, finding.depth + 1)
        }
        wanted = sorted(index for leader in leaders for index in self._company(leader))
        if len(wanted) <= self._left:
            finding.wanted = wanted
        else:
            finding.drop = "max_runs"


def suspicion(case: Evidence) -> float:
    """Orders suspects: the better a case did on the base, the more its failures say."""
    return case.base_passes / (case.base_trials + 1)


def _stride(case: Evidence, allowance: float) -> tuple[int, int]:
    """The trials to run now, and to set aside in all. One while a pass is likely, and then
    several at once, to save waiting."""
    needed = streak_needed(case.base_passes, case.base_trials, allowance)
    if needed and len(case.here) >= TRIES and not case.here.strip("f"):
        rest = needed - len(case.here)
        return min(len(case.here) - TRIES + 1, rest), rest
    return 1, 1


def most_runs(rules: Rules, cases: int) -> int:
    """`max_runs`. The default leaves room for every round, and for the longest streak."""
    return rules.max_runs or (max(ROUNDS, rules.trials) + 1) * cases + LONGEST_STREAK


@dataclass(frozen=True, slots=True)
class PlannedRuns:
    """A suite's agent runs: the first three for a pull request."""

    least: int
    typical: int
    """On average, for an unchanged agent that varies as much as the benchmark's do."""
    most: int
    merge: int


def planned_runs(rules: Rules, cases: int) -> PlannedRuns:
    least = rules.trials * cases
    if rules.policy == "strict":
        return PlannedRuns(least, least, least, least)
    most = max(least, most_runs(rules, cases))
    typical = min(most, least + round(0.4 * cases / rules.trials))
    return PlannedRuns(least, typical, most, max(rules.baseline_trials * cases, least))
