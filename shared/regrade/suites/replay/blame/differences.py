"""One way in which one request's marking changed, and how to see it in another marking. No I/O."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

import msgspec

from regrade.suites.replay import aspects
from regrade.suites.replay.analysis.change import Change
from regrade.suites.replay.analysis.evidence import Evidence
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import Request
from regrade.suites.replay.standard import Standard, compare


@dataclass(frozen=True)
class Difference:
    request: Request
    change: Change
    standard: Standard
    new: Marking

    @property
    def aspect(self) -> str:
        """`mark`, or the kind of a change beyond the mark."""
        return "mark" if self.change.is_of_mark else self.change.kind

    @property
    def key(self) -> str:
        """Names it within a run, where one request may have been held to several standards."""
        sides = [(each.points, each.error_digest, each.feedback) for each in self._sides]
        named = msgspec.json.encode([self.request.key, self.aspect, self._field, sides])
        return hashlib.sha256(named).hexdigest()[:20]

    def is_of(self, other: "Difference") -> bool:
        """Whether the two are in the same part of a marking."""
        return (self.aspect, self._field) == (other.aspect, other._field)

    def is_old(self, marking: Marking) -> bool:
        """Whether a marking is, in this aspect, what the run's standard was."""
        if self.aspect == "mark":
            return compare(self.standard, marking) == "same" and not self.is_new(marking)
        return self._alike(self.standard.marking, marking, self.standard.is_whole)

    def is_new(self, marking: Marking) -> bool:
        """Whether a marking is, in this aspect, what the run's candidate gave."""
        return self._alike(self.new, marking, whole=True)

    def is_in_between(self, marking: Marking, gated: Collection[str]) -> bool:
        """Whether it gives a third mark, or the new one with other words or fields that gate."""
        if self.aspect != "mark" or marking.kind != "verdict":
            return False
        if not self.is_new(marking):
            return not self.is_old(marking)
        if "feedback" in gated and aspects.feedback_differs(self.new, marking, True):
            return True
        return "fields" in gated and bool(aspects.differing_fields(self.new, marking, True))

    @property
    def _field(self) -> str:
        return self.change.signature if self.aspect == "fields" else ""

    @property
    def _sides(self) -> tuple[Marking, Marking]:
        return self.standard.marking, self.new

    def _alike(self, known: Marking, other: Marking, whole: bool) -> bool:
        if self.aspect in ("mark", "exceptions"):
            return other.agrees_with(known)
        if other.kind != "verdict":
            return False
        if self.aspect == "feedback":
            return not aspects.feedback_differs(known, other, whole)
        return self._field not in aspects.differing_fields(known, other, whole)


def differences(seen: Evidence, noisy_fields: Collection[str]) -> list[Difference]:
    """What changed in an outcome that can be asked again, beginning with why it failed."""
    request, standard, new = seen.result.request, seen.standard, seen.new
    if request is None or standard is None or new is None:
        return []
    changes = [
        each
        for each in seen.other_changes
        if each.kind != "fields" or each.signature not in noisy_fields
    ]
    if seen.outcome.status == "failed":
        changes = list(dict.fromkeys([seen.change, *changes]))
    return [Difference(request, each, standard, new) for each in changes if each.kind != "flaky"]
