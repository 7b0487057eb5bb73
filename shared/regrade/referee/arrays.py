"""Judges numbers and arrays that come as JSON values, and not as text."""

import math
from typing import Any

from regrade.referee.equality import equal
from regrade.referee.opinions import Declined, Opinion, all_of
from regrade.referee.readings import Budget
from regrade.referee.rules import Rules
from regrade.referee.texts import judge_text
from regrade.referee.tokens import NUMERAL
from regrade.referee.trees import Tree

MAX_CELLS = 2500
# A grader of arrays may keep only single precision.
_ARRAY_NOISE = 1e-6

Cells = dict[tuple[int, ...], Any]


def judge_array(response: Any, answer: list[Any], rules: Rules, budget: Budget) -> Opinion:
    """Compare two nested lists, cell by cell."""
    if not isinstance(response, list) or rules.criteria:
        raise Declined("unreadable", "the referee compares an array only with an array")
    ours, theirs = _cells(response), _cells(answer)
    if not theirs:
        raise Declined("unreadable", "the answer is empty")
    if not all(isinstance(cell, bool) or _numeral(cell) for cell in theirs.values()):
        if response == answer:
            return Opinion(True, "it is the answer, cell for cell", "identical")
        raise Declined("unreadable", "the answer is not an array of numbers")
    if ours.keys() != theirs.keys():
        if len(ours) == len(theirs):
            raise Declined("form", "it has as many cells as the answer, in another shape")
        reason = f"the response has {len(ours)} cells and the answer has {len(theirs)}"
        return Opinion(False, reason, "different_shape")
    opinions = []
    for place, cell in theirs.items():
        found = judge_scalar(ours[place], cell, rules, budget, _ARRAY_NOISE)
        if found.correct and not (isinstance(cell, bool) or _numeral(ours[place])):
            found = Opinion(None, "the value is right, but it is not a plain number", "form")
        if found.kind != "identical":
            where = ", ".join(str(index + 1) for index in place)
            opinions.append(Opinion(found.correct, f"in cell {where}, {found.reason}", found.kind))
    if not opinions:
        return Opinion(True, "it is the answer, cell for cell", "identical")
    return all_of(opinions)


def judge_scalar(response: Any, answer: Any, rules: Rules, budget: Budget, noise: float) -> Opinion:
    """Compare two values that are not lists."""
    budget.spend(10)
    if response is None:
        return Opinion(False, "the response is blank", "no_answer")
    if isinstance(response, bool) and isinstance(answer, bool):
        reason = f"the response is {response} and the answer is {answer}".lower()
        kind = "identical" if response == answer else "different_value"
        return Opinion(response == answer, reason, kind)
    ours, theirs = _numeral(response), _numeral(answer)
    if ours and theirs and not rules.criteria and not rules.physical_quantity:
        if ours == theirs:
            return Opinion(True, f"both are {ours[:40]}", "identical")
        return equal(Tree("number", ours), Tree("number", theirs), rules, budget, noise)
    if isinstance(response, str):
        ours = response
    if isinstance(answer, str):
        theirs = answer
    if ours is None or theirs is None:
        raise Declined("unreadable", "the referee reads only text, numbers and arrays")
    return judge_text(ours, theirs, rules, budget)


def _numeral(value: Any) -> str | None:
    if isinstance(value, str):
        text = value.strip()
        return text if len(text) < 100 and NUMERAL.fullmatch(text.removeprefix("-")) else None
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return repr(value) if is_number and abs(value) < 10**308 and math.isfinite(value) else None


def _cells(array: list[Any]) -> Cells:
    cells: Cells = {}
    pending: list[tuple[tuple[int, ...], Any]] = [((), array)]
    for place, item in pending:
        if not isinstance(item, list):
            cells[place] = item
        elif len(pending) + len(item) > MAX_CELLS or len(place) > 8:
            raise Declined("too_large", f"an array is too deep, or has over {MAX_CELLS} cells")
        else:
            pending += [((*place, index), each) for index, each in enumerate(item)]
    return cells
