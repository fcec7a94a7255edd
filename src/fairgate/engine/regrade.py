"""Grade saved runs with today's evals. No agent is called."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import anyio

from fairgate.answers import Answers
from fairgate.assertions.assertion import Grading
from fairgate.deadline import Deadline
from fairgate.engine.evaluate import Evaluation
from fairgate.engine.run_log import Saved
from fairgate.evals.prepared import GOAL_REACHED
from fairgate.grading import grade, input_digest
from fairgate.model.errors import Fault
from fairgate.model.report import Report
from fairgate.model.results import COMPLETED, Control, Pair, SideName, Trial
from fairgate.model.run import PARTS, Run
from fairgate.model.values import as_text
from fairgate.redact import MASK
from fairgate.runner.schedule import warm_up_graders
from fairgate.runner.sessions import Session
from fairgate.runner.work import TrackedCase, not_run, session_of

_Key = tuple[bool, SideName, int]
"""Whether a trial is paired, its side and its index."""
_SavedCase = dict[_Key, Saved]

_NO_RUN = Fault("evidence", "no run is saved for this input")
_OTHER_HISTORY = Fault("evidence", "no run is saved for an earlier turn of its session")


async def regrade(
    evaluation: Evaluation, saved: Iterable[Saved], controls: Callable[[], Mapping[str, Control]]
) -> Report:
    by_name: defaultdict[tuple[str, str], _SavedCase] = defaultdict(dict)
    for each in saved:
        by_name[each.suite, each.case][each.paired, each.trial.side, each.trial.index] = each
    matched = _match(evaluation, by_name)
    # Runs that fit no case today were paid for too, and fit again if the edit is undone.
    assert evaluation.log
    for unused in by_name.values():
        for each in unused.values():
            evaluation.log.add(each)

    sessions: dict[object, list[tuple[TrackedCase, _SavedCase]]] = defaultdict(list)
    for case, runs in matched:
        sessions[session_of(case)].append((case, runs))
    queue = deque(sessions.values())

    async def take_work() -> None:
        while queue:
            await _regrade_session(evaluation, queue.popleft())

    try:
        with Deadline(evaluation.cancellation):
            await warm_up_graders([case for case, _ in matched], evaluation.graders)
        async with anyio.create_task_group() as tasks:
            for _ in range(max(suite.concurrency for suite in evaluation.project.suites)):
                tasks.start_soon(take_work)
    finally:
        await evaluation.graders.aclose()
    if any(case.result.pairs for case in evaluation.cases):
        known = controls()
        for suite in evaluation.suites:
            suite.control = known.get(suite.name, Control(runs=True))
    return evaluation.decide()


def _match(
    evaluation: Evaluation, saved: dict[tuple[str, str], _SavedCase]
) -> list[tuple[TrackedCase, _SavedCase]]:
    """Takes out of `saved` each case's runs: those under its name, else a renamed case's."""

    def digests(runs: _SavedCase) -> set[str | None]:
        return {each.trial.input_digest or each.fingerprint for each in runs.values()}

    def fitting(case: TrackedCase) -> set[str | None]:
        return {input_digest(case.suite, case.prepared), case.result.fingerprint}

    found: dict[tuple[int, int], _SavedCase] = {}
    for case in evaluation.cases:
        name = case.suite.name, case.result.id
        if name in saved and digests(saved[name]) & fitting(case):
            found[case.position] = saved.pop(name)
    # Another suite may have another agent, and a session another history.
    names = {(case.suite.name, case.result.id) for case in evaluation.cases}
    renamed = {
        (name[0], digest): name
        for name, runs in saved.items()
        if name not in names
        for digest in digests(runs)
    }
    matched, broken = [], set()
    for case in evaluation.cases:
        runs, session = found.get(case.position), case.result.session
        for digest in fitting(case) if runs is None and session is None else ():
            runs = runs or saved.pop(renamed.get((case.suite.name, digest), ("", "")), None)
        if runs and (session is None or session not in broken):
            matched.append((case, runs))
            continue
        if runs:
            saved[case.suite.name, case.result.id] = runs
        broken.add(session)
        case.put(not_run(_OTHER_HISTORY if runs else _NO_RUN))
    return matched


async def _regrade_session(
    evaluation: Evaluation, cases: Sequence[tuple[TrackedCase, _SavedCase]]
) -> None:
    sessions: dict[_Key, Session] = {}
    for case, runs in cases:
        graded = {}
        for key, saved in sorted(runs.items()):
            session = sessions.setdefault(key, Session(key[2]))
            trial = await _regrade_trial(evaluation, case, saved.trial, session)
            graded[key] = evaluation.save(case, trial, paired=saved.paired)
            if not saved.paired:
                case.put(graded[key])
        case.result.pairs = [
            Pair(trial, graded[True, "head", index])
            for (_, side, index), trial in graded.items()
            if side == "base" and (True, "head", index) in graded
        ]


async def _regrade_trial(
    evaluation: Evaluation, case: TrackedCase, earlier: Trial, session: Session
) -> Trial:
    run = earlier.run if earlier.input_digest else _inferred_run(earlier)
    context, deadline = session.context(case), Deadline(evaluation.cancellation)
    context.deadline = deadline.start(case.prepared.timeout)
    answers = Answers(earlier.answers)
    grading = Grading(case.prepared.case, run, context, evaluation.graders, answers, earlier.side)
    trial = await grade(case.suite, case.prepared, grading, deadline, earlier.index, earlier)
    return session.add(case, run, replace(trial, tape=earlier.tape))


def _inferred_run(trial: Trial) -> Run:
    """The first reports kept neither how a run ended nor what was cut, so both are inferred."""
    run, grades = trial.run, {each.name: each for each in trial.assertions}
    if not (completed := grades.get(COMPLETED)):
        return replace(run, fault=trial.fault or _NO_RUN)
    kept = as_text(run.as_json())
    intact = MASK not in kept and "characters left out …]" not in kept
    goal = grades.get(GOAL_REACHED)
    raised = completed.outcome != "pass" or any(
        each.feedback == "ended in the expected error" for each in trial.assertions
    )
    return replace(
        run,
        status="error" if raised else "completed",
        error=completed.feedback if completed.outcome != "pass" else None,
        trace_gap=run.trace_gap or (None if run.tool_calls else "unreported"),
        goal_reached=goal.outcome == "pass" if goal else None,
        altered=("error", "reasoning") if intact else PARTS,
    )
