import math
import random

import pytest

from regrade.stats.latency import MAX_SLOWED, Timings


def conclude(pairs):
    timings = Timings()
    for label, (candidate, baseline) in enumerate(pairs):
        timings.add(candidate, baseline, label)
    return timings.conclude()


def timed(rng, requests, typical_ms, ratio=1):
    """Pairs of times on a busy machine, where one call in ten waits its turn."""

    def call(ms):
        return ms * rng.lognormvariate(0, 0.3) + rng.choices([0, 20], [9, 1])[0] * rng.random()

    costs = (typical_ms * rng.lognormvariate(0, 1) for _ in range(requests))
    return [(call(ratio * cost), call(cost)) for cost in costs]


def test_a_slower_grader_is_named_with_its_ratio():
    found = conclude((3 * ms, ms) for ms in range(20, 120))
    assert found.slower
    assert found.in_words().startswith("3.0 times slower than the baseline on the same 100 ")
    assert [slowed.label for slowed in found.slowed_most] == [99, 98, 97, 96, 95][:MAX_SLOWED]


def test_a_faster_grader_is_not_slower():
    found = conclude((ms, 2 * ms) for ms in range(20, 120))
    assert (found.slower, found.slowed_most) == (False, ())
    assert found.in_words().startswith("2.0 times faster")


def test_the_interval_covers_the_true_ratio():
    rng = random.Random(1)
    runs = [conclude(timed(rng, 30, 1000, ratio=3)) for _ in range(300)]
    assert sum(found.low <= 3 <= found.high for found in runs) >= 276
    assert all(found.slower for found in runs)


@pytest.mark.parametrize("typical_ms", [0.2, 140])
@pytest.mark.parametrize("requests", [10, 50])
def test_an_unchanged_grader_with_cold_starts_is_not_slower(typical_ms, requests):
    rng = random.Random(2)
    for _ in range(100):
        pairs = timed(rng, requests, typical_ms)
        cold = requests // 5
        pairs[:cold] = [(new + 3000, old) for new, old in pairs[:cold]]
        assert not conclude(pairs).slower


@pytest.mark.parametrize("pair", [(0.6, 0.2), (1100, 1000), (1, 0), (0, 0)])
def test_one_margin_alone_is_not_enough(pair):
    assert not conclude([pair] * 500).slower


def test_too_few_requests_give_no_comparison():
    assert conclude([(900, 10)] * 9) is None


@pytest.mark.parametrize("ms", [-1, math.nan, math.inf])
def test_an_impossible_time_is_refused(ms):
    with pytest.raises(ValueError, match="A time must be"):
        conclude([(ms, 1)])
