"""The ways to make a JSON value smaller. No I/O.

Each way has a name that says where it cuts, so that two like values can be cut alike.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

Cuts = dict[tuple[Any, ...], Any]
"""What is left of a value, by the name of each cut."""

# These bound the cuts of a long value. As it gets shorter, they reach all of it.
MAX_PIECES = 16
MAX_BRACKETS = 12

_SEPARATORS = (r"[,;\n]|[<>!]?=|[<>]", r"[+-]", r"(?<!\*)\*(?!\*)|/", r"\*\*|\^", r"\s+")
_OPENING, _CLOSING = "([{", ")]}"


def of_structure(value: Any) -> Cuts:
    """Cut a text at its brackets and operators, and a list or an object at its items."""
    if isinstance(value, str):
        return {name: left for name, left in _of_expression(value) if left.strip()}
    cuts = of_items(value)
    for place, item in _items(value)[:MAX_PIECES]:
        for name, left in of_structure(item).items():
            cuts["in", place, *name] = _with_item(value, place, left)
    return cuts


def of_items(value: Any) -> Cuts:
    """Drop items of a list or an object: all of them, then half, and so on."""
    items, cuts = _items(value), Cuts()
    for start, end in [(0, len(items)), *_pieces(len(items))]:
        left = items[:start] + items[end:]
        if start < end:
            name = ("without", *(place for place, _ in items[start:end]))
            cuts[name] = dict(left) if isinstance(value, dict) else [item for _, item in left]
    return cuts


def of_characters(value: Any) -> Cuts:
    """Drop characters of a text, without leaving a bracket open."""
    if not isinstance(value, str):
        return {}
    cuts = {("characters", value[a:b], a): value[:a] + value[b:] for a, b in _pieces(len(value))}
    balance = _balance(value)
    return {name: left for name, left in cuts.items() if left.strip() and _balance(left) == balance}


def _of_expression(text: str) -> Iterator[tuple[tuple[Any, ...], str]]:
    brackets = _brackets(text)[:MAX_BRACKETS]
    for level, (start, end) in enumerate([(0, len(text)), *brackets]):
        if level:
            yield ("inside", level), text[start:end]
        outermost = _blanked(text[start:end])
        for separator in _SEPARATORS:
            found = [
                (start + m.start(), start + m.end()) for m in re.finditer(separator, outermost)
            ]
            parts = [(a[1], b[0]) for a, b in pairwise([(start, start), *found, (end, end)])]
            for first, after in _pieces(len(parts)):
                # One separator goes with the parts: the one before them, if there is one.
                if first:
                    a, b = parts[first - 1][1], parts[after - 1][1]
                else:
                    a, b = start, parts[after][0]
                yield (level, separator, len(parts), first, after), text[:a] + text[b:]


def _pieces(count: int) -> list[tuple[int, int]]:
    """Ranges that halve so many things, then quarter them, and so on."""
    ranges: list[tuple[int, int]] = []
    pieces = 1
    while pieces < min(count, MAX_PIECES):
        pieces = min(2 * pieces, count)
        ranges += pairwise(count * number // pieces for number in range(pieces + 1))
    return list(dict.fromkeys(ranges))


def _brackets(text: str) -> list[tuple[int, int]]:
    """Where the content of each pair of brackets starts and ends, in order of opening."""
    opened, pairs = [], []
    for place, character in enumerate(text):
        if character in _OPENING:
            opened.append(place + 1)
        elif character in _CLOSING and opened:
            pairs.append((opened.pop(), place))
    return sorted(pairs)


def _blanked(text: str) -> str:
    """The text with `_` for whatever stands in brackets."""
    kept, reached = [], 0
    for start, end in _brackets(text):
        if start >= reached:
            kept += [text[reached:start], "_" * (end - start)]
            reached = end
    return "".join([*kept, text[reached:]])


def _balance(text: str) -> list[int]:
    return [text.count(a) - text.count(b) for a, b in zip(_OPENING, _CLOSING, strict=True)]


def _items(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list) else []


def _with_item(value: Any, place: Any, item: Any) -> Any:
    changed = value.copy()
    changed[place] = item
    return changed
