"""Promises that hold for any results, tried on seeded random ones."""

from copy import deepcopy
from dataclasses import replace
from random import Random

import pytest
from support.results import case, gate, graded, play, record, result, suite, trial

from fairgate.gate import next_trials
from fairgate.gate.budget import most_runs

SEEDS = range(200)


class World:
    """Suites of cases with two required assertions and an advisory one."""

    def __init__(self, seed, *, rates=(1, 1, 1, 1, 0.9, 0.5, 0), **rules):
        self.random = random = Random(seed)
        self.seed = seed
        self.rules = {
            name: {"policy": random.choice(["strict", "regression", "regression"])}
            | {"trials": random.choice([1, 1, 2])}
            | rules
            for name in "abc"[: random.randint(1, 3)]
        }
        self.ids = {
            name: [f"{name}{i}" for i in range(random.randint(1, 6))] for name in self.rules
        }
        self.rates = {id: random.choice(rates) for ids in self.ids.values() for id in ids}
        self.faults = random.choice([0, 0, 0.1, 0.5])
        self.base = record(*self.suites("base", 8))
        self.faults = random.choice([0, 0, 0.1, 0.5, 1])

    def trial(self, id, side, number):
        random = Random(f"{self.seed}/{id}/{side}/{number}")
        fault = random.choice("utjj") if random.random() < self.faults else None
        passed = random.random() < self.rates[id]
        if fault in ("u", "t") or (not passed and random.random() < 0.2):
            return trial(fault if fault in ("u", "t") else "x")
        return graded(
            result("check", "p" if passed else "f"),
            result("judge", "u" if fault else "p"),
            result("advice", random.choice("pfu"), required=False),
        )

    def suites(self, side="head", trials=None):
        def one(id, count):
            return case(id, [self.trial(id, side, number) for number in range(count)])

        return [
            suite(
                *[one(id, trials or rules["trials"]) for id in self.ids[name]], name=name, **rules
            )
            for name, rules in self.rules.items()
        ]

    def play(self, suites=None):
        def agent(case):
            return self.trial(case.fingerprint.removeprefix("input of "), "head", len(case.trials))

        return play(*(suites or self.suites()), base=self.base, agent=agent)

    def break_one(self):
        self.rates[id := self.random.choice(list(self.rates))] = 0
        return id


def test_a_pass_means_that_everything_required_was_graded_and_every_failure_is_known():
    passes = 0
    for seed in SEEDS:
        world = World(seed)
        if seed % 3 == 0:
            world.break_one()
        concluded = world.play()
        for each, found in concluded.cases() if concluded.verdict == "pass" else ():
            outcomes = {one.outcome for one in found.trials}
            if each.rules.policy == "strict":
                assert outcomes == {"pass"}, seed
            elif "pass" not in outcomes:
                assert found.base.passes < found.base.trials, seed
                results = [r for one in found.trials for r in one.assertions if r.required]
                known = {r.name for r in results if r.outcome != "ungraded"}
                assert known == {"completed"} | {r.name for r in results}, seed
        passes += concluded.verdict == "pass"
    assert passes > 20


def test_faults_alone_never_fail():
    for seed in SEEDS:
        concluded = World(seed, rates=[1], min_pass_rate=1).play()
        assert concluded.verdict != "fail", seed


def test_faults_do_not_make_known_failures_block():
    for seed in SEEDS:
        assert World(seed, rates=[1, 1, 0], policy="regression").play().verdict != "fail", seed


def test_a_steady_case_that_breaks_never_passes_whatever_else_goes_wrong():
    for seed in SEEDS:
        world = World(seed, rates=[1])
        broken = world.break_one()
        concluded = world.play()
        assert concluded.verdict != "pass", seed
        assert {found.id for _, found in concluded.cases() if found.blocking} <= {broken}, seed


def test_order_and_names_do_not_matter():
    for seed in SEEDS[:100]:
        world = World(seed)
        world.break_one()
        suites = world.suites()
        world.random.shuffle(suites)
        for each in suites:
            each.name += " renamed"
            each.cases = [replace(one, id=one.id + " renamed") for one in reversed(each.cases)]
        plain, moved = (
            {f.fingerprint: (f.change, f.blocking, len(f.trials)) for _, f in concluded.cases()}
            | {"verdict": concluded.verdict}
            for concluded in (world.play(), world.play(suites))
        )
        assert plain == moved, seed


def test_spending_is_capped_and_a_run_that_went_wrong_is_not_repeated():
    for seed in SEEDS:
        world = World(seed, policy="regression", trials=1, max_runs=[None, 8, 15][seed % 3])
        world.break_one()
        for each in world.play().suites:
            assert each.counts.agent_runs <= most_runs(each.rules, len(each.cases)), seed
            lost = [one for one in each.cases if one.trials[0].cause in ("timeout", "unavailable")]
            assert all(len(one.trials) == 1 for one in lost), seed


def test_deciding_changes_nothing_that_it_is_given():
    for seed in SEEDS[:20]:
        world = World(seed)
        suites = world.suites()
        kept = deepcopy((suites, world.base))
        next_trials(suites, world.base, 0.01)
        once = gate(*suites, base=world.base)
        assert (suites, world.base) == kept
        assert gate(*once.suites, base=world.base) == once


@pytest.mark.parametrize(("rate", "suites"), [(0.5, 1), (0.9, 1), (0.7, 3)])
def test_false_alarms_stay_within_the_budget(rate, suites):
    """The budget is large here, so that a few hundred pull requests can measure it."""
    random, reds = Random(1), 0

    def letter():
        return "p" if random.random() < rate else "f"

    def split(trials):
        cases = [case(str(id), [letter() for _ in range(trials)]) for id in range(18)]
        return [
            suite(*cases[first::suites], name=str(first), policy="regression")
            for first in range(suites)
        ]

    for _ in range(200):
        base = record(*split(8))
        concluded = play(*split(1), base=base, agent=lambda _: letter(), false_alarm=0.2)
        reds += concluded.verdict == "fail"
    assert 0 < reds <= 0.2 * 200
