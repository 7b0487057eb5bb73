"""The last number in some text, exactly."""

import re
from fractions import Fraction

# Greedy on purpose: "3,5" and "1.2.3" must be refused whole, not read as their last digits.
_TOKEN = re.compile(
    r"(?:(?<![\w)\]%])-[$€£]?)?"
    r"(?:(?<![\w.])\.)?"
    r"(?:\d{1,3}(?: \d{3}(?!\d))+|\d+)(?:[.,/]\d+|'\d{3})*"
    r"(?:[eE][+-]?\d+)?"
)
_NUMBER = re.compile(
    r"-?(?:\d+/0*[1-9]\d*"
    r"|(?:[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3}|(?:[, ']\d{3})+)|\d*)(?:\.\d+)?(?:[eE][+-]?\d{1,3})?)"
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
_LATEX_SEPARATOR = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,)(?=\d)")
_PLAIN = str.maketrans("\u2212\u2013\u00a0\u2009\u202f\u2019", "--   '")
_LONGEST = 1000


def last_number(text: str) -> Fraction:
    """Raise `ValueError` if there is none, or if it could be read in two ways."""
    text = text.translate(_PLAIN)
    if "\\" in text or "{" in text:
        text = _LATEX_SEPARATOR.sub(",", _LATEX_FRACTION.sub(r"\1/\2", text)).replace("\\$", "$")
    tokens = _TOKEN.findall(text)
    if not tokens:
        raise ValueError("it has no number")
    token = re.sub("[$€£]", "", tokens[-1])
    if len(token) > _LONGEST or not _NUMBER.fullmatch(token):
        raise ValueError(f"its last number, {token[:40]}, is not written like 1,234.5")
    return Fraction(re.sub("[, ']", "", token))
