"""Notation that looks like algebra and is not: differences, cross products and constants."""

import re

from regrade.referee.notation import SEAM, plain
from regrade.referee.opinions import Declined

_DIFFERENCE_OF = re.compile(rf"(?:[Dd]elta|(?<![A-Za-z])d(?=[A-Z]))[\s{SEAM}]*([A-Za-z])")
_CROSS = re.compile(r"[^\W\d]\}?\s*(?:\u00d7|\\times)\s*(?:[^\W\d]|\\)")
_ADDS_A_CONSTANT = re.compile(r"\+\s*[CcKk]$")
_IMAGINARY_FIRST = re.compile(r"(?<![A-Za-z_])[ij][0-9]")


def refuse_if_order_matters(response: str, answer: str) -> None:
    """Decline a response that is right only if every factor may be moved or cancelled."""
    theirs = _DIFFERENCE_OF.findall(plain(answer)[0])
    if theirs and set(theirs) != set(_DIFFERENCE_OF.findall(plain(response)[0])):
        raise Declined("ambiguous", "a delta or d may belong to the name after it")
    if _CROSS.search(answer) and "".join(response.split()) != "".join(answer.split()):
        raise Declined("ambiguous", "the answer may hold a cross product")


def refuse_if_conventional(response: str, answer: str) -> None:
    """Decline a response that is wrong as algebra, but may be right by a usual convention."""
    if _ADDS_A_CONSTANT.search(answer) and _ADDS_A_CONSTANT.search(response):
        raise Declined("ambiguous", "they may differ only in a constant of integration")
    if _IMAGINARY_FIRST.search(f"{response} {answer}"):
        raise Declined("ambiguous", "i or j before a number may be the imaginary unit")
