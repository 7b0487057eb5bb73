"""Field paths, and the order and billed size of Firestore values (raw protobuf messages)."""

import math
import re

from google.cloud.firestore_v1 import types

from tests.rig.firestore.errors import invalid

Value = types.Value.pb()
Document = types.Document.pb()

NAME = ("__name__",)
NULL_KEY = (0,)
NAN_KEY = (2,)

# Clients bound recursive queries with this id, which sorts before every other.
_LOWEST_ID = f"__id{-(2**63)}__"
_SEGMENT = r"[A-Za-z_][A-Za-z_0-9]*|`(?:[^`\\]|\\.)+`"
_FIELD_PATH = re.compile(rf"(?:{_SEGMENT})(?:\.(?:{_SEGMENT}))*", re.DOTALL)


def parse_path(text):
    if not _FIELD_PATH.fullmatch(text):
        raise invalid(f"invalid field path {text!r}")
    return tuple(
        re.sub(r"\\(.)", r"\1", part[1:-1]) if part.startswith("`") else part
        for part in re.findall(_SEGMENT, text, re.DOTALL)
    )


def kind(value):
    return value.WhichOneof("value_type")


def get_field(document, path):
    if path == NAME:
        return Value(reference_value=document.name)
    fields, value = document.fields, None
    for part in path:
        if part not in fields:
            return None
        value = fields[part]
        fields = value.map_value.fields
    return value


def set_field(document, path, value):
    """Write `value` at `path`, making maps on the way; None deletes."""
    if value is None and get_field(document, path) is None:
        return
    fields = document.fields
    for part in path[:-1]:
        fields[part].map_value.SetInParent()
        fields = fields[part].map_value.fields
    if value is None:
        del fields[path[-1]]
    else:
        fields[path[-1]].CopyFrom(value)


def project(document, paths):
    projected = Document(
        name=document.name, create_time=document.create_time, update_time=document.update_time
    )
    for path in map(parse_path, paths):
        if path != NAME:
            set_field(projected, path, get_field(document, path))
    return projected


def number(value):
    """The int or float in `value`, or None if it holds neither."""
    if value is not None and kind(value) in ("integer_value", "double_value"):
        return getattr(value, kind(value))
    return None


def sort_key(value):
    """A key that sorts as Firestore does. Its first item ranks the type."""
    match kind(value):
        case "null_value":
            return NULL_KEY
        case "boolean_value":
            return 1, value.boolean_value
        case "integer_value" | "double_value":
            return NAN_KEY if math.isnan(number(value)) else (3, number(value))
        case "timestamp_value":
            return 4, value.timestamp_value.ToMicroseconds()
        case "string_value":
            return 5, value.string_value.encode()[:1500]
        case "bytes_value":
            return 6, value.bytes_value[:1500]
        case "reference_value":
            return 7, tuple(value.reference_value.replace(_LOWEST_ID, "").split("/"))
        case "geo_point_value":
            return 8, value.geo_point_value.latitude, value.geo_point_value.longitude
        case "array_value":
            return 9, tuple(map(sort_key, value.array_value.values))
        case "map_value":
            fields = value.map_value.fields
            return 10, tuple((name, sort_key(fields[name])) for name in sorted(fields))
    raise invalid("a value has no type")


def name_size(name):
    return sum(len(part.encode()) + 1 for part in name.split("/")[5:]) + 16


def fields_size(fields):
    return sum(len(name.encode()) + 1 + value_size(fields[name]) for name in fields)


def value_size(value):
    match kind(value):
        case "null_value" | "boolean_value":
            return 1
        case "string_value":
            return len(value.string_value.encode()) + 1
        case "bytes_value":
            return len(value.bytes_value)
        case "reference_value":
            return name_size(value.reference_value)
        case "geo_point_value":
            return 16
        case "array_value":
            return sum(map(value_size, value.array_value.values))
        case "map_value":
            return fields_size(value.map_value.fields) + 32
    return 8
