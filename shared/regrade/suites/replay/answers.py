"""What a grader said, in one form whatever the format or the server kind."""

import math
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from regrade.inputs.jsontext import as_text


class Answer(Struct, omit_defaults=True, gc=False):
    kind: Literal["verdict", "exception", "malformed"]
    points: float | None = None
    true_or_false: bool = False
    """The format cannot express a partial mark."""
    feedback: Any = None
    problem: str = ""
    """The finding's type, for a malformed reply."""
    message: str = ""
    detail: Any = ""

    @property
    def error_text(self) -> str:
        """The most specific words about an exception, which are the same in both formats."""
        return as_text(self.detail or self.message)

    def agrees_with(self, other: "Answer") -> bool:
        if self.points is not None and other.points is not None:
            return same_grade(self.points, other.points)
        return self.kind == other.kind


class Exchange(Struct, omit_defaults=True, gc=False):
    """The stored reply of a job."""

    answer: Answer
    status: int = 0
    body: str = ""
    again: Answer | None = None
    """What the grader said when a changed verdict was asked again."""
    baseline: Answer | None = None


def same_grade(first: float, second: float) -> bool:
    return abs(first - second) <= 1e-9


def malformed(problem: str, message: str) -> Answer:
    return Answer("malformed", problem=problem, message=message)


def from_legacy(body: Any) -> Answer:
    if not isinstance(body, dict):
        return malformed("Missing API Field", "The reply is not a JSON object.")
    result = body.get("result")
    if body.get("error") is not None:
        exception = _function_error(body) if result is None else None
        return exception or malformed("Missing API Field", "The reply's error is malformed.")
    if not isinstance(result, dict) or not isinstance(result.get("is_correct"), bool):
        return malformed("Missing API Field", "The reply has no true or false result.is_correct.")
    return Answer("verdict", float(result["is_correct"]), True, result.get("feedback"))


def from_mued(body: Any, check_item: Callable[[Any], str | None]) -> Answer:
    if not isinstance(body, list):
        return malformed("Malformed muEd Response", "The reply is not an array.")
    if not body:
        return malformed("Empty muEd Response", "The reply is an empty array.")
    for item in body:
        if problem := check_item(item):
            return malformed("Malformed muEd Response", f"An item breaks the schema: {problem}")
    points = [item["awardedPoints"] for item in body if item.get("awardedPoints") is not None]
    if not points or not all(abs(each) < 1e15 for each in points):
        return malformed("Unexpected awardedPoints", "No feedback item awards a number of points.")
    messages = [item["message"] for item in body if item.get("message") is not None]
    feedback = "\n".join(filter(None, messages)) if messages else None
    return Answer("verdict", math.fsum(points), feedback=feedback)


def from_error_status(status: int, body: Any) -> Answer | None:
    """The grader's own exception; None where the server or a gateway failed instead."""
    if not isinstance(body, dict):
        return None
    if "error" in body:
        return _function_error(body) if status in (422, 500) else None
    refused = status in (400, 422) and body.get("code") == "VALIDATION_ERROR"
    if isinstance(body.get("title"), str) and (status == 500 or refused):
        message = as_text(body.get("message") or body["title"])
        return Answer("exception", message=message, detail=body.get("details") or "")
    return None


def _function_error(body: dict[str, Any]) -> Answer | None:
    error = body["error"]
    if not isinstance(error, dict) or not isinstance(error.get("message"), str):
        return None
    return Answer("exception", message=error["message"], detail=error.get("detail") or "")
