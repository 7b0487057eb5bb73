"""What is worked out once about a replay, when it ends, and stored with the run."""

from collections import Counter

from msgspec import Struct

from regrade.engine.view import TROUBLE, Doubt, RateCounter
from regrade.suites.replay.analysis.causes import CauseGroup, CauseSearch
from regrade.suites.replay.analysis.doubts import doubt
from regrade.suites.replay.analysis.evidence import Evidence, ReplayView, evidence
from regrade.suites.replay.analysis.group_ids import group_id

MAX_DOUBTS = 10
# The run is one Firestore document.
MAX_RATE_ROWS = 500


class Analysis(Struct, omit_defaults=True):
    groups: list[CauseGroup] = []
    directions: dict[str, int] = {}
    """Failed and errored records, by the words for their change; the commonest first."""
    doubts: list[Doubt] = []
    by_area: list[tuple[str, int, int]] = []
    by_param_set: list[tuple[str, int, int]] = []
    has_passes: bool = True
    """False for Database-Testing's runs, which kept only the passes that had a warning."""
    skipped: dict[str, int] = {}
    """Records, by reason."""
    baseline_fault: str = ""
    tested: tuple[int, int] | None = None
    """How many areas and parameter sets had a record judged, where that is not all sampled."""


def analyse(view: ReplayView) -> Analysis:
    """Read the run, twice if it has failures, in bounded memory."""
    totals = view.conclusion
    if totals.tally.passed == totals.sampled and not totals.tally.counts:
        return Analysis()
    survey, search = _Survey(), CauseSearch()
    in_trouble = totals.tally.failed + totals.tally.errored > 0
    for seen in evidence(view):
        survey.add(seen)
        if in_trouble:
            search.sample(seen)
    analysis = survey.analysis(has_passes=survey.records >= totals.tally.records)
    if in_trouble:
        analysis.groups = search.groups(evidence(view), analysis.has_passes)
    if view.run.format_version == 1:
        # Its reports are still about, and they named every group by its rule alone.
        for group in analysis.groups:
            group.cause.id = group_id(group.change, group.rule)
    return analysis


class _Survey:
    def __init__(self) -> None:
        self.records = 0
        self._directions: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()
        self._by_area, self._by_param_set = RateCounter(), RateCounter()
        self._areas: set[str] = set()
        self._param_sets: set[str] = set()
        self._doubts: dict[tuple[str, str], Doubt] = {}
        self._doubted: Counter[tuple[str, str]] = Counter()
        self._baseline_fault = ""

    def add(self, seen: Evidence) -> None:
        outcome, reply = seen.outcome, seen.result.reply
        self.records += outcome.records
        self._by_area.add(outcome.source, outcome.status, outcome.records)
        self._by_param_set.add(seen.param_set, outcome.status, outcome.records)
        if outcome.status in ("passed", "failed"):
            self._areas.add(outcome.source)
            self._param_sets.add(seen.param_set)
        if outcome.status == "skipped":
            self._skipped[outcome.reason] += outcome.records
        if reply and not self._baseline_fault:
            self._baseline_fault = reply.baseline_fault[:300]
        if outcome.status in TROUBLE:
            self._directions[seen.change.direction] += outcome.records
            if found := doubt(seen):
                key = outcome.source, found[0]
                self._doubts.setdefault(key, Doubt(found[1], outcome.id, outcome.source))
                self._doubted[key] += outcome.records

    def analysis(self, has_passes: bool) -> Analysis:
        return Analysis(
            directions=dict(self._directions.most_common()),
            doubts=[self._doubts[key] for key, _ in self._doubted.most_common(MAX_DOUBTS)],
            by_area=self._by_area.panel("").rows[:MAX_RATE_ROWS],
            by_param_set=self._by_param_set.panel("").rows[:MAX_RATE_ROWS],
            has_passes=has_passes,
            skipped=dict(self._skipped.most_common()),
            baseline_fault=self._baseline_fault,
            tested=(len(self._areas), len(self._param_sets)),
        )
