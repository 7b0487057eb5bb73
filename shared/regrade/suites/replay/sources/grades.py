"""Grades as databases, spreadsheets and learning platforms write them."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

_WORDS = {"true": 1.0, "false": 0.0, "correct": 1.0, "incorrect": 0.0, "yes": 1.0, "no": 0.0}
_WORDS |= {"t": 1.0, "f": 0.0}
_UNGRADED = ("", "null", "-", "not graded", "not yet graded", "requires grading")
_OUT_OF = re.compile(r"/\s*(\d{1,9}(?:[.,]\d+)?)\s*$")
_PLAIN_NUMBER = re.compile(r"\d+(?:\.(\d{1,9}))?")


class Grade(NamedTuple):
    mark: float | None
    decimals: int | None = None
    """The places that it was evidently rounded to."""


@lru_cache(maxsize=4096)
def read_grade(text: str, out_of: float = 1.0) -> Grade:
    """Raise `ValueError` unless the text is a grade, or says that there is none."""
    text = text.strip().lower()
    if text in _UNGRADED:
        return Grade(None)
    if text in _WORDS:
        return Grade(_WORDS[text])
    if text.endswith("%"):
        out_of = 100.0
    figures = text.rstrip("% ").replace(",", ".")
    try:
        mark = float(figures) / out_of
    except ValueError:
        mark = math.nan
    if not math.isfinite(mark):
        raise ValueError(f"grade is {text[:40]!r}; expected a number, true or false")
    return Grade(mark, _decimals(figures, mark, out_of))


def full_marks(column: str) -> float:
    """What a column such as Moodle's `Grade/10.00` is marked out of."""
    found = _OUT_OF.search(column)
    return float(found[1].replace(",", ".")) or 1.0 if found else 1.0


def declared_decimals(type_modifier: int) -> int | None:
    """The scale in the modifier of PostgreSQL's `numeric`, unless it keeps whole numbers only."""
    scale = (type_modifier - 4) & 0xFFFF
    return scale if type_modifier >= 4 and 1 <= scale <= 17 else None


def _decimals(figures: str, mark: float, out_of: float) -> int | None:
    """Text does not say that it was rounded, unless it spells a fraction such as 0.67 or 0.143.

    To take 0.5 or 0.70 as rounded would hide a change to 0.54 or 0.704.
    """
    found = _PLAIN_NUMBER.fullmatch(figures)
    if not found:
        return None
    places = len(found[1] or "")
    decimals = places + math.floor(math.log10(out_of))
    if decimals < 2:
        return None
    # At two places, too many marks lie beside some seventh, ninth or eleventh.
    nearest = Fraction(mark).limit_denominator(6 if decimals == 2 else 12)
    error = abs(float(nearest) - mark) * out_of
    return decimals if 1e-12 < error < 0.5 / 10**places else None
