"""The response areas of a function in Lambda Feedback's schema, and what each one sends."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, text

from regrade.errors import UsageError
from regrade.inputs import jsontext
from regrade.inputs.spelling import did_you_mean
from regrade.suites.replay.request import Params, param_set
from regrade.suites.replay.sources.base import NO_PARAMS, merged_params, parsed
from regrade.suites.replay.sources.filters import area_filter
from regrade.suites.replay.sources.left_out import Reason
from regrade.suites.replay.sources.settings import SourceSettings

_ORDER_COLUMNS = ("index", "order", "position", "sortOrder", "orderIndex")

# Only the columns that this user may read.
_COLUMNS = """
SELECT json_object_agg(relname, columns)::text FROM (
    SELECT relname, json_object_agg(attname, json_build_array(atttypid::regtype, atttypmod)) columns
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    WHERE attrelid IN ('"Submission"'::regclass, '"ResponseAreaCase"'::regclass,
                       '"EvaluationFunction"'::regclass, '"QuestionVersion"'::regclass,
                       '"Question"'::regclass)
      AND NOT attisdropped AND has_column_privilege(attrelid, attnum, 'SELECT')
    GROUP BY 1) t"""

_AREAS = """
SELECT coalesce(json_agg(json_build_array(a.id, a."gradeParams"::text, {title}, {deleted},
                                          q."publishedVersionId" = v.id)), '[]')::text
FROM "ResponseArea" a
JOIN "EvaluationFunction" f ON f.id = a."evaluationFunctionId"
LEFT JOIN "Part" p ON p.id = a."partId"
LEFT JOIN "QuestionVersion" v ON v.id = p."questionVersionId"
LEFT JOIN "Question" q ON q.id = v."questionId"
WHERE f.name = :function"""

_CASE_TEXTS = """
SELECT coalesce(json_agg(json_build_array("responseAreaId", answer::text, params::text)),
                '[]')::text
FROM "ResponseAreaCase" WHERE "responseAreaId" = ANY (CAST(:areas AS {id}[]))"""

# Each case in the teacher's order, beside its place in order of content, the same in any locale.
_CASES = """
SELECT coalesce(json_object_agg(area, cases), '{{}}')::text FROM (
    SELECT area, json_agg(json_build_array(by_content, content) ORDER BY place)::text AS cases
    FROM (
        SELECT "responseAreaId" AS area,
               json_build_object('answer', answer::jsonb, 'params', params::jsonb,
                                 'feedback', feedback, 'mark', mark) AS content,
               row_number() OVER ({order}) AS place,
               row_number() OVER (ORDER BY answer::jsonb::text COLLATE "C",
                                           params::jsonb::text COLLATE "C",
                                           feedback COLLATE "C", mark) AS by_content
        FROM "ResponseAreaCase" WHERE "responseAreaId" = ANY (CAST(:areas AS {id}[]))) c
    GROUP BY 1) c"""

_SYMBOLS = """
SELECT coalesce(json_object_agg(area, symbols), '{{}}')::text FROM (
    SELECT "responseAreaId" AS area,
           json_object_agg(code, json_build_object('latex', symbol, 'aliases', aliases)
                           ORDER BY symbol COLLATE "C", aliases::text COLLATE "C")::text AS symbols
    FROM "InputSymbol" WHERE "responseAreaId" = ANY (CAST(:areas AS {id}[])) AND code IS NOT NULL
    GROUP BY 1) s"""


class Column(NamedTuple):
    type: str
    modifier: int


class Area(NamedTuple):
    params: Params
    former_params: Params
    """With the cases in order of their content."""
    title: str
    fault: str = ""


class Areas:
    """Reads the function's areas. Their cases and symbols are read only when they are needed."""

    def __init__(self, connection: Connection, settings: SourceSettings) -> None:
        self._connection, self._settings = connection, settings
        self.tables = {
            table: {name: Column(*column) for name, column in columns.items()}
            for table, columns in json_of(connection, _COLUMNS).items()
        }
        id_column = self.tables.get("Submission", {}).get("id")
        self.id_type = "uuid" if id_column and id_column.type == "uuid" else "text"
        self.eligible: dict[str, str] = {}
        """The parameter set of each."""
        self.left_out: dict[str, Reason] = {}
        self._stored: dict[str, tuple[str | None, str]] = {}
        self._check_function()
        self._read()

    def load(self, areas: Collection[str]) -> dict[str, Area]:
        """An area that cannot be read has a `fault`, which spoils no other."""
        faults = self._cases_that_are_not_json(areas)
        readable = [area for area in areas if area not in faults]
        listed = sql_array(readable)
        symbols = json_of(self._connection, _SYMBOLS.format(id=self.id_type), areas=listed)
        select_cases = _CASES.format(id=self.id_type, order=self._order_of_cases())
        cases = json_of(self._connection, select_cases, areas=listed)
        loaded = {}
        for area in readable:
            try:
                loaded[area] = self._area(area, symbols.get(area), cases.get(area))
            except ValueError as error:
                faults[area] = str(error)
        for area, fault in faults.items():
            title = self._stored[area][1]
            loaded[area] = Area(NO_PARAMS, NO_PARAMS, title, f"In response area {area}, {fault}")
        return loaded

    def _check_function(self) -> None:
        names = list(self._connection.scalars(text('SELECT name::text FROM "EvaluationFunction"')))
        wanted = self._settings.history_of
        if wanted not in names:
            hint = did_you_mean(wanted, names) or f"; it has {', '.join(sorted(names)[:20])}"
            raise UsageError(f"The database has no evaluation function {wanted!r}{hint}")

    def _read(self) -> None:
        titles = [
            f"{alias}.title::text"
            for alias, table in (("v", "QuestionVersion"), ("q", "Question"))
            if "title" in self.tables.get(table, {})
        ]
        can_be_deleted = "deletedAt" in self.tables.get("EvaluationFunction", {})
        select = _AREAS.format(
            title=f"coalesce({', '.join([*titles, 'NULL'])}, '')",
            deleted='f."deletedAt" IS NOT NULL' if can_be_deleted else "false",
        )
        rows = json_of(self._connection, select, function=self._settings.history_of)
        # A deleted function may have left its name to another.
        has_successor = not all(deleted for _, _, _, deleted, _ in rows)
        labels = {stored: self._label(stored) for stored in {row[1] for row in rows}}
        for area, stored, title, deleted, published in rows:
            label = labels[stored]
            if deleted and has_successor:
                self.left_out[area] = "other_function"
            elif not published:
                self.left_out[area] = "unpublished"
            elif label is None:
                self.left_out[area] = "filtered"
            else:
                self.eligible[area], self._stored[area] = label, (stored, title)

    def _label(self, stored: str | None) -> str | None:
        """The parameter set, or None if a filter leaves it out."""
        try:
            plain = json.loads(jsontext.exact(parsed(stored, "gradeParams", dict)))
        except ValueError:
            return NO_PARAMS.param_set
        if not area_filter(self._settings)(plain):
            return None
        return param_set({**(plain or {}), **self._settings.eval_function_params})

    def _area(self, area: str, symbols_text: str | None, cases_text: str | None) -> Area:
        stored, title = self._stored[area]
        overrides = self._settings.eval_function_params
        grade_params = parsed(stored, "gradeParams", dict)
        symbols = parsed(symbols_text, "a symbol")
        placed = parsed(cases_text, "a case") or []
        params = former = merged_params(grade_params, symbols, [c for _, c in placed], overrides)
        by_content = sorted(placed, key=lambda pair: pair[0])
        if by_content != placed:
            former = merged_params(grade_params, symbols, [c for _, c in by_content], overrides)
        return Area(params, former, title)

    def _order_of_cases(self) -> str:
        """The teacher's own if the table has it; otherwise that in which the rows were written."""
        columns = self.tables.get("ResponseAreaCase", {})
        keys = [name for name in (*_ORDER_COLUMNS, "createdAt") if name in columns]
        if "id" in columns and columns["id"].type in ("integer", "bigint"):
            keys.append("id")
        if "ctid" in columns:
            keys.append("ctid")
        return "ORDER BY " + ", ".join(f'"{name}"' for name in keys) if keys else ""

    def _cases_that_are_not_json(self, areas: Collection[str]) -> dict[str, str]:
        """A cast that failed on one of these would end the whole transaction."""
        columns = self.tables.get("ResponseAreaCase", {})
        if all(columns[name].type == "jsonb" for name in ("answer", "params") if name in columns):
            return {}
        faults = {}
        select = _CASE_TEXTS.format(id=self.id_type)
        for area, *texts in json_of(self._connection, select, areas=sql_array(areas)):
            for stored in texts:
                try:
                    if stored == "" or "\\u0000" in jsontext.exact(parsed(stored, "a case")):
                        raise ValueError("a case cannot be read as JSON")
                except ValueError as error:
                    faults[area] = str(error)
        return faults


def sql_array(items: Iterable[str]) -> str:
    """An array as PostgreSQL reads it. pg8000 would escape a list one character at a time."""
    escaped = (item.replace("\\", "\\\\").replace('"', '\\"') for item in items)
    return "{" + ",".join(f'"{item}"' for item in escaped) + "}"


def json_of(connection: Connection, query: str, **values: Any) -> Any:
    """The result of a query that gives one JSON text. pg8000 decodes many rows slowly."""
    return jsontext.parse_exact(connection.execute(text(query), values).scalar_one())


def is_jsonb(columns: Mapping[str, Column], name: str) -> bool:
    return name in columns and columns[name].type == "jsonb"
