"""A run's report. Its fields are those of `report.json`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from fairgate.model.errors import Cause, Fault, UsageError
from fairgate.model.evals import DEFAULT_FALSE_ALARM, Accepted, EvalChange
from fairgate.model.items import Items
from fairgate.model.record import TrendPoint
from fairgate.model.results import CaseTrials, Outcome, SuiteTrials
from fairgate.model.run import Difference, ToolCall, Usage
from fairgate.model.values import as_text

REPORT_FORMAT = 1

Verdict = Literal["pass", "fail", "ungraded", "skipped"]
Conclusion = Literal["success", "failure", "neutral", "action_required", "skipped"]
Change = Literal["regressed", "fixed", "same", "flaky", "new", "edited"]
Replayed = Literal["unchanged", "better", "worse", "partly"]
Settled = Literal["blamed", "environment", "both_fail", "cleared", "unsettled"]
EntryState = Literal["used", "run_out", "not_needed", "not_seen"]
Unsettled = Literal["no_baseline", "new", "edited", "outage", "max_runs"]


@dataclass(slots=True)
class Counts:
    """Cases, except where the name says otherwise. `failed` holds graded failures only."""

    total: int = 0
    passed: int = 0
    failed: int = 0
    ungraded: int = 0
    agent_runs: int = 0
    graded: int = 0
    timed_out: int = 0
    cancelled: int = 0
    infrastructure: int = 0
    """Ungraded for any cause but a timeout, a cancellation or the agent's own error."""
    assertions_passed: int = 0
    assertions_failed: int = 0
    assertions_ungraded: int = 0


@dataclass(slots=True)
class BaseResult:
    """What the baseline holds for a case."""

    id: str
    """Differs from the case's when it was renamed."""
    outcome: Outcome
    passes: int
    trials: int
    """Graded trials."""
    cause: Cause | None = None
    carried_from: str | None = None
    failed_assertions: Items[str] = ()
    """Those that failed there, by the names that they have here."""
    output: str | None = None
    tool_calls: Items[ToolCall] | None = None
    models: Items[str] = ()
    """Those that answered there."""


@dataclass(frozen=True, slots=True)
class AdvisoryChange:
    name: str
    before: Outcome
    after: Outcome


@dataclass(frozen=True, slots=True)
class SideBySide:
    """What fresh pairs of runs showed, one of the base commit and one of the pull request."""

    result: Settled
    """`environment`: the base now fails what its baseline passed. `both_fail`: the base fails
    too, and that excuses nothing. `cleared`: the sides did not differ beyond noise."""
    pairs: int
    """Those that say something of both sides."""
    base_passes: int
    head_passes: int
    assertions: Items[str] = ()
    """What a pass refers to. Empty for all the required assertions together."""
    on_tape: bool = False
    """Both sides got the same recorded model replies."""
    fault: Fault | None = None
    """Why the pull request gave no answer. A pass is then a run that gave one, and the counts
    cover all of the suite's cases that have a fault of this cause."""
    models_before: Items[str] = ()
    models_now: Items[str] = ()
    """For `environment`, where other models answered than the baseline names."""


@dataclass(slots=True)
class CaseResult(CaseTrials):
    """A case's trials, and what the gate made of them."""

    outcome: Outcome = "ungraded"
    cause: Cause | None = None
    message: str | None = None
    blocking: bool = False
    change: Change | None = None
    """Null when there is no baseline, or either side is ungraded."""
    unsettled: Unsettled | None = None
    """Under `regression`: why its failures could be neither blamed nor excused."""
    score: float | None = None
    base: BaseResult | None = None
    advisory_changes: Items[AdvisoryChange] = ()
    blocked_by: Items[str] = ()
    """The names of the assertions whose failures block."""
    side_by_side: SideBySide | None = None
    accepted: Items[Accepted] = ()
    """The entries that cover its failures."""
    replay: Replayed | None = None
    """How its first trial went against its tape. All but `partly` replayed whole."""
    judge_varies: bool = False
    """Trials with the same output both passed and failed, and only a judge told them apart."""


@dataclass(frozen=True, slots=True)
class Paired:
    """A measure on both sides, over the cases that are graded on both."""

    base: float
    head: float


@dataclass(frozen=True, slots=True)
class RateChange:
    """The pass rate on both sides, and a 95% interval for head minus base. All are shares of 1."""

    base: float
    head: float
    low: float
    high: float
    cases: int


@dataclass(frozen=True, slots=True)
class Requirement:
    """A suite-wide required assertion. `no_drop` is the `regression` policy's own."""

    name: Literal[
        "min_pass_rate", "max_score_drop", "max_token_increase", "max_cost_increase", "no_drop"
    ]
    outcome: Outcome
    feedback: str
    """fairgate's own words, holding no text of the user's."""
    accepted: Accepted | None = None
    """The entry that keeps its failure from blocking."""
    cause: Cause | None = None
    """`environment`, where the pass rate fell on the base commit too."""

    @property
    def blocks(self) -> bool:
        return self.outcome == "fail" and not self.accepted


@dataclass(slots=True)
class SuiteResult(SuiteTrials):
    """A suite's trials, and what the gate made of them."""

    cases: list[CaseResult]
    verdict: Verdict = "ungraded"
    counts: Counts = field(default_factory=Counts)
    under_min_graded: bool = False
    requirements: Items[Requirement] = ()
    caveats: Items[str] = ()
    """What this baseline is too thin to show, in fairgate's own words."""
    graded_score: float | None = None
    assertion_scores: Mapping[str, float | None] = field(default_factory=dict)
    pass_hat_k: Mapping[int, float] = field(default_factory=dict)
    """The chance that k trials of a case all pass, where cases have several."""
    mean_turns: float | None = None
    median_latency_ms: float | None = None
    usage: Usage | None = None
    judge_usage: Usage | None = None
    pass_rate_change: RateChange | None = None
    score_change: Paired | None = None
    latency_change: Paired | None = None
    tokens_change: Paired | None = None
    cost_change: Paired | None = None
    pass_rate: float | None = None
    """As `min_pass_rate` and an accepted pass rate measure it."""
    lower_unconfirmed: bool = False
    """The interval of `pass_rate_change` lies below zero, and no drop was confirmed."""
    side_by_side: SideBySide | None = None
    """For a suspected drop of its pass rate."""


@dataclass(frozen=True, slots=True)
class Paid:
    """What a run's model calls took. Null where nothing was reported."""

    agent: Usage | None = None
    judge: Usage | None = None
    control: Usage | None = None
    """Both sides of every pair, with their judges."""
    saved: Usage | None = None
    """What the replayed calls would have taken. It is in none of the others."""


@dataclass(frozen=True, slots=True)
class SentLive:
    """A part of the requests that was not as recorded, and in how many cases."""

    part: str
    name: str | None
    cases: int


@dataclass(frozen=True, slots=True)
class ReplayCounts:
    """Cases, by how their first trial went against its tape."""

    unchanged: int = 0
    changed: int = 0
    """They replayed whole, and ended otherwise than recorded."""
    partly: int = 0
    """They went live at a request that differed, which may be the first."""
    no_tape: int = 0
    sent_live: Items[SentLive] = ()
    """The commonest first."""
    to_ignore: Items[Difference] = ()
    """One for each pattern that `replay.ignore` lacks."""


@dataclass(frozen=True, slots=True)
class AcceptedState:
    entry: Accepted
    state: EntryState
    """`not_seen`: what it covers was not selected, or not graded."""


@dataclass(frozen=True, slots=True)
class BaselineInfo:
    commit: str
    distance: int
    recorded_at: datetime


@dataclass(frozen=True, slots=True)
class Shard:
    index: int
    """Counted from 1."""
    of: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(\d{1,4}) */ *(\d{1,4})", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError(f"`shard` is {text!r}: write I/N, from 1/N to N/N")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.of}"


@dataclass(frozen=True, slots=True)
class Selection:
    """What `--suite` and `--case` asked for."""

    suites: Items[str] = ()
    cases: Items[str] = ()


@dataclass(frozen=True, slots=True)
class Fitness:
    """A case as prompt optimisers want it: always a number, so 0 where it is ungraded."""

    case_id: str
    score: float
    feedback: str
    input: Any
    output: Any


@dataclass(slots=True, kw_only=True)
class Report:
    format: int = REPORT_FORMAT
    verdict: Verdict = "ungraded"
    commit: str | None = None
    """What was evaluated. For a pull request in the Action, the test merge commit."""
    head_commit: str | None = None
    """The pull request's own tip, where that differs."""
    job: Literal["run", "record"] = "run"
    key: str = "default"
    manifest: str | None = None
    """Its path from the repository's root."""
    evals: str | None = None
    """A digest of the evals, which shards and resumed runs must share."""
    changes_digest: str | None = None
    """A digest of uncommitted changes to tracked files, where there were any."""
    selection: Selection | None = None
    shard: Shard | None = None
    """Set on a partial report, whose verdict counts for nothing until it is merged."""
    started_at: datetime
    duration_s: float = 0
    interrupted: bool = False
    """A signal, `max_time` or the caller stopped the run early."""
    base_branch: str | None = None
    base_commit: str | None = None
    """Where the search for a baseline began, and what the evals were compared with."""
    baseline: BaselineInfo | None = None
    baseline_problem: str | None = None
    """Why the store could not be read. Null with no `baseline` means there is none yet."""
    false_alarm: float = DEFAULT_FALSE_ALARM
    counts: Counts = field(default_factory=Counts)
    graded_score: float | None = None
    eval_changes: Items[EvalChange] = ()
    evals_from: Literal["head", "base"] = "head"
    trend: Items[TrendPoint] = ()
    warnings: Items[str] = ()
    """May quote the user's files, so they are shown as untrusted text."""
    reporter_errors: Items[str] = ()
    regraded: bool = False
    """The runs are an earlier job's, so nothing was paid for them and no more can be made."""
    tapes: Annotated[Any, Field(exclude=True)] = field(default=None, repr=False, compare=False)
    """The Python API's tapes, which are never written."""
    paid: Paid | None = None
    max_spend_reached: float | None = None
    """The limit, in US dollars, if it stopped the run."""
    replay: ReplayCounts | None = None
    """Null when no case had a tape."""
    accepted: Items[AcceptedState] = ()
    suites: list[SuiteResult] = field(default_factory=list)

    @property
    def conclusion(self) -> Conclusion:
        if self.verdict == "ungraded":
            short = any(suite.under_min_graded for suite in self.suites)
            return "action_required" if short else "neutral"
        conclusions: dict[str, Conclusion] = {"pass": "success", "fail": "failure"}
        return conclusions.get(self.verdict, "skipped")

    @property
    def exit_code(self) -> int:
        return {"failure": 1, "action_required": 3}.get(self.conclusion, 0)

    def cases(self) -> Iterator[tuple[SuiteResult, CaseResult]]:
        return ((suite, case) for suite in self.suites for case in suite.cases)

    def fitness(self) -> list[Fitness]:
        """A score and feedback for each case, in order."""
        return [_fitness(case) for _, case in self.cases()]


def _fitness(case: CaseResult) -> Fitness:
    trial = next((trial for trial in case.trials if trial.outcome == case.outcome), None)
    lines = [f"Not graded ({case.cause}): {case.message}"] if case.outcome == "ungraded" else []
    if trial:
        for each in trial.assertions:
            detail = f" {as_text(each.detail)}" if each.detail and each.outcome == "fail" else ""
            lines.append(f"{each.name} ({each.outcome}): {each.feedback}{detail}")
    output = trial.output if trial else None
    return Fitness(case.id, case.score or 0.0, "\n".join(lines), case.input, output)


@dataclass(frozen=True, slots=True)
class Matchup:
    """One case in two reports. A side is null where that report lacks the case."""

    suite: str
    case_id: str
    a: CaseResult | None
    b: CaseResult | None
    winner: Literal["a", "b", "tie"] | None
    """Null when they are not comparable."""
    reason: str
