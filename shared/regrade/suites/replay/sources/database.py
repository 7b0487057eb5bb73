"""History in Lambda Feedback's schema.

pg8000 decodes slowly, so little is moved: ids are chosen on the server, identical submissions are
grouped there, and an area's parameters are loaded once.
"""

import hashlib
import json
import uuid
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sqlalchemy import Connection, text

from regrade.errors import RegradeError, UsageError
from regrade.inputs import jsontext
from regrade.inputs.spelling import did_you_mean
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.request import Params, param_set
from regrade.suites.replay.sources.base import (
    Submissions,
    merged_params,
    recorded_error,
    reference_answer,
)
from regrade.suites.replay.sources.connection import snapshot
from regrade.suites.replay.sources.filters import area_filter
from regrade.suites.replay.sources.settings import SourceSettings

ROWS_PER_FETCH = 5000

_COLUMN_TYPES = """
SELECT json_object_agg(attname, atttypid::regtype)::text FROM pg_attribute
WHERE attrelid = '"Submission"'::regclass AND attnum > 0"""

# The function's response areas in published questions, as one row.
_AREAS = """
SELECT coalesce(json_object_agg(a.id, a."gradeParams"::text), '{}')::text
FROM "ResponseArea" a
JOIN "EvaluationFunction" f ON f.id = a."evaluationFunctionId"
JOIN "Part" p ON p.id = a."partId"
JOIN "QuestionVersion" v ON v.id = p."questionVersionId"
JOIN "Question" q ON q.id = v."questionId" AND q."publishedVersionId" = v.id
WHERE f.name = :function"""

# Cases have no ordering column, so they are ordered by content, the same in any locale.
_CASES = """
SELECT coalesce(json_object_agg(area, cases), '{{}}')::text FROM (
    SELECT "responseAreaId" AS area,
           json_agg(json_build_object('answer', answer::jsonb, 'params', params::jsonb,
                                      'feedback', feedback, 'mark', mark)
                    ORDER BY answer::jsonb::text COLLATE "C", params::jsonb::text COLLATE "C",
                             feedback COLLATE "C", mark) AS cases
    FROM "ResponseAreaCase" WHERE "responseAreaId" = ANY (CAST(:areas AS {id}[])) GROUP BY 1) c"""

_SYMBOLS = """
SELECT coalesce(json_object_agg(area, symbols), '{{}}')::text FROM (
    SELECT "responseAreaId" AS area,
           json_object_agg(code, json_build_object('latex', symbol, 'aliases', aliases)
                           ORDER BY symbol COLLATE "C", aliases::text COLLATE "C") AS symbols
    FROM "InputSymbol" WHERE "responseAreaId" = ANY (CAST(:areas AS {id}[])) GROUP BY 1) s"""

# Areas are given as an array: with a join, the planner reads submissions area by area.
_ELIGIBLE = """
"responseAreaId" = ANY (CAST(:areas AS {id}[])) AND grade IS NOT NULL
AND "createdAt" >= CAST(:since AS timestamp) AND {folded} <> ALL (CAST(:excluded AS {id}[]))"""

# The rows with the smallest seeded hash: no plan, and no other row, changes a row's place.
_CHOSEN = """
SELECT coalesce(json_agg(json_build_array(id, "responseAreaId")), '[]')::text FROM (
    SELECT id, "responseAreaId" FROM "Submission" WHERE {eligible}
    ORDER BY {hash}, id LIMIT CAST(:limit AS bigint)) chosen"""

# Grouped as text, because jsonb holds 1.0 and 1 to be equal and a grader may not.
_GROUPS = """
SELECT "responseAreaId"::text, to_jsonb(submission)::text COLLATE "C", answer::text COLLATE "C",
       grade::float8, feedback::text COLLATE "C", {error} COLLATE "C", string_agg(id::text, ',')
FROM "Submission" WHERE {where} GROUP BY "responseAreaId", 2, 3, 4, 5, 6"""

_ERROR_IN_JSON = """CASE WHEN "rawResponse" ? 'error' THEN "rawResponse"::text END"""
_ERROR_IN_TEXT = """CASE WHEN "rawResponse"::text ~ '"error"' THEN "rawResponse"::text END"""


class DatabaseHistory:
    def __init__(
        self, settings: SourceSettings, excluded: Collection[str], env: Mapping[str, str]
    ) -> None:
        self._settings = settings
        self._excluded = excluded
        self._env = env
        self.areas: dict[str, str] = {}

    def submissions(self) -> Iterator[Submissions]:
        with snapshot(self._env) as connection:
            self._check_function(connection)
            types = _json(connection, _COLUMN_TYPES)
            id_type = "uuid" if types.get("id") == "uuid" else "text"
            grade_params = self._eligible_areas(connection)
            where, values, areas = self._choose(connection, list(grade_params), id_type)
            params = self._params(connection, {area: grade_params[area] for area in areas}, id_type)
            error = _ERROR_IN_JSON if types.get("rawResponse") == "jsonb" else _ERROR_IN_TEXT
            rows = connection.execute(
                text(_GROUPS.format(where=where, error=error)),
                values,
                execution_options={"yield_per": ROWS_PER_FETCH},
            )
            for page in rows.partitions(ROWS_PER_FETCH):
                for area, response, answer, grade, feedback, reply, ids in page:
                    yield Submissions(
                        ids.split(","),
                        area,
                        params[area],
                        _compact(response),
                        _answer(answer, ids),
                        Expected(grade, feedback, reply and _error(reply)),
                    )

    def _check_function(self, connection: Connection) -> None:
        names = list(connection.scalars(text('SELECT name::text FROM "EvaluationFunction"')))
        wanted = self._settings.history_of
        if wanted not in names:
            hint = did_you_mean(wanted, names) or f"; it has {', '.join(sorted(names)[:20])}"
            raise UsageError(f"The database has no evaluation function {wanted!r}{hint}")

    def _eligible_areas(self, connection: Connection) -> dict[str, dict[str, Any] | None]:
        settings = self._settings
        stored = _json(connection, _AREAS, function=settings.history_of)
        wanted = area_filter(settings)
        parsed: dict[str | None, tuple[Any, str | None]] = {}
        eligible = {}
        for area, as_stored in stored.items():
            if as_stored not in parsed:
                params = _grade_params(as_stored, area)
                plain = json.loads(jsontext.exact(params))
                label = param_set({**(plain or {}), **settings.eval_function_params})
                parsed[as_stored] = params, label if wanted(plain) else None
            params, wanted_label = parsed[as_stored]
            if wanted_label is not None:
                eligible[area], self.areas[area] = params, wanted_label
        return eligible

    def _choose(
        self, connection: Connection, areas: list[str], id_type: str
    ) -> tuple[str, dict[str, Any], Collection[str]]:
        """A condition on submissions, its values, and the areas that they lie in."""
        settings = self._settings
        excluded = _uuids(self._excluded) if id_type == "uuid" else list(self._excluded)
        eligible = _ELIGIBLE.format(id=id_type, folded="id" if id_type == "uuid" else "lower(id)")
        values = {"areas": areas, "since": settings.since, "excluded": excluded}
        if settings.submission_limit is None:
            return eligible, values, areas
        function = "uuid_hash_extended" if id_type == "uuid" else "hashtextextended"
        seed = hashlib.sha256(repr(settings.seed).encode()).digest()[:8]
        chosen = _json(
            connection,
            _CHOSEN.format(eligible=eligible, hash=f"{function}(id, CAST(:seed AS bigint))"),
            seed=int.from_bytes(seed, signed=True),
            limit=settings.submission_limit,
            **values,
        )
        ids = [submission for submission, _ in chosen]
        return f"id = ANY (CAST(:ids AS {id_type}[]))", {"ids": ids}, {area for _, area in chosen}

    def _params(
        self, connection: Connection, grade_params: dict[str, Any], id_type: str
    ) -> dict[str, Params]:
        symbols = _json(connection, _SYMBOLS.format(id=id_type), areas=list(grade_params))
        cases = _json(connection, _CASES.format(id=id_type), areas=list(grade_params))
        overrides = self._settings.eval_function_params
        return {
            area: merged_params(params, symbols.get(area), cases.get(area), overrides)
            for area, params in grade_params.items()
        }


def _json(connection: Connection, query: str, **values: Any) -> Any:
    return jsontext.parse_exact(connection.execute(text(query), values).scalar_one())


def _uuids(ids: Collection[str]) -> list[str]:
    """An id that is no UUID names no submission, and must not break the query."""
    valid = []
    for each in ids:
        try:
            valid.append(str(uuid.UUID(each)))
        except ValueError:
            continue
    return valid


def _compact(stored: str | None) -> str:
    if stored is None:
        return "null"
    return jsontext.exact(jsontext.parse_exact(stored)) if stored[0] in "[{" else stored


def _answer(stored: str | None, ids: str) -> str:
    try:
        return reference_answer(None if stored is None else jsontext.parse_exact(stored))
    except (ValueError, RecursionError):
        first = ids.partition(",")[0]
        raise RegradeError(
            f"The answer of submission {first} is not JSON; mend it, or add it to the exclusions."
        ) from None


def _grade_params(stored: str | None, area: str) -> Any:
    try:
        params = None if stored is None else jsontext.parse_exact(stored)
    except (ValueError, RecursionError):
        params = stored
    if params is not None and not isinstance(params, dict):
        raise RegradeError(f"The gradeParams of response area {area} are not a JSON object.")
    return params


def _error(reply: str) -> dict[str, Any] | None:
    try:
        parsed = jsontext.parse(reply)
    except ValueError:
        return None
    return recorded_error(parsed.get("error")) if isinstance(parsed, dict) else None
