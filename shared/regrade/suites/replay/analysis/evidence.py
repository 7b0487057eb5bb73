"""What was stored about one outcome, read back. In the old tool's runs any part may be missing."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from regrade.engine.model import Outcome, Result
from regrade.inputs import jsontext
from regrade.suites.replay import wire
from regrade.suites.replay.answers import Answer, Exchange
from regrade.suites.replay.judge import GRADE_MISMATCH, GRADER_EXCEPTION, Expected, grade_text

FLAKY = "flaky"
EXCEPTION = "now an exception"
MAX_SIGNATURE = 120

_QUOTED = re.compile(r"`[^`]*`|(?<!\w)'[^']*'(?!\w)|\"[^\"]*\"")
_PARTICULAR = re.compile(r"(?<!\S)(?!')\S*[\d*+^=/\\]\S*")
_GAPS = re.compile(r"\S*\.\.\.\S*(?: \S*\.\.\.\S*)*")


class Evidence:
    __slots__ = ("grades", "outcome", "result")

    def __init__(self, result: Result, outcome: Outcome) -> None:
        self.result, self.outcome = result, outcome
        self.grades = self._grades() if outcome.status == "failed" else None
        """What was expected and what the grader now gives, if those are why it failed."""

    @property
    def parts(self) -> wire.Parts:
        """Numbers keep their spelling, so read these with `text`."""
        return _parts(self.result.request or "{}")

    @property
    def param_set(self) -> str:
        return self.result.facets.get("param_set", "{}")

    @property
    def expected(self) -> Expected | None:
        """What the outcome was judged against."""
        return Expected(*self.outcome.expected).standard if self.outcome.expected else None

    @property
    def exchange(self) -> Exchange | None:
        return msgspec.convert(self.result.reply, Exchange) if self.result.reply else None

    @property
    def answer(self) -> Answer | None:
        return msgspec.convert(self.result.reply["answer"], Answer) if self.result.reply else None

    def _grades(self) -> tuple[Expected, float] | None:
        if self.outcome.findings[0].type != GRADE_MISMATCH:
            return None
        expected, answer = self.expected, self.answer
        if expected is None or answer is None or answer.points is None:
            return None
        return expected, answer.points

    @property
    def direction(self) -> str:
        """A failure or error in a few words that name no particular record."""
        if FLAKY in self.outcome.labels:
            return FLAKY
        if grades := self.grades:
            expected, points = grades
            if expected.error or {expected.grade, points} <= {0, 1}:
                now = grade_text(points) if points in (0, 1) else "a partial mark"
                return f"was {was_text(expected)}, now {now}"
            return "mark raised" if points > expected.grade else "mark lowered"
        finding = self.outcome.findings[0]
        if finding.type == GRADER_EXCEPTION:
            return EXCEPTION
        return f"{finding.type.strip('*')} {finding.details.get('status_code') or ''}".rstrip()

    @property
    def change(self) -> str:
        """The direction, with the signature of an exception."""
        direction = self.direction
        if direction == EXCEPTION and (answer := self.answer):
            response, reference, _ = self.parts
            return f"{direction} ({signature(answer, text(response), text(reference))})"
        return direction


def text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.exact(value)


def quoted(value: Any, most: int = 40) -> str:
    shown = text(value)
    return f"`{shown if len(shown) <= most else shown[: most - 3] + '...'}`"


def was_text(expected: Expected) -> str:
    return "an exception" if expected.error and not expected.grade else grade_text(expected.grade)


def now_text(answer: Answer) -> str:
    if answer.points is not None:
        return grade_text(answer.points)
    return "an exception" if answer.kind == "exception" else "a malformed reply"


def signature(answer: Answer, response: str, reference: str) -> str:
    """An exception's words, without those that are particular to one request."""
    lines = answer.error_text.strip().splitlines() or [""]
    words = (lines[-1] if lines[0].startswith("Traceback") else lines[0])[:1000]

    def unless_typed(match: re.Match[str]) -> str:
        # The name of a missing key or module is the very thing to group by.
        inner = match[0][1:-1]
        typed = match[0][0] == "`" or inner in response or inner in reference
        return "..." if typed or not inner.replace(".", "_").isidentifier() else match[0]

    words = _QUOTED.sub(unless_typed, words)
    for typed in (response.strip(), reference.strip()):
        if typed and words.endswith(f" {typed}"):
            words = words.removesuffix(typed) + "..."
        elif len(typed) > 2:
            words = f" {words} ".replace(f" {typed} ", " ... ")
    words = " ".join(_PARTICULAR.sub("...", words).split())
    return _GAPS.sub("...", words)[:MAX_SIGNATURE]


@lru_cache(maxsize=1)
def _parts(request: str) -> wire.Parts:
    return wire.parts(jsontext.parse_exact(request))
