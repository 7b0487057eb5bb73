"""Replies kept between runs, for those who ask. Only a hash of each request is stored."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock

from regrade.errors import StorageError
from regrade.suites.models.items import Response

FILE_NAME = "replies-1.sqlite"
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, response BLOB NOT NULL)"""


class Cache:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, key: str) -> Response | None:
        row = self._db.execute("SELECT response FROM replies WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        return msgspec.structs.replace(msgspec.json.decode(row[0], type=Response), cached=True)

    def put(self, key: str, response: Response) -> None:
        self._db.execute("REPLACE INTO replies VALUES (?, ?)", (key, msgspec.json.encode(response)))

    def forget(self, key: str) -> None:
        self._db.execute("DELETE FROM replies WHERE key = ?", (key,))


@contextmanager
def open_cache(folder: Path) -> Iterator[Cache]:
    path = folder / FILE_NAME
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as db:
            # Changing the journal mode fails at once, without waiting, if another run is at it.
            with FileLock(f"{path}.lock"):
                db.executescript(_SCHEMA)
            yield Cache(db)
    except sqlite3.Error as error:
        raise StorageError(f"Cannot use the cache {path}: {error}") from error
