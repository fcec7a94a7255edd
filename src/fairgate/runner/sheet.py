"""The results that a run fills in, and the work that they still need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fairgate.evals.prepared import PreparedCase, PreparedSuite
from fairgate.model.errors import Cause, Fault
from fairgate.model.report import CaseResult, SuiteResult
from fairgate.model.results import Trial
from fairgate.model.run import Run
from fairgate.redact import Redactor
from fairgate.runner.keeping import keep

_PENDING = Trial(
    Run(ran=False), "ungraded", (), Fault("cancelled", "the run ended before this case")
)


@dataclass(slots=True)
class Entry:
    """A case beside its result, and where that stands in the report."""

    suite: PreparedSuite
    prepared: PreparedCase
    result: CaseResult
    position: tuple[int, int]

    def put(self, index: int, trial: Trial) -> None:
        """A session's cases run again together, which must not undo what one of them showed."""
        trials = self.result.trials
        trials += [_PENDING] * (index + 1 - len(trials))
        earlier = trials[index].outcome
        if earlier == "ungraded" or (earlier, trial.outcome) == ("pass", "fail"):
            trials[index] = trial

    def lacks(self, index: int) -> bool:
        trials = self.result.trials
        return index >= len(trials) or trials[index].outcome == "ungraded"


@dataclass(slots=True)
class Work:
    """One trial of a case, or of the cases that share a session, in order."""

    entries: Sequence[Entry]
    index: int


def not_run(cause: Cause, message: str) -> Trial:
    return Trial(Run(ran=False), "ungraded", (), Fault(cause, message))


def blank_results(
    suites: Sequence[PreparedSuite], redactor: Redactor, commit: str | None
) -> tuple[list[SuiteResult], list[Entry]]:
    results, entries = [], []
    for suite_index, suite in enumerate(suites):
        cases = []
        for case_index, prepared in enumerate(suite.cases):
            case = prepared.case
            result = CaseResult(
                redactor.text(case.id),
                prepared.fingerprint,
                [_PENDING],
                keep(case.input, redactor),
                case.source,
                case.session and redactor.text(case.session),
            )
            cases.append(result)
            entries.append(Entry(suite, prepared, result, (suite_index, case_index)))
        name, version = suite.agent.name, suite.agent.version or commit
        results.append(SuiteResult(suite.name, cases, suite.rules, suite.source, name, version))
    return results, entries


def plan(wanted: Iterable[tuple[Entry, int]]) -> list[Work]:
    """Work for each entry and trial index. Within a suite, every case's first trial comes before
    any second, so that a run that is cut short has seen as many cases as it could."""
    work: list[Work] = []
    sessions: dict[tuple[str, int], list[Entry]] = {}
    for entry, index in wanted:
        entry.put(index, _PENDING)
        session = entry.prepared.case.session
        if session is None:
            work.append(Work((entry,), index))
        elif (session, index) in sessions:
            sessions[session, index].append(entry)
        else:
            work.append(Work(sessions.setdefault((session, index), [entry]), index))
    work.sort(key=lambda each: (each.entries[0].position[0], each.index))
    return work
