"""History as one row a submission: from a file, or from the user's own SQL."""

import hashlib
import heapq
import json
import math
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import Any

from regrade.errors import UsageError
from regrade.inputs import jsontext
from regrade.inputs.dates import parse_moment, zoneless_utc
from regrade.inputs.jsontext import exact_text
from regrade.inputs.spelling import did_you_mean
from regrade.inputs.tables import Row, is_csv, read_rows
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.request import Params
from regrade.suites.replay.sources.base import (
    Submissions,
    merged_params,
    recorded_error,
    reference_answer,
)
from regrade.suites.replay.sources.filters import area_filter
from regrade.suites.replay.sources.settings import SourceSettings

REQUIRED = ("id", "response", "answer", "grade")
OPTIONAL = (
    "area",
    "grade_params",
    "symbols",
    "cases",
    "feedback",
    "error",
    "raw_response",
    "created_at",
    "eval_function_name",
    "value_format",
)
ALIASES = {
    "submission_id": "id",
    "submission": "response",
    "response_area_id": "area",
    "params": "grade_params",
}
_WORDS = {"true": 1.0, "false": 0.0, "correct": 1.0, "incorrect": 0.0, "yes": 1.0, "no": 0.0}
_WORDS |= {"t": 1.0, "f": 0.0}
# How database clients write a null in CSV.
_NULLS = ("", "NULL", "null", "\\N", "[null]", "(null)", "<null>")
# Any other text would count as a recorded exception, and so excuse a new one.
_NO_ERROR = ("", "null", "none", "nan", "n/a", "na", "-", "false", "f", "no", "0", "{}", "[]", '""')


def file_rows(path: Path) -> Iterator[Row]:
    rows = read_rows(path, REQUIRED, OPTIONAL, ALIASES, jsontext.parse_exact)
    return rows if not is_csv(path) else map(_from_cells, filterfalse(_is_total, rows))


def _is_total(row: Row) -> bool:
    """The row that a spreadsheet puts under a table."""
    label, response, answer = (row.values[name].strip() for name in ("id", "response", "answer"))
    return not (response or answer) and label.lower() in ("total", "totals", "sum")


def _from_cells(row: Row) -> Row:
    """CSV has no null: outside the response and the answer, one of `_NULLS` stands for it."""
    kept = {
        name: cell
        for name, cell in row.values.items()
        if cell.strip() not in _NULLS or name in ("response", "answer")
    }
    return Row(row.where, kept)


class RowHistory:
    def __init__(
        self, settings: SourceSettings, excluded: Collection[str], rows: Iterable[Row]
    ) -> None:
        self._settings = settings
        self._excluded = excluded
        self._rows = rows
        self._wanted = area_filter(settings)
        self._params = lru_cache(maxsize=8192)(self._eligible_params)
        self.areas: dict[str, str] = {}

    def submissions(self) -> Iterator[Submissions]:
        limit, seed = self._settings.submission_limit, self._settings.seed

        def rank(group: Submissions) -> bytes:
            return hashlib.sha256(f"{seed!r}:{group.ids[0]}".encode()).digest()

        eligible = self._eligible()
        return eligible if limit is None else iter(heapq.nsmallest(limit, eligible, key=rank))

    def _eligible(self) -> Iterator[Submissions]:
        source = self._settings.history_of
        functions: set[str] = set()
        # Hashes take a third of the memory of the ids themselves.
        seen: set[int] = set()
        for where, values in self._rows:
            function = exact_text(values.get("eval_function_name")).strip() or source
            functions.add(function)
            try:
                group = self._group(values) if function == source else None
            except (ValueError, RecursionError) as error:
                raise UsageError(f"{where}: {error}") from None
            if group:
                if hash(group.ids[0]) in seen:
                    raise UsageError(f"{where}: the id {group.ids[0]!r} is used twice")
                seen.add(hash(group.ids[0]))
                yield group
        if functions and source not in functions:
            hint = did_you_mean(source, list(functions))
            raise UsageError(f"The history has no evaluation function {source!r}{hint}")

    def _group(self, values: dict[str, Any]) -> Submissions | None:
        submission = exact_text(values.get("id")).strip()
        if not submission:
            raise ValueError("the id is empty")
        grade = _grade(values.get("grade"))
        params = self._params(
            *(exact_text(values.get(k)) for k in ("grade_params", "symbols", "cases"))
        )
        if params is None or not self._recent(values):
            return None
        response, answer = _response_and_answer(values)
        area = exact_text(values.get("area")).strip() or _area_named_after(params, answer)
        self.areas[area] = params.param_set
        if submission.lower() in self._excluded:
            return None
        feedback = None if values.get("feedback") is None else exact_text(values["feedback"])
        recorded = Expected(grade, feedback, _error(values))
        return Submissions([submission], area, params, response, answer, recorded)

    def _eligible_params(self, grade_params: str, symbols: str, cases: str) -> Params | None:
        params = _nested(grade_params, "grade_params", dict)
        if not self._wanted(json.loads(grade_params or "null")):
            return None
        listed = _nested(cases, "cases", list)
        if not all(isinstance(case, dict) for case in listed or ()):
            raise ValueError("cases must be a JSON array of objects")
        overrides = self._settings.eval_function_params
        return merged_params(params, _nested(symbols, "symbols", dict), listed, overrides)

    def _recent(self, values: dict[str, Any]) -> bool:
        if (earliest := self._settings.earliest) is None:
            return True
        if not values.get("created_at"):
            raise ValueError("--since needs a created_at")
        return zoneless_utc(parse_moment(exact_text(values["created_at"]))) >= earliest


def _nested(text: str, name: str, kind: type) -> Any:
    expected = f"{name} must be a JSON {'object' if kind is dict else 'array'}"
    try:
        value = jsontext.parse_exact(text or "null")
    except ValueError as error:
        raise ValueError(f"{expected} ({error})") from None
    if value is not None and not isinstance(value, kind):
        raise ValueError(expected)
    jsontext.check_depth(value)
    return value


def _response_and_answer(values: dict[str, Any]) -> tuple[str, str]:
    response, answer = values["response"], values["answer"]
    value_format = exact_text(values.get("value_format")).strip().lower()
    if value_format == "json":
        response, answer = (jsontext.parse_exact(exact_text(each)) for each in (response, answer))
    elif value_format not in ("", "text"):
        raise ValueError(f"value_format is {value_format!r}; expected text or json")
    if not (isinstance(response, str) and isinstance(answer, str)):
        jsontext.check_depth([response, answer])
    return jsontext.exact(response), reference_answer(answer)


def _grade(value: Any) -> float | None:
    text = exact_text(value).strip().lower()
    if text in ("", "null"):
        return None
    try:
        number = _WORDS[text] if text in _WORDS else float(text.rstrip("% ").replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"grade is {text[:40]!r}; expected a number, true or false")
    return number / 100 if text.endswith("%") else number


def _error(values: dict[str, Any]) -> dict[str, Any] | None:
    if (text := exact_text(values.get("error"))).strip().lower() not in _NO_ERROR:
        return recorded_error(jsontext.parse(text) if text.startswith('{"') else text)
    if '"error"' not in (text := exact_text(values.get("raw_response"))):
        return None
    reply = jsontext.parse(text)
    return recorded_error(reply.get("error")) if isinstance(reply, dict) else None


def _area_named_after(params: Params, answer: str) -> str:
    return hashlib.sha256(params.digest + answer.encode()).hexdigest()[:8]
