"""What happened to a record that failed or errored, as a value that groups and ids rest on."""

import re
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from regrade.inputs import jsontext
from regrade.suites.replay.analysis.edits import Edit
from regrade.suites.replay.analysis.shorten import shortened
from regrade.suites.replay.graders.inside.base_layer import UNEXPECTED
from regrade.suites.replay.marking import Marking, same_mark

MAX_SIGNATURE = 120
MAX_SHOWN = 80
GAP = "..."
"""Stands, in a signature, for what is particular to one request."""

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
# The first argument in an exception's repr, or in a tuple of its arguments.
_FIRST_ARGUMENT = re.compile(r"""\w*\((['"])(.+?)\1[,)]""")


class Change(Struct, frozen=True, array_like=True):
    kind: Kind
    signature: str = ""
    """Tells changes of one kind apart. Ids rest on it, so it holds none of our own wording."""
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
        if self.kind == "feedback" and self.signature:
            return Edit.of(self.signature).in_words()
        if self.kind in ("fields", "feedback"):
            return f"{self.direction}, in other ways"
        if (self.raises or self.kind == "exceptions") and self.signature != GAP:
            return f"{self.direction} ({shortened(self.signature, MAX_SHOWN) or 'of other kinds'})"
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
    words = _general(marking.error_text, response, answer)
    argument = _FIRST_ARGUMENT.match(marking.error_text[:1000])
    if words != GAP and not (argument and words.startswith(GAP)):
        return words
    # Its words were inside quotation marks, as in `ValueError("no such unit")`.
    texts = (_own_message(marking), argument[2] if argument else "")
    parts = (_general(text, response, answer).rstrip(":") for text in texts)
    return ": ".join(part for part in parts if part != GAP)[:MAX_SIGNATURE] or GAP


def first_release_signature(marking: Marking, response: str, answer: str) -> str:
    """The signature that regrade 0.1 took, on which the group ids that it printed rest."""
    return _general(jsontext.as_text(marking.detail or marking.message), response, answer)


def _own_message(marking: Marking) -> str:
    """The message beside a structured exception's detail, if the grader itself wrote it."""
    message = marking.message
    # On muEd the whole structure is the message, as JSON text.
    with suppress(ValueError, TypeError, KeyError):
        message = jsontext.as_text(jsontext.parse(message)["message"])
    return "" if message == UNEXPECTED else message


def _general(error_text: str, response: str, answer: str) -> str:
    lines = error_text.strip().splitlines() or [""]
    words = (lines[-1] if lines[0].startswith("Traceback") else lines[0])[:1000]

    def unless_typed(match: re.Match[str]) -> str:
        # The name of a missing key or module is the very thing to group by.
        inner = match[0][1:-1]
        typed = match[0][0] == "`" or inner in response or inner in answer
        return GAP if typed or not inner.replace(".", "_").isidentifier() else match[0]

    words = _QUOTED.sub(unless_typed, words)
    for typed in (response.strip(), answer.strip()):
        if typed and words.endswith(f" {typed}"):
            words = words.removesuffix(typed) + GAP
        elif len(typed) > 2:
            words = f" {words} ".replace(f" {typed} ", f" {GAP} ")
    words = " ".join(_PARTICULAR.sub(GAP, words).split())
    return _GAPS.sub(GAP, words)[:MAX_SIGNATURE] or GAP
