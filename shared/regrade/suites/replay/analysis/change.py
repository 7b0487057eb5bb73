"""What happened to a record that failed or errored, as a value that groups and ids rest on."""

import re
from typing import Literal

from msgspec import Struct

from regrade.suites.replay.marking import Marking, same_mark

MAX_SIGNATURE = 120

Kind = Literal[
    "lost",
    "gained",
    "lowered",
    "raised",
    "exception_to_correct",
    "exception_to_incorrect",
    "exception_to_partial",
    "new_exception",
    "other_exception",
    "marked_right",
    "marked_wrong",
    "feedback",
    "fields",
    "exceptions",
    "latency",
    "flaky",
    "malformed",
    "no_answer",
]
_WORDS: dict[Kind, str] = {
    "lost": "was correct, now incorrect",
    "gained": "was incorrect, now correct",
    "lowered": "mark lowered",
    "raised": "mark raised",
    "exception_to_correct": "was an exception, now correct",
    "exception_to_incorrect": "was an exception, now incorrect",
    "exception_to_partial": "was an exception, now a partial mark",
    "new_exception": "now an exception",
    "other_exception": "now another exception",
    "marked_right": "a wrong probe is marked correct",
    "marked_wrong": "a right probe is marked incorrect",
    "feedback": "feedback changed",
    "fields": "a field changed",
    "exceptions": "a crash ended",
    "latency": "slower",
    "flaky": "flaky",
}

_QUOTED = re.compile(r"`[^`]*`|(?<!\w)'[^']*'(?!\w)|\"[^\"]*\"")
_PARTICULAR = re.compile(r"(?<!\S)(?!')\S*[\d*+^=/\\]\S*")
_GAPS = re.compile(r"\S*\.\.\.\S*(?: \S*\.\.\.\S*)*")


class Change(Struct, frozen=True, array_like=True):
    kind: Kind
    signature: str = ""
    """Tells changes of one kind apart: the grader's own words, or a finding's type."""
    wrong: bool = False
    """The referee calls it wrong, which sets it apart from changes that may be accepted in bulk."""

    @property
    def is_of_mark(self) -> bool:
        return self.kind not in ("feedback", "fields", "exceptions", "latency")

    @property
    def direction(self) -> str:
        """A few words that name no particular record."""
        return _WORDS.get(self.kind, self.signature)

    @property
    def raises(self) -> bool:
        return self.kind in ("new_exception", "other_exception")

    @property
    def can_be_accepted(self) -> bool:
        return not self.wrong and self.kind not in ("flaky", "malformed", "no_answer")

    def in_words(self) -> str:
        if self.kind == "fields" and self.signature:
            return f"the field `{self.signature}` changed"
        if self.kind == "feedback":
            return f"feedback: {self.signature or 'other edits'}"
        if self.raises or self.kind == "exceptions":
            return f"{self.direction} ({self.signature or 'of other kinds'})"
        return self.direction


def mark_change(old: Marking, points: float) -> Kind:
    """The change from a marking to a different mark."""
    correct, incorrect = same_mark(points, 1), same_mark(points, 0)
    if old.points is None:
        if correct:
            return "exception_to_correct"
        return "exception_to_incorrect" if incorrect else "exception_to_partial"
    if incorrect and same_mark(old.points, 1):
        return "lost"
    if correct and same_mark(old.points, 0):
        return "gained"
    return "raised" if points > old.points else "lowered"


def signature(marking: Marking, response: str, answer: str) -> str:
    """An exception's words, without those that are particular to one request."""
    lines = marking.error_text.strip().splitlines() or [""]
    words = (lines[-1] if lines[0].startswith("Traceback") else lines[0])[:1000]

    def unless_typed(match: re.Match[str]) -> str:
        # The name of a missing key or module is the very thing to group by.
        inner = match[0][1:-1]
        typed = match[0][0] == "`" or inner in response or inner in answer
        return "..." if typed or not inner.replace(".", "_").isidentifier() else match[0]

    words = _QUOTED.sub(unless_typed, words)
    for typed in (response.strip(), answer.strip()):
        if typed and words.endswith(f" {typed}"):
            words = words.removesuffix(typed) + "..."
        elif len(typed) > 2:
            words = f" {words} ".replace(f" {typed} ", " ... ")
    words = " ".join(_PARTICULAR.sub("...", words).split())
    return _GAPS.sub("...", words)[:MAX_SIGNATURE] or "..."
