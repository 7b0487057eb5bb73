"""Finds what to test. What was selected and cannot be tested stays in the run, with its cause."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from regrade.engine.http import Http
from regrade.errors import RegradeError, UsageError
from regrade.suites.onehop import data, fetch, registry
from regrade.suites.onehop.data import DataFile
from regrade.suites.onehop.model import Resource
from regrade.suites.onehop.registry import Deployment
from regrade.suites.onehop.selection import Selection
from regrade.suites.onehop.settings import OneHopSettings

UNNAMED = "kp"


class Found(Struct):
    resources: list[Resource]
    caveats: list[str]


class _Service(NamedTuple):
    """A KP or an ARA, with its files."""

    files: list[DataFile]
    deployment: Deployment = Deployment("", "", "", "", [])
    down: str = ""
    unreadable: str = ""
    absent: str = ""
    """Why the registry offers nothing to test."""


async def discover(settings: OneHopSettings, http: Http) -> Found:
    finder = _Finder(settings, http)
    resources = await (finder.in_files() if settings.test_data else finder.in_registry())
    used = {edge.location for resource in resources for edge in resource.edges}
    about_files = (text for file in finder.files if file.location in used for text in file.caveats)
    return Found(resources, sorted({*finder.caveats, *about_files}))


class _Finder:
    def __init__(self, settings: OneHopSettings, http: Http) -> None:
        self.settings, self.http = settings, http
        self.kp_ids = Selection("kp_id", settings.kp_id)
        self.ara_ids = Selection("ara_id", settings.ara_id)
        # --ara_id alone asks for that ARA, not for every KP in the registry as well.
        only_aras = self.ara_ids.patterns and not self.kp_ids.patterns
        self.asks_kps = not (self.kp_ids.skipped or only_aras)
        self.caveats: list[str] = []
        self.files: list[DataFile] = []
        self._turns = asyncio.Semaphore(settings.lanes)

    async def in_files(self) -> list[Resource]:
        """Everything is asked of --url, which is an ARA if one of the files is an ARA's."""
        kps: dict[str, _Service] = {}
        aras: dict[str, _Service] = {}
        for number, source in enumerate(self.settings.test_data, 1):
            location = source if isinstance(source, str) else source.get("location")
            content = await self._download(source) if isinstance(source, str) else source
            ids, group = (self.ara_ids, aras) if content.get("KPs") else (self.kp_ids, kps)
            only = data.reference(ids.patterns[0]) if len(ids.patterns) == 1 else ""
            file = self._read(content, str(location or f"test_data {number}"), only)
            if not file.infores:
                if group is aras:
                    raise UsageError(f"{file.location} names no infores; add one, or --ara_id")
                self.caveats.append(
                    f"{file.location} names no infores, so provenance is not checked for the KP's"
                    " own name; give it with --kp_id."
                )
            deployment = Deployment("", self.settings.x_maturity or "", "", "", [])
            group.setdefault(file.infores or UNNAMED, _Service([], deployment)).files.append(file)
        self.kp_ids.check(kps, "--test_data")
        self.ara_ids.check(aras, "--test_data")
        kps = {name: kp for name, kp in kps.items() if name in self.kp_ids}
        aras = {name: ara for name, ara in aras.items() if name in self.ara_ids}
        if not aras or self.ara_ids.skipped:
            return [self._direct(name, kp) for name, kp in kps.items() if not self.kp_ids.skipped]
        listed = {name for ara in aras.values() for file in ara.files for name in file.kps}
        if not kps or kps.keys() - listed:
            names = ", ".join(sorted(listed))[:300]
            raise UsageError(f"test_data: give KP files whose infores the ARA lists: {names}")
        return [each for name, ara in aras.items() for each in self._through(name, ara, kps)]

    async def in_registry(self) -> list[Resource]:
        hits = self.settings.registry
        if hits is None:
            hits = await registry.download(self.http, self.settings.registry_url)
        kp_hits, ara_hits = registry.by_infores(hits, "KP"), registry.by_infores(hits, "ARA")
        self.kp_ids.check(kp_hits, "the registry")
        self.ara_ids.check(ara_hits, "the registry")
        kps, aras = await asyncio.gather(
            _each(
                [name for name in kp_hits if name in self.kp_ids],
                lambda name: self._open(name, kp_hits[name], "edges", self.asks_kps),
            ),
            _each(
                [name for name in ara_hits if name in self.ara_ids and not self.ara_ids.skipped],
                lambda name: self._open(name, ara_hits[name], "KPs", True),
            ),
        )
        resources = [self._direct(name, kp) for name, kp in kps.items() if self.asks_kps]
        for name, ara in aras.items():
            resources += self._through(name, ara, kps)
        return resources

    async def _open(self, name: str, hits: list[registry.Hit], tag: str, asked: bool) -> _Service:
        deployments = registry.deployments(hits, self.settings)
        if isinstance(deployments, str):
            return _Service([], absent=deployments)
        async with self._turns:
            chosen, down = await self._first_live(deployments) if asked else (deployments[0], "")
            if chosen.x_maturity != (best := deployments[0].x_maturity):
                self.caveats.append(
                    f"No {best} server of {name} answers, so {chosen.x_maturity} is tested."
                )
            files = []
            try:
                for location in chosen.locations:
                    content = await self._download(location)
                    files.append(self._read(content, location, name))
                    if not content.get(tag):
                        raise RegradeError(f'{location} lists no "{tag}"')
            except RegradeError as error:
                return _Service([], chosen, down, unreadable=str(error))
        return _Service(files, chosen, down)

    async def _first_live(self, deployments: list[Deployment]) -> tuple[Deployment, str]:
        causes = []
        for deployment in deployments:
            cause = await fetch.why_down(self.http, f"{deployment.url}/meta_knowledge_graph")
            if not cause:
                return deployment, ""
            causes.append(f"{deployment.url}: {cause}")
        return deployments[0], f"No server answers /meta_knowledge_graph. {' '.join(causes)}"

    async def _download(self, url: str) -> dict[str, Any]:
        return data.parse_object(await fetch.text(self.http, url), url)

    def _read(self, content: dict[str, Any], location: str, infores: str) -> DataFile:
        file = data.read(content, location, infores, self.settings.edge_limit)
        self.files.append(file)
        return file

    def _direct(self, name: str, kp: _Service) -> Resource:
        resource = self._resource(kp, name, "", self.kp_ids.names(name))
        return replace(resource, edges=[edge for file in kp.files for edge in file.edges])

    def _through(self, name: str, ara: _Service, kps: dict[str, _Service]) -> Iterator[Resource]:
        named = self.ara_ids.names(name)
        base = self._resource(ara, "", name, named)
        listed = {kp: file.infores for file in ara.files for kp in file.kps}
        pairs = []
        for kp, infores in listed.items():
            # An ARA may know a KP by its name in the registry or by the one in its files.
            owner = kps.get(kp)
            others = (file for each in kps.values() for file in each.files if file.infores == kp)
            edges = [edge for file in (owner.files if owner else others) for edge in file.edges]
            pair = replace(base, kp=kp, ara_source=f"infores:{infores}", edges=edges)
            if owner and owner.unreadable:
                pairs.append(replace(pair, fault=owner.unreadable))
            elif edges:
                pairs.append(pair)
            elif kp in self.kp_ids:
                pairs.append(replace(pair, fault="", skip="there is no test data for the KP"))
        yield from pairs
        if not ara.files:
            # With --kp_id alone, an ARA that offers nothing is no part of what was asked for.
            if base.fault or self.ara_ids.patterns or not self.kp_ids.patterns:
                yield base
        elif named and all(pair.skip for pair in pairs):
            yield replace(base, fault="It lists no selected KP that has test data.")

    def _resource(self, service: _Service, kp: str, ara: str, named: bool) -> Resource:
        deployment = service.deployment
        absent = service.absent and f"It was asked for by name, but {service.absent}."
        return Resource(
            kp,
            ara,
            deployment.url,
            deployment.x_maturity,
            deployment.trapi_version or self.settings.trapi_version,
            deployment.biolink_version,
            deployment.locations or [file.location for file in service.files],
            fault=service.unreadable or service.down or (absent if named else ""),
            skip="" if named else service.absent,
        )


async def _each(
    names: list[str], load: Callable[[str], Awaitable[_Service]]
) -> dict[str, _Service]:
    return dict(zip(names, await asyncio.gather(*map(load, names)), strict=True))
