"""Submissions as every source yields them. Values are JSON text, so nothing alters them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from regrade.inputs import jsontext
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.request import Params, Request, request_key


class Submissions(NamedTuple):
    """Submissions that differ only in their ids."""

    ids: list[str]
    area: str
    params: Params
    response: str
    answer: str
    recorded: Expected
    fault: str = ""
    """Why they cannot be replayed, which makes them `errored`."""

    @property
    def request(self) -> Request:
        return Request(self.response, self.answer, self.params.text)

    @property
    def key(self) -> str:
        """The request's key. What cannot be replayed shares a job with nothing else."""
        answer = f"{self.answer}\n{self.ids[0]}" if self.fault else self.answer
        return request_key(self.response, answer, self.params.digest)


class Source(Protocol):
    areas: dict[str, str]
    """The parameter set of every eligible response area, once `submissions` is exhausted."""

    def submissions(self) -> Iterator[Submissions]: ...


def merged_params(
    grade_params: Mapping[str, Any] | None,
    symbols: Mapping[str, Any] | None,
    cases: list[dict[str, Any]] | None,
    overrides: Mapping[str, Any],
) -> Params:
    """An area's own symbols and cases win over its gradeParams; the user's overrides over all."""
    params = {"symbols": {}, "cases": [], **(grade_params or {})}
    if symbols:
        params["symbols"] = symbols
    if cases:
        params["cases"] = [_case(case) for case in cases]
    return Params.of({**params, **overrides})


def _case(case: dict[str, Any]) -> dict[str, Any]:
    mark = case.get("mark")
    if isinstance(mark, bool) or jsontext.exact(mark) in ("0.0", "1.0"):
        mark = int(json.loads(jsontext.exact(mark)))
    return {**case, "params": case.get("params") or {}, "mark": mark}


def reference_answer(answer: Any) -> str:
    """An answer that was JSON-encoded twice is a string that spells a JSON string.

    One that spells any other value, such as `0` or `[1, 2]`, is what the teacher typed.
    """
    if isinstance(answer, str) and answer.startswith('"') and answer.endswith('"'):
        try:
            answer = jsontext.parse_exact(answer)
        except ValueError:
            return jsontext.exact(answer)
    return jsontext.exact(answer)


def recorded_error(error: Any) -> dict[str, Any] | None:
    """`message` and `detail` of the `error` in a recorded reply."""
    if not error:
        return None
    if not isinstance(error, dict):
        return {"message": error, "detail": None}
    return {"message": error.get("message"), "detail": error.get("detail")}
