"""Finds the Biolink release that a service is tested under."""

import asyncio
from importlib.resources import files
from pathlib import Path
from urllib.parse import urljoin

from regrade.engine.http import Http
from regrade.errors import RegradeError, UsageError
from regrade.inputs.text import read_text
from regrade.suites.onehop import fetch, versions
from regrade.suites.onehop.biolink import Biolink, read_document, read_import
from regrade.suites.onehop.settings import OneHopSettings

_FIRST_TAG_WITH_V = (2, 2, 14)


class NoRelease(RegradeError):
    """The release that a service declares cannot be had."""


class Releases:
    """Loads each release once. The flags overrule what a service declares."""

    def __init__(self, settings: OneHopSettings, http: Http) -> None:
        self._settings, self._http = settings, http
        self._default: Biolink | None = None
        self._declared: dict[str, Biolink] = {}
        self._faults: dict[str, str] = {}
        self._turn = asyncio.Lock()

    async def default(self) -> Biolink:
        """Return the release that the flags name, or else the installed one."""
        if self._default is None:
            self._default = await self._from_flags()
        return self._default

    async def for_service(self, declared: str) -> Biolink:
        """Return the release for a service that declares this one, or raise `NoRelease`."""
        default = await self.default()
        if not declared or self._settings.overrules_biolink or _is_release(default, declared):
            return default
        async with self._turn:
            if declared not in self._declared and declared not in self._faults:
                try:
                    self._declared[declared] = await self._fetch(declared)
                except RegradeError as error:
                    self._faults[declared] = str(error).rstrip(".")
        if declared in self._faults:
            raise NoRelease(
                f"It declares Biolink {declared[:40]}. {self._faults[declared]}. Give that release"
                " with --biolink_model FILE, or choose another with --biolink_version."
            )
        return self._declared[declared]

    async def _from_flags(self) -> Biolink:
        path, wanted = self._settings.biolink_model, self._settings.biolink_version.strip()
        model = self._read(Path(path)) if path else self._read(installed_path())
        if not wanted or not self._settings.checks_biolink or _is_release(model, wanted):
            return model
        if path:
            raise UsageError(f"biolink_version: {path} is Biolink {model.version}, not {wanted}")
        return await self._fetch(wanted)

    def _read(self, path: Path) -> Biolink:
        document = read_document(read_text(path, fetch.MAX_FILE_BYTES), str(path))
        imports = []
        if self._settings.validates_biolink:
            for name in document.imported_files:
                try:
                    text = read_text(path.with_name(name), fetch.MAX_FILE_BYTES)
                except UsageError as error:
                    why = f"--full_validation needs the {name} that it imports, beside it"
                    raise UsageError(f"biolink_model: {why}. {error}") from None
                imports.append(read_import(text, name))
        return Biolink(str(document.version), document, imports)

    async def _fetch(self, version: str) -> Biolink:
        if not versions.numbers(version):
            raise RegradeError("That is not the number of a release.")
        release = version.removeprefix("v")
        if release == versions.minor(release):
            release += ".0"
        tag = f"v{release}" if versions.numbers(release) >= _FIRST_TAG_WITH_V else release
        address = self._settings.biolink_url
        url = address.replace("{tag}", tag)
        document = await fetch.release(self._http, url, read_document)
        # The tag is trusted over the file: that of 4.1.3, among others, calls itself 4.1.0.
        if "{tag}" not in address and str(document.version) != release:
            raise RegradeError(f"{url} is Biolink {document.version}, not {release}.")
        imports = []
        if self._settings.validates_biolink:
            for name in document.imported_files:
                imports.append(await fetch.release(self._http, urljoin(url, name), read_import))
        return Biolink(release, document, imports)


def installed_path() -> Path:
    """Return the model that the biolink-model package ships."""
    return Path(str(files("biolink_model") / "schema" / "biolink_model.yaml"))


def _is_release(model: Biolink, version: str) -> bool:
    return version.removeprefix("v") in (model.version, versions.minor(model.version))
