"""One trial of one case: run it, grade it, and say how it ended."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fairgate.agents.base import Agent, Slot
from fairgate.assertions.base import Grading
from fairgate.evals.prepared import GOAL_REACHED, Check, PreparedCase
from fairgate.model.case import Context
from fairgate.model.errors import Fault, Ungraded
from fairgate.model.results import COMPLETED, AssertionResult, Trial, deciding_assertion
from fairgate.model.run import Run, Usage, total_usage
from fairgate.resources import Resources
from fairgate.runner import keeping
from fairgate.runner.conversation import Dialogue
from fairgate.runner.grading import Marking
from fairgate.runner.keeping import keep

_COMPLETED = AssertionResult(COMPLETED, True, "pass", 1.0, "the run completed", COMPLETED)


class Attempt:
    """`make` may be cancelled at any point. `trial` then reports whatever was in hand."""

    def __init__(
        self, prepared: PreparedCase, agent: Agent, context: Context, resources: Resources
    ) -> None:
        self._prepared = prepared
        self._agent = agent
        self._context = context
        self._resources = resources
        self._spent: list[Usage | None] = []
        self._dialogue: Dialogue | None = None
        self._marking: Marking | None = None
        self.run: Run | None = None
        self.fault: Ungraded | None = None

    async def make(self, slot: Slot) -> None:
        case, context = self._prepared.case, self._context
        try:
            if script := self._prepared.conversation:
                self._dialogue = Dialogue(script, context, self._resources, self._spent)
                await self._dialogue.hold(case.input, lambda said: slot.run(said, context))
                self.run = self._dialogue.as_run()
            else:
                self.run = await slot.run(case.input, context)
        except Ungraded as fault:
            self.fault = fault
            return
        # Work that blocks the event loop can come back after its deadline.
        if self.run and context.remaining:
            self._marking = self._mark(self.run, self._checks_for(self.run))
            await self._marking.finish()

    def trial(self, cancelled: str | None, log: str) -> Trial:
        def stopped() -> Ungraded:
            if cancelled:
                return Ungraded(cancelled, "cancelled")
            return Ungraded(f"the deadline of {self._prepared.timeout:g} s passed", "timeout")

        run = self.run or (self._dialogue and self._dialogue.as_run())
        if run and self._marking:
            assertions = [*self._built_in(run), *self._marking.results(stopped)]
        else:
            self.fault = self.fault or stopped()
            assertions = self._already_shown(run, self.fault) if run else []
        trial = conclude_trial(assertions)
        kept = self._keep(run) if run else Run()
        if self.fault:
            kept.fault = replace(self.fault.fault, message=self._feedback(self.fault.message))
            if trial.outcome != "fail":
                trial = replace(trial, outcome="ungraded", fault=kept.fault)
        if log:
            kept.log = self._resources.redactor.text(log)[-keeping.LOG_CHARACTERS :]
        return replace(trial, run=kept, judge_usage=total_usage(self._spent))

    def _mark(self, run: Run, checks: Sequence[Check]) -> Marking:
        grading = Grading(self._prepared.case, run, self._context, self._resources, self._spent)
        return Marking(checks, grading)

    def _error_is_expected(self, run: Run) -> bool:
        kinds = (check.assertion for check in self._prepared.checks)
        expects = any(kind.kind == "expect_error" and kind.required for kind in kinds)
        return expects and run.status == "error" and not run.refused

    def _checks_for(self, run: Run) -> Sequence[Check]:
        if run.status == "completed" or self._error_is_expected(run):
            return self._prepared.checks
        # The rest would only repeat the error, but what is never excused must still be seen.
        return [
            check
            for check in self._prepared.checks
            if check.assertion.kind == "expect_error"
            or (check.assertion.policy == "strict" and check.assertion.select(run))
        ]

    def _already_shown(self, run: Run, fault: Ungraded) -> list[AssertionResult]:
        """Of a run that was cut short, only the tool calls already made can settle anything."""
        run.trace_gap = "cut_short"
        checks = [
            check
            for check in self._prepared.checks
            if check.assertion.kind in ("tools_forbidden", "max_tool_calls")
        ]
        results = self._mark(run, checks).results(lambda: fault)
        return [result for result in results if result.outcome == "fail"]

    def _built_in(self, run: Run) -> list[AssertionResult]:
        if run.status != "completed" and not self._error_is_expected(run):
            problem = run.error or f"the run ended as `{run.status}`"
            return [agent_error(self._agent, self._feedback(problem))]
        if run.goal_reached is None or run.status != "completed":
            return [_COMPLETED]
        reached = run.goal_reached
        feedback = f"the simulated user's goal was {'met in' if reached else 'still unmet after'} "
        feedback += "1 turn" if run.turns == 1 else f"{run.turns} turns"
        outcome: Any = "pass" if reached else "fail"
        goal = AssertionResult(GOAL_REACHED, True, outcome, float(reached), feedback, GOAL_REACHED)
        return [_COMPLETED, goal]

    def _feedback(self, text: str) -> str:
        kept: str = keep(text, self._resources.redactor, keeping.FEEDBACK_CHARACTERS)
        return kept

    def _keep(self, run: Run) -> Run:
        trial = Run()
        redactor = self._resources.redactor
        trial.output = keep(run.output, redactor)
        if run.tool_calls:
            trial.tool_calls = [keeping.keep_call(call, redactor) for call in run.tool_calls]
        if run.messages:
            latest = run.messages[-keeping.MESSAGES :]
            trial.messages = [keeping.keep_message(message, redactor) for message in latest]
        trial.usage = run.usage
        trial.trace_gap = run.trace_gap
        trial.turns = run.turns
        trial.latency_ms = run.latency_ms
        trial.ttft_ms = run.ttft_ms
        trial.memory_kb = run.memory_kb
        return trial


def agent_error(agent: Agent, feedback: str) -> AssertionResult:
    if agent.errors == "ungraded":
        return AssertionResult(
            COMPLETED, True, "ungraded", None, feedback, COMPLETED, "agent_error"
        )
    return AssertionResult(COMPLETED, True, "fail", 0.0, feedback, COMPLETED)


def conclude_trial(assertions: Sequence[AssertionResult]) -> Trial:
    decisive = deciding_assertion(assertions)
    if decisive is None:
        return Trial(Run(), "pass", assertions)
    fault = Fault(decisive.cause, decisive.feedback) if decisive.cause else None
    return Trial(Run(), decisive.outcome, assertions, fault)
