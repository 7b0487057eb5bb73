"""The values that the referee gives to the symbols. They are the same in every run."""

import random
from functools import lru_cache

from regrade.referee.trees import Tree

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29)
_SMOOTH = {"exp", "gamma", "factorial"} | {
    name + ending for name in ("sin", "cos", "tan", "sec", "csc", "cot") for ending in ("", "h")
}
_KINKED = ("abs", "sign", "max", "min")

Numerals = dict[str, str]


def whole_points(names: list[str]) -> list[Numerals]:
    """Points at which a person can check a reason."""
    return [
        {name: str(_PRIMES[place % len(_PRIMES)] + shift) for place, name in enumerate(names)}
        for shift in (0, 1, 4)
    ]


def general_points(names: list[str], trees: list[Tree], positive: set[str]) -> list[Numerals]:
    """Points at which different expressions do not agree by chance.

    Smooth expressions that agree at a few such points agree everywhere. Roots, logarithms and steps
    can agree on one range only, so those are also tried at other signs and sizes, and on each side
    of the numbers that they mention.
    """
    count = len(names)
    rows = [[1.0] * count, [0.2] * count, [(-1.0) ** (place + 1) for place in range(count)]]
    nodes = [node for tree in trees for node in tree.walk()]
    if not all(map(_is_smooth, nodes)):
        rows += [[scale] * count for scale in (-1, -0.2, 7, -7, 1e-4, 1e6, -1e6)]
        if count > 1:
            for odd_one in range(min(count, 6)):
                for scale in (-1, 300, 0.003):
                    rows.append([scale if place == odd_one else 1 for place in range(count)])
        mentioned = {float(node.text) for node in nodes if node.kind == "number"}
        for number in sorted(number for number in mentioned if 4 < number < 1e30)[-4:]:
            rows += [[sign * number * side] * count for sign in (1, -1) for side in (0.4, 1.1)]
    points = []
    for number, row in enumerate(rows):
        point = {}
        for place, name in enumerate(names):
            scale = abs(row[place]) if name in positive else row[place]
            point[name] = f"{scale * _between_one_and_two(number, place):.7g}"
        points.append(point)
    if count == 1 and any(node.kind == "call" and node.text in _KINKED for node in nodes):
        # Between any two small whole numbers, which may be a polynomial's roots.
        lowest = 0 if names[0] in positive else -10
        points += [{names[0]: f"{whole + 0.47:.2f}"} for whole in range(lowest, 10)]
    return points


@lru_cache(maxsize=1024)
def _between_one_and_two(row: int, place: int) -> float:
    return 1 + random.Random(row * 1000 + place).random()


def _is_smooth(node: Tree) -> bool:
    if node.kind == "call":
        return node.text in _SMOOTH or not node.texts("name")
    if node.text == "^":
        base, exponent = node.parts
        while exponent.kind == "sign":
            exponent = exponent.parts[0]
        return exponent.text.isdigit() or not base.texts("name")
    return True


def described(point: Numerals) -> str:
    """The start of a reason: "at a=2, t=3 "."""
    if not point:
        return ""
    return "at " + ", ".join(f"{name}={value}" for name, value in point.items()) + " "
