"""Assertions on how a run ended, and on what it took."""

import math
import re
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, WithJsonSchema

from fairgate.assertions.assertion import BARE, Assertion, Grade, Grading
from fairgate.assertions.selecting import require_whole_trace
from fairgate.model.errors import Ungraded
from fairgate.model.run import Run
from fairgate.model.settings import Duration, PositiveCount, Text
from fairgate.model.values import as_text
from fairgate.traces.fields import parsed_if_json


def _error_text(value: Any) -> Any:
    if value is False:
        raise ValueError("cannot be false: leave the assertion out")
    return "" if value is True else value


class ExpectError(Assertion):
    """The agent ends in an error of its own. It takes the place of `completed`."""

    kind: ClassVar[str] = "expect_error"
    reads = ("error",)
    takes_value: ClassVar[bool] = False

    value: Annotated[
        Text,
        BeforeValidator(_error_text),
        WithJsonSchema({"type": ["string", "number", "boolean"]}),
    ] = Field(default=BARE, kw_only=False, description="Text that the error must contain, if any.")

    def select(self, run: Run) -> Any:
        return run.error

    def grade(self, expected: Any, actual: Any, grading: Grading) -> Grade:
        run = grading.run
        if run.status != "error":
            return Grade(False, f"an error was expected, but the run {run.status}")
        if run.refused:
            reason = grading.quote(run.error)
            return Grade(False, f"the error is not one that the agent raised: {reason}")
        said = _without_frames(as_text(actual or ""))
        if isinstance(expected, str) and expected not in said:
            wanted, got = grading.quote(expected), grading.quote(said.partition("\n")[0])
            feedback = f"the error does not contain `{wanted}`: it is `{got}`"
            return Grade(False, feedback, detail={"error": run.error})
        return Grade(True, "ended in the expected error")


def _without_frames(error: str) -> str:
    """A traceback quotes source lines, which may have the very words that were expected."""
    return re.sub(r'(?m)^  File ".*\n(    .*\n)*', "", error)


class _Limit(Assertion):
    """An inclusive limit."""

    reads = ()
    per_unit: ClassVar[int] = 1
    """How many units of the measurement make one of the limit."""
    exceeded: ClassVar[str]
    unmeasured: ClassVar[str]

    def grade(self, expected: float, actual: Any, grading: Grading) -> Grade:
        require_whole_trace(self, grading)
        if actual is None:
            return self.without_measurement(expected, grading)
        if isinstance(actual, bool) or not isinstance(actual, int | float):
            return Grade(False, "the measurement is not a number")
        if not 0 <= actual < math.inf:
            return Grade(False, "the measurement is negative or not finite")
        limit = expected * self.per_unit
        # Costs of 0.1 and 0.2 are within 0.3, though their sum in floating point is not.
        if actual <= limit or math.isclose(actual, limit, rel_tol=1e-12):
            return Grade(True, "is within the limit")
        feedback = self.exceeded.format(actual / self.per_unit, expected)
        return Grade(False, feedback, detail={"measured": actual})

    def without_measurement(self, limit: float, grading: Grading) -> Grade:
        problem = self.unmeasured if self.actual is None else "`actual` finds no measurement"
        raise Ungraded(problem, "evidence")


class MaxLatency(_Limit):
    """The agent answers within this time."""

    kind: ClassVar[str] = "max_latency"
    per_unit = 1000
    exceeded = "took {:g} s, over the limit of {:g} s"
    unmeasured = "the run's latency was not measured"

    value: Duration = Field(default=BARE, kw_only=False, description="Such as `5s` or `800ms`.")

    def select(self, run: Run) -> Any:
        return run.latency_ms


class MaxTtft(_Limit):
    """The first token arrives within this time. It fails if nothing measured that."""

    kind: ClassVar[str] = "max_ttft"
    per_unit = 1000
    exceeded = "the first token took {:g} s, over the limit of {:g} s"
    unmeasured = "time to first token was not measured: stream the reply, or report `ttft_ms`"

    value: Duration = Field(default=BARE, kw_only=False, description="Such as `1s` or `300ms`.")

    def select(self, run: Run) -> Any:
        return run.ttft_ms

    def without_measurement(self, limit: float, grading: Grading) -> Grade:
        return Grade(False, self.unmeasured)


class MaxTokens(_Limit):
    """The agent uses at most this many tokens, input and output together."""

    kind: ClassVar[str] = "max_tokens"
    exceeded = "used {:,.0f} tokens, over the limit of {:,}"
    unmeasured = "the agent did not report both `usage.input_tokens` and `usage.output_tokens`"

    value: Annotated[PositiveCount, BeforeValidator(parsed_if_json)] = Field(
        default=BARE, kw_only=False, description="The most tokens that pass."
    )

    def select(self, run: Run) -> Any:
        return run.usage and run.usage.tokens

    def without_measurement(self, limit: float, grading: Grading) -> Grade:
        usage = grading.run.usage
        half = usage and self.actual is None and (usage.input_tokens or usage.output_tokens)
        if half and half > limit:
            return self.grade(limit, half, grading)
        return super().without_measurement(limit, grading)


class MaxCost(_Limit):
    """The cost that the agent reports is at most this."""

    kind: ClassVar[str] = "max_cost"
    exceeded = "cost {:g}, over the limit of {:g}"
    unmeasured = "the agent did not report `usage.cost`"

    value: Annotated[
        float, Field(strict=True, ge=0, allow_inf_nan=False), BeforeValidator(parsed_if_json)
    ] = Field(default=BARE, kw_only=False, description="In the agent's own currency.")

    def select(self, run: Run) -> Any:
        return run.usage and run.usage.cost
