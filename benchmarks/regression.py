"""Simulate pull requests against the `regression` policy, with and without the control.

    python benchmarks/regression.py [PROFILES.json] [--scale 0.1] [--only NAME] [--cli 20]

The profiles of real agents come from the file given, or from `flakiness.json` in the folder that
FAIRGATE_TEST_DATA names. Synthetic profiles are built in. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from math import sqrt
from pathlib import Path
from random import Random
from statistics import NormalDist, fmean

from fairgate.gate import conclude, next_trials, to_record
from fairgate.gate.aligning import AlignedSuite, align_case
from fairgate.gate.policies import decide
from fairgate.model.evals import DEFAULT_FALSE_ALARM, Rules
from fairgate.model.record import (
    Baseline,
    Record,
    RecordedAssertion,
    RecordedCase,
    RecordedTape,
    to_letters,
)
from fairgate.model.report import Report
from fairgate.model.results import (
    COMPLETED,
    AssertionResult,
    CaseTrials,
    Control,
    Pair,
    SuiteTrials,
    Trial,
)
from fairgate.model.run import Replay
from fairgate.model.run import Run as AgentRun

RULES = Rules(policy="regression")
EXCUSES = Control(runs=True, excuses=True)
RELIABLE = 0.95
START = datetime(2027, 1, 1, tzinfo=UTC)

Rates = list[float]
Run = Callable[[int, int], bool]
"""Whether a case passes in a trial, given the index of each."""
Result = tuple[bool, int]
"""Whether the check is red, and the agent runs that the pull request took."""


@dataclass(frozen=True)
class Profile:
    name: str
    cases: Sequence[float | tuple[float, float]]
    """Each case's pass rate, or the Beta distribution that it is drawn from."""
    real: bool = False

    def rates(self, random: Random) -> list[float]:
        return [
            random.betavariate(*case) if isinstance(case, tuple) else case for case in self.cases
        ]


SYNTHETIC = [
    Profile("all at 50%", [0.5] * 100),
    Profile("all at 80%", [0.8] * 100),
    Profile("all at 99%", [0.99] * 100),
    Profile("deterministic", [1.0] * 40 + [0.0] * 10),
    Profile("five cases", [(1.0, 0.3)] * 5),
    Profile("5,000 cases", [(0.3, 0.15)] * 5000),
]


def real_profiles(path: Path) -> Iterator[Profile]:
    for name, profile in json.loads(path.read_text()).items():
        a, b = profile["prior"]
        cases = [
            (a + row["passes"], b + row["trials"] - row["passes"])
            for row in profile["histogram"]
            for _ in range(row["cases"])
        ]
        yield Profile(name, cases, real=True)


@cache
def trial(passed: bool, replay: Replay | None = None, tape: str | None = None) -> Trial:
    outcome = "pass" if passed else "fail"
    results = [
        AssertionResult(COMPLETED, True, "pass", 1, "", COMPLETED),
        AssertionResult("check", True, outcome, passed, "", "check"),
    ]
    return Trial(AgentRun(replay=replay), outcome, results, tape=tape)


@cache
def recorded(window: tuple[bool, ...], assertion: str) -> RecordedCase:
    outcomes = [trial(each).outcome for each in window]
    letters, tape = to_letters(outcomes), RecordedTape("tape", START, outcomes[-1], ["check"])
    rows = [RecordedAssertion(assertion, assertion, True, letters)]
    return RecordedCase("", "", letters, rows, tape=tape)


def lowered(rates: Rates, points: float) -> Rates:
    """Every case loses the same share of its passes."""
    kept = max(0.0, 1 - points / 100 / fmean(rates))
    return [rate * kept for rate in rates]


def harder(rates: Rates, points: float) -> Rates:
    """Every case's odds fall alike, so the unsteady ones lose most and the steadiest little."""
    low, high = 0.0, 1.0
    for _ in range(25):
        odds = (low + high) / 2
        after = [odds * rate / (1 - rate + odds * rate) for rate in rates]
        low, high = (odds, high) if fmean(after) < fmean(rates) - points / 100 else (low, odds)
    return after


@dataclass(frozen=True)
class Scenario:
    name: str
    least: float = 0
    """The share of the pull requests that must be red. An innocent one has none."""
    merged: float = 0
    """Points lost by the last merge, which has one trial in the window."""
    drift: float = 0
    drift_breaks_one: bool = False
    spell: bool = False
    """As many runs in a row fail, on either side, as a tenth of the cases."""
    drop: float = 0
    fall: Callable[[Rates, float], Rates] = lowered
    breaks_one: bool = False
    edited: bool = False
    live: float = 1
    """The share of the cases that the change touches. The rest replay."""
    suites: int = 1

    @property
    def innocent(self) -> bool:
        return not self.drop and not self.breaks_one

    @property
    def is_target(self) -> bool:
        return self.suites == 1 and (self.innocent or self.least > 0)

    def draw(self, profile: Profile, random: Random) -> tuple[Rates, Rates, Rates] | None:
        """Pass rates: before the last merge, on the base now, and on the pull request."""
        for _ in range(100):
            before = profile.rates(random)
            random.shuffle(before)
            base = lowered(before, self.merged + self.drift)
            live = round(self.live * len(base))
            head = self.fall(base[:live], self.drop / self.live) + base[live:]
            if not self.breaks_one and not self.drift_breaks_one:
                return before, base, head
            if reliable := [i for i, rate in enumerate(before[:live]) if rate >= RELIABLE]:
                head[random.choice(reliable)] = 0
                return before, head if self.drift_breaks_one else base, head
        return None

    def meets_target(self, profile: Profile, red: float, runs: float) -> bool:
        """The budget for false alarms holds everywhere. The other targets are for real agents."""
        if self.innocent:
            costly = profile.real and self is SCENARIOS[0] and runs > 1.5
            return red <= DEFAULT_FALSE_ALARM and not costly
        too_small = self.drop == 10 and len(profile.cases) < 80
        return not profile.real or too_small or red >= self.least


SCENARIOS = [
    Scenario("nothing changed"),
    Scenario("the same, in 5 suites", suites=5),
    Scenario("5 points were merged", merged=5),
    Scenario("15 points of drift", drift=15),
    Scenario("drift broke one case", drift_breaks_one=True),
    Scenario("a bad spell", spell=True),
    Scenario("one case broke", 0.99, breaks_one=True),
    Scenario("the same, during drift", 0.99, breaks_one=True, drift=15),
    Scenario("the same, behind an edit", 0.99, breaks_one=True, edited=True),
    Scenario("down 15", 0.95, drop=15),
    Scenario("down 10", 0.95, drop=10),
    Scenario("down 15, in 5 suites", drop=15, suites=5),
    Scenario("down 15, behind an edit", drop=15, edited=True),
    Scenario("down 15, in unsteady cases", drop=15, fall=harder),
    Scenario("down 10, 3 in 10 live", drop=10, live=0.3),
]


def fairgate(
    baseline: Sequence[Sequence[bool]], run: Run, scenario: Scenario, on_base: Run | None = None
) -> Result:
    """What `next_trials` and `conclude` do, but only a case that has run again is aligned again."""
    suites, control = scenario.suites, EXCUSES if on_base else Control()
    parts = [
        AlignedSuite(SuiteTrials(str(number), [], RULES, control=control), [], True)
        for number in range(suites)
    ]
    live = runs = round(scenario.live * len(baseline))
    for index, window in enumerate(baseline):
        old = recorded(tuple(window), "reworded" if scenario.edited else "check")
        first = trial(run(index, 0)) if index < live else replayed(window[-1], "tape")
        position = index % suites, index // suites
        parts[position[0]].cases.append(align_case(CaseTrials("", "", [first]), position, old))
    while True:
        decisions, requests = decide(parts, DEFAULT_FALSE_ALARM)
        if not requests:
            return any(each.is_red for each in decisions), runs
        for number, place, kind in requests:
            case, index = parts[number].cases[place].case, number + place * suites
            if kind == "trial":
                case.trials.append(trial(run(index, len(case.trials))))
            elif kind == "pair" and on_base:
                case.pairs = [*case.pairs, Pair(trial(on_base(index, 0)), trial(run(index, 0)))]
            else:
                case.pairs = [*case.pairs, Pair(case.trials[0], case.trials[0])]
            runs += {"trial": 1, "pair": 2, "tape": 0}[kind]
        for number, place in {request[:2] for request in requests}:
            each = parts[number].cases[place]
            parts[number].cases[place] = align_case(each.case, each.position, each.recorded)


def replayed(passed: bool, tape: str) -> Trial:
    return trial(passed, Replay(True, trial(passed).outcome, (), tape), tape)


def any_flip(baseline: Sequence[Sequence[bool]], run: Run) -> Result:
    return any(base[0] and not run(index, 0) for index, base in enumerate(baseline)), len(baseline)


def flip_with_retries(baseline: Sequence[Sequence[bool]], run: Run) -> Result:
    red, runs = False, len(baseline)
    for index, base in enumerate(baseline):
        if base[0]:
            first_pass = next((trial for trial in range(3) if run(index, trial)), None)
            red |= first_pass is None
            runs += 2 if first_pass is None else first_pass
    return red, runs


def t_test(baseline: Sequence[Sequence[bool]], run: Run) -> Result:
    """Five trials a side, paired by case, one-sided at 1%, over all the suites as one."""
    losses = [
        sum(base[:5]) - sum([run(index, trial) for trial in range(5)])
        for index, base in enumerate(baseline)
    ]
    count = len(losses)
    mean = sum(losses) / count
    error = sqrt(sum([(loss - mean) ** 2 for loss in losses]) / (count - 1) / count)
    # Student's quantile, by the Cornish-Fisher expansion.
    z, free = NormalDist().inv_cdf(0.99), count - 1
    critical = z + (z**3 + z) / (4 * free) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * free**2)
    return mean > critical * error, 5 * count


RIVALS = {"any flip": any_flip, "flip, two retries": flip_with_retries, "t-test": t_test}
COLUMNS = ["with the control", "baseline alone", *RIVALS]


def trials_at(rates: Rates, times: int, random: Random) -> list[list[bool]]:
    draw, trials = random.random, range(times)
    return [[draw() < rate for _ in trials] for rate in rates]


def sides(base: Rates, head: Rates, spell: bool, random: Random) -> tuple[Run, Run]:
    """The pull request's agent and the base's, which share one provider."""
    start, clock = random.randrange(len(head)), count()
    bad = range(start, start + spell * -(-len(head) // 10))

    def side(rates: Rates) -> Run:
        return lambda index, _: next(clock) not in bad and random.random() < rates[index]

    return side(head), side(base)


def simulate(
    profile: Profile, scenario: Scenario, pulls: int, columns: int
) -> list[tuple[float, float]] | None:
    """For each column, the share of pull requests that are red and the agent runs for each case."""
    random = Random(f"{profile.name}/{scenario.name}")
    results = []
    for _ in range(pulls):
        if not (rates := scenario.draw(profile, random)):
            return None
        before, base, head = rates
        baseline = trials_at(before, RULES.baseline_trials, random)
        run, on_base = sides(base, head, scenario.spell, random)
        window = baseline
        if scenario.merged:
            window = [[*old[1:], on_base(i, 0)] for i, old in enumerate(baseline)]
            baseline = trials_at(base, RULES.baseline_trials, random)
        row = [fairgate(window, run, scenario, on_base)]
        for rule in [None, *RIVALS.values()][: columns - 1]:
            run, _ = sides(base, head, scenario.spell, random)
            row.append(rule(baseline, run) if rule else fairgate(baseline, run, scenario))
        results.append(row)
    return [
        (fmean(red for red, _ in column), fmean(runs for _, runs in column) / len(profile.cases))
        for column in zip(*results, strict=True)
    ]


class Month:
    """Thirty pull requests, one a day, each with three pushes and a merge. None is harmful.

    Three in ten change the prompt, so that every case goes live, in each push and in the merge.
    """

    def __init__(self, profile: Profile, random: Random, gateway: bool) -> None:
        self.rates, self.random, self.gateway = profile.rates(random), random, gateway
        self.record: Record | None = None
        self.tapes = count()
        self.paid = {"run": 0, "record": 0}
        self.reds = 0
        self.job("record", START, live=True)
        self.paid["record"] = 0
        for day, changes_prompt in enumerate(random.sample([True] * 9 + [False] * 21, 30), 1):
            for job in ("run", "run", "run", "record"):
                self.job(job, START + timedelta(days=day), live=changes_prompt or not gateway)

    def job(self, job: str, now: datetime, live: bool) -> None:
        def draw(index: int) -> Trial:
            self.paid[job] += 1
            return trial(self.random.random() < self.rates[index])

        def first(index: int) -> Trial:
            tape = self.record.suites[0].cases[index].tape if self.record and not live else None
            if tape and (job == "run" or now - tape.recorded_at < timedelta(days=7)):
                return replayed(tape.outcome == "pass", tape.id)
            return replace(draw(index), tape=str(next(self.tapes)))

        cases = [CaseTrials(str(i), str(i), [first(i)]) for i in range(len(self.rates))]
        suites = [SuiteTrials("suite", cases, RULES, control=EXCUSES)]
        while requests := next_trials(suites, self.record, DEFAULT_FALSE_ALARM, job=job):
            for _, index, kind in requests:
                if kind == "trial":
                    cases[index].trials.append(draw(index))
                else:
                    cases[index].pairs = [*cases[index].pairs, Pair(draw(index), draw(index))]
        blank = Report(started_at=now, commit=str(now), job=job)
        report = conclude(blank, suites, self.record and Baseline(self.record, 0))
        self.reds += job == "run" and report.verdict == "fail"
        if job == "record":
            self.record = to_record(report, now, ancestor=self.record, previous=None)


def months(profile: Profile, times: int, gateway: bool) -> tuple[float, float, float]:
    """The share of pushes that are red, and the paid runs a case for a push and for a merge."""
    random, cases = Random(f"{profile.name}/month"), len(profile.cases)
    done = [Month(profile, random, gateway) for _ in range(times)]
    return (
        fmean(each.reds for each in done) / 90,
        fmean(each.paid["run"] for each in done) / 90 / cases,
        fmean(each.paid["record"] for each in done) / 30 / cases,
    )


def report(profile: Profile, options: argparse.Namespace, pool: ProcessPoolExecutor) -> bool:
    """Print a profile's table. Returns whether it met every target."""
    share = options.scale * min(1, 250 / len(profile.cases))
    columns = COLUMNS[: 1 if options.targets else len(COLUMNS) if options.rivals else 2]
    scenarios = [each for each in SCENARIOS if each.is_target or not options.targets]
    counts = [max(1, round((1000 if each.innocent else 500) * share)) for each in scenarios]
    rows = [
        pool.submit(simulate, profile, *each, len(columns))
        for each in zip(scenarios, counts, strict=True)
    ]
    times = max(1, round(8 * share))
    spans = {on: pool.submit(months, profile, times, on) for on in (False, True)}
    print(f"\n{profile.name} ({len(profile.cases):,} cases): share red, and agent runs per case")
    print(f"{'':28}{'pulls':>6}" + "".join(f"{name:>20}" for name in columns))
    met = True
    for scenario, pulls, future in zip(scenarios, counts, rows, strict=True):
        if row := future.result():
            met &= (good := scenario.meets_target(profile, *row[0]))
            cells = "".join(f"{red:>13.2%} {runs:6.2f}" for red, runs in row)
            print(f"{scenario.name:28}{pulls:>6}{cells}{'' if good else '  MISSED'}", flush=True)
    for gateway, future in spans.items():
        red, push, merge = future.result()
        in_all = 3 * push + merge
        met &= (
            good := not profile.real or (in_all <= 2 if gateway else push <= 1.5 and merge <= 1.3)
        )
        print(
            f"{times} months, {'with the gateway' if gateway else 'all live'}: "
            f"{red:.2%} of pushes red; paid runs per case: {push:.2f} a push, {merge:.2f} a merge, "
            f"{in_all:.2f} in all{'' if good else '  MISSED'}"
        )
    return met


_CLI = (sys.executable, "-m", "fairgate")
_AGENT = """\
import json, os

with open(os.environ["TRIALS"]) as file:
    TRIALS = json.load(file)

def answer(case, context):
    return "right" if TRIALS[case][context.trial - 1] else "wrong"
"""


def through_cli(
    baseline: Sequence[Sequence[bool]], trials: Sequence[Sequence[bool]], suites: int, shards: int
) -> Result:
    """Record and gate in a scratch repository, with an agent that replays these trials."""
    with tempfile.TemporaryDirectory() as scratch:
        repository, script = Path(scratch, "repository"), Path(scratch, "trials.json")
        environment = os.environ | {"TRIALS": str(script), "GIT_CONFIG_GLOBAL": os.devnull}

        def call(*command: str) -> int:
            done = subprocess.run(command, cwd=repository, env=environment, capture_output=True)
            if done.returncode > ("run" in command or "merge" in command):
                sys.exit(f"{' '.join(command)} failed:\n{done.stderr.decode()}")
            return done.returncode

        cases = [{"id": f"case-{index}", "input": index} for index in range(len(baseline))]
        common = {"policy": "regression", "assert": [{"equals": "right"}]}
        manifest = {
            "version": 1,
            "agent": {"python": "agent:answer", "control": "off"},
            "suites": [
                {"name": f"suite-{first}", "cases": cases[first::suites], **common}
                for first in range(suites)
            ],
        }
        repository.mkdir()
        (repository / "agent.py").write_text(_AGENT)
        (repository / "fairgate.yml").write_text(json.dumps(manifest))
        call("git", "init", "--initial-branch=main")
        call("git", "add", ".")
        call("git", "-c", "user.name=ci", "-c", "user.email=ci@example.com", "commit", "-m", "Base")
        script.write_text(json.dumps(baseline))
        call(*_CLI, "record")
        script.write_text(json.dumps(trials))
        gate = ["run", "--base", "main"]
        if shards:
            for part in range(1, shards + 1):
                call(*_CLI, *gate, "--shard", f"{part}/{shards}", "--out", f"shard-{part}")
            gate = ["merge", *map(str, repository.glob("shard-*/report.json"))]
        code = call(*_CLI, *gate)
        counts = json.loads((repository / ".fairgate/report.json").read_text())["counts"]
        return code == 1, counts["agent_runs"]


def compare_with_cli(profiles: Sequence[Profile], pulls: int) -> bool:
    """Given the same trials, the CLI must reach the same verdict in the same number of runs."""
    random, agreed, done = Random("cli"), 0, 0
    scenarios = [each for each in SCENARIOS if each.live == 1 and not (each.edited or each.spell)]
    while done < pulls:
        profile, scenario = random.choice(profiles), random.choice(scenarios)
        if rates := scenario.draw(profile, random):
            baseline = trials_at(rates[0], RULES.baseline_trials, random)
            trials = trials_at(rates[2], 64, random)
            simulated = fairgate(baseline, lambda i, j, own=trials: own[i][j], scenario)
            shards = random.choice([0, 3])
            real = through_cli(baseline, trials, scenario.suites, shards)
            label = f"{profile.name:20}{scenario.name:28}{'sharded' if shards else '':9}"
            print(f"{label}simulated {simulated}, CLI {real}", flush=True)
            agreed += real == simulated
            done += 1
    print(f"The CLI agreed on red or not, and on the agent runs, in {agreed} of {pulls}.")
    return agreed == pulls


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("profiles", nargs="?", type=Path, help="a JSON file of real agents")
    parser.add_argument("--scale", type=float, default=1, help="the share of pull requests to run")
    parser.add_argument("--only", action="append", help="profiles whose name has this text")
    parser.add_argument("--targets", action="store_true", help="run only what has a target")
    parser.add_argument("--rivals", action="store_true", help="also try three simpler rules")
    parser.add_argument("--jobs", type=int, help="processes to use (default: one for each core)")
    parser.add_argument("--cli", type=int, metavar="N", help="check N runs against the real CLI")
    options = parser.parse_args()
    path = options.profiles
    if not path and (folder := os.environ.get("FAIRGATE_TEST_DATA")):
        path = Path(folder, "flakiness.json")
    if path and not path.is_file():
        parser.error(f"{path} is not a file")
    profiles = [*(real_profiles(path) if path else ()), *SYNTHETIC]
    profiles = [
        each for each in profiles if any(part in each.name for part in options.only or [""])
    ]
    if not profiles:
        parser.error("no profile has that name")
    if options.cli:
        return 0 if compare_with_cli(profiles, options.cli) else 1
    with ProcessPoolExecutor(options.jobs) as pool:
        met = [report(profile, options, pool) for profile in profiles]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
