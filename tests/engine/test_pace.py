"""Adaptive concurrency, against simulated targets: no clock is read."""

import random

import pytest

from regrade.engine.pace import Limit

CEILING = 128


def throughput(limit, latency_at, answers=20_000, refuse_above=CEILING):
    """Answers a second. With `limit.value` in flight, one ends each latency ÷ limit seconds."""
    elapsed = 0.0
    for _ in range(answers):
        while limit.value > refuse_above:
            limit.refused()
        latency = latency_at(limit.value)
        elapsed += latency / limit.value
        limit.answered(latency)
    return answers / elapsed


@pytest.mark.parametrize("spread", [0, 0.7])
@pytest.mark.parametrize("capacity", [1, 3, 10, 37, 100])
@pytest.mark.parametrize("overload", ["queues", "refuses"])
def test_it_finds_a_hidden_capacity(overload, capacity, spread):
    chance, limit = random.Random(capacity), Limit(CEILING)

    def latency(in_flight):
        return chance.lognormvariate(-(spread**2) / 2, spread) * max(1, in_flight / capacity)

    refuse_above = capacity if overload == "refuses" else CEILING
    reached = throughput(limit, latency, 800 * capacity + 2000, refuse_above)
    assert reached >= 0.85 * capacity
    assert limit.value <= 3 * capacity + 3


def test_it_backs_off_a_target_that_slows_down_under_load():
    reached = throughput(Limit(CEILING), lambda in_flight: max(1, in_flight / 20) ** 2)
    assert reached >= 0.85 * 20


def test_it_climbs_while_throughput_rises_even_if_latency_does_too():
    def latency(in_flight):
        return 1 + in_flight / 100

    assert throughput(Limit(CEILING), latency) >= 0.85 * CEILING / latency(CEILING)


def test_it_stops_at_the_ceiling():
    assert 0.85 * 40 <= throughput(Limit(40), lambda _: 1) <= 40


def test_a_target_that_slows_on_its_own_does_not_collapse_the_limit():
    limit = Limit(CEILING)
    throughput(limit, lambda _: 1)
    assert throughput(limit, lambda _: 3) >= 0.85 * CEILING / 3
