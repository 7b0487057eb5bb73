"""Looks units up in Pint."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

# Pint knows many more, but by those `Nm` is a yarn count, `k` a constant and `gallon` American.
_PREFIXED = """meter gram second ampere kelvin mole candela radian steradian hertz newton pascal
    joule watt coulomb volt farad ohm siemens weber tesla henry lumen lux becquerel gray sievert
    katal liter electron_volt bar watt_hour"""
_UNPREFIXED = """minute hour day degree metric_ton angstrom hectare knot nautical_mile inch foot
    yard mile ounce pound stone standard_atmosphere astronomical_unit"""


class Unit(NamedTuple):
    factor: str  # A numeral: its size in base units.
    dimension: dict[str, float]  # The power of each base unit.


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@lru_cache(maxsize=4096)
def unit_named(word: str) -> Unit | None:
    """The common unit with this name or symbol, if there is one."""
    spellings = [word.replace("Omega", "ohm"), word.replace("mu", "µ", 1).replace("Omega", "Ω")]
    if len(word) > 3 and word.istitle():
        spellings.append(word.lower())
    for spelling in spellings:
        # Pint gives a reading with no prefix first, so `min` is not a milli-inch.
        for prefix, name, _ in _registry().parse_unit_name(spelling):
            is_common = name in _PREFIXED.split() or (name in _UNPREFIXED.split() and not prefix)
            # Pint takes a final s for a plural, but `Ns` and `kPas` end in seconds.
            is_product = word.endswith("s") and not word[-4:].islower()
            is_product = is_product or word in ("kgs", "kms", "cms", "mms", "gs")
            if is_common and not (is_product and name not in ("second", "ohm")):
                factor, base = _registry().get_root_units(prefix + name)
                return Unit(f"{factor:.15g}", dict((1 * base).unit_items()))
    return None


@lru_cache(maxsize=1024)
def splits_of(word: str) -> list[tuple[str, ...]]:
    """Each way to read a word as units side by side, such as `Nm`, with the fewest units first."""
    ways: list[tuple[str, ...]] = []
    if unit_named(word):
        ways.append((word,))
    if len(word) <= 6:
        for cut in range(1, len(word)):
            if unit_named(word[:cut]):
                ways += [(word[:cut], *rest) for rest in splits_of(word[cut:])]
    return sorted(ways, key=len)
