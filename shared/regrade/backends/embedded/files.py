"""The files port on a folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from regrade.errors import StorageError
from regrade.host.files import BUFFER_BYTES, storage_errors, write_whole


class FolderFiles:
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()

    @contextmanager
    def write(self, name: str) -> Iterator[IO[bytes]]:
        with write_whole(self._path(name)) as stream:
            yield stream

    @contextmanager
    def read(self, name: str) -> Iterator[IO[bytes]]:
        path = self._path(name)
        with storage_errors(path), path.open("rb", BUFFER_BYTES) as stream:
            yield stream

    def delete(self, prefix: str) -> None:
        path = self._path(prefix)
        with storage_errors(path):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def link(self, name: str) -> str:
        return str(self._path(name))

    def _path(self, name: str) -> Path:
        path = (self._root / name).resolve()
        if self._root not in path.parents:
            raise StorageError(f"{name!r} is outside {self._root}")
        return path
