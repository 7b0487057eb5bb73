"""A test's data: fetched once, kept under its SHA-256, and unpacked."""

import asyncio
import hashlib
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from regrade.engine.access import redact
from regrade.engine.download import DownloadCache, download
from regrade.engine.http import Http
from regrade.errors import RegradeError, TargetError, UsageError
from regrade.host.files import file_hash
from regrade.host.python import users_code
from regrade.inputs.paths import absolute
from regrade.inputs.spelling import did_you_mean
from regrade.suites.models.packing import DataDecompressor, DataUnpacker

MAX_DOWNLOAD_BYTES = 500_000_000

Fetch = Callable[[str], bytes]


@dataclass(kw_only=True)
class ExternalData(ABC):
    decompressor: DataDecompressor | None = None
    unpacker: DataUnpacker | None = None
    sha256: str | None = None
    """The only version to accept."""

    @property
    def cache_key(self) -> str | None:
        """Names the source, so that it is downloaded once. None reads it for every run."""
        return None

    @abstractmethod
    def download(self, destination: Path, fetch: Fetch) -> None:
        """Write the file `destination`. `fetch(url)` gives a URL's content, with retries."""


@dataclass
class WebData(ExternalData):
    source_url: str

    @property
    def cache_key(self) -> str:
        return self.source_url

    def download(self, destination: Path, fetch: Fetch) -> None:
        destination.write_bytes(fetch(self.source_url))


@dataclass
class LocalData(ExternalData):
    path: Path | str

    def download(self, destination: Path, fetch: Fetch) -> None:
        shutil.copyfile(absolute(self.path), destination)


class DependencyHelper:
    def __init__(
        self,
        dependencies: Mapping[str, ExternalData],
        folder: Path,
        http: Callable[[], Http],
        refresh: bool = False,
    ) -> None:
        self._dependencies = dependencies
        self._folder = folder
        self._http = http
        self._refresh = refresh
        self.versions: dict[str, str] = {}
        """The SHA-256 of each dependency that was used."""

    def get_local_path(self, name: str) -> Path:
        """The file, or the folder that it was unpacked into. Read it; do not change it."""
        if name not in self._dependencies:
            hint = did_you_mean(name, list(self._dependencies))
            raise UsageError(f"get_dependencies does not list {name!r}{hint}")
        data = self._dependencies[name]
        self._folder.mkdir(parents=True, exist_ok=True)
        # Each step works on a draft, so that one that breaks off leaves nothing to be reused.
        with users_code(f"data {name}"), tempfile.TemporaryDirectory(dir=self._folder) as drafts:
            if name not in self.versions:
                self.versions[name] = self._version(name, data, Path(drafts))
            return self._prepared(data, self._folder / self.versions[name], Path(drafts))

    def _version(self, name: str, data: ExternalData, drafts: Path) -> str:
        pinned = data.sha256 and data.sha256.strip().lower()
        cache = DownloadCache(self._folder)
        if data.cache_key is not None and not self._refresh:
            kept = cache.find(data.cache_key, pinned)
            if kept:
                return kept.name
        draft = drafts / "download"
        data.download(draft, self._fetch)
        if pinned and file_hash(draft) != pinned:
            raise UsageError(
                f"data {name}: its SHA-256 is {file_hash(draft)}, but the test pins {pinned}"
            )
        with draft.open("rb") as content:
            return cache.keep(content, data.cache_key).name

    def _prepared(self, data: ExternalData, path: Path, drafts: Path) -> Path:
        for step in [each for each in (data.decompressor, data.unpacker) if each is not None]:
            identity = f"{type(step).__module__}.{type(step).__qualname__}{vars(step)}"
            done = Path(f"{path}.{hashlib.sha256(identity.encode()).hexdigest()[:12]}")
            if not done.exists():
                draft = drafts / done.name
                if not isinstance(step, DataUnpacker):
                    step.decompress(path, draft)
                else:
                    draft.mkdir()
                    step.unpack(path, draft)
                # Another run may have prepared the same data meanwhile.
                if not done.exists():
                    draft.replace(done)
            path = done
        return path

    def _fetch(self, url: str) -> bytes:
        async def fetch() -> bytes:
            async with self._http() as http:
                return await download(http, url, MAX_DOWNLOAD_BYTES)

        try:
            return asyncio.run(fetch())
        except TargetError as error:
            raise RegradeError(f"Cannot download {redact(url)}: {error}") from None
