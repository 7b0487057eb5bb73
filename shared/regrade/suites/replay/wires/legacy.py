"""Lambda Feedback's legacy format."""

from typing import Any

from regrade.engine.http import JSON_HEADERS, Response
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import Request
from regrade.suites.replay.wires.errors import MISSING_FIELD, exception_in, function_error


class LegacyWire:
    headers = JSON_HEADERS

    def __init__(self, settings: object = None) -> None:
        pass

    def url(self, endpoint: str) -> str:
        return endpoint

    def body(self, request: Request) -> str:
        return (
            f'{{"response":{request.response},"answer":{request.answer},"params":{request.params}}}'
        )

    def refusal(self, body: str) -> str | None:
        return None

    def marking(self, response: Response) -> Marking:
        if response.status != 200:
            return exception_in(response)
        return read_reply(response.json())


def read_reply(body: Any) -> Marking:
    """The marking in the parsed body of a legacy reply."""
    if not isinstance(body, dict):
        return Marking.malformed(MISSING_FIELD, "The reply is not a JSON object.")
    result = body.get("result")
    if body.get("error") is not None:
        exception = function_error(body["error"]) if result is None else None
        return exception or Marking.malformed(MISSING_FIELD, "The reply's error is malformed.")
    if not isinstance(result, dict) or not isinstance(result.get("is_correct"), bool):
        return Marking.malformed(MISSING_FIELD, "The reply has no true or false result.is_correct.")
    return Marking(
        "verdict",
        float(result["is_correct"]),
        true_or_false=True,
        feedback=result.get("feedback"),
        fields={k: v for k, v in result.items() if k not in ("is_correct", "feedback")},
    )
