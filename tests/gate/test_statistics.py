"""The statistics, against exact sums worked out another way."""

from collections import Counter
from itertools import combinations, product
from math import comb, log

import pytest

from fairgate.gate.budget import Risk
from fairgate.gate.control import BROKEN
from fairgate.gate.drops import DROPPED
from fairgate.gate.statistics import (
    Table,
    Tally,
    drop_chance,
    fall_chance,
    rate_change,
    streak_chance,
    streak_needed,
    winnings,
)


def binomial(passes, trials, rate):
    return comb(trials, passes) * rate**passes * (1 - rate) ** (trials - passes)


@pytest.mark.parametrize(("passes", "trials", "failures"), [(8, 8, 9), (6, 8, 20), (1, 1, 3)])
def test_a_streak_is_weighed_at_the_pass_rate_that_best_excuses_it(passes, trials, failures):
    rates = [step / 2000 for step in range(2001)]
    most = max(binomial(passes, trials, rate) * (1 - rate) ** failures for rate in rates)
    assert streak_chance(passes, trials, failures) == pytest.approx(most, rel=1e-4)


@pytest.mark.parametrize("trials", [1, 3, 4, 8, 20])
@pytest.mark.parametrize("allowance", [1e-2, 1e-4, 1e-6])
def test_no_pass_rate_makes_a_case_look_broken_more_often_than_allowed(trials, allowance):
    streaks = {
        passes: streak_needed(Tally(passes, trials), allowance) for passes in range(trials + 1)
    }
    for rate in (step / 100 for step in range(101)):
        alarms = [binomial(k, trials, rate) * (1 - rate) ** n for k, n in streaks.items() if n]
        assert sum(alarms) <= allowance


def test_the_default_baseline_can_show_one_broken_case_in_a_hundred_thousand():
    assert streak_needed(Tally(8, 8), Risk(0.01, 100_000, 1).per_case) == 28


@pytest.mark.parametrize("control", [False, True])
@pytest.mark.parametrize("sizes", [[50], [10, 40], [1, 2, 3, 4, 90]])
def test_the_parts_of_the_budget_add_up_to_it(sizes, control):
    risk = Risk(0.01, sum(sizes), len(sizes), control)
    looks = sum(map(risk.for_look, sizes if len(sizes) == 1 else [*sizes, sum(sizes)]))
    streaks = (risk.per_case + 3 * risk.per_assertion(3)) * sum(sizes)
    assert looks == pytest.approx(risk.for_drop(sum(sizes)))
    assert streaks + looks + control * 4 * risk.per_suspect(4) == pytest.approx(0.01)


@pytest.mark.parametrize("stakes", [BROKEN, DROPPED])
def test_the_bet_is_fair_at_every_step(stakes):
    assert winnings(0, 0, stakes) == pytest.approx(1)
    for won, lost in product(range(12), repeat=2):
        after = (winnings(won + 1, lost, stakes) + winnings(won, lost + 1, stakes)) / 2
        assert after == pytest.approx(winnings(won, lost, stakes))
    assert winnings(100_000, 0, stakes) > 1e100


@pytest.mark.parametrize("table", [Table(4, 4, 0, 3), Table(3, 5, 1, 4), Table(0, 2, 2, 2)])
def test_fall_chance_counts_the_ways_to_deal_the_passes(table):
    places = range(table.base_trials + table.trials)
    deals = list(combinations(places, table.base_passes + table.passes))
    as_low = [deal for deal in deals if sum(place < table.trials for place in deal) <= table.passes]
    assert fall_chance(table) == pytest.approx(len(as_low) / len(deals))


def exact_drop_chance(tables):
    sums, seen = Counter({0.0: 1.0}), 0.0
    for (base_passes, base_trials, passes, trials), cases in tables.items():
        total, runs = base_passes + passes, base_trials + trials
        weight = round(log(1 + 0.25 / (1 - (total + 0.5) / (runs + 1))), 3)
        seen += cases * weight * passes
        for _ in range(cases):
            sums, earlier = Counter(), sums
            for here in range(min(total, trials) + 1):
                share = comb(trials, here) * comb(base_trials, total - here) / comb(runs, total)
                for value, chance in earlier.items() if share else ():
                    sums[round(value + weight * here, 3)] += chance * share
    return sum(chance for value, chance in sums.items() if value <= seen + 1e-6)


@pytest.mark.parametrize(
    ("tables", "tolerance"),
    [
        ({Table(4, 8, 0, 1): 40, Table(3, 8, 1, 1): 15}, 0.03),
        ({Table(8, 8, 0, 1): 6, Table(7, 8, 1, 1): 9, Table(8, 8, 1, 1): 80}, 0.15),
        ({Table(6, 8, 1, 5): 3, Table(4, 8, 3, 5): 4}, 0.05),
        ({Table(8, 8, 0, 1): 3}, 0.75),
        ({Table(8, 8, 1, 3): 2, Table(4, 8, 1, 3): 6, Table(1, 8, 1, 3): 3}, 0.75),
    ],
)
def test_drop_chance_is_near_the_exact_test_and_errs_on_the_safe_side(tables, tolerance):
    assert 0.99 < drop_chance(tables) / exact_drop_chance(tables) < 1 + tolerance


def test_drop_chance_at_the_extremes():
    assert drop_chance({}) == drop_chance({Table(8, 8, 1, 1): 9, Table(0, 8, 0, 1): 9}) == 1
    assert drop_chance({Table(4, 8, 1, 1): 9}) == 1
    assert drop_chance({Table(8, 8, 0, 1): 100_000}) == 0
    assert drop_chance({Table(1000, 1000, 0, 1000): 3}) < 1e-100


def test_an_interval_stays_within_what_is_possible():
    assert rate_change({}) is None
    assert rate_change({Table(1, 1, 0, 1): 1}).low == -1
    assert rate_change({Table(0, 1, 1, 1): 1}).high == 1
