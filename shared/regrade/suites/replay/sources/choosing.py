"""Draws a sample from whichever source the settings name."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from regrade.engine.suite import Sampling
from regrade.host import plugins
from regrade.inputs.tables import Row
from regrade.suites.replay.sources.base import Source, Submissions
from regrade.suites.replay.sources.rerun import RerunHistory
from regrade.suites.replay.sources.rows import RowHistory, file_rows
from regrade.suites.replay.sources.settings import SourceSettings
from regrade.suites.replay.sources.spool import by_request

ENTRY_POINTS = "regrade.sources"


def requests(
    settings: SourceSettings, sampling: Sampling
) -> Iterator[tuple[str, list[Submissions]]]:
    """Each sampled request's key and submissions. Leaves notes on what the sample covers."""
    ledger = sampling.store.ledger("exclusions", settings.history_of)
    if ledger.unconfirmed:
        # Fewer exclusions only test more, so the run can still pass.
        sampling.caveats.append(f"{ledger.unconfirmed}, so exclusions were not applied.")
    excluded = {submission.lower() for submission in ledger.entries}
    source = _source(settings, excluded, sampling)
    areas: set[str] = set()
    param_sets: set[str] = set()
    for key, groups in by_request(source.submissions(), settings.seed, settings.request_limit):
        param_sets.add(groups[0].params.param_set)
        areas.update(group.area for group in groups)
        yield key, groups
    sampling.notes.update(
        exclusions=len(excluded),
        exclusions_applied=not ledger.unconfirmed,
        areas=len(areas | source.areas.keys()),
        areas_tested=len(areas),
        param_sets=len(param_sets.union(source.areas.values())),
        param_sets_tested=len(param_sets),
    )
    if settings.rerun:
        sampling.caveats.append(
            f"Partial: only what failed, errored or was not run in run {settings.rerun} was"
            " replayed. Run a whole sample before you deploy."
        )


def _source(settings: SourceSettings, excluded: Collection[str], sampling: Sampling) -> Source:
    if settings.rerun:
        return RerunHistory(settings, excluded, sampling)
    if settings.from_file:
        return RowHistory(settings, excluded, file_rows(Path(settings.from_file)))
    if settings.source:
        return RowHistory(settings, excluded, _installed_rows(settings.source))
    # Imported late, so that other sources do not pay for SQLAlchemy.
    if settings.query:
        from regrade.suites.replay.sources.query import query_rows

        return RowHistory(settings, excluded, query_rows(settings.query, os.environ))
    from regrade.suites.replay.sources.database import DatabaseHistory

    return DatabaseHistory(settings, excluded, os.environ)


def _installed_rows(spec: str) -> Iterator[Row]:
    """An entry point names a function of the argument, which yields rows as a file has them."""
    kind, _, argument = spec.partition(":")
    read = plugins.find(ENTRY_POINTS, kind, {}, "source")
    for number, values in enumerate(read(argument), 1):
        yield Row(f"row {number} of the source {kind}", dict(values))
