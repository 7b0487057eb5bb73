"""Brings identical requests together on disk, so that memory does not grow with the history."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from regrade.errors import StorageError
from regrade.probes import shape
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.request import Params
from regrade.suites.replay.sources.base import Submissions, without_kept

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -8000;
CREATE TABLE groups (place INTEGER, key TEXT, area TEXT, params INTEGER, param_set TEXT,
                     shape TEXT, ids BLOB, rest BLOB);
CREATE TABLE chosen (key TEXT PRIMARY KEY) WITHOUT ROWID"""

# First one request of each parameter set, then one of each area, then a second of each, and so on.
# Within an area, a response of a shape that it has not had yet comes first.
_COVERAGE_ORDER = """
SELECT key FROM (
    SELECT *, row_number() OVER (PARTITION BY param_set ORDER BY turn, place) > 1 AS set_reached
    FROM (SELECT *, row_number() OVER (PARTITION BY area ORDER BY repeat, place) AS turn
          FROM (SELECT *, row_number() OVER (PARTITION BY area, shape ORDER BY place) AS repeat
                FROM (SELECT DISTINCT place, key, area, param_set, shape FROM groups))))
ORDER BY set_reached, turn, place"""

_encode = msgspec.json.Encoder().encode
_decode_ids = msgspec.json.Decoder(tuple[list[str], list[list[str]]]).decode
_decode_rest = msgspec.json.Decoder(tuple[str, str, Expected, str, str]).decode


def by_request(
    groups: Iterable[Submissions], seed: float | None, coverage_limit: int | None = None
) -> Iterator[tuple[str, list[Submissions]]]:
    """Each request's key and groups, in a seeded random order.

    The source is read to its end first, so its transaction is over before anything is yielded.
    """
    try:
        # An empty name gives a private database that spills to a temporary file.
        with closing(sqlite3.connect("")) as db:
            db.executescript(_SCHEMA)
            params = _load(db, groups, seed, with_shapes=coverage_limit is not None)
            where = ""
            if coverage_limit is not None:
                _choose_for_coverage(db, coverage_limit)
                where = "WHERE key IN chosen"
            rows = db.execute(
                f"SELECT key, area, params, ids, rest FROM groups {where} ORDER BY place, key"
            )
            for key, same_request in groupby(rows, itemgetter(0)):
                yield key, _merged(same_request, params)
    except sqlite3.Error as error:
        raise StorageError(f"Cannot sort the sample in the temporary folder: {error}") from error


def _merged(rows: Iterable[tuple[Any, ...]], params: list[Params]) -> list[Submissions]:
    """Rows that differ only in their ids become one, so what they share is held once."""
    merged: dict[tuple[str, bytes], Submissions] = {}
    for _, area, number, listed, rest in rows:
        ids, kept = _decode_ids(listed)
        group = merged.get((area, rest))
        if group is None:
            group = merged[area, rest] = Submissions(ids, area, params[number], *_decode_rest(rest))
        else:
            group.ids.extend(ids)
        group.recorded.kept.extend(kept)
    return list(merged.values())


def _load(
    db: sqlite3.Connection, groups: Iterable[Submissions], seed: float | None, with_shapes: bool
) -> list[Params]:
    numbers: dict[Params, int] = {}
    multiplier = int.from_bytes(hashlib.sha256(repr(seed).encode()).digest()[:8]) | 1

    def rows() -> Iterator[tuple[Any, ...]]:
        for group in groups:
            ids, area, params, response, answer, recorded, fault, former_key = group
            key = group.key
            place = int(key[:16], 16) * multiplier % (1 << 63)
            number = numbers.setdefault(params, len(numbers))
            form = shape(json.loads(response)) if with_shapes else None
            listed = _encode((ids, recorded.kept))
            rest = _encode((response, answer, without_kept(recorded), fault, former_key))
            yield place, key, area, number, params.param_set, form, listed, rest

    db.executemany("INSERT INTO groups VALUES (?,?,?,?,?,?,?,?)", rows())
    return list(numbers)


def _choose_for_coverage(db: sqlite3.Connection, limit: int) -> None:
    keys: set[str] = set()
    with closing(db.execute(_COVERAGE_ORDER)) as ordered:
        for (key,) in ordered:
            keys.add(key)
            if len(keys) == limit:
                break
    db.executemany("INSERT INTO chosen VALUES (?)", zip(keys))
