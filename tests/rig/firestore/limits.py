"""The documented limits on names, values and documents."""

import re

from tests.rig.firestore.errors import invalid
from tests.rig.firestore.values import fields_size, kind, name_size, sort_key, value_size

MAX_DOCUMENT_BYTES = 2**20
MAX_REQUEST_BYTES = 10 * 2**20
MAX_NAME_BYTES = 1500
MAX_DEPTH = 20
MAX_TRANSFORMS = 500
MAX_INDEX_ENTRIES = 40_000
MAX_INDEX_BYTES = 8 * 2**20
MAX_INDEXED_VALUE_BYTES = 1500

_RESERVED = re.compile(r"__.*__", re.DOTALL)
_DOCUMENT_NAME = re.compile(r"projects/[^/]+/databases/[^/]+/documents(/[^/]+/[^/]+){1,100}")


def check_document_name(name):
    if not _DOCUMENT_NAME.fullmatch(name) or len(name.encode()) > 6 * 1024:
        raise invalid(f"{name[:200]!r} is not a document name")
    for part in name.split("/")[5:]:
        if part in (".", "..") or _RESERVED.fullmatch(part):
            raise invalid(f"the id {part!r} is reserved")
        if len(part.encode()) > MAX_NAME_BYTES:
            raise invalid("an id is longer than 1,500 bytes")


def check_document(document, indexes):
    _check_fields(document.fields, depth=0, path_bytes=0)
    size = name_size(document.name) + fields_size(document.fields) + 32
    if size > MAX_DOCUMENT_BYTES:
        raise invalid(f"{document.name} is {size} bytes; the maximum size is 1 MiB")
    collection = document.name.split("/")[-2]
    entries = list(_index_entry_sizes(document.fields, (), collection, indexes))
    overhead = name_size(document.name) + len(collection) + 33
    if len(entries) > MAX_INDEX_ENTRIES or sum(entries) + overhead * len(entries) > MAX_INDEX_BYTES:
        raise invalid(f"{document.name} has too many index entries")


def _check_fields(fields, depth, path_bytes):
    for name in fields:
        if not name or _RESERVED.fullmatch(name):
            raise invalid(f"the field name {name!r} is empty or reserved")
        length = path_bytes + len(name.encode())
        if length > MAX_NAME_BYTES:
            raise invalid("a field path is longer than 1,500 bytes")
        _check_value(fields[name], depth, length + 1)


def _check_value(value, depth, path_bytes):
    if kind(value) in ("map_value", "array_value") and depth >= MAX_DEPTH:
        raise invalid("maps and arrays are nested deeper than 20 levels")
    if kind(value) == "map_value":
        _check_fields(value.map_value.fields, depth + 1, path_bytes)
    for item in value.array_value.values:
        if kind(item) == "array_value":
            raise invalid("an array cannot directly contain a nested array")
        _check_value(item, depth + 1, path_bytes)


def _index_entry_sizes(fields, parent, collection, indexes):
    for name in fields:
        path, value = (*parent, name), fields[name]
        modes = indexes.single_field(collection, path)
        path_size = len(".".join(path).encode()) + 1
        for _, mode in modes:
            items = [value]
            if mode == "CONTAINS":
                items = {sort_key(item): item for item in value.array_value.values}.values()
            for item in items:
                yield path_size + min(value_size(item), MAX_INDEXED_VALUE_BYTES)
        if kind(value) == "map_value":
            yield from _index_entry_sizes(value.map_value.fields, path, collection, indexes)
