"""What a run remembers of every request, so that failures can be set against passes.

A plain pass keeps neither request nor reply. Its facets are the parameter set and `traits`: one
character for the recorded grade, then one for each thing that is true of the request.
"""

import json
import re
import string
from functools import lru_cache

from regrade.suites.replay.marking import same_mark
from regrade.suites.replay.sources.base import Submissions

CORRECT, INCORRECT, PARTIAL, UNKNOWN = "1", "0", "p", "?"

_MARKS = frozenset(string.punctuation + " ")
_EXPONENT = re.compile(r"\d[eE][-+]?\d")
_LONG = 60
_WORDS = {
    "C": "the area has feedback cases",
    "S": "the area has input symbols",
    "A": "the response is an array",
    "N": "the response is a JSON number",
    "O": "the response is a JSON object, boolean or null",
    "E": "the response is blank",
    "W": "the response starts or ends with a space",
    "U": "the response has a character outside ASCII",
    "K": "the response has a capital letter",
    "X": "the response has a number like 1e5",
    "L": f"the response is over {_LONG} characters long",
    " ": "the response has a space",
}


def facets(group: Submissions) -> dict[str, str]:
    """The facets of a request, from the first submissions that made it."""
    grade = grade_class(group.recorded.grade)
    traits = grade + _of_area(group.params.text) + _of_response(group.response)
    return {"param_set": group.params.param_set, "traits": traits}


def grade_class(grade: float | None) -> str:
    """The character that stands for a grade."""
    if grade is None:
        return UNKNOWN
    if same_mark(grade, 1):
        return CORRECT
    return INCORRECT if same_mark(grade, 0) else PARTIAL


def in_words(trait: str) -> str:
    return _WORDS.get(trait) or f"the response has `{trait}`"


@lru_cache(maxsize=8192)
def _of_area(params_json: str) -> str:
    params = json.loads(params_json)
    found = {"C": params.get("cases"), "S": params.get("symbols")}
    return "".join(trait for trait, present in found.items() if present)


def _of_response(response_json: str) -> str:
    first = response_json[0]
    if first == "[":
        return "A"
    if first != '"':
        return "O" if first in "{tfn" else "N"
    text: str = json.loads(response_json) if "\\" in response_json else response_json[1:-1]
    bare = text.strip()
    if not bare:
        return "E"
    traits = sorted(_MARKS.intersection(bare))
    if len(bare) != len(text):
        traits.append("W")
    if not text.isascii():
        traits.append("U")
    if text != text.lower():
        traits.append("K")
    if _EXPONENT.search(text):
        traits.append("X")
    if len(text) > _LONG:
        traits.append("L")
    return "".join(traits)
