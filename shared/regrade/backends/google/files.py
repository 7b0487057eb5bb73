"""The files port on a Cloud Storage bucket."""

import mimetypes
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from io import BufferedReader
from typing import IO, Any
from urllib.parse import quote

from google.api_core.exceptions import NotFound
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY
from requests import RequestException

from regrade.backends.google import calls
from regrade.backends.google.credentials import credentials
from regrade.errors import StorageError

CHUNK_BYTES = 8 << 20


def _guarded() -> AbstractContextManager[None]:
    return calls.failing_as("Cloud Storage", RequestException, InvalidResponse, DataCorruption)


def _bounded() -> dict[str, Any]:
    retry = DEFAULT_RETRY.with_timeout(calls.RETRY_SECONDS).with_delay(initial=0.1, maximum=3)
    return {"retry": retry, "timeout": calls.ATTEMPT_SECONDS}


class BucketFiles:
    def __init__(self, project: str, bucket: str) -> None:
        self._project = project
        self._name = bucket

    @cached_property
    def _bucket(self) -> Any:
        client = Client(self._project, credentials("STORAGE_EMULATOR_HOST"))
        return client.bucket(self._name)

    @contextmanager
    def write(self, name: str) -> Iterator[IO[bytes]]:
        # Streamed, because a function's temporary files count as memory.
        options = {"ignore_flush": True, "content_type": content_type(name), **_bounded()}
        with _guarded(), self._blob(name).open("wb", **options) as stream:
            yield stream

    @contextmanager
    def read(self, name: str) -> Iterator[IO[bytes]]:
        with _guarded():
            blob = self._blob(name)
            # This pins the generation, so all chunks come from one version of the file.
            blob.reload(**_bounded())
            with BufferedReader(blob.open("rb", **_bounded()), 1 << 18) as stream:
                yield stream

    def delete(self, prefix: str) -> None:
        for name in [prefix, *(f"{prefix}/{inner}" for inner in self.names(prefix))]:
            with _guarded(), suppress(NotFound):
                self._blob(name).delete(**_bounded())

    def link(self, name: str) -> str:
        """Opens for whoever is signed in to Google and may read the bucket."""
        return f"https://storage.cloud.google.com/{self._name}/{quote(name)}"

    def names(self, folder: str) -> list[str]:
        """Every file under the folder, by relative name."""
        with _guarded():
            blobs = self._bucket.list_blobs(prefix=f"{folder}/", **_bounded())
            return [blob.name.removeprefix(f"{folder}/") for blob in blobs]

    def _blob(self, name: str) -> Any:
        if {"", ".", ".."} & set(name.split("/")):
            raise StorageError(f"{name!r} is outside the bucket {self._name}")
        return self._bucket.blob(name, chunk_size=CHUNK_BYTES)


def content_type(name: str) -> str:
    kind = mimetypes.guess_type(name)[0] or "text/plain"
    return f"{kind}; charset=utf-8" if kind.startswith("text/") else kind
