"""Submissions as the JSON Lines that `rows` reads back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from regrade.inputs import jsontext
from regrade.suites.replay.sources.base import Submissions, reference_answer, usual_case
from regrade.suites.replay.sources.row_values import Exported


def lines(groups: Iterable[Submissions], keep_column: Sequence[str] = ()) -> Iterator[bytes]:
    """A line for each submission. Its kept cells go under the names in `keep_column`."""
    for group in groups:
        shared = _shared(group)
        kept = group.recorded.kept or [[]] * len(group.ids)
        for submission, cells in zip(group.ids, kept, strict=True):
            row = {"id": submission, **shared}
            for name, cell in zip(keep_column, cells, strict=False):
                row.setdefault(name, cell)
            yield msgspec.json.encode(row) + b"\n"


def _shared(group: Submissions) -> dict[str, Any]:
    recorded, params = group.recorded, jsontext.parse_exact(group.params.text)
    # Reading decodes an answer that looks encoded twice, so such a one is encoded again.
    intact = reference_answer(jsontext.parse_exact(group.answer)) == group.answer
    shared = {
        "area": group.area,
        "response": msgspec.Raw(group.response),
        "answer": msgspec.Raw(group.answer) if intact else group.answer,
        "grade": recorded.grade,
        "feedback": recorded.feedback,
        "error": recorded.error,
        "grade_params": params,
    }
    # What reading would alter in a column of its own stays among the parameters.
    if isinstance(params.get("symbols"), dict):
        shared["symbols"] = params.pop("symbols")
    if _are_usual(params.get("cases")):
        shared["cases"] = params.pop("cases")
    if recorded.was_correct is not None:
        shared["was_correct"] = recorded.was_correct
    if recorded.title:
        shared["title"] = recorded.title
    more = Exported(
        recorded.decimals,
        recorded.edited,
        recorded.probe,
        group.fault,
        group.former_key,
        recorded.fields,
    )
    if more != Exported():
        shared["regrade"] = more
    return shared


def _are_usual(cases: Any) -> bool:
    if not isinstance(cases, list) or not all(isinstance(case, dict) for case in cases):
        return False
    return jsontext.exact([usual_case(case) for case in cases]) == jsontext.exact(cases)
