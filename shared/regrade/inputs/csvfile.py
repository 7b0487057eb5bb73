"""The cells of a CSV file, however a spreadsheet or a database client saved it."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from regrade.errors import UsageError
from regrade.inputs.text import MAX_LINE_CHARS

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 20
_HEADER_WITHIN_LINES = 200
# Every backslash is part of one of COPY's escapes.
_ESCAPED = re.compile(r"(?:[^\\]|\\[\\nrt])*+")

Numbered = Iterator[tuple[int, list[str]]]


class CsvFile(NamedTuple):
    columns: tuple[str, ...]
    separator: str
    rows: Numbered
    """Each row that is not empty, with its line's number and a cell for every column."""


def read_csv(path: Path, lines: Iterator[str], fit: Callable[[tuple[str, ...]], int]) -> CsvFile:
    """Read under the header: the first row that, under some separator, has the best `fit`."""
    csv.field_size_limit(MAX_LINE_CHARS)
    start = list(islice(lines, _HEADER_WITHIN_LINES))
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(start, delimiter=separator)
        try:
            for cells in islice(reader, _HEADER_WITHIN_ROWS):
                columns = tuple(cell.strip().strip('"') for cell in cells)
                merit = fit(columns), -reader.line_num, len(columns)
                candidates.append((merit, separator, reader.line_num, columns, cells))
        except csv.Error:
            continue
    if not candidates:
        raise UsageError(f"{path} is empty or is not CSV")
    _, separator, above, columns, cells = max(candidates, key=lambda each: each[0])
    for (fits, _, _), other, line, _, _ in candidates:
        if other == separator and line < above and fits > 1:
            raise UsageError(f"{path} has a header on line {line}, and another on line {above}")
    # A space after each of the header's separators shows that such spaces are no part of a value.
    padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    rows = _rows(path, chain(start[above:], lines), above, len(columns), separator, padded)
    return CsvFile(columns, separator, rows)


def unescaped_rows(path: Path, table: CsvFile) -> Numbered:
    """The rows, unless they are in the text format of psql or mysql, which looks like TSV."""
    return _refusing_escapes(path, table.rows) if table.separator == "\t" else table.rows


def _rows(
    path: Path, lines: Iterable[str], above: int, width: int, separator: str, padded: bool
) -> Numbered:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
    line = above + 1
    try:
        for cells in reader:
            if len(cells) != width:
                if any(map(str.strip, cells[width:])):
                    raise UsageError(
                        f"{path} line {line} has {len(cells)} cells under {width} columns;"
                        f" put quotes around any cell that holds {separator!r}"
                    )
                cells = (cells + [""] * width)[:width]
            if any(map(str.strip, cells)):
                yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path} line {line} is not valid CSV: {error}") from None


def _refusing_escapes(path: Path, rows: Numbered) -> Numbered:
    has_null = has_escape = False
    for line, cells in rows:
        for cell in cells:
            if cell == "\\N":
                has_null = True
            elif "\\" in cell and _ESCAPED.fullmatch(cell):
                has_escape = True
                # JSON doubles a backslash of its own accord.
                doubled = "\\\\\\\\" if cell.startswith(("{", "[", '"')) else "\\\\"
                if doubled in cell:
                    raise _escaped(path, line)
        if has_null and has_escape:
            raise _escaped(path, line)
        yield line, cells


def _escaped(path: Path, line: int) -> UsageError:
    return UsageError(
        f"{path} line {line} looks like psql's text format, which doubles backslashes. Export it"
        " with \\copy ... CSV HEADER; or, if the backslashes are meant, save it with commas."
    )
