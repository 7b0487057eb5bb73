"""TOML as people type it: a slip is understood if it has one reading, and named with its line."""

import logging
import re
import tomllib
from collections.abc import Collection
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from regrade.engine.settings import field_help
from regrade.errors import UsageError
from regrade.inputs.spelling import did_you_mean, folded
from regrade.inputs.text import read_text

MAX_BYTES = 16_000_000

S = TypeVar("S", bound=msgspec.Struct)
KeyPath = tuple[str | int, ...]
"""The keys and positions that lead to a value."""

log = logging.getLogger("regrade")


class Entry(NamedTuple):
    key_path: KeyPath
    value: Any


Table = dict[str, Entry]
"""Entries under their proper names."""


class Document:
    def __init__(self, path: Path, warns: bool = True) -> None:
        self.path = path
        self._warns = warns
        self._warned: set[str] = set()
        self._text = read_text(path, MAX_BYTES)
        try:
            self.root = Entry((), tomllib.loads(self._text))
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{path} is not valid TOML: {error}") from None
        except (RecursionError, ValueError):
            raise UsageError(f"{path} holds a value that is too deep or too long") from None

    def entries(self, table: Entry) -> list[tuple[str, Entry]]:
        if not isinstance(table.value, dict):
            raise self.error(table, "expected a table, whose name has one pair of brackets")
        return [(key, Entry((*table.key_path, key), value)) for key, value in table.value.items()]

    def tables(self, array: Entry) -> list[Entry]:
        if isinstance(array.value, dict):
            return [array]
        if not isinstance(array.value, list):
            raise self.error(array, "expected tables, whose name has two pairs of brackets")
        return [Entry((*array.key_path, index), value) for index, value in enumerate(array.value)]

    def name(self, entry: Entry, known: Collection[str]) -> str | None:
        """Find the one known name that the entry's key can mean."""
        key = str(entry.key_path[-1])
        if key in known:
            return key
        names = {folded(name): name for name in known}
        # A longer difference may be another word: case_insensitive is not case_sensitive.
        alike = [name for name in names if abs(len(name) - len(folded(key))) <= 1]
        nearest = get_close_matches(folded(key), alike, cutoff=0.8)
        if len(nearest) != 1:
            return None
        self.warn(entry, f"read as {names[nearest[0]]}")
        return names[nearest[0]]

    def table(self, table: Entry, known: Collection[str]) -> Table:
        found: Table = {}
        for _, entry in self.entries(table):
            name = self.name(entry, known)
            if name is None:
                raise self.unknown(entry, known)
            self.add(found, name, entry)
        return found

    def add(self, table: Table, name: str, entry: Entry) -> None:
        if name in table:
            raise self.error(entry, f"{name} is also set at {self._where(table[name].key_path)}")
        table[name] = entry

    def convert(self, table: Table, kind: type[S], whole: Entry) -> S:
        values = {}
        for field in msgspec.structs.fields(kind):
            if entry := table.get(field.name):
                values[field.name] = self._typed(entry, field.type)
            elif field.required:
                raise self.error(whole, f"{field.name} is missing")
        return kind(**values)

    def unknown(self, entry: Entry, known: Collection[str]) -> UsageError:
        hint = did_you_mean(str(entry.key_path[-1]), list(known))
        return self.error(entry, f"no such key here{hint or '; there are ' + ', '.join(known)}")

    def error(self, entry: Entry, problem: str) -> UsageError:
        return UsageError(f"{self._where(entry.key_path)}: {_label(entry.key_path)}: {problem}")

    def warn(self, entry: Entry, remark: str) -> None:
        """Warn once for each key, however many tables repeat it."""
        key = str(entry.key_path[-1])
        if self._warns and key + remark not in self._warned:
            self._warned.add(key + remark)
            log.warning("%s: %r is %s.", self._where(entry.key_path), key, remark)

    def _typed(self, entry: Entry, annotation: Any) -> Any:
        for value in (entry.value, _quoted(entry.value)):
            with suppress(msgspec.ValidationError):
                return msgspec.convert(value, annotation, strict=False)
        # The value is left out, because it may be a token.
        raise self.error(entry, f"expected {field_help(annotation).get('expects') or 'text'}")

    def _where(self, key_path: KeyPath) -> str:
        """Name the file and line of a key.

        tomllib keeps no positions, so the text is parsed again with lines written into keys.
        """
        value = self.root.value
        for step in key_path:
            value = value[step]
        if isinstance(key_path[-1], int) and value and isinstance(value, dict):
            key_path = (*key_path, next(iter(value)))
        *path, key = key_path
        use = re.compile(rf"""(?<![\w-]){re.escape(str(key))}(?=["']?\s*[=\].])""")
        numbered = "\n".join(
            use.sub(rf"\g<0>--{number}", line)
            for number, line in enumerate(self._text.split("\n"), 1)
        )
        with suppress(tomllib.TOMLDecodeError, LookupError):
            table: Any = tomllib.loads(numbered)
            for step in path:
                table = table[step]
            for name in table:
                if str(name).startswith(f"{key}--"):
                    return f"{self.path} line {name.rpartition('-')[2]}"
        return str(self.path)


def _label(key_path: KeyPath) -> str:
    last = key_path[-1]
    if isinstance(last, int):
        return f"{key_path[-2]} entry {last + 1}"
    return last


def _quoted(value: Any) -> Any:
    """Quote whole numbers and dates that were meant as text, as in `name = 1`."""
    if isinstance(value, list):
        return [item if isinstance(item, list) else _quoted(item) for item in value]
    return str(value) if type(value) is int or hasattr(value, "isoformat") else value
