"""A grader of physical quantities, such as `2.5 km`. Version 2 has one fix and two bugs."""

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
_QUANTITY_1 = re.compile(r"\s*([-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?)\s+([A-Za-z]+)\s*")
_QUANTITY_2 = re.compile(r"\s*([-+]?\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*")

Reply = dict[str, Any]


def version_1(request: dict[str, Any]) -> Reply:
    def close(value: float, answer: float, params: dict[str, Any]) -> bool:
        allowed = params.get("atol", 0) + params.get("rtol", 0) * abs(answer)
        return bool(abs(value - answer) <= allowed)

    return _grade(request, _QUANTITY_1, close)


def version_2(request: dict[str, Any]) -> Reply:
    """Needs no space before a unit. But it has lost exponents, and the absolute tolerance."""

    def close(value: float, answer: float, params: dict[str, Any]) -> bool:
        return bool(abs(value - answer) <= params.get("rtol", 0) * abs(answer))

    return _grade(request, _QUANTITY_2, close)


def _grade(
    request: dict[str, Any],
    quantity: re.Pattern[str],
    close: Callable[[float, float, dict[str, Any]], bool],
) -> Reply:
    try:
        kind, value = _read(request["response"], quantity)
        wanted_kind, wanted = _read(request["answer"], quantity)
    except ValueError as error:
        return {"error": {"message": "The response could not be read.", "detail": str(error)}}
    correct = kind == wanted_kind and close(value, wanted, request["params"])
    hint = "Check your arithmetic." if kind == wanted_kind else f"The answer is a {wanted_kind}."
    return {
        "command": "eval",
        "result": {"is_correct": correct, "feedback": "" if correct else hint},
    }


def _read(text: str, quantity: re.Pattern[str]) -> tuple[str, float]:
    match = quantity.fullmatch(text)
    if not match or match[2] not in _UNITS:
        raise ValueError(f"`{text}` is not a number and a unit")
    kind, scale = _UNITS[match[2]]
    return kind, float(match[1]) * scale
