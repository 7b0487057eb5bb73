"""What the referee made of a run: of its changes, and of the marks that did not change."""

from collections import Counter

from msgspec import Struct

from regrade.engine.view import Doubt
from regrade.referee import KINDS
from regrade.suites.replay.analysis.evidence import Evidence
from regrade.suites.replay.analysis.questions import title_of
from regrade.suites.replay.judge import MISMARKED

MAX_DOUBTS = 10


class Mismarked(Struct):
    """Responses of one kind that both versions mark against the referee."""

    what: str
    losing: bool
    """They are right and earn nothing, and not the other way round."""
    students: int = 0
    probes: int = 0
    example: str = ""
    reason: str = ""


class Opinions(Struct, omit_defaults=True):
    calls: dict[str, int] = {}
    """Records whose mark changed, by `wrong`, `undecided` and `right`."""
    wrong: list[Doubt] = []
    """One for each area, with the most students first."""
    mismarked: list[Mismarked] = []
    """Those who lose marks first, and then the most students."""


class OpinionSurvey:
    def __init__(self) -> None:
        self._calls: Counter[str] = Counter()
        self._wrong: dict[str, Doubt] = {}
        self._weights: dict[str, tuple[int, int]] = {}
        self._mismarked: dict[tuple[bool, str], Mismarked] = {}

    def add(self, seen: Evidence) -> None:
        if seen.opinion is None:
            return
        if seen.mark_changed:
            self._calls[seen.referee or "undecided"] += seen.outcome.records
            if seen.referee == "wrong":
                self._add_wrong(seen)
        elif MISMARKED in seen.outcome.labels:
            self._add_mismarked(seen)

    def opinions(self) -> Opinions:
        areas = sorted(self._wrong, key=lambda area: self._weights[area], reverse=True)
        mismarked = sorted(
            self._mismarked.values(), key=lambda each: (not each.losing, -each.students, each.what)
        )
        return Opinions(dict(self._calls), [self._wrong[a] for a in areas[:MAX_DOUBTS]], mismarked)

    def _add_wrong(self, seen: Evidence) -> None:
        area = seen.outcome.source
        students, records = self._weights.get(area, (0, 0))
        # A student's response is a better example than a probe.
        if area not in self._wrong or (seen.students and not students):
            # The objection itself gives the answer.
            title = title_of(seen)
            text = f"{seen.objection} (Question {title})" if title else seen.objection
            self._wrong[area] = Doubt(text, seen.outcome.id, area)
        self._weights[area] = students + seen.students, records + seen.outcome.records

    def _add_mismarked(self, seen: Evidence) -> None:
        opinion = seen.opinion
        assert opinion is not None
        losing = bool(opinion.correct)
        if (losing, opinion.kind) not in self._mismarked:
            what = KINDS.get(opinion.kind, "as the referee sees it")
            self._mismarked[losing, opinion.kind] = Mismarked(what, losing)
        found = self._mismarked[losing, opinion.kind]
        if not found.example or (seen.students and not found.students):
            found.example, found.reason = seen.example, opinion.reason
        found.students += seen.students
        found.probes += seen.outcome.records - seen.students
