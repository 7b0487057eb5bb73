"""Works out a tree at a point, with enough digits that rounding cannot pass for equality."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from regrade.referee.opinions import Declined
from regrade.referee.readings import Budget
from regrade.referee.trees import Tree

# Bits of precision. A third of them is kept spare for rounding errors.
PRECISIONS = (384, 3072)
MAX_ARGUMENT = 2000

Number = Any  # An mpmath real or complex number.
Point = Mapping[str, Any]  # Each name's value, as a numeral or a number.

_QUOTIENTS = {"tan": ("sin", "cos"), "cot": ("cos", "sin"), "coth": ("cosh", "sinh")}
_RECIPROCALS = {"sec": "cos", "csc": "sin", "sech": "cosh", "csch": "sinh"}
_GROWING = {"exp", "sinh", "cosh", "tanh", "gamma", "factorial"}


class Undefined(Exception):
    """The tree has no value at this point."""


class OutOfRange(Exception):
    """The numbers on the way are too far apart in size for this precision."""


@cache
def context(bits: int) -> Any:
    """A private mpmath context, which leaves the precision of the user's own code alone."""
    import mpmath

    made = mpmath.MPContext()
    made.prec = bits
    return made


@lru_cache(maxsize=4096)
def _numeral(text: str, bits: int) -> Number:
    if len(text.lower().partition("e")[2]) > 5:
        raise OutOfRange
    return context(bits).mpf(text)


class Calculation:
    """Evaluates trees at one point.

    It follows the sizes of all the numbers that it meets. While they lie close enough together, no
    term can be lost beside another, so a sum that cancels to the spare bits is truly zero.
    """

    def __init__(self, point: Point, bits: int, budget: Budget) -> None:
        self.math = context(bits)
        self.point = point
        self.bits = bits
        self.budget = budget
        self.cost = (bits // PRECISIONS[0]) ** 2 // 8 + 1
        self.smallest = self.largest = 0  # As powers of two.

    def value(self, tree: Tree) -> Number:
        self.budget.spend(self.cost)
        parts = [self.value(part) for part in tree.parts]
        try:
            result = self._apply(tree, parts)
        except (ZeroDivisionError, ValueError) as error:
            raise Undefined from error
        if result:
            size = self.math.mag(result)
            if not isinstance(size, int):
                raise Undefined
            self._meet(size)
            if isinstance(result, self.math.mpc):
                real = self._cleaned(result.real, size)
                imaginary = self._cleaned(result.imag, size)
                return self.math.mpc(real, imaginary) if imaginary else real
        return result if result else self.math.zero

    def difference(self, left: Number, right: Number) -> Number:
        """Subtract, giving exactly zero if the two differ only by rounding errors."""
        if not left:
            return -right
        return self._cleaned(left - right, self.math.mag(left))

    def _cleaned(self, number: Number, size: int) -> Number:
        if number and self.math.mag(number) < size - self.bits * 2 // 3:
            return self.math.zero
        return number

    def _meet(self, size: int) -> None:
        self.smallest = min(self.smallest, size)
        self.largest = max(self.largest, size)
        # A third of the trusted bits, since sin(x) differs from x only by the cube of x.
        if self.largest - self.smallest > self.bits // 5:
            raise OutOfRange

    def _apply(self, tree: Tree, parts: list[Number]) -> Number:
        match tree.kind, tree.text:
            case "number", text:
                self._meet(-len(text) * 10 // 3)
                return _numeral(text, self.bits)
            case "name", name:
                given = self.point[name]
                if isinstance(given, str):
                    return _numeral(given, self.bits)
                return self.math.convert(given)
            case "constant", "pi" | "e" | "i" as name:
                return +getattr(self.math, "j" if name == "i" else name)
            case "sign", "+":
                return parts[0]
            case "sign", "-":
                return -parts[0]
            case "binary", "+":
                return self.difference(parts[0], -parts[1])
            case "binary", "-":
                return self.difference(parts[0], parts[1])
            case "binary", "*":
                return parts[0] * parts[1]
            case "binary", "/":
                return parts[0] / parts[1]
            case "binary", "^":
                return self._power(*parts)
            case "call", "max" | "min" as name if all(not part.imag for part in parts):
                return max(parts) if name == "max" else min(parts)
            case "call", "ln" if len(parts) == 2:
                return self._call("ln", parts[0]) / self._call("ln", parts[1])
            case "call", name if len(parts) == 1 and name not in ("max", "min"):
                return self._call(name, parts[0])
        raise Declined("unreadable", f"the referee cannot work out this use of {tree.text}")

    def _power(self, base: Number, exponent: Number) -> Number:
        if not base and not exponent:
            raise Declined("domain", "0^0 has no agreed value")
        if abs(exponent) > MAX_ARGUMENT:
            raise OutOfRange
        self.budget.spend(4 * self.cost)
        whole = self.math.nint(exponent.real)
        if not self.difference(exponent, whole):
            return base ** int(whole)
        return self.math.power(base, exponent)

    def _call(self, name: str, argument: Number) -> Number:
        self.budget.spend(8 * self.cost)
        if name in _QUOTIENTS:
            above, below = _QUOTIENTS[name]
            return self._call(above, argument) / self._call(below, argument)
        if name in _RECIPROCALS:
            return 1 / self._call(_RECIPROCALS[name], argument)
        if (name in _GROWING or argument.imag) and abs(argument) > MAX_ARGUMENT:
            raise OutOfRange
        if name in ("sinh", "cosh", "tanh"):
            self._meet(-3 * int(abs(argument)))  # Each hides a term as small as exp(-2x).
        if name in ("gamma", "factorial") and not self.math.isint(argument):
            if self.bits > PRECISIONS[0]:
                raise OutOfRange  # mpmath would take seconds to prepare its series.
            self.budget.spend(100)
        # Steps, poles and branch points lie at whole numbers, which rounding must not miss.
        whole = self.math.nint(argument.real)
        if not self.difference(argument, whole):
            argument = whole
        if name == "abs":
            return abs(argument)
        result = getattr(self.math, name)(argument)
        if name in ("sin", "cos", "sinh", "cosh"):
            return self._cleaned(result, 0)
        return result


def values_at(
    trees: list[Tree], point: Point, budget: Budget
) -> tuple[list[Number], "Calculation"]:
    """Evaluate the trees, at the higher precision if the lower one is not enough."""
    for bits in PRECISIONS:
        calculation = Calculation(point, bits, budget)
        try:
            return [calculation.value(tree) for tree in trees], calculation
        except OutOfRange:
            continue
    raise OutOfRange


def shown(number: Number, digits: int = 6) -> str:
    """Write a number for a reason."""
    text: str = context(PRECISIONS[0]).nstr(number, digits, min_fixed=-5, max_fixed=digits + 1)
    return text.removesuffix(".0").replace("j", "i")


def shown_apart(left: Number, right: Number) -> tuple[str, str]:
    """Write two numbers with enough digits to tell them apart."""
    if shown(left) == shown(right):
        return shown(left, 15), shown(right, 15)
    return shown(left), shown(right)
