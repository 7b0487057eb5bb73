"""Submissions as the JSON Lines that `rows` reads back."""

from collections.abc import Iterable, Iterator

import msgspec

from regrade.inputs import jsontext
from regrade.suites.replay.sources.base import Submissions, reference_answer


def lines(groups: Iterable[Submissions]) -> Iterator[bytes]:
    for group in groups:
        params = jsontext.parse_exact(group.params.text)
        # Reading decodes an answer that looks encoded twice, so such a one is encoded again.
        intact = reference_answer(jsontext.parse_exact(group.answer)) == group.answer
        shared = {
            "area": group.area,
            "response": msgspec.Raw(group.response),
            "answer": msgspec.Raw(group.answer) if intact else group.answer,
            "grade": group.recorded.grade,
            "feedback": group.recorded.feedback,
            "error": group.recorded.error,
            "symbols": params.pop("symbols"),
            "cases": params.pop("cases"),
            "grade_params": params,
        }
        for submission in group.ids:
            yield msgspec.json.encode({"id": submission, **shared}) + b"\n"
