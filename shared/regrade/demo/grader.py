"""A grader of physical quantities, such as `2.5 km`. Version 2 has one improvement and one bug."""

import math
import re
from collections.abc import Callable
from typing import Any

_UNITS = {
    "m": ("length", 1.0),
    "cm": ("length", 0.01),
    "km": ("length", 1000.0),
    "J": ("energy", 1.0),
    "kJ": ("energy", 1000.0),
    "N": ("force", 1.0),
    "kN": ("force", 1000.0),
    "V": ("voltage", 1.0),
    "mV": ("voltage", 0.001),
}
_QUANTITY = re.compile(r"\s*([-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?)\s*([A-Za-z]+)\s*")

Reply = dict[str, Any]


def version_1(request: dict[str, Any]) -> Reply:
    def close(value: float, answer: float, params: dict[str, Any]) -> bool:
        allowed = params.get("atol", 0) + params.get("rtol", 0) * abs(answer)
        return bool(abs(value - answer) <= allowed)

    return _grade(request["response"], request["answer"], request["params"], close)


def version_2(request: dict[str, Any]) -> Reply:
    """Reads a decimal comma. But the move to `isclose` dropped the absolute tolerance."""

    def close(value: float, answer: float, params: dict[str, Any]) -> bool:
        return math.isclose(value, answer, rel_tol=params.get("rtol", 1e-9))

    response = request["response"].replace(",", ".")
    return _grade(response, request["answer"], request["params"], close)


def _grade(
    response: str,
    answer: str,
    params: dict[str, Any],
    close: Callable[[float, float, dict[str, Any]], bool],
) -> Reply:
    try:
        (kind, value), (wanted_kind, wanted) = _read(response), _read(answer)
    except ValueError as error:
        return {"error": {"message": "The response could not be read.", "detail": str(error)}}
    correct = kind == wanted_kind and close(value, wanted, params)
    hint = "Check your arithmetic." if kind == wanted_kind else f"The answer is a {wanted_kind}."
    return {
        "command": "eval",
        "result": {"is_correct": correct, "feedback": "" if correct else hint},
    }


def _read(text: str) -> tuple[str, float]:
    match = _QUANTITY.fullmatch(text)
    if not match or match[2] not in _UNITS:
        raise ValueError(f"`{text}` is not a number and a unit")
    kind, scale = _UNITS[match[2]]
    return kind, float(match[1]) * scale
