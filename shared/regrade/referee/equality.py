"""Whether two expressions have the same value."""

from collections.abc import Iterator
from typing import NamedTuple

from regrade.referee import closeness, points
from regrade.referee.arithmetic import (
    Number,
    OutOfRange,
    Undefined,
    shown,
    shown_apart,
    values_at,
)
from regrade.referee.opinions import Opinion
from regrade.referee.readings import Budget
from regrade.referee.rules import Rules
from regrade.referee.trees import Tree

TOO_LARGE = Opinion(None, "the numbers are too large or too small to work out", "too_large")


class Sample(NamedTuple):
    point: points.Numerals
    response: Number
    answer: Number
    agrees: bool

    def __str__(self) -> str:
        ours, theirs = shown_apart(self.response, self.answer)
        return f"{points.described(self.point)}the response is {ours} and the answer is {theirs}"


def samples(
    response: Tree, answer: Tree, where: list[points.Numerals], budget: Budget
) -> Iterator[Sample]:
    """Both values at each point where both can be worked out."""
    for point in where:
        try:
            (ours, theirs), calculation = values_at([response, answer], point, budget)
        except (Undefined, OutOfRange):
            continue
        yield Sample(point, ours, theirs, not calculation.difference(ours, theirs))


def equal(
    response: Tree, answer: Tree, rules: Rules, budget: Budget, noise: float = closeness.NOISE
) -> Opinion:
    """Compare two expressions. A difference below `noise`, relatively, is put down to rounding."""
    if response == answer:
        return Opinion(True, "it reads the same as the answer", "rewritten")
    constants = response.texts("constant") | answer.texts("constant")
    if "oo" in constants:
        return _infinite(response, answer, budget)
    names = sorted(response.texts("name") | answer.texts("name"))
    general: list[points.Numerals] = [{}]
    if names:
        general = points.general_points(names, [response, answer], rules.positive_symbols())
    found = list(samples(response, answer, general, budget))
    if len(found) <= len(general) // 2:
        return _without_value(response, answer, general, budget)
    whole = points.whole_points(names) if names else general
    if all(sample.agrees for sample in found):
        return _agreeing(next(samples(response, answer, whole, budget), found[0]))
    differing = [sample for sample in found if not sample.agrees]
    if len(differing) < len(found):
        return Opinion(None, f"they agree for some values, but {differing[0]}", "domain")
    if "i" not in constants:
        # Whether a root of a negative number is real, complex or undefined is a convention.
        found = [sample for sample in found if not (sample.response.imag or sample.answer.imag)]
        if not found:
            return Opinion(None, f"a value is not real: {differing[0]}", "domain")
    allowed = closeness.tolerances(found[0].answer, rules.atol, rules.rtol)
    if allowed and not names:
        return closeness.within(found[0].response, found[0].answer, allowed, noise)
    rounding = max(noise, closeness.rounding_in([response, answer]))

    def is_clear(sample: Sample) -> bool:
        return not closeness.may_be_rounding(sample.response, sample.answer, rounding, rules)

    clear = list(filter(is_clear, found))
    if len(clear) <= len(found) // 2:
        return Opinion(None, f"{found[0]}, which may be a rounding", "rounding")
    witness = clear[0]
    agreements = 0
    for sample in samples(response, answer, whole, budget):
        if is_clear(sample) and ("i" in constants or not sample.answer.imag):
            witness = sample
            break
        agreements += sample.agrees
    if agreements == len(whole):
        return Opinion(None, f"they agree for whole numbers, but {witness}", "domain")
    if all(abs(each.response + each.answer) < noise * abs(each.answer) for each in found):
        return Opinion(False, str(witness), "opposite_sign")
    return Opinion(False, str(witness), "different_value")


def _agreeing(sample: Sample) -> Opinion:
    if not sample.agrees:
        return Opinion(None, f"they agree for most values, but {sample}", "domain")
    reason = f"both are {shown(sample.answer)}"
    if sample.point:
        reason = f"{points.described(sample.point)}{reason}, and they agree wherever else tried"
    return Opinion(True, reason, "rewritten")


def _without_value(
    response: Tree, answer: Tree, where: list[points.Numerals], budget: Budget
) -> Opinion:
    if not any(samples(answer, answer, where, budget)):
        return Opinion(None, "the answer has no value that the referee can work out", "too_large")
    for point in where:
        try:
            values_at([response], point, budget)
        except Undefined:
            continue
        except OutOfRange:
            pass
        return TOO_LARGE
    return Opinion(False, "the response has no value, as when dividing by zero", "undefined")


def _infinite(response: Tree, answer: Tree, budget: Budget) -> Opinion:
    ours, theirs = _extended_value(response, budget), _extended_value(answer, budget)
    if ours is None or theirs is None:
        return Opinion(None, "the referee does no arithmetic with infinity", "domain")
    if ours == theirs:
        return Opinion(True, f"both are {ours}", "rewritten")
    return Opinion(False, f"the response is {ours} and the answer is {theirs}", "different_value")


def _extended_value(tree: Tree, budget: Budget) -> str | None:
    match tree:
        case Tree("constant", "oo") | Tree("sign", "+", (Tree("constant", "oo"),)):
            return "infinity"
        case Tree("sign", "-", (Tree("constant", "oo"),)):
            return "minus infinity"
    if tree.texts("name") or "oo" in tree.texts("constant"):
        return None
    for sample in samples(tree, tree, [{}], budget):
        return shown(sample.response)
    return None
