"""What is remembered between runs: committed revisions' replies, and the functions requests ran.

It is only a saving, so a file that cannot be read or written is passed over.
"""

import logging
import sqlite3
import time
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

FILE_NAME = "memory-1.sqlite"
"""Another format takes another number."""
KEPT_SECONDS = 30 * 24 * 3600
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS replies (
    revision TEXT, request TEXT, reply BLOB, stored REAL, PRIMARY KEY (revision, request));
CREATE INDEX IF NOT EXISTS replies_by_age ON replies (stored);
CREATE TABLE IF NOT EXISTS calls (
    grader TEXT, request TEXT, functions BLOB, stored REAL, PRIMARY KEY (grader, request));
CREATE INDEX IF NOT EXISTS calls_by_age ON calls (stored);
"""

log = logging.getLogger("regrade")


class Memory:
    def __init__(self, store: str) -> None:
        self._path = Path(store, FILE_NAME)
        self._db: sqlite3.Connection | None = None
        try:
            self._path.touch(0o600)
            self._db = sqlite3.connect(self._path, timeout=30, isolation_level=None)
            self._db.executescript(_SCHEMA)
        except (sqlite3.Error, OSError) as error:
            self._give_up(error)
        for table in ("replies", "calls"):
            self._run(f"DELETE FROM {table} WHERE stored < ?", time.time() - KEPT_SECONDS)

    def has_replies(self, revision: str) -> bool:
        return bool(self._run("SELECT 1 FROM replies WHERE revision = ? LIMIT 1", revision))

    def reply(self, revision: str, request: str) -> bytes | None:
        query = "SELECT reply FROM replies WHERE revision = ? AND request = ?"
        rows = self._run(query, revision, request)
        return rows[0][0] if rows else None

    def keep_reply(self, revision: str, request: str, reply: bytes) -> None:
        self._run("REPLACE INTO replies VALUES (?, ?, ?, ?)", revision, request, reply, time.time())

    def keep_calls(self, grader: str, request: str, functions: Iterable[int]) -> None:
        packed = array("I", functions).tobytes()
        self._run("REPLACE INTO calls VALUES (?, ?, ?, ?)", grader, request, packed, time.time())

    def calls(self, grader: str) -> Iterator[tuple[str, Iterable[int]]]:
        """Give each request's key, with the functions that it last ran."""
        query = "SELECT request, functions FROM calls WHERE grader = ? AND request > ?"
        last = ""
        while rows := self._run(query + " ORDER BY request LIMIT 1000", grader, last):
            for last, packed in rows:
                yield last, array("I", packed)

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _run(self, query: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall() if self._db else []
        except sqlite3.Error as error:
            self._give_up(error)
            return []

    def _give_up(self, error: Exception) -> None:
        log.warning("Going on without %s, which may be deleted: %s", self._path, error)
        self.close()
