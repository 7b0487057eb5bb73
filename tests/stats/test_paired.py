import math
import random

import pytest

from regrade.stats.paired import Differences, student_quantile


def estimate(differences, weights=None, **options):
    accumulated = Differences()
    for difference, weight in zip(differences, weights or [1] * len(differences), strict=True):
        accumulated.add(difference, weight)
    return accumulated.estimate(**options)


@pytest.mark.parametrize("units", [5, 30, 300])
def test_no_difference_seen_still_leaves_room_for_a_rare_one(units):
    found = estimate([0] * units)
    assert found.at_most >= 1 - 0.05 ** (1 / units)
    assert found.high == -found.low == pytest.approx(3.689 / units, rel=1e-3)
    assert (found.mean, found.p_value) == (0, 1)


@pytest.mark.parametrize("differences", [[], [0], [1], [-1]])
def test_one_unit_or_none_rules_out_nothing(differences):
    found = estimate(differences)
    assert (found.low, found.high) == (-1, 1)


@pytest.mark.parametrize("units", [3, 10, 40, 150])
def test_the_bounds_cover_every_rate_of_changes_in_one_direction(units):
    by_count = [estimate([1] * k + [0] * (units - k)) for k in range(units + 1)]
    for rate in (step / 200 for step in range(1, 200)):
        inside = under = over = 0
        for k, found in enumerate(by_count):
            chance = math.comb(units, k) * rate**k * (1 - rate) ** (units - k)
            inside += chance * (found.low <= rate <= found.high)
            under += chance * (rate <= found.at_most)
            over += chance * (rate >= found.at_least)
        assert min(inside, under, over) >= 0.93, rate


@pytest.mark.parametrize(("gain", "loss"), [(0.01, 0.04), (0.2, 0.3), (0, 0.1)])
def test_the_interval_covers_when_a_few_units_hold_most_records(gain, loss):
    rng = random.Random(1)
    weights = [200 // rank for rank in range(1, 81)]
    covered = 0
    for _ in range(300):
        found = estimate(rng.choices([1, -1, 0], [gain, loss, 1 - gain - loss], k=80), weights)
        covered += found.low <= gain - loss <= found.high
    assert covered >= 285


def test_records_that_share_a_request_count_in_the_mean_but_not_as_evidence():
    differences = [1, 0, 0, -1, 1, 0, 0, 0]
    assert estimate(differences, [1024] * 8) == estimate(differences)
    assert estimate([1, 0], [3, 1]).mean == 0.75


def test_many_units_give_the_textbook_interval_and_mcnemars_test():
    found = estimate([1] * 1100 + [-1] * 1000 + [0] * 7900)
    assert found.high - found.mean == pytest.approx(1.96 * math.sqrt(0.21 / 10_000), rel=0.01)
    assert found.p_value == pytest.approx(0.0291, abs=1e-4)


def test_another_scale_and_a_higher_level_widen_the_bounds():
    plain = estimate([1, 0, 0, 0] * 9)
    assert estimate([20, 0, 0, 0] * 9, reach=20).high == pytest.approx(20 * plain.high)
    assert estimate([1, 0, 0, 0] * 9, level=0.99).at_most > plain.high > plain.at_most


@pytest.mark.parametrize(("freedom", "table"), [(3, 3.182), (9, 2.262), (100, 1.984)])
def test_students_quantile_agrees_with_the_table(freedom, table):
    assert student_quantile(0.975, freedom) == pytest.approx(table, rel=0.01)


@pytest.mark.parametrize(("difference", "weight"), [(math.nan, 1), (1e200, 1), (0, 0)])
def test_what_cannot_be_averaged_is_refused(difference, weight):
    with pytest.raises(ValueError, match="must be"):
        Differences().add(difference, weight)
