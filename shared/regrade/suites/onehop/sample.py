"""Turns resources into jobs: one record for each test of each edge, one job for each query."""

import asyncio
from collections.abc import Container, Iterator
from dataclasses import dataclass

import msgspec

from regrade.engine.http import Http
from regrade.engine.model import Job, Record
from regrade.errors import TargetError
from regrade.suites.onehop import compliance, queries
from regrade.suites.onehop.biolink import Biolink
from regrade.suites.onehop.lookups import Lookups
from regrade.suites.onehop.model import TESTS, Check, Query, Resource
from regrade.suites.onehop.settings import OFF, OneHopSettings

EXCLUDED = "excluded by the test data"
BREAKS_BIOLINK = "breaks the Biolink model"
UNBUILDABLE = "no query can be built"


@dataclass
class Case:
    """A record in the making. A resource without edges has one, with no check."""

    id: str
    resource: Resource
    check: Check | None = None
    skip: str = ""
    fault: tuple[str, str] | None = None


def cases(resources: list[Resource], settings: OneHopSettings) -> Iterator[Case]:
    for resource in resources:
        folder = resource.folder
        if not resource.edges:
            fault = ("Not Tested", resource.fault) if resource.fault else None
            yield Case(folder, resource, skip=resource.skip, fault=fault)
        for index, edge in enumerate(resource.edges):
            for test in settings.tests:
                check = Check(test, index, edge, resource.ara_source)
                yield Case(f"{folder}/{index}/{test}", resource, check)


async def jobs(
    resources: list[Resource],
    settings: OneHopSettings,
    http: Http,
    model: Biolink,
    only: Container[str] | None = None,
) -> list[Job]:
    chosen = [case for case in cases(resources, settings) if only is None or case.id in only]
    for case in chosen:
        if case.check:
            case.skip = _screen(case.check, settings, model)
            if case.resource.fault and not case.skip:
                case.fault = ("Service Down", case.resource.fault)
    live = [(case, case.check) for case in chosen if case.check and not (case.skip or case.fault)]
    lookups = Lookups(settings, http, model)
    lookups.prefetch(end for _, c in live for end in (c.edge.subject_id, c.edge.object_id))
    await asyncio.gather(*(_find_parent(*each, lookups) for each in live if _raised(each[1])))
    lookups.prefetch(check.parent for _, check in live if check.parent)
    for _, check in live:
        await _find_aliases(check, lookups)
    return _grouped(chosen, model)


def _screen(check: Check, settings: OneHopSettings, model: Biolink) -> str:
    """The reason to skip it, as far as that is known without a look-up."""
    edge = check.edge
    if TESTS[check.test] in edge.exclude_tests:
        return EXCLUDED
    if edge.malformed:
        return f"{UNBUILDABLE}: {edge.malformed}"
    messages = dict.fromkeys(compliance.of_edge(edge, model)) if settings.checks_biolink else {}
    if errors := [message.text for message in messages if message.fails]:
        return f"{BREAKS_BIOLINK}: {' '.join(errors)}"
    check.warnings = list(messages)
    if _raised(check) and settings.ontology_url == OFF:
        return f"{UNBUILDABLE}: --ontology_url is none"
    return ""


def _raised(check: Check) -> tuple[str, str] | None:
    """The id and category of the entity whose parent the test asks about."""
    edge = check.edge
    return {
        "raise_subject_entity": (edge.subject_id, edge.subject_category),
        "raise_object_entity": (edge.object_id, edge.object_category),
    }.get(check.test)


async def _find_parent(case: Case, check: Check, lookups: Lookups) -> None:
    entity = _raised(check)
    assert entity is not None
    try:
        check.parent = await lookups.parent(*entity)
    except TargetError as error:
        case.fault = (error.kind, str(error))


async def _find_aliases(check: Check, lookups: Lookups) -> None:
    for curie in filter(None, (check.edge.subject_id, check.edge.object_id, check.parent)):
        try:
            if aliases := await lookups.aliases(curie):
                check.aliases[curie] = aliases
        except TargetError as error:
            check.alias_fault = str(error)


def _grouped(chosen: list[Case], model: Biolink) -> list[Job]:
    by_query: dict[tuple[str, bytes | str], Job] = {}
    for case in chosen:
        resource = case.resource
        query = Query(None, resource.url, resource.trapi_version, case.fault)
        if case.check and not (case.skip or case.fault):
            try:
                query.body = queries.build(case.check, model, resource.trapi_version)
            except queries.Unbuildable as reason:
                case.skip = f"{UNBUILDABLE}: {reason}"
        same = (resource.folder, msgspec.json.encode(query) if query.body else case.id)
        if same not in by_query:
            facets = {"test": case.check.test} if case.check else {}
            by_query[same] = Job(msgspec.to_builtins(query), [], case.id, facets, case.skip)
        record = Record(case.id, msgspec.to_builtins(case.check), resource.folder)
        by_query[same].records.append(record)
    return list(by_query.values())
