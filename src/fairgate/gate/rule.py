"""The `regression` policy: from the evidence so far to more trials or a decision.

`decide` keeps no state, so asking for trials and reaching the verdict cannot disagree.
docs/policies.md derives the boundaries.
"""

from collections.abc import Sequence

from fairgate.gate.drops import look_for_drops
from fairgate.gate.evidence import Budget, Finding, Suite
from fairgate.gate.spending import Purse, suspicion
from fairgate.gate.streaks import find_suspects

FOLLOWED_WHEN_RED = 10
"""Once the run fails anyway, suspects are followed up only until this many cases are named."""


def decide(
    suites: Sequence[Suite], false_alarm: float, *, failed: bool = False, final: bool = False
) -> list[Finding]:
    """Weigh all of a run's `regression` suites.

    `failed` says that something else already blocks. `final` is for a recording, whose trials
    were all planned beforehand and are weighed at once.
    """
    budget = Budget.of(suites, false_alarm)
    findings = [Finding(find_suspects(cases, budget.per_case)) for _, cases in suites]
    look_for_drops(suites, findings, budget, final)
    broken = sum(state == "broken" for each in findings for state in each.suspects.values())
    if failed or broken or any(each.drop == "dropped" for each in findings):
        _wind_down(suites, findings, FOLLOWED_WHEN_RED - broken)
    if not final:
        purses = [Purse(*suite, each) for suite, each in zip(suites, findings, strict=True)]
        for purse in purses:
            purse.follow_suspects(budget.per_case)
        # Suspects are cheap and may settle the run, so whole rounds wait for them.
        if not any(each.wanted for each in findings):
            for purse in purses:
                purse.buy_round()
    return findings


def _wind_down(suites: Sequence[Suite], findings: Sequence[Finding], places: int) -> None:
    """The run fails whatever comes: buy no more rounds, and follow only the likeliest suspects."""
    queue = []
    for (_, cases), finding in zip(suites, findings, strict=True):
        if finding.drop == "open":
            finding.drop = "already_failed"
        queue += [
            (suspicion(cases[index]), finding, index)
            for index, state in finding.suspects.items()
            if state == "open"
        ]
    queue.sort(key=lambda entry: -entry[0])
    for _, finding, index in queue[max(places, 0) :]:
        finding.suspects[index] = "already_failed"
