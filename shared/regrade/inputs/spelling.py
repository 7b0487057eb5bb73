"""Names as people type them: in another case, or with a slip."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    """A name without its case and punctuation, so that `matchedCase` is `matched_case`."""
    return re.sub(r"[\W_]+", "", name).casefold() or name


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return the end of a message that offers the nearest known names, or "" if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = [by_folded[match] for match in get_close_matches(name.casefold(), by_folded)]
    return f"; did you mean {' or '.join(nearest)}?" if nearest else ""
