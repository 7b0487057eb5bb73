"""Finds the conditions that best separate failed requests from passed ones.

Each request is one bit, and each condition an integer with the bits of the requests that meet it.
Requests count once however many students made them: a popular one is not more evidence.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from regrade.suites.replay.analysis import traits

MAX_RULES = 12
# Log-likelihood that a condition must gain, beyond what the best of its family gains by chance.
MARGIN = 1.0
# A second condition must keep this share of the failures that the first one has.
KEPT_BY_NARROWING = 0.9
# And it must set aside this many passes, or it is a coincidence that lengthens the description.
DROPPED_BY_NARROWING = 5


class Condition(NamedTuple):
    family: str
    name: str
    value: str = ""

    def in_words(self) -> str:
        name = self.name
        return {
            "area": f"area {name}",
            "set": f"parameters `{name}`",
            "value": f"`{name}={self.value}`",
            "has": f"`{name}` is set",
            "lacks": f"`{name}` is not set",
            "trait": traits.in_words(name),
        }[self.family]


Rule = tuple[Condition, ...]
# Of conditions that fit equally well, the first explains most.
_PREFERRED = ("value", "has", "lacks", "area", "set", "trait")


@lru_cache(maxsize=4096)
def of_place(area: str, param_set: str) -> frozenset[Condition]:
    found = [Condition("set", param_set), *([Condition("area", area)] if area else [])]
    for name, value in json.loads(param_set).items():
        found += [Condition("has", name), Condition("value", name, json.dumps(value))]
    return frozenset(found)


@lru_cache(maxsize=4096)
def of_traits(letters: str) -> frozenset[Condition]:
    return frozenset(Condition("trait", letter) for letter in letters)


def holds(condition: Condition, met: frozenset[Condition]) -> bool:
    if condition.family == "lacks":
        return Condition("has", condition.name) not in met
    return condition in met


class Requests:
    """The first `most` requests offered. Runs are in random order, so these are a fair sample."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.count = 0
        self.meeting: defaultdict[Condition, int] = defaultdict(int)

    @property
    def full(self) -> bool:
        return self.count >= self._most

    def add(self, conditions: Iterable[Condition]) -> None:
        bit = 1 << self.count
        self.count += 1
        for condition in conditions:
            self.meeting[condition] |= bit

    def every(self) -> int:
        return (1 << self.count) - 1

    def bits(self, condition: Condition) -> int:
        if condition.family == "lacks":
            return self.every() & ~self.bits(Condition("has", condition.name))
        return self.meeting.get(condition, 0)


class _Split(NamedTuple):
    condition: Condition
    failed: int
    passed: int


def rules(failures: Requests, passes: Requests, comparable: int) -> Iterator[Rule]:
    """The best rule, then the best for the requests that it leaves, and so on.

    `comparable` has the bits of the passes that could have failed in this way.
    """
    known = {*failures.meeting, *passes.meeting}
    lacking = {Condition("lacks", each.name) for each in known if each.family == "has"}
    sizes = Counter(each.family for each in known | lacking)
    sizes["value"] = sizes["has"] = sizes["lacks"] = sizes["value"] + 2 * sizes["has"]
    # The set that a parameter is in must not win merely because sets are few.
    sizes["set"] = max(sizes["set"], sizes["value"])
    splits = [
        _Split(each, failures.bits(each), passes.bits(each))
        for each in sorted({*failures.meeting, *lacking}, key=_preference)
    ]
    failed, passed = failures.every(), comparable
    for _ in range(MAX_RULES):
        if not (best := _best(splits, sizes, failed, passed, 0)):
            return
        least = math.ceil(KEPT_BY_NARROWING * best.failed.bit_count())
        narrower = _best(splits, sizes, best.failed, best.passed, least)
        if narrower and (best.passed & ~narrower.passed).bit_count() < DROPPED_BY_NARROWING:
            narrower = None
        yield (best.condition, narrower.condition) if narrower else (best.condition,)
        failed &= ~(narrower or best).failed
        passed &= ~(narrower or best).passed


def _preference(condition: Condition) -> tuple[int, Condition]:
    return _PREFERRED.index(condition.family), condition


def _best(
    splits: list[_Split], sizes: Counter[str], failed: int, passed: int, least: int
) -> _Split | None:
    failures, passes = failed.bit_count(), passed.bit_count()
    best, best_score = None, MARGIN
    for condition, meets_failed, meets_passed in splits:
        bad = (meets_failed & failed).bit_count()
        if bad < max(least, 2):
            continue
        good = (meets_passed & passed).bit_count()
        if bad * passes <= good * failures:
            continue
        gain = _fit(bad, good) + _fit(failures - bad, passes - good) - _fit(failures, passes)
        score = gain - math.log(sizes[condition.family])
        if score > best_score + 1e-9:
            best, best_score = (
                _Split(condition, meets_failed & failed, meets_passed & passed),
                score,
            )
    return best


def _fit(bad: int, good: int) -> float:
    """The log-likelihood of these counts at their own failure rate."""
    return sum(count * math.log(count / (bad + good)) for count in (bad, good) if count)
