"""History in Lambda Feedback's schema.

pg8000 decodes slowly, so little is moved: ids are chosen on the server, identical submissions are
grouped there, and an area's parameters are loaded once.
"""

import hashlib
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, text

from regrade.inputs import jsontext
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.request import Params
from regrade.suites.replay.sources import base
from regrade.suites.replay.sources.areas import Area, Areas, Column, is_jsonb, json_of, sql_array
from regrade.suites.replay.sources.base import Question, Source, Submissions, parsed
from regrade.suites.replay.sources.connection import fetch_history, snapshot
from regrade.suites.replay.sources.grades import declared_decimals, read_grade
from regrade.suites.replay.sources.recorded import Sent, as_sent, read_reply
from regrade.suites.replay.sources.settings import SourceSettings

LARGE_TABLE_ROWS = 100_000
# Of the table, about. They are read in a fraction of a second, and keep a quick grader busy.
LEAD_ROWS = 25_000

# Areas are given as an array: with a join, the planner reads submissions area by area.
_IN_AREAS = '"responseAreaId" = ANY (CAST(:areas AS {id}[]))'
_RECENT = '"createdAt" >= CAST(:since AS timestamp)'
_NOT_EXCLUDED = "{folded} <> ALL (CAST(:excluded AS {id}[]))"
_ELIGIBLE = f"{_IN_AREAS} AND grade IS NOT NULL AND {_RECENT} AND {_NOT_EXCLUDED}"

# The rows with the smallest seeded hash: no plan, and no other row, changes a row's place.
_CHOSEN = f"""
SELECT coalesce(json_agg(json_build_array(id, "responseAreaId")), '[]')::text FROM (
    SELECT id, "responseAreaId" FROM "Submission" WHERE {_ELIGIBLE}
    ORDER BY {{hash}}(id, CAST(:seed AS bigint)), id LIMIT CAST(:limit AS bigint)) chosen"""

_ESTIMATED_ROWS = """SELECT reltuples FROM pg_class WHERE oid = '"Submission"'::regclass"""

# Chosen by response, so that no request is split between the lead and the rest.
_IN_LEAD = f"""{_ELIGIBLE}
AND mod(hashtextextended(submission::text, CAST(:seed AS bigint)), CAST(:one_in AS bigint)) = 0"""

# Responses are grouped as text, because jsonb holds 1.0 and 1 to be equal and a grader may not.
_GROUPS = """
SELECT "responseAreaId"::text, to_jsonb(submission)::text COLLATE "C", answer::text COLLATE "C",
       grade::text, feedback::text COLLATE "C", ({reply})::text, ({request})::text,
       string_agg(id::text, ',')
FROM "Submission" WHERE {where} GROUP BY "responseAreaId", 2, 3, grade, 5, {reply}, {request}"""

_AS_TEXT = '"{}"::text COLLATE "C"'

# A muEd item has an id that differs in every reply.
_REPLY_IN_JSONB = """
CASE WHEN jsonb_typeof("rawResponse" -> 0) = 'object' THEN "rawResponse" #- '{0,feedbackId}'
     ELSE "rawResponse" END"""

# Only the parameters, and without the count of a student's attempts, so that requests merge.
_REQUEST_IN_JSONB = """
CASE WHEN jsonb_typeof("rawRequest" -> 'params') = 'object'
     THEN jsonb_build_object('params', ("rawRequest" -> 'params') - 'submission_context')
     WHEN jsonb_typeof("rawRequest" #> '{configuration,params}') = 'object'
     THEN jsonb_build_object(
         'params', ("rawRequest" #> '{configuration,params}') - 'submission_context')
     WHEN jsonb_typeof("rawRequest" #> '{configuration,vendorExtensions,x-lf}') = 'object'
     THEN "rawRequest" #- '{configuration,vendorExtensions,x-lf,submissionContext}' END"""

_LEFT_OUT = f"""
SELECT coalesce(json_agg(json_build_array(area, reason, rows)), '[]')::text FROM (
    SELECT "responseAreaId" AS area, count(*) AS rows,
           CASE WHEN ({_RECENT}) IS NOT TRUE THEN 'earlier' WHEN grade IS NULL THEN 'ungraded'
                ELSE 'excluded' END AS reason
    FROM "Submission" WHERE "responseAreaId" = ANY (CAST(:all_areas AS {{id}}[]))
                        AND ({_ELIGIBLE}) IS NOT TRUE
    GROUP BY 1, 3) counts"""

# An area's answer is known only from its submissions.
_LATEST_ANSWERS = f"""
SELECT coalesce(json_object_agg(area, answer::text), '{{{{}}}}')::text FROM (
    SELECT DISTINCT ON (1) "responseAreaId" AS area, answer FROM "Submission"
    WHERE {_IN_AREAS} AND answer IS NOT NULL ORDER BY 1, "createdAt" DESC NULLS LAST, id) latest"""


class DatabaseHistory(Source):
    def __init__(
        self, settings: SourceSettings, excluded: Collection[str], env: Mapping[str, str]
    ) -> None:
        super().__init__()
        self._settings, self._excluded, self._env = settings, excluded, env
        self._as_sent = lru_cache(maxsize=8192)(self._sent_params)
        self._answer = lru_cache(maxsize=8192)(_answer)

    def submissions(self) -> Iterator[Submissions]:
        with snapshot(self._env) as connection:
            areas = Areas(connection, self._settings)
            self.areas = areas.eligible
            sql = _Sql(connection, areas, self._settings.since, self._excluded)
            where, values, sampled_areas = self._choose(sql)
            loaded = areas.load(self.areas if self._settings.probes else sampled_areas)
            if self._settings.probes:
                self._read_questions(sql, loaded)
            yield from self._groups(sql, where, values, loaded)

    def lead(self) -> Iterator[Submissions]:
        """Every eligible submission of some of the responses, if the table is large."""
        with snapshot(self._env) as connection:
            rows = connection.execute(text(_ESTIMATED_ROWS)).scalar_one()
            if rows < LARGE_TABLE_ROWS:
                return
            areas = Areas(connection, self._settings)
            sql = _Sql(connection, areas, self._settings.since, self._excluded)
            values = sql.values | {"seed": self._seed, "one_in": max(8, int(rows) // LEAD_ROWS)}
            yield from self._groups(sql, sql.typed(_IN_LEAD), values, areas.load(areas.eligible))

    @property
    def _seed(self) -> int:
        digest = hashlib.sha256(repr(self._settings.seed).encode()).digest()
        return int.from_bytes(digest[:8], signed=True)

    def _groups(
        self, sql: "_Sql", where: str, values: dict[str, Any], loaded: Mapping[str, Area]
    ) -> Iterator[Submissions]:
        columns = sql.areas.tables.get("Submission", {})
        grade = columns.get("grade", Column("", -1))
        decimals = declared_decimals(grade.modifier) if grade.type == "numeric" else None
        declare = f"DECLARE history NO SCROLL CURSOR FOR {_select_groups(where, columns)}"
        sql.connection.execute(text(declare), values)
        for row in fetch_history(sql.connection):
            yield self._group(row, loaded[row[0]], decimals)

    def _choose(self, sql: "_Sql") -> tuple[str, dict[str, Any], Collection[str]]:
        """A condition on submissions, its values, and the areas that they lie in."""
        limit = self._settings.submission_limit
        if limit is None:
            self._count_left_out(sql)
            return sql.typed(_ELIGIBLE), sql.values, self.areas
        chosen = sql.json(_CHOSEN, seed=self._seed, limit=limit)
        if len(chosen) < limit:
            self._count_left_out(sql)
        where = sql.typed("id = ANY (CAST(:ids AS {id}[]))")
        ids = sql_array(each for each, _ in chosen)
        return where, {"ids": ids}, {area for _, area in chosen}

    def _count_left_out(self, sql: "_Sql") -> None:
        by_area = sql.areas.left_out
        all_areas = sql_array([*self.areas, *by_area])
        for area, reason, rows in sql.json(_LEFT_OUT, all_areas=all_areas):
            self.left_out[by_area.get(area, reason)] += rows

    def _read_questions(self, sql: "_Sql", loaded: Mapping[str, Area]) -> None:
        for name, stored in sql.json(_LATEST_ANSWERS).items():
            area = loaded[name]
            # What cannot be read is reported with its submissions.
            with suppress(ValueError):
                if not area.fault:
                    self.questions.add(Question(name, area.params, _answer(stored), area.title))

    def _group(self, row: Any, area: Area, decimals: int | None) -> Submissions:
        name, response, answer, grade, feedback, reply, request, listed = row
        ids = listed.split(",")
        recorded = Expected(feedback=feedback, decimals=decimals, title=area.title)
        if area.fault:
            return base.unreadable(ids, name, area.fault, recorded)
        params = area.params
        try:
            recorded.grade = read_grade(grade).mark
            response, answer = _compact(response), self._answer(answer)
            if request:
                params, recorded.edited = self._as_sent(params, request)
        except ValueError as error:
            return base.unreadable(ids, name, f"The submission's {error}", recorded)
        read_reply(reply, recorded)
        former_key = base.former_key(response, answer, params, area.former_params)
        return Submissions(ids, name, params, response, answer, recorded, "", former_key)

    def _sent_params(self, params: Params, request: str) -> Sent:
        return as_sent(params, request, self._settings.eval_function_params)


class _Sql:
    """Runs queries on the eligible submissions, whichever type their ids have."""

    def __init__(
        self, connection: Connection, areas: Areas, since: str | None, excluded: Collection[str]
    ) -> None:
        self.connection, self.areas = connection, areas
        if areas.id_type == "uuid":
            self._words = {"id": "uuid", "folded": "id", "hash": "uuid_hash_extended"}
            excluded = _uuids(excluded)
        else:
            self._words = {"id": "text", "folded": "lower(id)", "hash": "hashtextextended"}
        self.values = {
            "areas": sql_array(areas.eligible),
            "since": since,
            "excluded": sql_array(excluded),
        }

    def typed(self, query: str) -> str:
        return query.format(**self._words)

    def json(self, query: str, **values: Any) -> Any:
        return json_of(self.connection, self.typed(query), **self.values, **values)


def _select_groups(where: str, columns: Mapping[str, Column]) -> str:
    reply = _REPLY_IN_JSONB if is_jsonb(columns, "rawResponse") else _AS_TEXT.format("rawResponse")
    request = _AS_TEXT.format("rawRequest") if "rawRequest" in columns else "NULL::text"
    if is_jsonb(columns, "rawRequest"):
        request = _REQUEST_IN_JSONB
    return _GROUPS.format(where=where, reply=reply, request=request)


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
    if stored and stored[0] == '"':
        return stored
    return jsontext.exact(parsed(stored, "response"))


def _answer(stored: str | None) -> str:
    if stored == "":
        raise ValueError("answer cannot be read as JSON (it is empty)")
    return base.reference_answer(parsed(stored, "answer"))
