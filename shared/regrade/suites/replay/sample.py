"""Makes jobs of a sample of submissions."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from regrade.engine.model import Job, Record
from regrade.engine.ports import newest_entries
from regrade.engine.suite import Sampling
from regrade.suites.replay.analysis import traits
from regrade.suites.replay.expected import Accepted, Expected
from regrade.suites.replay.graders.choosing import has_baseline
from regrade.suites.replay.request import Request
from regrade.suites.replay.settings import ReplaySettings
from regrade.suites.replay.sources.base import Submissions
from regrade.suites.replay.sources.choosing import requests
from regrade.suites.replay.standard import NO_STANDARD_REASON

ReplayJob = Job[Request, Expected]


def jobs(settings: ReplaySettings, sampling: Sampling) -> Iterator[ReplayJob]:
    """A job for each distinct request of the sample, with its acceptance if it has one."""
    ledger = sampling.store.ledger("acceptances", settings.eval_function_name)
    acceptances = newest_entries(settings.local_acceptances, ledger.entries) | settings.acceptances
    sampling.notes["acceptances"] = len(acceptances)
    if ledger.unconfirmed:
        sampling.notes["acceptances_unconfirmed"] = ledger.unconfirmed
    with_baseline = has_baseline(settings, sampling.access)
    for key, groups in requests(settings, sampling):
        entry = acceptances.get(key)
        job = _job(key, groups, msgspec.convert(entry, Accepted) if entry else None)
        if not (with_baseline or entry or any(group.recorded.recorded for group in groups)):
            job.skip = NO_STANDARD_REASON
        if settings.no_dedupe:
            yield from _one_for_each_record(job)
        else:
            yield job


def _job(key: str, groups: list[Submissions], accepted: Accepted | None) -> ReplayJob:
    records = []
    for group in groups:
        expected = replace(group.recorded, accepted=accepted) if accepted else group.recorded
        records.append(Record(group.ids[0], expected, group.area, tuple(group.ids[1:])))
    first = groups[0]
    return Job(first.request, records, key, traits.facets(first), fault=first.fault)


def _one_for_each_record(job: ReplayJob) -> Iterator[ReplayJob]:
    repeat = False
    for record in job.records:
        for record_id in record.ids:
            yield replace(job, records=[replace(record, id=record_id, twins=())], repeat=repeat)
            repeat = True
