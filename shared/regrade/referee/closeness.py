"""Whether two unequal numbers are close enough."""

from decimal import Decimal

from regrade.referee.arithmetic import Number, shown, shown_apart
from regrade.referee.opinions import Opinion
from regrade.referee.rules import Rules
from regrade.referee.trees import Tree

# Graders work in floating point, where a relative difference this small may vanish.
NOISE = 1e-9
MAX_ROUNDING = 0.05


def last_place(numeral: str) -> float:
    """What a one in the numeral's last place is worth, relative to the numeral."""
    digits = int("".join(map(str, Decimal(numeral.lower().partition("e")[0]).as_tuple().digits)))
    return 1 / digits if digits else 0


def rounding_in(trees: list[Tree]) -> float:
    """The relative difference that the rounding of the trees' numerals could explain."""
    numerals = []
    for tree in trees:
        while tree.kind == "sign":
            tree = tree.parts[0]
        numerals += [
            text for text in tree.texts("number") if tree.kind == "number" or not text.isdigit()
        ]
    # Just under one place, so that 120 is not a rounding of 121.
    widest = 0.95 * max(map(last_place, numerals), default=0)
    return max(NOISE, min(widest, MAX_ROUNDING))


def tolerances(answer: Number, atol: Number, rtol: float) -> list[Number]:
    """The differences that graders allow. Given both, some need both, and some add them up."""
    if atol and rtol:
        return [atol, rtol * abs(answer), atol + rtol * abs(answer)]
    if atol or rtol:
        return [atol + rtol * abs(answer)]
    return []


def within(
    response: Number, answer: Number, allowed: list[Number], noise: float = NOISE, unit: str = ""
) -> Opinion:
    """Judge a difference against every tolerance that a grader might apply."""
    gap = abs(response - answer)
    margin = noise * max(abs(answer), abs(response))
    ours, theirs = shown_apart(response, answer)
    facts = f"the response is {ours}{unit} and the answer is {theirs}{unit}, {shown(gap)} apart"
    if gap < min(allowed) - margin:
        return Opinion(True, f"{facts}; {shown(min(allowed))} is allowed", "within_tolerance")
    if gap > max(allowed) + margin:
        return Opinion(False, f"{facts}; {shown(max(allowed))} is allowed", "outside_tolerance")
    return Opinion(None, f"{facts}, at the edge of the tolerance", "rounding")


def may_be_rounding(response: Number, answer: Number, rounding: float, rules: Rules) -> bool:
    """Whether rounding, or a tolerance that need not apply, could explain a difference."""
    allowed = (rounding + rules.rtol) * max(abs(answer), abs(response)) + rules.atol
    return bool(abs(response - answer) <= allowed)
