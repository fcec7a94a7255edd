"""Results as the runner hands them to the gate, written as letters: `p`, `f` and `u`."""

from dataclasses import replace
from datetime import UTC, datetime

from fairgate.gate import conclude, next_trials, to_record
from fairgate.model.errors import Fault
from fairgate.model.evals import Rules
from fairgate.model.record import Baseline
from fairgate.model.report import CaseResult, Report, SuiteResult
from fairgate.model.results import (
    COMPLETED,
    AssertionResult,
    Control,
    Pair,
    Trial,
    deciding_assertion,
)
from fairgate.model.run import Replay, Run

NOW = datetime(2027, 1, 1, tzinfo=UTC)
OUTCOMES = {"p": "pass", "f": "fail", "u": "ungraded"}
NO_CONTROL = Control()
EXCUSES = Control(runs=True, excuses=True)
BLAMES_ONLY = Control(runs=True, reason="it might hold the change")


def result(name, letter, *, score=None, required=True, strict=False):
    score = {"p": 1.0, "f": 0.0, "u": None}[letter] if score is None else score
    cause = "judge" if letter == "u" else None
    return AssertionResult(name, required, OUTCOMES[letter], score, "", name, cause, strict)


def ended(
    outcome, cause=None, message="", *, assertions=(), judge_usage=None, evidence=None, **run
):
    """A trial. Other keywords are its run's."""
    fault = cause and Fault(cause, message, evidence)
    kept = Run(fault=None if assertions else fault, **run)
    return Trial(kept, outcome, assertions, fault, judge_usage=judge_usage)


def graded(*results, **fields):
    """A run that ended, and what its assertions said."""
    results = [result(COMPLETED, "p"), *results]
    decisive = deciding_assertion(results)
    outcome, cause = (decisive.outcome, decisive.cause) if decisive else ("pass", None)
    return ended(outcome, cause, assertions=results, **fields)


def trial(letter):
    """Besides `p` and `f`: `u` is an outage, `t` a timeout, `c` cancelled, `x` an agent's error."""
    if letter in "pf":
        return graded(result("check", letter))
    if letter == "x":
        return ended("fail", assertions=[result(COMPLETED, "f")])
    cause = {"u": "unavailable", "t": "timeout", "c": "cancelled"}[letter]
    return ended("ungraded", cause, f"it was {cause}", ran=letter != "c")


def checks(strict=(), run=None, **letters):
    """A run that ended, with a required assertion for each keyword."""
    results = [result(name, each, strict=name in strict) for name, each in letters.items()]
    return graded(*results, **run or {})


def taped(trials):
    """Trials whose model replies were all recorded on the tape that `replayed` plays."""
    return [replace(_made(each), tape="tape") for each in trials]


def replayed(ending, recorded, whole=True, *, tape="tape", differences=()):
    """A trial that was offered a tape, whose own trial ended as `recorded`."""
    made, replay = _made(ending), Replay(whole, OUTCOMES[recorded], differences, tape)
    return replace(made, run=replace(made.run, replay=replay), tape=tape if whole else "new")


def _made(answer):
    return trial(answer) if isinstance(answer, str) else answer


def case(id, trials, *, fingerprint=None, session=None):
    trials = [_made(each) for each in trials]
    return CaseResult(id, fingerprint or f"input of {id}", trials, session=session)


def suite(*cases, name="suite", control=NO_CONTROL, **rules):
    """A case is a `CaseResult`, or its trials, in which case its id is its position."""
    cases = [c if isinstance(c, CaseResult) else case(str(i), c) for i, c in enumerate(cases)]
    return SuiteResult(name, cases, Rules(**rules), control=control)


def report(*suites, commit="head", **fields):
    return Report(started_at=NOW, commit=commit, suites=list(suites), **fields)


def record(*suites, commit="base", now=NOW, ancestor=None, previous=None):
    ran = report(*suites, commit=commit, job="record")
    return to_record(ran, now, ancestor=ancestor, previous=previous)


def gate(*suites, base=None, accepted=(), **fields):
    return conclude(report(**fields), suites, base and Baseline(base, 0), accepted=accepted)


def play(*suites, base, agent, control=None, on_tape=None, accepted=(), **fields):
    """Run what the gate asks for, as the engine does.

    `agent(case)` gives a case's next trial, and `control(case)` the base commit's. `on_tape(case)`
    gives the base's trial on the tape, beside which the pull request repeats its first.
    """
    options = {"job": fields.get("job", "run"), "accepted": accepted, "today": NOW.date()}
    while asked := next_trials(suites, base, fields.get("false_alarm", 0.01), **options):
        for position, index, kind in asked:
            chosen = suites[position].cases[index]
            if kind == "trial":
                chosen.trials.append(_made(agent(chosen)))
            elif kind == "pair":
                chosen.pairs = [*chosen.pairs, Pair(_made(control(chosen)), _made(agent(chosen)))]
            else:
                chosen.pairs = [*chosen.pairs, Pair(on_tape(chosen), chosen.trials[0])]
    return gate(*suites, base=base, accepted=accepted, **fields)
