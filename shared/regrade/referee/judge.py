"""Judges a response against the answer, and then against the cases."""

from collections.abc import Mapping
from typing import Any

from regrade.referee.arrays import judge_array, judge_scalar
from regrade.referee.closeness import NOISE
from regrade.referee.opinions import Declined, Opinion
from regrade.referee.readings import Budget
from regrade.referee.rules import rules_of
from regrade.referee.texts import judge_text

MAX_CASES = 100


def judge(response: Any, answer: Any, params: Mapping[str, Any]) -> Opinion:
    """As graders do, try the cases only on a wrong response, and let the first match decide."""
    budget = Budget()
    found = _against(response, answer, params, budget)
    if found.correct is not False:
        return found
    cases = params.get("cases") or []
    if not isinstance(cases, list) or len(cases) > MAX_CASES or not all(map(_is_case, cases)):
        raise Declined("unknown_parameter", "the cases are malformed, or too many")
    for place, case in enumerate(cases):
        if not any(later.get("mark") for later in cases[place:]):
            break
        match = _against(response, case["answer"], {**params, **(case.get("params") or {})}, budget)
        name = f"case {place + 1}"
        if match.correct is None:
            return Opinion(None, f"against {name}, {match.reason}", match.kind)
        if not match.correct:
            continue
        if not case.get("mark"):
            break
        if case["mark"] != 1:
            raise Declined("partial_mark", f"it matches {name}, whose mark is neither 0 nor 1")
        return Opinion(True, f"{name} awards the mark: {match.reason}", "matches_case")
    return found


def _is_case(case: Any) -> bool:
    return (
        isinstance(case, dict) and "answer" in case and isinstance(case.get("params") or {}, dict)
    )


def _against(response: Any, answer: Any, params: Mapping[str, Any], budget: Budget) -> Opinion:
    rules = rules_of(params)
    if isinstance(answer, list):
        return judge_array(response, answer, rules, budget)
    if isinstance(response, str) and isinstance(answer, str):
        return judge_text(response, answer, rules, budget)
    found = judge_scalar(response, answer, rules, budget, NOISE)
    if found.correct and isinstance(response, str) != isinstance(answer, str):
        return Opinion(None, "the value is right, but one is text and the other a number", "form")
    return found
