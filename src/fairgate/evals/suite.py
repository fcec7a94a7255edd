"""A suite's settings, which the manifest shares with the Python API, and the API's `Suite`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema

from fairgate.agents.agent import Agent
from fairgate.agents.python import FunctionAgent
from fairgate.assertions.assertion import Assertion, Inherited
from fairgate.evals.case import Case
from fairgate.evals.prepared import PreparedSuite, prepare_cases
from fairgate.evals.unchecked import refuse_unchecked
from fairgate.llm.models import Model
from fairgate.model.errors import Source
from fairgate.model.evals import Policy, Rules
from fairgate.model.settings import Duration, PositiveCount, Settings, Share, Text

# A tuple, since what was added to a list later would never run. Its items are checked in `prepare`.
_FIXED = GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(tuple))

Increase = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]


class Require(Settings):
    """Suite-wide required assertions, over graded cases."""

    min_pass_rate: Share | None = Field(default=None, description="The least share that passes.")
    max_score_drop: Share | None = Field(
        default=None, description="How far the mean score may fall below the baseline's."
    )
    max_token_increase: Increase | None = Field(
        default=None, description="How far tokens may rise above the baseline's: 0.2 is 20% more."
    )
    max_cost_increase: Increase | None = Field(
        default=None, description="How far cost may rise above the baseline's: 0.2 is 20% more."
    )


class SuiteSettings(Settings):
    """What a suite has both in a manifest and in Python."""

    name: Text = Field(min_length=1, description="The suite's name in reports.")
    timeout: Duration = Field(default=30, description="For each case, its grading included.")
    concurrency: PositiveCount = Field(default=1, description="How many cases run at once.")
    trials: PositiveCount = Field(default=1, description="How often each case runs.")
    threshold: Share | None = Field(
        default=None, description="For every scored assertion without its own. Default: 0.7."
    )
    details: Literal["full", "none"] = Field(
        default="full",
        description="`none` keeps inputs and outputs out of comments, checks and baselines.",
    )
    policy: Policy = Field(
        default="strict",
        description="`strict`: any required failure blocks. `regression`: only a real drop does.",
    )
    baseline_trials: PositiveCount = Field(
        default=8, description="Under `regression`: how often `record` runs each case."
    )
    max_runs: PositiveCount | None = Field(
        default=None,
        description="Under `regression`: a pull request's most agent runs. Default: 6 a case + 40, "
        "and room for the control's pairs.",
    )
    min_graded: Share = Field(
        default=0, description="The check blocks when a smaller share of the cases is graded."
    )
    require: Require | None = Field(default=None, description="Suite-wide required assertions.")

    def rules(self) -> Rules:
        return Rules(
            self.policy,
            self.trials,
            self.baseline_trials,
            self.max_runs,
            self.min_graded,
            details=self.details,
            **dict(self.require or {}),
        )

    def prepare(
        self,
        agent: Agent,
        cases: Sequence[Case],
        assertions: Sequence[Assertion],
        inherited: Inherited,
        source: Source | None = None,
    ) -> PreparedSuite:
        """Resolve what each case checks. Raises `UsageError`, at the case's or the suite's line."""
        prepared = prepare_cases(self.name, cases, assertions, inherited, self.timeout, source)
        return PreparedSuite(self.name, agent, prepared, self.rules(), self.concurrency, source)


class Suite(SuiteSettings):
    """Cases, an agent and assertions. Mistakes in them are raised here, before anything runs."""

    agent: Any
    """An `Agent`, a callable, or an object with `run`."""
    cases: Annotated[Sequence[Case], _FIXED]
    assertions: Annotated[Sequence[Assertion], _FIXED] = ()
    judge: Model | None = None

    def __init__(self, **settings: Any) -> None:
        # Not in `model_post_init`, whose errors pydantic would wrap and follow with every case.
        super().__init__(**settings)
        refuse_unchecked([self.prepared])

    @cached_property
    def prepared(self) -> PreparedSuite:
        agent = self.agent if isinstance(self.agent, Agent) else FunctionAgent(function=self.agent)
        inherited = Inherited(self.threshold, self.judge)
        return self.prepare(agent, self.cases, self.assertions, inherited)
