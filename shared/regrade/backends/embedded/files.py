"""The files port on a folder."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from regrade.errors import StorageError

_BUFFER_BYTES = 1 << 18


@contextmanager
def write_whole(path: Path) -> Iterator[IO[bytes]]:
    """Readers see the old file or the new one, never a part."""
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    with _named(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb", _BUFFER_BYTES) as stream:
                yield stream
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _named(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"{error.filename or path}: {error.strerror or error}") from error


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
        with _named(path), path.open("rb", _BUFFER_BYTES) as stream:
            yield stream

    def delete(self, prefix: str) -> None:
        path = self._path(prefix)
        with _named(path):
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
