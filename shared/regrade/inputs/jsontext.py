"""Foreign JSON: parsed within a nesting limit, and written back in one canonical form."""

import json
import re
from typing import Any

import msgspec

MAX_DEPTH = 100

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")

# Numbers keep their spelling, so that 1.10 and 0.1000000000000000001 arrive as they were stored.
parse_exact = msgspec.json.Decoder(float_hook=msgspec.Raw).decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def exact(value: Any, sort_keys: bool = False) -> str:
    """Compact JSON for what `parse_exact` read."""
    return (_encode_sorted if sort_keys else _encode)(value).decode()


def exact_text(value: Any) -> str:
    """What `parse_exact` read, as a CSV cell would hold it: null is empty."""
    return "" if value is None else value if isinstance(value, str) else exact(value)


def parse(text: str | bytes) -> Any:
    """Raise `ValueError` for anything that is not JSON nested at most `MAX_DEPTH` deep."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError(f"JSON is nested more than {MAX_DEPTH} levels deep") from None
    if len(text) > 2 * MAX_DEPTH:
        check_depth(value)
    return value


def parse_reply(body: bytes) -> Any:
    """`parse`, with U+FFFD for half an emoji, which servers leave when they cut text short."""
    value = parse(body)
    if not _SURROGATE_ESCAPE.search(body):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if type(item) is dict or type(item) is list]
        if not containers:
            return
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise ValueError(f"JSON is nested more than {MAX_DEPTH} levels deep")


def canonical(value: Any) -> str:
    """Equal values give equal text."""
    return json.dumps(value, sort_keys=True)


def as_text(value: Any) -> str:
    """For people to read: a string as it is, anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
