"""Weighs the repeated marks of a `--noisy` run."""

from msgspec import Struct

from regrade.stats.noise import Evidence as Marks
from regrade.stats.noise import Outcome
from regrade.stats.paired import Estimate
from regrade.suites.replay.analysis.evidence import Evidence
from regrade.suites.replay.judge import REPEATED
from regrade.suites.replay.marking import same_mark


class Effect(Struct):
    """In marks a record, with its 95% interval."""

    mean: float
    low: float
    high: float

    def in_words(self) -> str:
        return f"{self.mean:+.3f} (95% interval {self.low:+.3f} to {self.high:+.3f})"


class Moved(Struct):
    record: str
    example: str
    before: tuple[float, ...]
    now: tuple[float, ...]


class Noise(Struct):
    outcome: Outcome
    shift: Effect
    disagreement: Effect
    """Between the candidate and the baseline, less that of the baseline with itself."""
    margin: float
    requests: int
    calls: int
    requests_needed: int | None
    moved: list[Moved]
    probes: "Noise | None" = None
    """Where there are students too, the same of the probes, which never enter their interval."""


class NoiseSurvey:
    def __init__(self) -> None:
        self._students, self._probes = _Requests(), _Requests()
        self._last: object = None

    def add(self, seen: Evidence) -> None:
        result = seen.result
        repeated = result.reply and result.reply.repeats
        if not repeated or REPEATED not in seen.outcome.labels or result is self._last:
            return
        self._last = result
        requests = self._students if seen.students else self._probes
        requests.count += 1
        requests.calls += sum(map(len, repeated))
        records = sum(each.records for each in result.outcomes)
        candidate, baseline = repeated
        before = _held_to(seen, baseline)
        requests.marks.add(candidate, before, records, (seen.outcome.id, seen.example))

    def noise(self, margin: float) -> Noise:
        if not self._students.count:
            return self._probes.noise(margin)
        found = self._students.noise(margin)
        if self._probes.count:
            found.probes = self._probes.noise(margin)
        return found


class _Requests:
    def __init__(self) -> None:
        self.marks: Marks[tuple[str, str]] = Marks()
        self.count = self.calls = 0

    def noise(self, margin: float) -> Noise:
        found = self.marks.conclude(margin)
        return Noise(
            outcome=found.outcome,
            shift=_effect(found.shift),
            disagreement=_effect(found.disagreement),
            margin=margin,
            requests=self.count,
            calls=self.calls,
            requests_needed=found.requests_needed,
            moved=[Moved(*each.label, each.baseline, each.candidate) for each in found.moved],
        )


def _held_to(seen: Evidence, baseline: list[float]) -> list[float]:
    """An accepted mark stands in for the marks of a baseline that never gave it."""
    accepted = seen.outcome.expected and seen.outcome.expected.accepted
    if accepted and not any(same_mark(mark, accepted.grade) for mark in baseline):
        return [accepted.grade] * len(baseline)
    return baseline


def _effect(estimate: Estimate) -> Effect:
    return Effect(estimate.mean, estimate.low, estimate.high)
