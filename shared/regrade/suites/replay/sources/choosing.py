"""Draws a sample from whichever source the settings name."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from regrade.engine.ports import Ledger
from regrade.engine.suite import Sampling
from regrade.suites.replay.sources import files
from regrade.suites.replay.sources.base import Source, Submissions
from regrade.suites.replay.sources.rerun import RerunHistory
from regrade.suites.replay.sources.rows import RowHistory
from regrade.suites.replay.sources.settings import SourceSettings
from regrade.suites.replay.sources.spool import by_request


def requests(
    settings: SourceSettings, sampling: Sampling, words: Sequence[str] = ()
) -> Iterator[tuple[str, list[Submissions]]]:
    """Each sampled request's key and submissions, and then the probes, which may use `words`.

    Leaves notes on what the sample covers.
    """
    ledger = sampling.store.ledger("exclusions", settings.history_of)
    if ledger.unconfirmed:
        # Fewer exclusions only test more, so the run can still pass.
        sampling.caveats.append(f"{ledger.unconfirmed}, so exclusions were not applied.")
    excluded = _excluded(ledger)
    source = _source(settings, excluded, sampling)
    reach = _Reach()
    keys: set[str] = set()
    for key, groups in by_request(source.submissions(), settings.seed, settings.request_limit):
        reach.add(groups)
        if settings.probes:
            keys.add(key)
        yield key, groups
    if source.questions:
        from regrade.suites.replay.sources.probes import probe_requests

        for key, groups in probe_requests(source.questions, settings, keys, excluded, words):
            reach.add(groups)
            yield key, groups
    sampling.notes.update(
        reach.notes(source), exclusions=len(excluded), exclusions_applied=not ledger.unconfirmed
    )
    if source.left_out and reach.submissions != settings.submission_limit:
        sampling.notes["left_out"] = dict(source.left_out)
    if source.caveat:
        sampling.caveats.append(source.caveat)


def lead_requests(
    settings: SourceSettings, sampling: Sampling
) -> Iterable[tuple[str, list[Submissions]]]:
    """A seeded share of a large database's requests, each with all of its submissions."""
    from regrade.suites.replay.sources.database import DatabaseHistory

    ledger = sampling.store.ledger("exclusions", settings.history_of)
    if ledger.unconfirmed:
        return ()
    source = DatabaseHistory(settings, _excluded(ledger), os.environ)
    return by_request(source.lead(), settings.seed)


def _excluded(ledger: Ledger) -> set[str]:
    return {submission.lower() for submission in ledger.entries}


class _Reach:
    """What the students' submissions in a sample cover. Probes are only counted."""

    def __init__(self) -> None:
        self.submissions = self._probes = 0
        self._areas: set[str] = set()
        self._param_sets: set[str] = set()

    def add(self, groups: list[Submissions]) -> None:
        for group in groups:
            if group.recorded.probe:
                self._probes += len(group.ids)
            else:
                self.submissions += len(group.ids)
                self._areas.add(group.area)
                self._param_sets.add(group.params.param_set)

    def notes(self, source: Source) -> dict[str, int]:
        # A submission's own parameters give it another set than its area's, which it still tests.
        reached = {label for area, label in source.areas.items() if area in self._areas}
        untested_sets = set(source.areas.values()) - reached - self._param_sets
        return {
            "areas": len(self._areas | source.areas.keys()),
            "areas_tested": len(self._areas),
            "param_sets": len(self._param_sets) + len(untested_sets),
            "param_sets_tested": len(self._param_sets),
            "probes": self._probes,
        }


def _source(settings: SourceSettings, excluded: Collection[str], sampling: Sampling) -> Source:
    mapping = settings.mapping
    if settings.rerun:
        return RerunHistory(settings, excluded, sampling)
    if settings.from_file:
        rows = files.file_rows(Path(settings.from_file), mapping, settings.encoding)
        if files.is_wide(mapping):
            mapping = files.long_mapping(mapping)
        return RowHistory(settings, excluded, rows, mapping)
    if settings.source:
        return RowHistory(settings, excluded, files.installed_rows(settings.source), mapping)
    # Imported late, so that other sources do not pay for SQLAlchemy.
    if settings.query:
        from regrade.suites.replay.sources.query import QueryHistory

        return QueryHistory(settings, excluded, os.environ)
    from regrade.suites.replay.sources.database import DatabaseHistory

    return DatabaseHistory(settings, excluded, os.environ)
