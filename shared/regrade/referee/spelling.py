"""How a right response differs from the answer's spelling, and whether the question allows it."""

import re

from regrade.referee.opinions import KINDS, Opinion
from regrade.referee.reader import Expression
from regrade.referee.rules import Rules
from regrade.referee.tokens import FUNCTIONS

_STRICTLY_ALLOWED = {"unicode_minus", "greek_letter", "alias", "scientific_notation"}
_NOT_LATEX = re.compile(r"\*\*|(?<![\\A-Za-z{])(" + "|".join([*FUNCTIONS, "pi"]) + ")")


def with_spelling(
    found: Opinion, texts: tuple[str, str], response: Expression, answer: Expression, rules: Rules
) -> Opinion:
    """Name the notation that a right response uses, or decline if the question may forbid it."""
    if not found.correct:
        return found
    if rules.is_latex:
        if _NOT_LATEX.search(texts[0]):
            return Opinion(None, "the value is right, but `is_latex` asks for LaTeX", "form")
    elif rules.strict_syntax and response.notations - _STRICTLY_ALLOWED:
        used = KINDS[_first(response.notations - _STRICTLY_ALLOWED)]
        return Opinion(None, f"the value is right, but `strict_syntax` may forbid {used}", "form")
    ours, theirs = ("".join(text.split()) for text in texts)
    kinds = response.notations - answer.notations
    if ours == theirs:
        kinds = {"unit_spacing" if rules.physical_quantity else "spacing"}
    elif rules.physical_quantity and re.search("[0-9][A-DF-Za-df-z]", texts[0]):
        kinds = {"unit_spacing"}
    elif sorted(ours) == sorted(theirs):
        kinds.add("reordered")
    if found.kind != "rewritten":
        kinds -= {"implicit_multiplication", "caret", "reordered"}
    return Opinion(True, found.reason, _first(kinds) if kinds else found.kind)


def _first(kinds: set[str]) -> str:
    """`KINDS` lists first the notations that graders most often refuse."""
    return next(kind for kind in KINDS if kind in kinds)
