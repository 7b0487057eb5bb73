"""Names response areas as a teacher knows them: by the question's title and its answer."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from regrade.engine.view import TROUBLE
from regrade.suites.replay.analysis.evidence import Evidence
from regrade.suites.replay.analysis.shorten import shortened
from regrade.suites.replay.request import quoted

MAX_TITLE = 40
MAX_ANSWER = 30
# A UUID, or the digest that stands in where a history names no area.
_MACHINE_ID = re.compile(r"[0-9a-f-]{8,}", re.IGNORECASE)


def title_of(seen: Evidence) -> str:
    """The question's title, or else its area's id if a person chose that, or else ""."""
    expected, area = seen.outcome.expected, seen.outcome.source
    if expected and expected.title:
        return f"“{shortened(' '.join(expected.title.split()), MAX_TITLE)}”"
    if len(area) > MAX_TITLE or _MACHINE_ID.fullmatch(area):
        return ""
    return area


@dataclass
class _Question:
    title: str
    answer: str
    answer_varies: bool = False

    @property
    def name(self) -> str:
        answer = f"{'answers such as' if self.answer_varies else 'answer'} {self.answer}"
        return f"question {self.title} ({answer})" if self.title else f"the question with {answer}"


class Questions:
    """`add` is shown every outcome; `name` then names the areas that had trouble."""

    def __init__(self) -> None:
        self._by_area: dict[str, _Question] = {}

    def add(self, seen: Evidence) -> None:
        if seen.outcome.status not in TROUBLE or seen.values.answer is None:
            return
        area, answer = seen.outcome.source, quoted(seen.values.answer, MAX_ANSWER)
        if area not in self._by_area:
            self._by_area[area] = _Question(title_of(seen), answer)
        elif answer != self._by_area[area].answer:
            self._by_area[area].answer_varies = True

    def name(self, area: str) -> str:
        """Such as: question “Free fall” (answer `g*t`)."""
        if area not in self._by_area:
            return f"area {area}"
        name = self._by_area[area].name
        return name if self._namesakes[name] == 1 else f"{name}, id ending {area[-6:]}"

    @cached_property
    def _namesakes(self) -> Counter[str]:
        return Counter(question.name for question in self._by_area.values())
