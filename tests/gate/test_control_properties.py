"""Promises about the control, replay and acceptance, tried on seeded random runs."""

import os
from copy import deepcopy
from dataclasses import replace
from random import Random

from support.results import (
    BLAMES_ONLY,
    EXCUSES,
    NO_CONTROL,
    NOW,
    case,
    checks,
    ended,
    gate,
    play,
    record,
    replayed,
    suite,
    trial,
)

from fairgate.gate import next_trials, to_accept
from fairgate.gate.budget import most_runs

SEEDS = range(int(os.environ.get("FAIRGATE_TEST_SEEDS", "40")))
ENDINGS = {
    "fine": checks(a="p", b="p"),
    "a": checks(a="f", b="p"),
    "b": checks(a="p", b="f"),
    "both": checks(a="f", b="f"),
    "raises": trial("x"),
    "hangs": trial("t"),
    "no build": ended("ungraded", "build", ran=False),
    "outage": trial("u"),
    "no judge": checks(a="p", b="u"),
    "a, no judge": checks(a="f", b="u"),
}
FAILURES = ["a", "b", "both", "raises"]


class World:
    """Each case has the endings that it draws from: in the baseline, on the base now, and here."""

    def __init__(self, seed, controls=(EXCUSES, BLAMES_ONLY, NO_CONTROL), **rules):
        self.random = random = Random(seed)
        self.rules = {
            name: {"policy": random.choice(["strict", "regression", "regression"])}
            | {"control": random.choice(controls), "trials": random.choice([1, 1, 2])}
            | rules
            for name in "xyz"[: random.randint(1, 3)]
        }
        self.ids = {
            name: [f"{name}{i}" for i in range(random.randint(1, 7))] for name in self.rules
        }
        everything = [id for ids in self.ids.values() for id in ids]
        self.sessions = {id: random.choice([None] * 6 + ["s", "t"]) for id in everything}
        self.before, self.base, self.head = ({id: ["fine"] for id in everything} for _ in range(3))
        self.taped = set()

    def scramble(self):
        random = self.random
        for side in (self.before, self.base, self.head):
            for id in side:
                if random.random() < 0.35:
                    side[id] = random.choices(["fine", *ENDINGS], k=random.randint(1, 3))
        self.taped = {id for id in self.head if random.random() < 0.3}
        return self

    def draw(self, side):
        return lambda case: ENDINGS[self.random.choice(side[case.id])]

    def suites(self, side, trials=None):
        def one(id, count):
            made = case(id, [], session=self.sessions[id])
            made.trials += [replace(self.draw(side)(made), tape="tape") for _ in range(count)]
            return made

        return [
            suite(
                *[one(id, trials or rules["trials"]) for id in self.ids[name]], name=name, **rules
            )
            for name, rules in self.rules.items()
        ]

    def play(self, **fields):
        self.record = record(*self.suites(self.before, 8))
        tapes = {each.id: each.tape for part in self.record.suites for each in part.cases}
        self.ran = self.suites(self.head)

        def on_tape(case, made):
            return replayed(made, tapes[case.id].outcome[0]) if tapes[case.id] else made

        for each in (each for part in self.ran for each in part.cases if each.id in self.taped):
            each.trials[0] = on_tape(each, each.trials[0])
        return play(
            *self.ran,
            base=self.record,
            agent=self.draw(self.head),
            control=self.draw(self.base),
            on_tape=lambda case: on_tape(case, self.draw(self.base)(case)),
            **fields,
        )


def test_whatever_happens_the_runs_end_and_the_verdict_means_what_it_says():
    for seed in SEEDS:
        world = World(seed).scramble()
        concluded = world.play()
        for each, found in concluded.cases():
            control = world.rules[each.name]["control"]
            failed = {r.name for t in found.trials for r in t.assertions if r.outcome == "fail"}
            assert found.blocking == bool(found.blocked_by), seed
            assert {*found.blocked_by} <= failed, seed
            assert (found.outcome == "ungraded") == bool(found.cause), seed
            assert found.cause != "environment" or control.excuses, seed
            assert not found.pairs or control.runs or found.session, seed
            if concluded.verdict == "pass":
                assert found.outcome != "ungraded", seed
                assert not found.unsettled, seed
        blocks = [found.blocking for _, found in concluded.cases()]
        blocks += [one.blocks for each in concluded.suites for one in each.requirements]
        assert (concluded.verdict == "fail") == any(blocks), seed

        kept = deepcopy((world.ran, world.record))
        assert gate(*world.ran, base=world.record) == concluded, seed
        assert next_trials(world.ran, world.record, 0.01) == [], seed
        assert (world.ran, world.record) == kept, seed


def test_pairs_stay_within_max_runs():
    for seed in SEEDS:
        world = World(
            seed, policy="regression", trials=1, max_runs=[None, 12, 40][seed % 3]
        ).scramble()
        world.sessions, world.taped = dict.fromkeys(world.sessions), set()
        world.play()
        for each in world.ran:
            runs = sum(len(one.trials) + 2 * len(one.pairs) for one in each.cases)
            assert runs <= most_runs(each.rules, len(each.cases), each.control), seed


def test_what_both_sides_always_do_is_never_red_where_the_control_can_excuse():
    for seed in SEEDS:
        world = World(seed, [EXCUSES])
        for id in world.head:
            if world.random.random() < 0.4:
                world.head[id] = world.base[id] = [world.random.choice(list(ENDINGS))]
        assert world.play().verdict != "fail", seed


def test_a_break_is_red_whatever_else_the_base_and_the_pull_request_share():
    for seed in SEEDS:
        world = World(seed, [EXCUSES, BLAMES_ONLY])
        world.sessions = dict.fromkeys(world.sessions)
        broken, *others = world.random.sample(list(world.head), len(world.head))
        for id in others[: seed % 4]:
            world.head[id] = world.base[id] = [world.random.choice([*FAILURES, "hangs", "outage"])]
        world.before[broken] = [world.random.choice(["fine", "outage"])]
        world.head[broken] = [world.random.choice([*FAILURES, "hangs"])]
        assert world.play().verdict == "fail", seed


def test_a_base_that_fails_where_the_pull_request_does_not_excuses_no_break():
    for seed in SEEDS:
        world = World(seed, [EXCUSES])
        broken, *others = world.random.sample(list(world.head), len(world.head))
        world.head[broken] = [failure := world.random.choice(FAILURES)]
        world.base = {id: [failure] for id in world.base}
        assert world.play().verdict == "fail" or not others, seed


def test_accepting_what_blocked_leaves_nothing_of_it_blocking():
    for seed in SEEDS:
        red = World(seed).scramble().play()
        accepted = to_accept(red, "why", NOW.date())
        assert bool(accepted) == (red.verdict == "fail"), seed
        for _, found in World(seed).scramble().play(accepted=accepted).cases():
            assert not {one.assertion for one in accepted if one.case == found.id} & {
                *found.blocked_by
            }, seed


def test_a_recording_ends_and_its_rows_line_up():
    for seed in SEEDS:
        world = World(seed).scramble()
        concluded = world.play(job="record")
        assert not any(found.pairs or len(found.trials) > 9 for _, found in concluded.cases()), seed
        for each in record(*world.ran, commit="next", ancestor=world.record).suites:
            for kept in each.cases:
                assert {len(row.outcomes) for row in kept.assertions} <= {len(kept.outcomes)}, seed
                for index, outcome in enumerate(kept.outcomes):
                    assert (outcome == "f") == any(
                        row.outcomes[index] == "f" for row in kept.assertions
                    ), seed
