"""Rows from CSV, JSON Lines, JSON or Parquet. A name that ends in `.gz` is unpacked."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from regrade.errors import UsageError
from regrade.inputs import jsonfile, jsontext
from regrade.inputs.csvfile import read_csv, unescaped_rows
from regrade.inputs.spelling import folded
from regrade.inputs.text import read_lines

_JSON_LINES = (".jsonl", ".ndjson")
_MAX_LISTED_CHARS = 1000

Renamer = Callable[[tuple[str, ...]], list[str]]


class Row(NamedTuple):
    where: str
    """For messages: `history.csv line 41`."""
    values: dict[str, Any]
    """Under the names asked for; other columns keep their own. CSV values are all text."""


def is_json_lines(path: Path) -> bool:
    """Whether the name is that of plain JSON text."""
    return path.suffix.lower() in (*_JSON_LINES, ".json")


def is_csv(path: Path) -> bool:
    """Whether the file is read as CSV, whose values are all text."""
    return _suffix(path) not in (*_JSON_LINES, ".json", ".parquet")


def read_rows(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    parse_line: Callable[[str], Any] = jsontext.parse,
    encoding: str | None = None,
    ids_only: bool = False,
) -> Iterator[Row]:
    """Column names match whatever their case and punctuation. Empty rows are passed over.

    With `ids_only`, the columns that were not asked for may be in any encoding.
    """
    wanted = (*required, *optional)
    rename = renamer(wanted, aliases)
    errors = "replace" if ids_only else "strict"
    if is_csv(path):
        lines = read_lines(path, encoding, errors)
        rows = _csv_rows(path, lines, required, wanted, rename, ids_only)
    else:
        items = json_items(path, encoding, errors)
        rows = _json_rows(items, required, wanted, rename, parse_line)
    for row in rows:
        if ids_only and any("\ufffd" in str(row.values.get(name)) for name in wanted):
            raise UsageError(f"{row.where} has an id that is not UTF-8; save the file as UTF-8")
        yield row


def json_items(path: Path, encoding: str | None = None, errors: str = "strict") -> jsonfile.Items:
    """The rows of a file that is not CSV, each as JSON text."""
    if _suffix(path) == ".parquet":
        return jsonfile.parquet(path)
    if _suffix(path) == ".json":
        return jsonfile.json_document(path, encoding, errors)
    return jsonfile.json_lines(path, encoding, errors)


def not_a_row(where: str, text: str, error: Exception) -> UsageError:
    """The refusal of JSON text that is not an object."""
    advice = "; name an array's file .json" if text.lstrip().startswith("[") else ""
    return UsageError(f"{where}: expected one JSON object a line{advice} ({error})")


def renamer(wanted: Sequence[str], aliases: Mapping[str, str] | None) -> Renamer:
    """Gives columns the names asked for. Others keep their own."""
    known = {folded(alias): name for alias, name in (aliases or {}).items()}
    known |= {folded(name): name for name in wanted}

    @lru_cache(maxsize=64)
    def rename(columns: tuple[str, ...]) -> list[str]:
        names = [known.get(folded(column), column) for column in columns]
        present = set(columns)
        # A column spelt exactly as asked wins over one that only resembles it.
        return [
            column if column in wanted or name in present else name
            for column, name in zip(columns, names, strict=True)
        ]

    return rename


def listed(columns: Iterable[str]) -> str:
    """A file's own columns, for a message."""
    return jsontext.mended(", ".join(columns)[:_MAX_LISTED_CHARS])


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _json_rows(
    items: jsonfile.Items,
    required: Sequence[str],
    wanted: Sequence[str],
    rename: Renamer,
    parse_line: Callable[[str], Any],
) -> Iterator[Row]:
    place, numbered = items
    for number, text in numbered:
        where = f"{place} {number}"
        try:
            item = parse_line(text)
        except (ValueError, RecursionError):
            item = None
        if not isinstance(item, dict):
            item = _readable_fields(where, text, wanted, rename, parse_line)
        values = dict(zip(rename(tuple(item)), item.values(), strict=True))
        if missing := [name for name in required if name not in values]:
            raise UsageError(f"{where} has no {missing[0]!r}; it has {listed(item)}")
        yield Row(where, values)


def _readable_fields(
    where: str, text: str, wanted: Sequence[str], rename: Renamer, parse: Callable[[str], Any]
) -> dict[str, Any]:
    """Leaves out what cannot be read and was not asked for, such as the NaN that pandas writes."""
    try:
        fields = jsontext.fields(text)
    except ValueError as error:
        raise not_a_row(where, text, error) from None
    item = {}
    for name, (column, value) in zip(rename(tuple(fields)), fields.items(), strict=True):
        try:
            item[column] = parse(bytes(value).decode())
        except (ValueError, RecursionError) as error:
            if name in wanted or not wanted:
                raise UsageError(f"{where}, {column}: {error}") from None
    return item


def _csv_rows(
    path: Path,
    lines: Iterator[str],
    required: Sequence[str],
    wanted: Sequence[str],
    rename: Renamer,
    ids_only: bool,
) -> Iterator[Row]:
    table = read_csv(path, lines, lambda columns: len(set(required) & set(rename(columns))))
    header = rename(table.columns)
    if missing := [name for name in required if name not in header]:
        raise UsageError(f"{path} has no column {missing[0]!r}; it has {listed(table.columns)}")
    if twice := [name for name in wanted if header.count(name) > 1]:
        raise UsageError(f"{path} has two columns called {twice[0]!r}")
    rows = table.rows if ids_only else unescaped_rows(path, table)
    for line, cells in rows:
        yield Row(f"{path} line {line}", dict(zip(header, cells, strict=True)))
