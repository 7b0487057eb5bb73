"""Rows from CSV or JSON Lines, however a spreadsheet or an editor saved them."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from regrade.errors import UsageError
from regrade.inputs import jsontext
from regrade.inputs.paths import absolute
from regrade.inputs.text import read_text

MAX_ROW_BYTES = 16_000_000
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 20


class Row(NamedTuple):
    where: str
    """For messages: `history.csv line 41`."""
    values: dict[str, Any]
    """Under the names asked for; other columns keep their own. CSV values are all text."""


def is_json_lines(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", ".ndjson", ".json")


def read_rows(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    parse_line: Callable[[str], Any] = jsontext.parse,
) -> Iterator[Row]:
    """Column names match whatever their case and punctuation. Empty rows are passed over."""
    rename = renamer((*required, *optional), aliases)
    if is_json_lines(path):
        return _json_rows(path, required, rename, parse_line)
    return _csv_rows(path, required, {*required, *optional}, rename)


def renamer(
    wanted: Sequence[str], aliases: Mapping[str, str] | None
) -> Callable[[tuple[str, ...]], list[str]]:
    """Gives columns the names asked for. Others keep their own."""
    known = {folded(alias): name for alias, name in (aliases or {}).items()}
    known |= {folded(name): name for name in wanted}

    @lru_cache(maxsize=64)
    def rename(columns: tuple[str, ...]) -> list[str]:
        names = [known.get(folded(column), column) for column in columns]
        # A column spelt exactly as asked wins over one that only resembles it.
        return [
            column if column in wanted or name in columns else name
            for column, name in zip(columns, names, strict=True)
        ]

    return rename


def folded(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold() or name


def _json_rows(
    path: Path,
    required: Sequence[str],
    rename: Callable[[tuple[str, ...]], list[str]],
    parse_line: Callable[[str], Any],
) -> Iterator[Row]:
    for where, item in _json_items(path, parse_line):
        if not isinstance(item, dict):
            raise UsageError(f"{where}: expected one JSON object a line")
        values = dict(zip(rename(tuple(item)), item.values(), strict=True))
        if missing := [name for name in required if name not in values]:
            raise UsageError(f"{where} has no {missing[0]!r}; it has {', '.join(item)[:200]}")
        yield Row(where, values)


def _json_items(path: Path, parse: Callable[[str], Any]) -> Iterator[tuple[str, Any]]:
    def parsed(text: str, where: str, expected: str) -> Any:
        try:
            return parse(text)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{where}: expected {expected} ({error})") from None

    if path.suffix.lower() == ".json" and (text := read_text(path)).lstrip().startswith("["):
        items = parsed(text, str(path), "a JSON array of objects")
        yield from ((f"{path} item {number}", item) for number, item in enumerate(items, 1))
        return
    for number, line in enumerate(_lines(path), 1):
        where = f"{path} line {number}"
        if len(line) > MAX_ROW_BYTES:
            raise UsageError(f"{where} is over the limit of {MAX_ROW_BYTES:,} characters")
        if line.strip():
            yield where, parsed(line, where, "one JSON object a line; name an array's file .json")


def _lines(path: Path) -> Iterator[str]:
    try:
        with absolute(path).open(encoding="utf-8-sig") as stream:
            yield from iter(lambda: stream.readline(MAX_ROW_BYTES + 1), "")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, which JSON Lines must be") from None


def _csv_rows(
    path: Path,
    required: Sequence[str],
    wanted: set[str],
    rename: Callable[[tuple[str, ...]], list[str]],
) -> Iterator[Row]:
    csv.field_size_limit(MAX_ROW_BYTES)
    stream = io.StringIO(read_text(path), newline="")
    separator, skip, header, padded = _find_header(path, stream, required, rename)
    if twice := [name for name in wanted if header.count(name) > 1]:
        raise UsageError(f"{path} has two columns called {twice[0]!r}")
    stream.seek(0)
    reader = csv.reader(stream, delimiter=separator)
    list(islice(reader, skip))
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=padded, strict=True)
    before = line = skip
    try:
        for cells in reader:
            where, line = f"{path} line {line + 1}", before + reader.line_num
            if any(map(str.strip, cells[len(header) :])):
                raise UsageError(
                    f"{where} has {len(cells)} cells under {len(header)} columns;"
                    f" put quotes around any cell that holds {separator!r}"
                )
            if any(map(str.strip, cells)):
                cells += [""] * (len(header) - len(cells))
                yield Row(where, dict(zip(header, cells, strict=False)))
    except csv.Error as error:
        raise UsageError(f"{path} line {line + 1} is not valid CSV: {error}") from None


def _find_header(
    path: Path,
    stream: io.StringIO,
    required: Sequence[str],
    rename: Callable[[tuple[str, ...]], list[str]],
) -> tuple[str, int, list[str], bool]:
    """The header is the first row that, under some separator, names every required column.

    A space after each of its separators shows that such spaces are not part of the values.
    """
    candidates = []
    for separator in _SEPARATORS:
        stream.seek(0)
        try:
            rows = islice(csv.reader(stream, delimiter=separator), _HEADER_WITHIN_ROWS)
            for number, cells in enumerate(rows, 1):
                header = rename(tuple(cell.strip().strip('"') for cell in cells))
                padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
                found = sum(name in header for name in required)
                candidates.append(
                    ((found, -number, len(header)), separator, number, header, padded)
                )
        except csv.Error:
            continue
    if not candidates:
        raise UsageError(f"{path} is empty or is not CSV")
    _, separator, number, header, padded = max(candidates, key=lambda each: each[0])
    if missing := [name for name in required if name not in header]:
        raise UsageError(f"{path} has no column {missing[0]!r}; it has {', '.join(header)[:200]}")
    return separator, number, header, padded
