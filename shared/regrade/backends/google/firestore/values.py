"""Foreign JSON as Firestore values that read well in the console and are never refused.

What Firestore cannot hold becomes `{"$json": text}`. What is too long to be worth showing becomes
`{"$json_start": text}`; the run's batches keep it whole.
"""

import json
import re
from typing import Any

MAX_FIELD_CHARS = 20_000
MAX_FIELDS = 16
# These keep a document within 40,000 index entries and 8 MiB of them, even with no exemption.
MAX_FIELD_VALUES = 500
MAX_PATH_BYTES = 200
MAX_DEPTH = 16

_UNFIT_NAME = re.compile(r"|__.*__|\$json.*", re.DOTALL)
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def storable(document: dict[str, Any]) -> dict[str, Any]:
    names = [name for name in document if _fit_name(name, 0)][:MAX_FIELDS]
    fields = {name: _field(name, document[name]) for name in names}
    if others := {name: value for name, value in document.items() if name not in fields}:
        fields["$other_fields"] = _field("$other_fields", others)
    return fields


def _field(name: str, value: Any) -> Any:
    text = json.dumps(value)
    if len(text) > MAX_FIELD_CHARS:
        return {"$json_start": text[:MAX_FIELD_CHARS]}
    if not isinstance(value, str) and text.count(",") + text.count("{") > MAX_FIELD_VALUES:
        return {"$json": text}
    return _value(value, 1, len(name.encode()))


def _value(value: Any, depth: int, path_bytes: int) -> Any:
    if isinstance(value, dict):
        if depth < MAX_DEPTH and all(_fit_name(name, path_bytes) for name in value):
            return {
                name: _value(item, depth + 1, path_bytes + 1 + len(name.encode()))
                for name, item in value.items()
            }
    elif isinstance(value, list | tuple):
        if depth < MAX_DEPTH and not any(isinstance(item, list | tuple) for item in value):
            return [_value(item, depth + 1, path_bytes) for item in value]
    elif isinstance(value, str):
        if not _SURROGATE.search(value):
            return value
    elif not isinstance(value, int) or -(2**63) <= value < 2**63:
        return value
    text = json.dumps(value, ensure_ascii=False)
    return {"$json": json.dumps(value) if _SURROGATE.search(text) else text}


def _fit_name(name: str, path_bytes: int) -> bool:
    return (
        name.isprintable()
        and not _UNFIT_NAME.fullmatch(name)
        and path_bytes + len(name.encode()) <= MAX_PATH_BYTES
    )
