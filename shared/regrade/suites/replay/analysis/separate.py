"""Finds the conditions that best separate failed requests from passed ones.

Each request is one bit, and each condition an integer with the bits of the requests that meet it.
Requests count once however many students made them: a popular one is not more evidence.
"""

import heapq
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from regrade.suites.replay.analysis import traits

MAX_RULES = 12
MAX_SHOWN = 160
# Log-likelihood that a condition must gain, beyond what the best of its family gains by chance.
MARGIN = 1.0
# This many of the best conditions are each tried with a second.
NARROWED = 12
# A second condition must keep this share of the failures that the first one has.
KEPT_BY_NARROWING = 0.8
# Each of the two must set aside this many passes, or it only lengthens the description.
DROPPED_BY_NARROWING = 5


class Condition(NamedTuple):
    family: str
    name: str
    value: str = ""

    def in_words(self) -> str:
        name, value = (t if len(t) <= MAX_SHOWN else f"{t[:MAX_SHOWN]}..." for t in self[1:])
        return {
            "area": f"area {name}",
            "set": f"parameters `{name}`",
            "value": f"`{name}={value}`",
            "has": f"`{name}` is set",
            "lacks": f"`{name}` is not set",
            "trait": traits.in_words(name),
        }[self.family]


Rule = tuple[Condition, ...]
# Of conditions that fit equally well, the first explains most.
_PREFERRED = ("value", "has", "lacks", "area", "set", "trait")


@lru_cache(maxsize=4096)
def of_place(area: str, param_set: str) -> frozenset[Condition]:
    """The conditions that every request of this area and parameter set meets."""
    found = [Condition("set", param_set)]
    if area:
        found.append(Condition("area", area))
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
    rule: Rule
    failed: int
    passed: int
    cost: float
    """What the best rule of its form gains by chance: the log of how many such rules there are."""


def rules(failures: Requests, passes: Requests, comparable: int) -> Iterator[Rule]:
    """The best rule, then the best for the requests that it leaves, and so on.

    `comparable` has the bits of the passes that could have failed in this way.
    """
    known = {*failures.meeting, *passes.meeting}
    lacking = {Condition("lacks", each.name) for each in known if each.family == "has"}
    sizes = Counter(each.family for each in known | lacking)
    # No family may win a tie with a parameter merely by being smaller.
    least = sizes["value"] + sizes["has"] + sizes["lacks"]
    costs = {family: math.log(max(size, least)) for family, size in sizes.items()}
    splits = [
        _Split((each,), failures.bits(each), passes.bits(each), costs[each.family])
        for each in sorted({*failures.meeting, *lacking}, key=_preference)
    ]
    failed, passed = failures.every(), comparable
    for _ in range(MAX_RULES):
        if not (best := _best(splits, failed, passed)):
            return
        yield best.rule
        failed &= ~best.failed
        passed &= ~best.passed


def _preference(condition: Condition) -> tuple[int, Condition]:
    return _PREFERRED.index(condition.family), condition


def _best(splits: list[_Split], failed: int, passed: int) -> _Split | None:
    failures, passes = failed.bit_count(), passed.bit_count()

    def score(split: _Split) -> float:
        bad, good = split.failed.bit_count(), split.passed.bit_count()
        if bad * passes <= good * failures:
            return -math.inf
        gain = _fit(bad, good) + _fit(failures - bad, passes - good) - _fit(failures, passes)
        return gain - split.cost

    singles = [
        _Split(rule, meeting & failed, others & passed, cost)
        for rule, meeting, others, cost in splits
        if (meeting & failed).bit_count() > 1
    ]
    # The best pair need not start with the best single condition.
    promising = heapq.nlargest(NARROWED, singles, key=score)
    pairs = [pair for first in promising for pair in _narrowings(first, singles)]
    best = max([*promising, *pairs], key=score, default=None)
    return best if best and score(best) > MARGIN else None


def _narrowings(first: _Split, singles: list[_Split]) -> Iterator[_Split]:
    least = KEPT_BY_NARROWING * first.failed.bit_count()
    for rule, meeting, others, cost in singles:
        if (failed := first.failed & meeting).bit_count() < least:
            continue
        passed = first.passed & others
        dropped = min(first.passed.bit_count(), others.bit_count()) - passed.bit_count()
        if dropped >= DROPPED_BY_NARROWING:
            both = tuple(sorted(first.rule + rule, key=_preference))
            yield _Split(both, failed, passed, first.cost + cost)


def _fit(bad: int, good: int) -> float:
    """The log-likelihood of these counts at their own failure rate."""
    return sum(count * math.log(count / (bad + good)) for count in (bad, good) if count)
