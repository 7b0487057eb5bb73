"""Variants of a number with a unit."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from regrade.probes.kinds import Probe
from regrade.probes.numbers import as_number, neighbours, notations, numeral
from regrade.referee import LOCK
from regrade.referee.tokens import NUMERAL
from regrade.referee.units import unit_named

_QUANTITY = re.compile(rf"\s*(-?{NUMERAL.pattern})\s*([^\W\d]+)(.*)")
_PREFIXES = {
    "": ("", 0),
    "G": ("giga", 9),
    "M": ("mega", 6),
    "k": ("kilo", 3),
    "c": ("centi", -2),
    "m": ("milli", -3),
    "µ": ("micro", -6),
    "n": ("nano", -9),
}
_NAMES = {
    "m": "metre",
    "g": "gram",
    "s": "second",
    "A": "ampere",
    "K": "kelvin",
    "N": "newton",
    "J": "joule",
    "W": "watt",
    "V": "volt",
    "F": "farad",
    "L": "litre",
    "Pa": "pascal",
    "Hz": "hertz",
    "Ω": "ohm",
}


def variants(answer: str, params: Mapping[str, Any]) -> Iterator[Probe]:
    """Vary the number, and the first of the units."""
    parts = _QUANTITY.fullmatch(answer)
    number = as_number(parts[1]) if parts else None
    if parts is None or number is None:
        return
    first, rest = parts[2], parts[3]
    unit = first + rest
    half_a_place = Decimal(5).scaleb(int(number.as_tuple().exponent) - 1)
    for other, kind in neighbours(number, params, half_a_place):
        yield Probe(f"{numeral(other)} {unit}", kind)
    for written in notations(number):
        yield Probe(f"{written} {unit}", "number_notation")
    yield Probe(parts[1], "wrong_unit")
    yield Probe(f"{parts[1]} {'m' if unit == 's' else 's'}", "wrong_unit")
    if rest.lstrip().startswith(("^", "**")):
        return
    for name, size in _other_units(first):
        yield Probe(f"{numeral(number / size)} {name}{rest}", "other_unit")
        if size != 1:
            yield Probe(f"{parts[1]} {name}{rest}", "wrong_unit")


def _other_units(word: str) -> Iterator[tuple[str, Decimal]]:
    """Units of the same dimension, each with its size in the given unit."""
    for prefix, (prefix_name, power) in _PREFIXES.items():
        for symbol, name in _NAMES.items():
            if word in (prefix + symbol, prefix_name + name):
                yield prefix_name + name, Decimal(1)
                for other in (prefix, "", "k", "m"):
                    yield other + symbol, Decimal(1).scaleb(_PREFIXES[other][1] - power)
                return
    with LOCK:
        unit = unit_named(word)
    if unit is not None:
        powers = [f"{name}^({power:g})" for name, power in sorted(unit.dimension.items())]
        yield " ".join(powers).replace("^(1)", ""), 1 / Decimal(unit.factor)
