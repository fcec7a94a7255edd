"""Simulate pull requests against the `regression` policy and three rival rules.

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
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from random import Random
from statistics import NormalDist

from fairgate.gate.aligning import AlignedSuite, align_case
from fairgate.gate.policies import decide
from fairgate.model.evals import DEFAULT_FALSE_ALARM, Rules
from fairgate.model.record import RecordedCase, to_letters
from fairgate.model.results import CaseTrials, SuiteTrials, Trial
from fairgate.model.run import Run as AgentRun

RULES = Rules(policy="regression")
RELIABLE = 0.95
TRIALS = {True: Trial(AgentRun(), "pass"), False: Trial(AgentRun(), "fail")}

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


@dataclass(frozen=True)
class Scenario:
    name: str
    pulls: int
    suites: int = 1
    drop: float = 0
    breaks_one: bool = False

    def draw(self, profile: Profile, random: Random) -> tuple[list[float], list[float]] | None:
        """The pass rates on the base and on the pull request, if the profile allows this change."""
        for _ in range(100):
            base = profile.rates(random)
            if not self.breaks_one:
                kept = max(0.0, 1 - self.drop * len(base) / sum(base))
                return base, [rate * kept for rate in base]
            if reliable := [index for index, rate in enumerate(base) if rate >= RELIABLE]:
                broken = random.choice(reliable)
                return base, [0.0 if index == broken else rate for index, rate in enumerate(base)]
        return None

    def meets_target(self, profile: Profile, red: float, runs: float) -> bool:
        """The budget for false alarms holds everywhere. The other targets are for real agents."""
        if not self.drop and not self.breaks_one:
            costly = profile.real and self.suites == 1 and runs > 1.5
            return red <= DEFAULT_FALSE_ALARM and not costly
        if not profile.real:
            return True
        if self.breaks_one:
            return red >= 0.98
        return red >= 0.93 if self.drop >= 0.15 else red >= 0.95 or len(profile.cases) < 80


SCENARIOS = [
    Scenario("unchanged", 5000),
    Scenario("unchanged, 5 suites", 5000, suites=5),
    Scenario("one case breaks", 2000, breaks_one=True),
    Scenario("drop of 15", 2000, drop=0.15),
    Scenario("drop of 10", 2000, drop=0.10),
    Scenario("drop of 15, 5 suites", 2000, suites=5, drop=0.15),
]


def fairgate(baseline: Sequence[Sequence[bool]], run: Run, suites: int) -> Result:
    parts = [
        AlignedSuite(SuiteTrials(str(number), [], RULES), [], True) for number in range(suites)
    ]
    for index, trials in enumerate(baseline):
        recorded = RecordedCase("", "", to_letters(TRIALS[each].outcome for each in trials))
        case = CaseTrials("", "", [TRIALS[run(index, 0)]])
        parts[index % suites].cases.append(align_case(case, divmod(index, suites)[::-1], recorded))
    while True:
        decisions, requests = decide(parts, DEFAULT_FALSE_ALARM)
        if not requests:
            red = any(
                each.drop == "dropped" or "broken" in each.suspects.values() for each in decisions
            )
            return red, sum(len(each.outcomes) for part in parts for each in part.cases)
        for number, index, _ in requests:
            old = parts[number].cases[index]
            old.case.trials.append(TRIALS[run(number + index * suites, len(old.outcomes))])
            parts[number].cases[index] = align_case(old.case, old.position, old.recorded)


def any_flip(baseline: Sequence[Sequence[bool]], run: Run, suites: int) -> Result:
    return any(base[0] and not run(index, 0) for index, base in enumerate(baseline)), len(baseline)


def flip_with_retries(baseline: Sequence[Sequence[bool]], run: Run, suites: int) -> Result:
    red, runs = False, len(baseline)
    for index, base in enumerate(baseline):
        if base[0]:
            first_pass = next((trial for trial in range(3) if run(index, trial)), None)
            red |= first_pass is None
            runs += 2 if first_pass is None else first_pass
    return red, runs


def t_test(baseline: Sequence[Sequence[bool]], run: Run, suites: int) -> Result:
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


GATES = {
    "fairgate": (fairgate, RULES.baseline_trials),
    "any flip": (any_flip, 1),
    "flip, two retries": (flip_with_retries, 1),
    "t-test, five trials": (t_test, 5),
}
"""Each rule, and the trials of each case that its baseline takes."""


def trials_at(rates: Sequence[float], count: int, random: Random) -> list[list[bool]]:
    draw, trials = random.random, range(count)
    return [[draw() < rate for _ in trials] for rate in rates]


def simulate(profile: Profile, scenario: Scenario, pulls: int) -> list[tuple[float, float]] | None:
    """For each gate, the share of pull requests that are red and the agent runs for each case."""
    random = Random(f"{profile.name}/{scenario.name}")
    reds, runs = [0] * len(GATES), [0] * len(GATES)
    for _ in range(pulls):
        if not (rates := scenario.draw(profile, random)):
            return None
        baseline = trials_at(rates[0], RULES.baseline_trials, random)

        def run(index: int, trial: int, head: Sequence[float] = rates[1]) -> bool:
            return random.random() < head[index]

        for position, (gate, _) in enumerate(GATES.values()):
            red, spent = gate(baseline, run, scenario.suites)
            reds[position] += red
            runs[position] += spent
    cases = pulls * len(profile.cases)
    return [(red / pulls, spent / cases) for red, spent in zip(reds, runs, strict=True)]


def report(profile: Profile, scale: float, pool: ProcessPoolExecutor) -> bool:
    """Print a profile's table. Returns whether it met every target."""
    share = scale * min(1, 500 / len(profile.cases))
    counts = [max(1, round(scenario.pulls * share)) for scenario in SCENARIOS]
    rows = pool.map(simulate, [profile] * len(counts), SCENARIOS, counts)
    print(f"\n{profile.name} ({len(profile.cases):,} cases): share red, and agent runs per case")
    print(f"{'':22}{'pulls':>6}" + "".join(f"{name:>22}" for name in GATES))
    met = True
    for scenario, pulls, row in zip(SCENARIOS, counts, rows, strict=True):
        if row:
            good = scenario.meets_target(profile, *row[0])
            cells = "".join(f"{red:>15.2%} {runs:6.2f}" for red, runs in row)
            print(f"{scenario.name:22}{pulls:>6}{cells}{'' if good else '  MISSED'}", flush=True)
            met &= good
    print(f"{'recording a merge':28}" + "".join(f"{cost:>22.2f}" for _, cost in GATES.values()))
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
            "agent": {"python": "agent:answer"},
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
    while done < pulls:
        profile, scenario = random.choice(profiles), SCENARIOS[done % len(SCENARIOS)]
        if rates := scenario.draw(profile, random):
            baseline = trials_at(rates[0], RULES.baseline_trials, random)
            trials = trials_at(rates[1], 64, random)
            simulated = fairgate(baseline, lambda i, j, own=trials: own[i][j], scenario.suites)
            shards = random.choice([0, 3])
            real = through_cli(baseline, trials, scenario.suites, shards)
            label = f"{profile.name:20}{scenario.name:22}{'sharded' if shards else '':9}"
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
        met = [report(profile, options.scale, pool) for profile in profiles]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
