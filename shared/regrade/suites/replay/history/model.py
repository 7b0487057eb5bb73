"""Submissions as every source yields them. Values are JSON text, so nothing alters them."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from regrade.inputs import jsontext
from regrade.suites.replay import wire


class Params(NamedTuple):
    text: str
    digest: bytes
    param_set: str

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Params":
        text = jsontext.exact(params, sort_keys=True)
        digest = hashlib.sha256(text.encode()).digest()
        return cls(text, digest, wire.param_set(json.loads(text)))


class Group(NamedTuple):
    """Submissions that differ only in their ids."""

    ids: list[str]
    area: str
    params: Params
    response: str
    answer: str
    grade: float
    feedback: str | None
    error: dict[str, Any] | None

    @property
    def key(self) -> str:
        """Names the request, in either wire format."""
        rest = f"{self.response}\n{self.answer}".encode()
        return hashlib.sha256(self.params.digest + rest).hexdigest()[:32]


class Source(Protocol):
    areas: dict[str, str]
    """The parameter set of every eligible response area. Complete once `groups` is exhausted."""

    def groups(self) -> Iterator[Group]: ...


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
