import math
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrsim.experiments import stats


@pytest.mark.parametrize(
    ("freedom", "t"), [(1, 12.706), (2, 4.303), (3, 3.182), (9, 2.262), (30, 2.042), (999, 1.962)]
)
def test_t_quantiles_are_those_of_the_printed_tables(freedom, t):
    assert stats.t_quantile(freedom) == pytest.approx(t, abs=5e-4)


def test_an_interval_worked_out_by_hand():
    found = stats.estimate([1, 2, 3, 4])
    assert found.mean == 2.5
    assert found.margin == pytest.approx(3.1824 * math.sqrt(5 / 3) / 2, rel=1e-4)


def test_equal_arms_are_called_different_one_time_in_twenty():
    rng = Random(1)

    def clear():
        luck = [rng.gauss(100, 30) for _ in range(6)]
        a, b = ({seed: x + rng.gauss(0, 2) for seed, x in enumerate(luck)} for _ in "ab")
        return stats.change(a, b).clear

    assert 0.035 < sum(clear() for _ in range(2000)) / 2000 < 0.065


def test_pairing_finds_a_difference_that_the_spread_between_seeds_hides():
    base = {0: 100, 1: 200, 2: 50, 3: 300}
    slower = {0: 102, 1: 203, 2: 52, 3: 303}
    assert stats.estimate(list(base.values())).margin > 100
    change = stats.change(slower, base)
    assert change.clear
    assert change.mean == pytest.approx(2.5 / 162.5)


def test_only_seeds_that_both_arms_finished_are_paired():
    assert stats.change({0: 11, 1: 11, 2: 999}, {0: 10, 1: 10}).mean == pytest.approx(0.1)
    assert stats.change({0: 1}, {1: 1}) is None


def test_one_seed_is_never_clear():
    assert not stats.change({0: 1000}, {0: 1}).clear


@given(st.lists(st.tuples(st.floats(1, 1e4), st.floats(1, 1e4)), min_size=2, max_size=9))
def test_swapping_the_arms_turns_the_sign_and_keeps_the_strength(pairs):
    a, b = (dict(enumerate(side)) for side in zip(*pairs, strict=True))
    there, back = stats.change(a, b), stats.change(b, a)
    assert there.mean * back.margin == pytest.approx(-back.mean * there.margin, abs=1e-6)
