"""Changed verdicts that look wrong on their face. The direction of a change never says so.

These rules only order what a person reads; they decide nothing.
"""

import re
from typing import Any

from regrade.suites.replay.analysis.evidence import Evidence
from regrade.suites.replay.request import quoted, text

_NAME = re.compile(r"[^\W\d]\w*")
_QUANTITY = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)((?:[^\W\d][\w/^]*)?)")
_FILLER = set("()*_")
# With no stated tolerance, rounding could explain this much.
_ROUNDING = 0.05


def doubt(seen: Evidence) -> tuple[str, str] | None:
    """The rule that objects, and a sentence about the record."""
    old, new = seen.old, seen.new
    if seen.outcome.status != "failed" or not old or not new:
        return None
    if new.points not in (0, 1) or new.points == (old.points or 0):
        return None
    response, answer, params = seen.values
    typed, wanted = ("".join(text(value).split()) for value in (response, answer))
    if len(typed) + len(wanted) > 1000:
        return None
    correct = new.points == 1
    rule, why = "tolerance", _against_tolerance(typed, wanted, params, correct)
    if not correct and typed == wanted:
        rule, why = "same", "it is the same text"
    elif correct and not why:
        rule, why = "part", _left_out(typed, text(answer))
    if not why or _is_a_case(typed, params):
        return None
    verdict = "correct" if correct else "incorrect"
    return rule, f"{quoted(response)} is now {verdict} for {quoted(answer)}, though {why}."


def _left_out(typed: str, answer: str) -> str:
    if not typed:
        return "it is blank" if answer.strip() else ""
    # A character that the answer lacks may be another spelling, such as a Greek letter.
    if set(typed) - set(answer) - _FILLER:
        return ""
    joined = typed.replace("_", "")
    missing = [name for name in _NAME.findall(answer) if name.replace("_", "") not in joined]
    return f"it leaves out {quoted(missing[0])}" if missing else ""


def _against_tolerance(typed: str, wanted: str, params: dict[str, Any], correct: bool) -> str:
    given, target = _QUANTITY.fullmatch(typed), _QUANTITY.fullmatch(wanted)
    if not given or not target or given[2] != target[2]:
        return ""
    error, size = abs(float(given[1]) - float(target[1])), abs(float(target[1]))
    absolute = _tolerance(params, "atol", "absolute_tolerance")
    relative = _tolerance(params, "rtol", "relative_tolerance")
    stated = [each for each in (absolute, relative * size) if each]
    # Graders combine two tolerances in different ways, so only the clear cases count.
    if not correct:
        return "it is within the tolerance" if stated and error < min(stated) else ""
    if stated:
        return "it is outside the tolerance" if error > sum(stated) * 1.001 else ""
    return "it is another number" if error > _ROUNDING * size else ""


def _tolerance(params: dict[str, Any], *names: str) -> float:
    try:
        return next((abs(float(text(params[name]))) for name in names if name in params), 0.0)
    except ValueError:
        return 0.0


def _is_a_case(typed: str, params: dict[str, Any]) -> bool:
    """The teacher has marked this very response, so the answer says nothing about it."""
    cases = params.get("cases")
    return isinstance(cases, list) and any(
        isinstance(case, dict) and "".join(text(case.get("answer")).split()) == typed
        for case in cases
    )
