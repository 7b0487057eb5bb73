"""Puts into words what sets a group of failures apart."""

import json
from collections.abc import Collection

from regrade.suites.replay.analysis import traits
from regrade.suites.replay.analysis.change import Change
from regrade.suites.replay.analysis.questions import Questions
from regrade.suites.replay.analysis.separate import Condition, Rule
from regrade.suites.replay.analysis.shorten import shortened

MAX_SHOWN = 80
PARAM_SET_NAMES = {"{}": "no parameters"}


def of_rule(rule: Rule, areas: Collection[str], requests: int, questions: Questions) -> str:
    """The rule, and the question if several requests all belong to one."""
    words = " and ".join(_in_words(condition, questions) for condition in rule)
    area = _only(areas)
    if area and requests > 1 and Condition("area", area) not in rule:
        return f"{words}, all in {questions.name(area)}"
    return words


def of_unclaimed(
    change: Change, areas: Collection[str], requests: int, questions: Questions, alone: bool
) -> str:
    """For the failures that no rule claims. They are `alone` if no other group has their change."""
    if requests == 1:
        # Whatever is true of one request could be chance. An exception speaks for itself.
        return "" if change.raises else "one request, not tied to anything"
    if area := _only(areas):
        return f"all in {questions.name(area)}"
    if alone:
        return "not tied to one question, parameter or kind of response"
    return "others, with no pattern found"


def _only(areas: Collection[str]) -> str:
    return next(iter(areas)) if len(areas) == 1 else ""


def _in_words(condition: Condition, questions: Questions) -> str:
    if condition.family == "area":
        return questions.name(condition.name)
    if condition.family == "set":
        return _exact_parameters(condition.name)
    name, value = shortened(condition.name, MAX_SHOWN), shortened(condition.value, MAX_SHOWN)
    return {
        "value": f"`{name}={value}`",
        "has": f"`{name}` is set",
        "lacks": f"`{name}` is not set",
        "trait": traits.in_words(name, "the response"),
        "answer": traits.in_words(name, "the answer"),
        "feedback": f"the feedback now says “{name}”",
    }[condition.family]


def _exact_parameters(param_set: str) -> str:
    pairs = [f"{name}={json.dumps(value)}" for name, value in json.loads(param_set).items()]
    if not pairs:
        return "no parameters are set"
    return f"the parameters are just `{shortened(', '.join(pairs), MAX_SHOWN)}`"
