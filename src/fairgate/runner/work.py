"""The cases of a run with their trials so far, and the work that they still need."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from fairgate.evals.prepared import PreparedCase, PreparedSuite
from fairgate.model.errors import Fault
from fairgate.model.results import CaseTrials, Outcome, SuiteTrials, Trial
from fairgate.model.run import Run
from fairgate.redact import Redactor
from fairgate.storable import keep


def not_run(fault: Fault, index: int = 0) -> Trial:
    return Trial(Run(fault=fault, ran=False), "ungraded", (), fault, index=index)


_NOT_REACHED = not_run(Fault("cancelled", "the run ended before this case"))


@dataclass(frozen=True, slots=True)
class OfferedTape:
    id: str
    outcome: Outcome
    """How the trial that made it ended."""
    read: Callable[[], bytes | None]


@dataclass(slots=True)
class TrackedCase:
    suite: PreparedSuite
    prepared: PreparedCase
    result: CaseTrials
    position: tuple[int, int]
    """Of its suite in the run, and of the case in its suite."""
    tape: OfferedTape | None = None

    def reserve(self, index: int) -> None:
        """Make the trial show as cancelled until it is run."""
        trials = self.result.trials
        while len(trials) <= index:
            trials.append(replace(_NOT_REACHED, index=len(trials)))

    def accepts(self, trial: Trial) -> bool:
        """A session's cases run again together, which must not undo what one of them showed."""
        if self.lacks(trial.index):
            return True
        return (self.result.trials[trial.index].outcome, trial.outcome) == ("pass", "fail")

    def put(self, trial: Trial) -> None:
        self.reserve(trial.index)
        self.result.trials[trial.index] = trial

    def drop_ungraded_reruns(self) -> None:
        """For a resumed run. The gate asks anew for any that it still lacks."""
        trials, planned = self.result.trials, self.suite.rules.trials
        reruns = [trial for trial in trials[planned:] if trial.outcome != "ungraded"]
        trials[planned:] = [replace(each, index=at) for at, each in enumerate(reruns, planned)]

    def lacks(self, index: int) -> bool:
        trials = self.result.trials
        return index >= len(trials) or trials[index].outcome == "ungraded" or not trials[index].ran


@dataclass(slots=True)
class Work:
    """One trial of a case, or of the cases that share a session, in order."""

    cases: list[TrackedCase]
    index: int
    replays: bool = False
    """Whether each case's tape is used, where it has one."""
    session_suffix: str = ""
    """Keeps its sessions apart from those of other work with the same index."""

    @property
    def has_tapes(self) -> bool:
        return self.replays and any(case.tape for case in self.cases)


def track(
    suites: Sequence[PreparedSuite], redactor: Redactor, commit: str | None
) -> tuple[list[SuiteTrials], list[TrackedCase]]:
    results, tracked = [], []
    for suite_index, suite in enumerate(suites):
        cases = []
        for case_index, prepared in enumerate(suite.cases):
            case = prepared.case
            result = CaseTrials(
                redactor.text(case.id),
                prepared.fingerprint,
                [_NOT_REACHED],
                keep(case.input, redactor),
                case.source,
                case.session and redactor.text(case.session),
            )
            cases.append(result)
            tracked.append(TrackedCase(suite, prepared, result, (suite_index, case_index)))
        name, version = suite.agent.name, suite.agent.version or commit
        results.append(SuiteTrials(suite.name, cases, suite.rules, suite.source, name, version))
    return results, tracked


def plan(wanted: Iterable[tuple[TrackedCase, int]]) -> list[Work]:
    """Work for each case and trial index. Within a suite, every case's first trial comes before
    any second, so that a run that is cut short has seen as many cases as it could."""
    work: list[Work] = []
    sessions: dict[tuple[str, int], Work] = {}
    for case, index in wanted:
        session = case.prepared.case.session
        if session is not None and (session, index) in sessions:
            sessions[session, index].cases.append(case)
            continue
        work.append(Work([case], index))
        if session is not None:
            sessions[session, index] = work[-1]
    work.sort(key=lambda each: (each.cases[0].position[0], each.index))
    return work


def session_of(case: TrackedCase) -> object:
    """The same for the cases that run together, and for no other."""
    return case.position if case.result.session is None else case.result.session
