"""Names a change of feedback by the edit made, so that one reworded sentence is one group."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from regrade.suites.replay.analysis.shorten import shortened

MAX_CHARS = 200
MAX_SHOWN = 70
MASK = "…"

# No pattern runs past its own opening mark, so text that never closes one is still read once.
_CODE = re.compile(r"`[^`]*`|\$\$[^$]*\$\$|\$[^$\n]*\$")
_QUOTED = re.compile(r"""(?<!\w)(?:"[^"\n]*"|'[^'\n]*'|“[^“”]*”|\u2018[^\u2018\u2019]*\u2019)""")
_NUMBER = re.compile(r"(?<!\w)[-+\u2212]?\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|<br ?/?>|\n")
_TOKEN = re.compile(r"\w+|\W")
# A longer quotation is prose, as in feedback that is JSON.
_MAX_QUOTED_WORDS = 4


class Edit(NamedTuple):
    kind: str
    """`appeared`, `disappeared`, `reworded`, or `unaccepted` when the old is only a digest."""
    removed: str = ""
    added: str = ""
    """Both are empty if only what is masked, or the spacing, changed."""

    @classmethod
    def of(cls, signature: str) -> "Edit":
        return cls(*signature.split("\n"))

    @property
    def signature(self) -> str:
        """The edit as one text. Its parts are evenly spaced, so none has a line break."""
        return "\n".join(self)

    def in_words(self) -> str:
        if self.kind == "unaccepted":
            return "feedback is not what was accepted"
        if self.removed and self.added:
            old, new = (shortened(text, MAX_SHOWN // 2) for text in (self.removed, self.added))
            return f"feedback: “{old}” became “{new}”"
        words = shortened(self.removed or self.added, MAX_SHOWN)
        if self.kind != "reworded":
            return f"feedback {self.kind}: “{words}”"
        if self.added:
            return f"feedback: “{words}” was added"
        if self.removed:
            return f"feedback: “{words}” was removed"
        return "feedback: only a quotation, a number or the spacing changed"


def edit(old: str | None, new: str | None, typed: Sequence[str]) -> Edit | None:
    """The edit that turns one feedback into the other, or None if they are the same.

    `typed` holds the response and the answer. They are masked, as are quotations and numbers.
    """
    old, new = old or "", new or ""
    if old == new:
        return None
    before, after = _sentences(old, typed), _sentences(new, typed)
    if not old:
        return Edit("appeared", "", _clipped(" ".join(after)))
    if not new:
        return Edit("disappeared", _clipped(" ".join(before)), "")
    removed, added = _without(before, after), _without(after, before)
    if not removed and not added:
        # At most their order changed.
        removed, added = before, after
    lost, gained = _middles(" ".join(removed), " ".join(added))
    return Edit("reworded", _clipped(lost), _clipped(gained))


def _sentences(feedback: str, typed: Sequence[str]) -> list[str]:
    """The sentences, masked and evenly spaced."""
    for text in sorted((text.strip() for text in typed), key=len, reverse=True):
        # A response such as "a", "is" or "." would mask the grader's own words.
        if len(text) > 3 or (len(text) > 1 and not text.isalpha()):
            feedback = _mask_typed(feedback, text)
    feedback = _CODE.sub(MASK, feedback)
    feedback = _QUOTED.sub(_mask_quotation, feedback)
    feedback = _NUMBER.sub(MASK, feedback)
    sentences = (" ".join(part.split()) for part in _SENTENCE_END.split(feedback))
    return [sentence for sentence in sentences if sentence]


def _mask_typed(feedback: str, text: str) -> str:
    """Mask the text wherever it is not part of a longer word."""
    if _NUMBER.fullmatch(text):
        # It is masked with the other numbers, and not as a piece of one.
        return feedback
    pieces = feedback.split(text)
    masked = [pieces[0]]
    for left, right in pairwise(pieces):
        if left[-1:].isalnum() or right[:1].isalnum():
            masked += (text, right)
        else:
            masked += (MASK, right)
    return "".join(masked)


def _mask_quotation(match: re.Match[str]) -> str:
    if len(match[0].split()) > _MAX_QUOTED_WORDS:
        return match[0]
    return MASK


def _without(sentences: list[str], others: list[str]) -> list[str]:
    unmatched = Counter(others)
    kept = []
    for sentence in sentences:
        if unmatched[sentence]:
            unmatched[sentence] -= 1
        else:
            kept.append(sentence)
    return kept


def _middles(old: str, new: str) -> tuple[str, str]:
    """Each text without the whole words that both start and end with."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    start = _shared(before, after)
    before, after = before[start:], after[start:]
    end = _shared(reversed(before), reversed(after))
    return "".join(before[: len(before) - end]), "".join(after[: len(after) - end])


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    count = 0
    for one, other in zip(first, second, strict=False):
        if one != other:
            break
        count += 1
    return count


def _clipped(text: str) -> str:
    text = text.strip()
    if len(text) <= MAX_CHARS:
        return text
    return text[: MAX_CHARS - 3] + "..."
