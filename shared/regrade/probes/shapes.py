"""The form of a response, by which coverage sampling tells the unusual from the usual."""

import string
from typing import Any

# Nearly every response has some of these, so they would split one form into many.
_ORDINARY = frozenset(string.ascii_letters + string.digits + " +-*/().")
_LOOKED_AT = 200


def shape(response: Any) -> str:
    """A short signature: a text's unusual characters, a number's sign, or an array's lengths."""
    if isinstance(response, str):
        start = response[:_LOOKED_AT]
        if not start.strip():
            return "blank"
        return "".join(sorted(set(start) - _ORDINARY))
    if isinstance(response, list):
        first = response[0] if response else None
        inner = len(first) if isinstance(first, list) else shape(first)
        return f"list {len(response)} {inner}"
    if isinstance(response, int | float) and response <= 0:
        return f"{type(response).__name__} {'negative' if response else 'zero'}"
    return type(response).__name__
