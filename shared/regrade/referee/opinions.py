"""What the referee says, and the kinds by which reports group it."""

import msgspec

KINDS = {
    # Why a right response is not spelt as the answer is.
    "identical": "the answer itself",
    "spacing": "other spacing",
    "unicode_minus": "a Unicode minus or dash",
    "latex": "LaTeX",
    "superscript": "a superscript power",
    "unicode_sign": "a Unicode sign, such as a root or a fraction",
    "greek_letter": "a Greek letter",
    "brackets": "square or curly brackets",
    "bars": "bars for an absolute value",
    "bare_function": "a function without brackets",
    "function_power": "a power on a function's name",
    "scientific_notation": "scientific notation",
    "factorial": "! for a factorial",
    "alias": "an alias of a symbol",
    "implicit_multiplication": "implicit multiplication",
    "caret": "^ for a power",
    "reordered": "another order",
    "rewritten": "an equivalent form",
    "within_tolerance": "within the tolerance",
    "unit_spacing": "other spacing around a unit",
    "other_unit": "another unit, or another name for it",
    "meets_criteria": "meets the criteria",
    "matches_case": "matches a case that awards the mark",
    # Why a response is wrong.
    "no_answer": "blank, or no attempt",
    "incomplete": "ends in an operator",
    "different_value": "a different value",
    "opposite_sign": "the opposite sign",
    "outside_tolerance": "outside the tolerance",
    "undefined": "has no value",
    "different_equation": "an equation with other solutions",
    "not_an_equation": "an expression in place of an equation",
    "different_set": "a value missing or extra",
    "different_shape": "an array of another shape",
    "different_dimension": "a unit missing, or of another dimension",
    "fails_criteria": "fails a criterion",
    "disallowed": "uses a disallowed operator",
    # Why the referee declines.
    "unknown_parameter": "a parameter that the referee does not know",
    "unreadable": "notation that the referee does not read",
    "words": "words, whose meaning the referee cannot judge",
    "ambiguous": "reads two ways",
    "form": "the right value, in a form that the question may forbid",
    "domain": "depends on the values that the symbols may take",
    "rounding": "depends on rounding",
    "partial_mark": "matches a case that awards part of the mark",
    "too_large": "too long or too large to work out",
    "failed": "the referee failed",
}


class Opinion(msgspec.Struct, frozen=True):
    """`correct` is None when the referee declines. `kind` is a key of `KINDS`."""

    correct: bool | None
    reason: str
    kind: str = ""


class Declined(Exception):
    """Ends the work on a response, from any depth, with no opinion."""

    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(reason)
        self.opinion = Opinion(None, reason, kind)


def quoted(text: str) -> str:
    """Quote a user's text, cut short enough for a reason."""
    if len(text) > 40:
        text = text[:39] + "…"
    return repr(text)


def all_of(opinions: list[Opinion]) -> Opinion:
    """The first wrong opinion, else the first that declines, else the first."""
    return min(opinions, key=lambda each: (False, None, True).index(each.correct))


def any_of(opinions: list[Opinion]) -> Opinion:
    """The first right opinion, else the first that declines, else the first."""
    return min(opinions, key=lambda each: (True, None, False).index(each.correct))
