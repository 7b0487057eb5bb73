"""Causes in the order and the words that every report gives them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from regrade.engine.view import Call, Cause

OTHERS_HEADING = "Beyond the mark"
SHORT_HASH = 10
MAX_FILES = 3

_EMPTY_QUOTATION = re.compile(r"(?<!\S)``(?![^\s:])")
_HEADINGS: dict[Call, str] = {
    "wrong": "The referee calls these wrong",
    "undecided": "These need a person",
    "right": "The referee calls these right",
}


class Section(NamedTuple):
    call: Call
    heading: str
    causes: list[Cause]
    total: int
    """Of causes, those that are not listed included."""


def call_of(cause: Cause) -> Call:
    """Wrong if the referee calls any of its records so, and right only if all."""
    if cause.doubted:
        return "wrong"
    return "right" if cause.confirmed == cause.records else "undecided"


def sections(listed: Sequence[Cause], counts: Mapping[str, int]) -> list[Section]:
    """The wrong changes, the undecided and the fixes, given how many causes each call has."""
    refereed = any(counts.get(call) for call in ("wrong", "right"))
    return [
        Section(
            call,
            heading if refereed else "Causes",
            [cause for cause in listed if call_of(cause) == call],
            counts[call],
        )
        for call, heading in _HEADINGS.items()
        if counts.get(call)
    ]


def about(cause: Cause) -> list[str]:
    """Lines to follow a cause's title: an example, the referee's opinion and the commit."""
    example = cause.example and f"such as {_visible(cause.example)}"
    lines = [example, opinion(cause), commit(cause)]
    return [line for line in lines if line]


def counts_of_calls(cause: Cause) -> str:
    """How the referee divides a cause's records, or nothing if it decides none."""
    if not cause.doubted + cause.confirmed:
        return ""
    undecided = cause.records - cause.doubted - cause.confirmed
    counts = {"wrong": cause.doubted, "undecided": undecided, "right": cause.confirmed}
    return ", ".join(f"{count:,} {call}" for call, count in counts.items() if count)


def opinion(cause: Cause) -> str:
    """The referee's reason about the example, and its counts where they are divided."""
    divided = cause.records not in (cause.doubted, cause.confirmed) and counts_of_calls(cause)
    if divided:
        return f"referee ({divided}): {cause.reason}".removesuffix(": ")
    return cause.reason and f"referee: {cause.reason}"


def commit(cause: Cause) -> str:
    """The commit that brought it in, or nothing if that is not known."""
    origin = cause.origin
    if origin is None:
        return ""
    words = f"commit {origin.commit[:SHORT_HASH]}: {origin.title}"
    if not origin.commit:
        words = origin.title
    facts = [origin.date[:10], *origin.files[:MAX_FILES]]
    if len(origin.files) > MAX_FILES:
        facts.append(f"and {len(origin.files) - MAX_FILES:,} more")
    if any(facts):
        words += f" ({', '.join(filter(None, facts))})"
    return f"{words}. {origin.caveat}" if origin.caveat else words


def _visible(example: str) -> str:
    """With an empty quotation named, and an escape for each character that cannot be seen."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in example)
    return _EMPTY_QUOTATION.sub("a blank", shown)
