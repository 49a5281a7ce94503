import random

import pytest

from handoffs.problems.rates import chance, is_rising
from handoffs.queries.figures.turning_points import turn_for_the_worse


def hits(seed, *stretches):
    """The runs that fail, given so many runs at each rate."""
    dice = random.Random(seed)
    rates = [rate for runs, rate in stretches for _ in range(runs)]
    return [position for position, rate in enumerate(rates, 1) if dice.random() < rate]


def ever_rises(positions):
    return any(is_rising(positions, positions[0], each) for each in positions)


def test_the_chance_is_that_of_fishers_tea_tasting():
    assert (chance(4, 4, 0, 4), chance(3, 4, 1, 4)) == pytest.approx((1 / 70, 17 / 70))


@pytest.mark.parametrize("seed", range(5))
def test_only_a_real_rise_counts(seed):
    steady = hits(seed, (3_000, 0.05))

    assert not ever_rises(steady)
    assert turn_for_the_worse(bytes(each in set(steady) for each in range(3_000))) is None
    assert not ever_rises(hits(seed, (300, 0), (500, 0.2)))
    assert ever_rises(hits(seed, (500, 0.05), (100, 0.4)))
