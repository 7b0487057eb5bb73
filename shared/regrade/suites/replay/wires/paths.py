"""Paths into JSON: `result.items.0.score`, or a JSON Pointer where a key holds a dot."""

from collections.abc import Collection, Iterator
from typing import Any

JsonPath = tuple[str, ...]


def parse(text: str) -> JsonPath:
    """The keys along a path. An empty path is the whole value."""
    if text.startswith("/"):
        return tuple(key.replace("~1", "/").replace("~0", "~") for key in text[1:].split("/"))
    keys = tuple(text.split(".")) if text else ()
    if "" in keys or "$" in keys or any("[" in key for key in keys):
        raise ValueError("expected keys and positions joined by dots, as in results.0.score")
    return keys


def find(value: Any, path: JsonPath, default: Any = None) -> Any:
    """What lies at the path."""
    for key in path:
        children = _children(value)
        if key not in children:
            return default
        value = children[key]
    return value


def beside(value: Any, paths: Collection[JsonPath], at: JsonPath = ()) -> Iterator[tuple[str, Any]]:
    """Everything in the value that none of the paths leads to, by its dotted path."""
    if at in paths:
        return
    if at and not any(path[: len(at)] == at for path in paths):
        yield ".".join(at), value
        return
    for key, child in _children(value).items():
        yield from beside(child, paths, (*at, key))


def _children(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(position): item for position, item in enumerate(value)}
    return value if isinstance(value, dict) else {}
