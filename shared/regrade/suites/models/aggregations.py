"""Ready-made ways to aggregate. An item that lacks the measurement is an error, not a gap."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from msgspec import Struct

from regrade.suites.models.items import MeasuredTestItem

K = TypeVar("K", bound=Hashable)
Items = Sequence[MeasuredTestItem]


class MeasurementStats(Struct):
    sum: float
    mean: float
    count: int
    population_variance: float
    population_std_dev: float


def get_measurements(name: str, items: Items) -> list[float]:
    return [item.measurements[name] for item in items]


def sum_measurements(name: str, items: Items) -> float:
    return math.fsum(get_measurements(name, items))


def mean_of_measurement(name: str, items: Items) -> float:
    return statistics.fmean(get_measurements(name, items))


def f1_score(predicted: str, actual: str, items: Items) -> float:
    """The F1 of two yes-or-no measurements. It is 0 if neither is ever true."""
    said_yes = [bool(each) for each in get_measurements(predicted, items)]
    is_yes = [bool(each) for each in get_measurements(actual, items)]
    hits = sum(said and true for said, true in zip(said_yes, is_yes, strict=True))
    return 2 * hits / (sum(said_yes) + sum(is_yes)) if hits else 0.0


def get_measurement_stats(name: str, items: Items) -> MeasurementStats:
    values = get_measurements(name, items)
    total, variance = math.fsum(values), statistics.pvariance(values)
    return MeasurementStats(total, total / len(values), len(values), variance, math.sqrt(variance))


def get_measurement_stats_by_key(
    name: str, items: Items, *, key: Callable[[MeasuredTestItem], K]
) -> dict[K, MeasurementStats]:
    groups: defaultdict[K, list[MeasuredTestItem]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return {value: get_measurement_stats(name, group) for value, group in groups.items()}
