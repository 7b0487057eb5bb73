"""Why rows of a history are not eligible. A sample that they leave short says how many."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

Reason = Literal[
    "other_function", "unpublished", "filtered", "earlier", "ungraded", "no_response", "excluded"
]

_WORDS: dict[Reason, str] = {
    "other_function": "of other functions",
    "unpublished": "in questions that are not published",
    "filtered": "by their parameters",
    "earlier": "from before --since",
    "ungraded": "with no grade",
    "no_response": "with no response",
    "excluded": "on the exclusion list",
}


def lines(notes: Mapping[str, Any]) -> Iterator[str]:
    """The sentence for a run's summary, if anything was left out."""
    counts = notes.get("left_out", {})
    if counts:
        parts = [
            f"{counts[reason]:,} {text}" for reason, text in _WORDS.items() if reason in counts
        ]
        yield f"Rows left out of the sample: {', '.join(parts)}."
