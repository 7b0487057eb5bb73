"""Foreign JSON: parsed within a nesting limit, and written back in one canonical form."""

import json
import re
from typing import Any

import msgspec

MAX_DEPTH = 100

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_STRING_OR_MARK = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{},:]', re.DOTALL)

Fields = dict[str, msgspec.Raw]

# Numbers keep their spelling, so that 1.10 and 0.1000000000000000001 arrive as they were stored.
parse_exact = msgspec.json.Decoder(float_hook=msgspec.Raw).decode
_decode = msgspec.json.Decoder().decode
_decode_fields = msgspec.json.Decoder(Fields).decode
_decode_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def exact(value: Any, sort_keys: bool = False) -> str:
    """Compact JSON for what `parse_exact` read."""
    return (_encode_sorted if sort_keys else _encode)(value).decode()


def exact_text(value: Any) -> str:
    """What `parse_exact` read, as a CSV cell would hold it: null is empty."""
    if value is None:
        return ""
    return value if isinstance(value, str) else exact(value)


def parse(text: str | bytes) -> Any:
    """Raise `ValueError` for anything that is not JSON nested at most `MAX_DEPTH` deep."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError(f"JSON is nested more than {MAX_DEPTH} levels deep") from None
    if _brackets(text) > MAX_DEPTH:
        check_depth(value)
    return value


def parse_reply(body: bytes) -> Any:
    """`parse`, with U+FFFD for half an emoji, which servers leave when they cut text short."""
    if len(body) <= 2 * MAX_DEPTH or _brackets(body) <= MAX_DEPTH:
        # Several times as fast, but it refuses NaN and half an emoji.
        try:
            return _decode(body)
        except ValueError:
            pass
    value = parse(body)
    if not _SURROGATE_ESCAPE.search(body):
        return value
    return json.loads(mended(json.dumps(value, ensure_ascii=False)))


def mended(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_checked(text: str | msgspec.Raw) -> Any:
    """`parse_exact`, which raises `ValueError` for anything that later steps could not read."""
    try:
        value = parse_exact(text)
    except RecursionError:
        raise ValueError(f"JSON is nested more than {MAX_DEPTH} levels deep") from None
    if len(text) > 2 * MAX_DEPTH:
        check_depth(value)
    return value


def fields(text: str) -> Fields:
    """An object's values, unparsed, so that one which cannot be read spoils no other."""
    try:
        return _decode_fields(text)
    except (ValueError, RecursionError):
        parts = _parts(text, "{", "}", ":,")
    if len(parts) % 2 or not all(name.startswith('"') for name in parts[::2]):
        raise ValueError("JSON is malformed")
    names = (mended(json.loads(name)) for name in parts[::2])
    return dict(zip(names, map(msgspec.Raw, parts[1::2]), strict=True))


def items(text: str) -> list[msgspec.Raw]:
    """An array's values, unparsed, so that one which cannot be read spoils no other."""
    try:
        return _decode_items(text)
    except (ValueError, RecursionError):
        return [msgspec.Raw(part) for part in _parts(text, "[", "]", ",")]


def _parts(text: str, opening: str, closing: str, separators: str) -> list[str]:
    """Cut at the outermost separators, which must take turns. Parsers refuse NaN or great depth."""
    text = text.strip()
    if not text.startswith(opening):
        raise ValueError(f"it does not start with {opening}")
    parts: list[str] = []
    depth, start = 0, 1
    for token in _STRING_OR_MARK.finditer(text):
        mark = text[token.start()]
        if mark in "[{":
            depth += 1
        elif mark in "]}":
            depth -= 1
        if depth == 0 or (depth == 1 and mark in ",:"):
            due = closing if depth == 0 else separators[len(parts) % len(separators)]
            parts.append(text[start : token.start()].strip())
            start = token.end()
            if mark != due or not parts[-1] or (depth == 0 and start < len(text)):
                raise ValueError(f"JSON is malformed at character {start}")
    if depth:
        raise ValueError("JSON is cut short")
    return parts


def _brackets(text: str | bytes) -> int:
    """No value is nested deeper than this, which is far quicker to find than its depth."""
    if isinstance(text, str):
        return text.count("[") + text.count("{")
    return text.count(b"[") + text.count(b"{")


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
