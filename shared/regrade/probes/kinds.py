"""What a probe is, and how it can be made."""

from collections.abc import Mapping
from typing import Any, NamedTuple

KINDS = {
    "answer": "the answer itself",
    "case": "a case's answer",
    "blank": "a blank",
    "diff_word": "a word from the diff",
    # Meant to be equivalent to the answer.
    "spacing": "other spacing",
    "implicit_multiplication": "implicit multiplication",
    "joined_names": "a long name run into the next one",
    "power_notation": "another way to write a power",
    "brackets": "other brackets",
    "unicode_minus": "a Unicode minus",
    "unicode_sign": "a Unicode sign",
    "greek_letter": "a Greek letter",
    "alias": "an alias of a symbol",
    "function_name": "another way to write a function or constant",
    "latex": "LaTeX",
    "number_notation": "another way to write a number",
    "reordered": "another order",
    "expanded": "an expanded form",
    "factored": "a factored form",
    "other_unit": "another unit, or another name for it",
    "inside_tolerance": "just inside a tolerance",
    # Meant to miss it.
    "outside_tolerance": "just outside a tolerance",
    "flipped_sign": "a flipped sign",
    "dropped_term": "a dropped term or factor",
    "swapped_names": "swapped names",
    "changed_number": "a changed number",
    "changed_capitals": "changed capitals",
    "absolute_value": "a symbol's absolute value in its place",
    "wrong_unit": "a wrong unit, or none",
    "wrong_shape": "a cell too many or too few",
    "malformed": "a stray bracket or operator",
}


class Question(NamedTuple):
    """`params` holds the grade parameters, with `symbols` and `cases`."""

    answer: Any
    params: Mapping[str, Any]


class Probe(NamedTuple):
    """`kind`, a key of `KINDS`, says how the response was made, and not whether it is right."""

    response: Any
    kind: str
