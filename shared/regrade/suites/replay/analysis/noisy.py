"""Weighs the repeated marks of a `--noisy` run."""

from msgspec import Struct

from regrade.stats.noise import Evidence as Marks
from regrade.stats.noise import Outcome
from regrade.stats.paired import Estimate
from regrade.suites.replay.analysis.evidence import Evidence
from regrade.suites.replay.judge import REPEATED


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


class NoiseSurvey:
    def __init__(self) -> None:
        self._marks: Marks[tuple[str, str]] = Marks()
        self._last: object = None
        self._requests = self._calls = 0

    def add(self, seen: Evidence) -> None:
        result = seen.result
        repeated = result.reply and result.reply.repeats
        if not repeated or REPEATED not in seen.outcome.labels or result is self._last:
            return
        self._last = result
        self._requests += 1
        self._calls += sum(map(len, repeated))
        # Probes never enter an interval about students.
        students = sum(e.records for e in result.outcomes if e.expected and not e.expected.probe)
        if students:
            self._marks.add(*repeated, students, (seen.outcome.id, seen.example))

    def noise(self, margin: float) -> Noise:
        found = self._marks.conclude(margin)
        return Noise(
            outcome=found.outcome,
            shift=_effect(found.shift),
            disagreement=_effect(found.disagreement),
            margin=margin,
            requests=self._requests,
            calls=self._calls,
            requests_needed=found.requests_needed,
            moved=[Moved(*each.label, each.baseline, each.candidate) for each in found.moved],
        )


def _effect(estimate: Estimate) -> Effect:
    return Effect(estimate.mean, estimate.low, estimate.high)
