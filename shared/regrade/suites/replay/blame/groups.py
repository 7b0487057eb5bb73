"""Groups a blamed run's changes by commit. No I/O."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from regrade.engine.model import Outcome, Result
from regrade.engine.view import TROUBLE, Cause, Origin
from regrade.suites.replay.analysis import beyond
from regrade.suites.replay.analysis.analysis import Analysis
from regrade.suites.replay.analysis.causes import CauseFinder
from regrade.suites.replay.analysis.change import Change
from regrade.suites.replay.analysis.evidence import Evidence
from regrade.suites.replay.analysis.group_ids import group_id
from regrade.suites.replay.blame.differences import differences
from regrade.suites.replay.blame.result import Culprit, Culprits
from regrade.suites.replay.expected import LATENCY_KEY

MAX_WHAT_CHARS = 160
LATENCY_GROUP = group_id(beyond.LATENCY, ())


class Place(NamedTuple):
    """The group that one change of one outcome is in."""

    id: str
    change: Change
    culprit: Culprit
    earlier: Cause | None
    """The group that it was in before the run was blamed."""


class ByCommit:
    def __init__(self, run_id: str, analysis: Analysis, culprits: Culprits) -> None:
        self._run_id, self._analysis, self._culprits = run_id, analysis, culprits
        self._finder = CauseFinder(analysis.groups)
        self._others = {group.change: group.cause for group in analysis.beyond.groups}

    def cause_of(self, result: Result, outcome: Outcome) -> str:
        """The id of the cause of a failed or errored outcome."""
        return self.places(Evidence(result, outcome))[0].id

    def other_changes_of(self, result: Result, outcome: Outcome) -> list[str]:
        """The ids of the groups of changes beyond the mark that an outcome is in."""
        seen = Evidence(result, outcome)
        ids = [place.id for place in self.places(seen) if not place.change.is_of_mark]
        if seen.slowed and beyond.LATENCY in self._others:
            ids.append(LATENCY_GROUP)
        return list(dict.fromkeys(ids))

    def places(self, seen: Evidence) -> list[Place]:
        """Where each change of an outcome is, beginning with why it failed or errored."""
        found = differences(seen, self._analysis.beyond.noisy_fields)
        culprits = {each.change: self._culprits.get(each.key, Culprit()) for each in found}
        earlier: dict[Change, Cause | None] = {}
        if seen.outcome.status in TROUBLE:
            earlier[seen.change] = self._analysis.groups[self._finder.number_of(seen)].cause
        for change in culprits:
            counted_in = self._others.get(change) or self._others.get(Change(change.kind))
            earlier.setdefault(change, counted_in)
        return [
            self._place(change, culprits.get(change, Culprit()), cause)
            for change, cause in earlier.items()
        ]

    def causes(self, everything: Iterable[Evidence]) -> tuple[list[Cause], list[Cause]]:
        """Count every record: the causes of failures, and the groups that fail nothing."""
        failing: dict[str, _Members] = {}
        others: dict[str, _Members] = {}
        for seen in everything:
            counted: set[str] = set()
            for place in self.places(seen):
                groups = failing if seen.outcome.status in TROUBLE and not counted else others
                members = groups.setdefault(place.id, _Members(place))
                members.changes[place.change.in_words()] += seen.outcome.records
                if place.id not in counted:
                    counted.add(place.id)
                    members.add(seen, place.change)
        beyond_the_mark = [each.cause() for name, each in others.items() if name not in failing]
        if beyond.LATENCY in self._others:
            culprit = self._culprits.get(LATENCY_KEY, Culprit())
            slowdown = self._others[beyond.LATENCY]
            where = _where(slowdown.where, culprit)
            beyond_the_mark.append(replace(slowdown, where=where, origin=culprit.origin))
        beyond_the_mark.sort(key=lambda cause: (-cause.records, cause.id))
        return [each.cause() for each in failing.values()], beyond_the_mark

    def _place(self, change: Change, culprit: Culprit, earlier: Cause | None) -> Place:
        if culprit.origin:
            # Failures that cannot be accepted in bulk are a cause of their own.
            aspect = "mark" if change.is_of_mark and change.kind != "malformed" else change.kind
            name = _hashed(self._name(culprit.origin), aspect, change.wrong)
        elif culprit.unexplained or earlier is None:
            name = _hashed(earlier and earlier.id, culprit.unexplained)
        else:
            name = earlier.id
        return Place(name, change, culprit, earlier)

    def _name(self, origin: Origin) -> str:
        # Uncommitted work is something else in the next run, and must not share an id with it.
        return f"{origin.commit or self._run_id} {origin.caveat}"


@dataclass
class _Members:
    first: Place
    changes: Counter[str] = field(default_factory=Counter)
    calls: Counter[str | None] = field(default_factory=Counter)
    """Records, by what the referee calls their change."""
    keys: set[str] = field(default_factory=set)
    example: str = ""
    reason: str = ""
    example_weight: tuple[bool, int] = (False, -1)

    def add(self, seen: Evidence, change: Change) -> None:
        call = seen.referee if seen.mark_changed else None
        self.calls[call] += seen.outcome.records
        self.keys.add(seen.result.key)
        # The best example is one that a person must judge, and that many students sent.
        weight = (call != "right", seen.students)
        if weight > self.example_weight and seen.result.request:
            self.example_weight, self.example = weight, seen.example_of(change)
            self.reason = seen.opinion.reason if seen.opinion and seen.mark_changed else ""

    def cause(self) -> Cause:
        name, change, culprit, earlier = self.first
        cause = Cause(
            name,
            self._what(),
            records=self.calls.total(),
            requests=len(self.keys),
            doubted=self.calls["wrong"],
            confirmed=self.calls["right"],
            example=self.example,
            reason=self.reason,
            kind=change.kind,
            origin=culprit.origin,
        )
        if culprit.origin is None:
            cause.where = _where(earlier.where if earlier else "", culprit)
        return cause

    def _what(self) -> str:
        if len(self.changes) == 1:
            return next(iter(self.changes))
        named = [f"{words} ({count:,})" for words, count in self.changes.most_common()]
        fitting = [chars for chars in accumulate(map(len, named)) if chars <= MAX_WHAT_CHARS]
        shown = max(1, len(fitting))
        if shown < len(named):
            named[shown:] = [f"and {len(named) - shown:,} more"]
        return "; ".join(named)


def _where(words: str, culprit: Culprit) -> str:
    why = culprit.unexplained and f"unexplained, since {culprit.unexplained}"
    return "; ".join(filter(None, (words, why)))


def _hashed(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]
