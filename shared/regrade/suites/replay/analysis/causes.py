"""Groups a run's failures by cause, in two passes and bounded memory.

The first pass samples requests and finds rules; the second counts every record under them.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache

from regrade.engine.model import Outcome, Result
from regrade.engine.view import TROUBLE, Cause, Doubt, RateCounter, RunView, alike
from regrade.suites.replay.analysis import separate, traits
from regrade.suites.replay.analysis.doubts import doubt
from regrade.suites.replay.analysis.evidence import EXCEPTION, Evidence, quoted
from regrade.suites.replay.analysis.separate import Condition, Requests, Rule

SAMPLED_FAILURES = 2_000
SAMPLED_PASSES = 12_000
MAX_SIGNATURES = 40
MAX_DOUBTS = 10
REMEMBERED_KEYS = 1_000
OTHER_EXCEPTIONS = f"{EXCEPTION} (of other kinds)"

# Only what was correct can become incorrect, so only such passes are evidence about the change.
_RECORDED_AS = {"was correct,": traits.CORRECT, "was incorrect,": traits.INCORRECT}


@dataclass
class _Group:
    change: str
    rule: Rule
    """Empty for the failures that no rule claims."""
    records: int = 0
    requests: int = 0
    doubted: int = 0
    keys: set[str] = field(default_factory=set)
    areas: set[str] = field(default_factory=set)
    example: tuple[int, str] = (0, "")

    def __post_init__(self) -> None:
        # Not a rank, which would name other failures in the next run and get them accepted.
        name = repr((self.change, [tuple(condition) for condition in self.rule]))
        self.id = hashlib.sha256(name.encode()).hexdigest()[:6]

    def count(self, seen: Evidence, records: int) -> None:
        self.records += records
        if seen.result.key not in self.keys:
            self.requests += 1
            # Repeats of a request are neighbours, except in the old tool's small runs.
            if len(self.keys) >= REMEMBERED_KEYS:
                self.keys.clear()
            self.keys.add(seen.result.key)
        if len(self.areas) < 2:
            self.areas.add(seen.outcome.source)
        if records > self.example[0] and seen.result.request:
            response, answer, _ = seen.parts
            self.example = records, f"{quoted(response)} for {quoted(answer)}"

    def where(self, alone: bool) -> str:
        words = " and ".join(condition.in_words() for condition in self.rule)
        area = next(iter(self.areas)) if len(self.areas) == 1 else ""
        if area and Condition("area", area) not in self.rule:
            return f"{words}, all in area {area}" if words else f"area {area}"
        return words or ("not tied to one area, parameter or trait" if alone else "the rest")


class Causes:
    def __init__(self, view: RunView) -> None:
        self.directions: Counter[str] = Counter()
        self.by_area, self.by_param_set = RateCounter(), RateCounter()
        self._view = view
        self._failures: dict[str, Requests] = {}
        self._passes = Requests(SAMPLED_PASSES)
        self._groups: list[_Group] = []
        # A set of groups is an integer: bit n stands for `_groups[n]`.
        self._of_change: dict[str, int] = {}
        self._of_place = lru_cache(maxsize=16_384)(self._fitting_place)
        self._of_traits = lru_cache(maxsize=16_384)(self._fitting_traits)
        self._passes_fitting: Counter[int] = Counter()
        self._doubts: dict[tuple[str, str], Doubt] = {}
        self._doubted: Counter[tuple[str, str]] = Counter()
        self.has_passes = self._sample() >= view.closing.tally.records
        """False for the old tool's runs, which kept only the passes that had a warning."""
        self._find_groups()
        self._count()

    def id_of(self, result: Result, outcome: Outcome) -> str:
        return self._group_of(Evidence(result, outcome)).id

    def ranked(self) -> list[Cause]:
        found = [(bit, group) for bit, group in enumerate(self._groups) if group.records]
        per_change = Counter(group.change for _, group in found)
        causes = []
        for bit, group in found:
            passing = sum(n for fits, n in self._passes_fitting.items() if fits >> bit & 1)
            where = group.where(per_change[group.change] == 1) if self.has_passes else ""
            counts = group.records, group.requests, passing if group.rule else None, group.doubted
            causes.append(Cause(group.id, group.change, where, *counts, group.example[1]))
        return sorted(causes, key=lambda cause: (-cause.records, cause.id))

    def doubts(self) -> list[Doubt]:
        """One for each area and rule, with the most submissions first."""
        return [self._doubts[key] for key, _ in self._doubted.most_common(MAX_DOUBTS)]

    def _sample(self) -> int:
        """Returns the number of records."""
        records, previous = 0, None
        for result in self._view.results():
            for outcome, ids in alike(result.outcomes):
                seen = Evidence(result, outcome)
                records += len(ids)
                self.by_area.add(outcome.source, outcome.status, len(ids))
                self.by_param_set.add(seen.param_set, outcome.status, len(ids))
                if outcome.status in TROUBLE:
                    self.directions[seen.direction] += len(ids)
                    requests = self._failures_like(seen.change)
                elif _is_contrast(outcome):
                    requests = self._passes
                else:
                    continue
                if not requests.full and previous != (result.key, outcome.source, requests):
                    previous = result.key, outcome.source, requests
                    letters = _traits(seen)
                    place = separate.of_place(outcome.source, seen.param_set)
                    recorded = [Condition("recorded", letters[0])] * (requests is self._passes)
                    requests.add([*place, *separate.of_traits(letters[1:]), *recorded])
        return records

    def _failures_like(self, change: str) -> Requests:
        if change not in self._failures:
            if len(self._failures) >= MAX_SIGNATURES and change.startswith(EXCEPTION):
                change = OTHER_EXCEPTIONS
            self._failures.setdefault(change, Requests(SAMPLED_FAILURES))
        return self._failures[change]

    def _find_groups(self) -> None:
        passes = self._passes if self.has_passes else Requests(0)
        for change, failures in self._failures.items():
            recorded = _recorded_as(change)
            comparable = passes.bits(Condition("recorded", recorded)) if recorded else 0
            first = len(self._groups)
            rules = separate.rules(failures, passes, comparable or passes.every())
            self._groups += [_Group(change, rule) for rule in (*rules, ())]
            self._of_change[change] = (1 << len(self._groups)) - (1 << first)

    def _count(self) -> None:
        for result in self._view.results():
            for outcome, ids in alike(result.outcomes):
                seen = Evidence(result, outcome)
                if outcome.status in TROUBLE:
                    group = self._group_of(seen)
                    group.count(seen, len(ids))
                    self._note_doubt(seen, len(ids), group)
                elif _is_contrast(outcome):
                    self._passes_fitting[self._fitting(seen)] += len(ids)

    def _note_doubt(self, seen: Evidence, records: int, group: _Group) -> None:
        if found := doubt(seen):
            group.doubted += records
            outcome = seen.outcome
            key = outcome.source, found[0]
            self._doubts.setdefault(key, Doubt(found[1], outcome.id, outcome.source))
            self._doubted[key] += records

    def _group_of(self, seen: Evidence) -> _Group:
        candidates = self._of_change.get(seen.change) or self._of_change[OTHER_EXCEPTIONS]
        fitting = candidates & self._fitting(seen)
        return self._groups[(fitting & -fitting).bit_length() - 1]

    def _fitting(self, seen: Evidence) -> int:
        return self._of_place(seen.outcome.source, seen.param_set) & self._of_traits(_traits(seen))

    def _fitting_place(self, area: str, param_set: str) -> int:
        met = separate.of_place(area, param_set)
        return sum(
            all(separate.holds(each, met) for each in group.rule if each.family != "trait") << bit
            for bit, group in enumerate(self._groups)
        )

    def _fitting_traits(self, letters: str) -> int:
        fitting = 0
        for bit, group in enumerate(self._groups):
            wanted = (each.name for each in group.rule if each.family == "trait")
            comparable = _recorded_as(group.change) in ("", letters[0])
            fitting |= (comparable and all(each in letters[1:] for each in wanted)) << bit
        return fitting


def _is_contrast(outcome: Outcome) -> bool:
    """Stale history passes although its verdict changed, so it shows nothing."""
    return outcome.status == "passed" and "stale" not in outcome.labels


def _traits(seen: Evidence) -> str:
    letters = seen.result.facets.get("traits", "?")
    # Submissions with one request may have been recorded differently, or accepted since.
    expected = seen.grades[0] if seen.grades else seen.expected
    return traits.grade_class(expected.grade) + letters[1:] if expected else letters


def _recorded_as(change: str) -> str:
    return next((grade for start, grade in _RECORDED_AS.items() if change.startswith(start)), "")
