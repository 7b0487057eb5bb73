"""Suggests what a mistyped name was meant to be."""

from collections.abc import Iterable
from difflib import get_close_matches


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return the end of a message that offers the nearest known names, or "" if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = [by_folded[match] for match in get_close_matches(name.casefold(), by_folded)]
    return f"; did you mean {' or '.join(nearest)}?" if nearest else ""
