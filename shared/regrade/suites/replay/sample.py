"""Draws a sample from whichever source the settings name, and makes jobs of it."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from regrade.engine.model import Job, Record
from regrade.engine.ports import Store
from regrade.engine.suite import Sampling
from regrade.suites.replay import wire
from regrade.suites.replay.analysis import traits
from regrade.suites.replay.history.model import Group, Source
from regrade.suites.replay.history.rerun import RerunHistory
from regrade.suites.replay.history.rows import RowHistory, file_rows
from regrade.suites.replay.judge import Expected
from regrade.suites.replay.settings import ReplaySettings
from regrade.suites.replay.spool import by_request


def requests(settings: ReplaySettings, sampling: Sampling) -> Iterator[tuple[str, list[Group]]]:
    """Each sampled request's key and submissions. Leaves notes on what the sample covers."""
    listed = sampling.store.ledger("exclusions", settings.source).entries
    excluded = {submission.lower() for submission in listed}
    source = _source(settings, excluded, sampling.store)
    by_coverage = settings.sampling == "coverage" and not settings.rerun
    limit = settings.sql_limit if by_coverage and settings.sql_limit != "all" else None
    areas: set[str] = set()
    param_sets: set[str] = set()
    for key, groups in by_request(source.groups(), settings.seed, limit):
        param_sets.add(groups[0].params.param_set)
        areas.update(group.area for group in groups)
        yield key, groups
    sampling.notes.update(
        exclusions=len(excluded),
        areas=len(areas | source.areas.keys()),
        areas_tested=len(areas),
        param_sets=len(param_sets.union(source.areas.values())),
        param_sets_tested=len(param_sets),
    )
    if settings.rerun:
        sampling.caveats.append(
            f"Partial: only the failures and errors of run {settings.rerun} were replayed."
            " Run a whole sample before you deploy."
        )


def jobs(settings: ReplaySettings, sampling: Sampling) -> Iterator[Job]:
    acceptances = sampling.store.ledger("acceptances", settings.eval_function_name).entries
    sampling.notes["acceptances"] = len(acceptances)
    for key, groups in requests(settings, sampling):
        first = groups[0]
        body = wire.body(settings.api_mode, first.response, first.answer, first.params.text)
        facets = traits.facets(first)
        if accepted := acceptances.get(key):
            accepted = {name: accepted.get(name) for name in ("grade", "feedback", "error")}
        records = []
        for group in groups:
            expected = Expected(group.grade, group.feedback, group.error, accepted)
            records += [Record(each, expected, group.area) for each in group.ids]
        if settings.no_dedupe:
            yield from (Job(body, [record], key, facets) for record in records)
        else:
            yield Job(body, records, key, facets)


def _source(settings: ReplaySettings, excluded: Collection[str], store: Store) -> Source:
    if settings.rerun:
        return RerunHistory(settings, excluded, store)
    if settings.from_file:
        return RowHistory(settings, excluded, file_rows(Path(settings.from_file)))
    # Imported late, so that other sources do not pay for SQLAlchemy.
    if settings.query:
        from regrade.suites.replay.history.query import query_rows

        return RowHistory(settings, excluded, query_rows(settings.query, os.environ))
    from regrade.suites.replay.history.database import DatabaseHistory

    return DatabaseHistory(settings, excluded, os.environ)
