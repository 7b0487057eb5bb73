"""Judges a mathematical response: an expression, an equation or a set of values."""

import re

from regrade.referee import criteria
from regrade.referee.equality import equal
from regrade.referee.equations import same_equation
from regrade.referee.opinions import Declined, Opinion, all_of, any_of
from regrade.referee.reader import Reader
from regrade.referee.readings import Budget, Reading
from regrade.referee.rules import Rules
from regrade.referee.spelling import with_spelling
from regrade.referee.trees import Tree


def judge_expression(response: str, answer: str, rules: Rules, reading: Reading) -> Opinion:
    """Judge a response in one reading."""
    reader = Reader(answer, rules, reading)
    if re.search(r"[\w)!]\s*[-+*/^=]\s*$", response[-20:]):
        return Opinion(False, "the response ends in an operator", "incomplete")
    read = reader.read(response)
    opinions = []
    for criterion in criteria.criteria_of(rules):
        if criterion == criteria.SAME_VALUE:
            opinions.append(_same_values(read.tree, reader.answer.tree, rules, reading.budget))
        else:
            opinions.append(criteria.holds(criterion, read.tree, reader))
    return with_spelling(all_of(opinions), (response, answer), read, reader.answer, rules)


def _same_values(response: Tree, answer: Tree, rules: Rules, budget: Budget) -> Opinion:
    ours, theirs = _values(response), _values(answer)
    table = [[_same_value(mine, other, rules, budget) for other in theirs] for mine in ours]
    if len(ours) == len(theirs) == 1:
        return table[0][0]
    matches = []
    if rules.multiple_answers_criteria != "all_answers":
        matches += [any_of(row) for row in table]
    if rules.multiple_answers_criteria != "all_responses":
        matches += [any_of(list(column)) for column in zip(*table, strict=True)]
    found = all_of(matches)
    if found.correct is False:
        return Opinion(False, f"one value has no match: {found.reason}", "different_set")
    if found.correct:
        return Opinion(True, f"each value has a match; for one, {found.reason}", found.kind)
    return found


def _values(tree: Tree) -> list[Tree]:
    """The members of a set in braces, with each choice of sign for plus-or-minus."""
    members = tree.parts if (tree.kind, tree.text) == ("list", "{") else (tree,)
    values = []
    for member in members:
        if member.texts("list"):
            raise Declined("ambiguous", "a list in brackets may be a point, an interval or a set")
        values.append(_signed(member, {"±": "+", "∓": "-"}))
        if values[-1] != member:
            values.append(_signed(member, {"±": "-", "∓": "+"}))
    return values


def _signed(tree: Tree, signs: dict[str, str]) -> Tree:
    parts = tuple(_signed(part, signs) for part in tree.parts)
    return Tree(tree.kind, signs.get(tree.text, tree.text), parts)


def _same_value(response: Tree, answer: Tree, rules: Rules, budget: Budget) -> Opinion:
    budget.spend(20)
    if response == answer or not {response.text, answer.text} & {"=", *criteria.ORDERS}:
        return equal(response, answer, rules, budget)
    if {response.text, answer.text} & criteria.ORDERS.keys():
        raise Declined("unreadable", "the referee does not compare inequalities")
    if response.text == answer.text:
        return same_equation(response, answer, rules, budget)
    # "x = 5" for "5", or the other way round, is a matter of form.
    if response.text == "=":
        found = any_of([equal(side, answer, rules, budget) for side in response.parts[::-1]])
        if found.correct is False and response.parts[0].kind == "name":
            return found
    else:
        sides = [*answer.parts, Tree("binary", "-", answer.parts)]
        found = any_of([equal(response, side, rules, budget) for side in sides])
        if found.correct is False:
            reason = "the answer is an equation, and the response is not even one side of it"
            return Opinion(False, reason, "not_an_equation")
    return Opinion(None, "only one of the response and the answer is an equation", "form")
