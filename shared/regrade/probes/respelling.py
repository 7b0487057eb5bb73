"""Changes to a text that need no understanding of it, and so work for any answer."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from regrade.probes.kinds import Probe
from regrade.referee.notation import GREEK, SUPERSCRIPTS

_MINUS = "\N{MINUS SIGN}"
_TIMES = r"(?<!\*)\*(?!\*)"
_ARGUMENT = r"\(((?:[^()]|\([^()]*\))*)\)"
_RAISED = str.maketrans("0123456789-+", SUPERSCRIPTS)
MAX_ALIASES = 20

# A kind, then a pattern and what replaces it.
_REWRITES = [
    ("spacing", r"^|$", " "),
    ("spacing", r"\*\*|(?<![0-9][eE])[-+*/=]", r" \g<0> "),
    ("spacing", " ", ""),
    ("spacing", " ", "  "),
    ("spacing", " |$", "\N{NO-BREAK SPACE}"),
    ("implicit_multiplication", _TIMES + r"(?![-+0-9.])", " "),
    ("implicit_multiplication", _TIMES + r"(?![-+0-9.])", ""),
    ("joined_names", r"\b([A-Za-z]\w+)\*(?=[A-Za-z])", r"\1"),
    ("power_notation", r"\*\*", "^"),
    ("power_notation", r"\^", "**"),
    ("power_notation", r"(?:\*\*|\^)([0-9]+)(?![0-9.])", r"^{\1}"),
    ("brackets", r"^[^=]+$", r"(\g<0>)"),
    ("brackets", r"^[^=]+$", r"[\g<0>]"),
    ("brackets", _ARGUMENT, r"[\1]"),
    ("brackets", _ARGUMENT, r"{\1}"),
    ("unicode_minus", "-", _MINUS),
    ("unicode_minus", "-", "\N{EN DASH}"),
    ("unicode_sign", _TIMES, "\N{MULTIPLICATION SIGN}"),
    ("unicode_sign", _TIMES, "·"),
    ("unicode_sign", "/", "÷"),
    ("unicode_sign", r"\bsqrt", "√"),
    ("unicode_sign", "plus_minus", "±"),
    ("function_name", r"\blog\b", "ln"),
    ("function_name", r"\bln\b", "log"),
    ("function_name", r"\ba(sin|cos|tan)", r"arc\1"),
    ("function_name", r"\barc(sin|cos|tan)", r"a\1"),
    ("function_name", r"\bexp\(", "e^("),
    ("function_name", r"\bexp\(", "E**("),
    ("function_name", r"\bsqrt" + _ARGUMENT, r"((\1)**0.5)"),
    ("function_name", r"\bfactorial" + _ARGUMENT, r"(\1)!"),
    ("function_name", r"\b[Aa]bs" + _ARGUMENT, r"|\1|"),
    ("function_name", r"\b(sin|cos|tan|sec)" + _ARGUMENT + r"(\*\*2|\^2)", r"\1\3(\2)"),
    ("function_name", r"\boo\b", "infinity"),
    ("function_name", r"\boo\b", "∞"),
    ("number_notation", r"(?<![\w.])0\.(?=[0-9])", "."),
    ("number_notation", r"^(?=[0-9])", "+"),
]


def respellings(text: str, params: Mapping[str, Any]) -> Iterator[Probe]:
    """The text as other students might type it."""
    made = [Probe(re.sub(pattern, new, text), kind) for kind, pattern, new in _REWRITES]
    raised = re.sub(
        r"(?:\*\*|\^)(-?[0-9]+)(?![0-9.])", lambda power: power[1].translate(_RAISED), text
    )
    made.append(Probe(raised, "power_notation"))
    greek = re.sub(r"(?<![A-Za-z\\])[A-Za-z]+", lambda word: GREEK.get(word[0], word[0]), text)
    made.append(Probe(greek, "greek_letter"))
    words = re.split(r"([A-Za-z]\w*)", text)
    for code, alias in _aliases(params, set(words))[:MAX_ALIASES]:
        made.append(Probe("".join(alias if word == code else word for word in words), "alias"))
    return (probe for probe in made if probe.response != text)


def slips(text: str) -> Iterator[Probe]:
    """The text with a slip of the fingers."""
    yield Probe(" ", "blank")
    yield Probe(text + ")", "malformed")
    yield Probe(text + "+", "malformed")
    yield Probe("(" + text + "]", "malformed")
    yield Probe(text.upper(), "changed_capitals")
    yield Probe(text.lower(), "changed_capitals")


def _aliases(params: Mapping[str, Any], used: set[str]) -> list[tuple[str, str]]:
    symbols = params.get("symbols")
    if not isinstance(symbols, dict):
        return []
    pairs = []
    for code in sorted(used & symbols.keys()):
        match symbols[code]:
            case {"aliases": [*aliases]}:
                pairs += [(code, alias) for alias in aliases if alias and isinstance(alias, str)]
    return pairs
