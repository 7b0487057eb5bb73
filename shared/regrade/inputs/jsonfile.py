"""The rows of a JSON Lines, JSON or Parquet file, each as JSON text."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from regrade.errors import UsageError
from regrade.inputs import jsontext
from regrade.inputs.paths import absolute
from regrade.inputs.text import MAX_TEXT_BYTES, read_lines

_PARQUET_BATCH_ROWS = 1000

Items = tuple[str, Iterator[tuple[int, str]]]
"""How messages start a row's place, such as `history.jsonl line`; and the numbered rows."""


def json_lines(path: Path, encoding: str | None, errors: str) -> Items:
    return f"{path} line", _numbered(read_lines(path, encoding, errors))


def json_document(path: Path, encoding: str | None, errors: str) -> Items:
    """An array of rows, which may stand under an object's only key. Otherwise JSON Lines."""
    # A whole array is often one line.
    lines = _numbered(read_lines(path, encoding, errors, MAX_TEXT_BYTES))
    first = next(lines, None)
    if first is None:
        return f"{path} line", lines
    with suppress(ValueError):
        if _only_array(jsontext.fields(first[1])) is None:
            return f"{path} line", chain([first], lines)
    parts, size = [], 0
    for _, line in chain([first], lines):
        parts.append(line)
        size += len(line)
        if size > MAX_TEXT_BYTES:
            raise UsageError(f"{path} is over {MAX_TEXT_BYTES:,} characters; use JSON Lines")
    text = "".join(parts).strip()
    try:
        array = text if text.startswith("[") else _only_array(jsontext.fields(text))
        if array is None:
            raise ValueError("it is an object")
        items = jsontext.items(array)
    except ValueError as error:
        raise UsageError(f"{path}: expected a JSON array of objects ({error})") from None
    return f"{path} item", enumerate((bytes(item).decode() for item in items), 1)


def parquet(path: Path) -> Items:
    return f"{path} row", enumerate(_parquet_rows(path), 1)


def _numbered(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        if not line.isspace():
            yield number, line


def _only_array(fields: jsontext.Fields) -> str | None:
    values = [bytes(value).decode() for value in fields.values()]
    return values[0] if len(values) == 1 and values[0].startswith("[") else None


def _parquet_rows(path: Path) -> Iterator[str]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise UsageError(f"To read {path}, install the extra: regrade[parquet]") from None
    try:
        with absolute(path).open("rb") as stream:
            for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(_PARQUET_BATCH_ROWS):
                for row in batch.to_pylist():
                    yield json.dumps(row, default=str)
    except (OSError, ValueError, OverflowError, pyarrow.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"{path} cannot be read as Parquet: {reason}") from None
