"""What a grader said of one request, in one form whatever the wire or the kind of grader."""

import hashlib
import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct, field

from regrade.inputs import jsontext
from regrade.referee import Opinion

# The error of a 32-bit float, which is how a `real` column holds a mark.
_SINGLE_PRECISION = 2.0**-23
# Short enough that `_VARIES` does not take it for a request's id.
_DIGEST = re.compile(r"sha256-[0-9a-f]{15}")
# What differs between two calls that raise the same exception.
_VARIES = re.compile(
    r"\b0x[0-9a-f]{6,}\b"  # An object's address.
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{16,}\b"  # A request's id.
    r"|\b\d{4}-\d\d-\d\d[t ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:z|[+-]\d\d:?\d\d)?"  # The time.
    r"|(?<=after )\d+(?:\.\d+)? ?(?:ms|s|seconds?)\b"  # How long it took.
    r"|(?<=/tmp/)[\w.-]+",
    re.IGNORECASE,
)
# What shimmy puts before a function's words, on their way up from its worker.
_SHIMMY_PREFIX = re.compile(r"^error sending data: (?:error sending rpc request: )?")
# What shimmy, or any server, says in place of a function's words; or nothing at all.
_SILENCE = re.compile(
    r"invalid response format|failed to parse response|invalid response from evaluation function"
    r"|response validation error|(?i:internal (?:server )?error\.?)|"
)


class Marking(Struct, omit_defaults=True, gc=False):
    kind: Literal["verdict", "exception", "malformed"]
    points: float | None = None
    """The mark, for a verdict."""
    true_or_false: bool = False
    """The grader could not have given a partial mark."""
    feedback: Any = None
    problem: str = ""
    """The finding's type, for a malformed reply."""
    message: str = ""
    detail: Any = ""
    fields: dict[str, Any] = {}
    """The reply's other fields, by name."""

    @classmethod
    def exception(cls, message: str, detail: Any = None) -> "Marking":
        return cls("exception", message=message, detail=detail or "")

    @classmethod
    def malformed(cls, problem: str, message: str) -> "Marking":
        return cls("malformed", problem=problem, message=message)

    @property
    def error_text(self) -> str:
        """The most specific words about an exception, which are the same on every wire."""
        return _error_words(self.message, self.detail)

    @property
    def unexplained(self) -> bool:
        """Whether it is an exception whose words would be the same whatever its cause."""
        return self.kind == "exception" and bool(_SILENCE.fullmatch(self.error_text))

    @property
    def error_digest(self) -> str:
        """The same for one exception, whatever varies between calls."""
        return _masked_digest(self.error_text)

    def in_words(self) -> str:
        if self.points is not None:
            return mark_in_words(self.points)
        return "an exception" if self.kind == "exception" else "a malformed reply"

    def agrees_with(self, other: "Marking") -> bool:
        """Whether the two give the same mark, or raise the same exception."""
        if self.points is not None and other.points is not None:
            return same_mark(self.points, other.points)
        if self.kind == other.kind == "exception":
            return self.error_digest == other.error_digest
        return self.kind == other.kind


class Markings(Struct, omit_defaults=True, gc=False):
    """Everything that the graders said of one request: a job's stored reply."""

    candidate: Marking = field(name="answer")
    body: str = ""
    """The start of a malformed reply."""
    again: Marking | None = None
    """What the candidate said when a changed marking was asked again."""
    baseline: Marking | None = None
    baseline_fault: str = ""
    """Why the baseline, though it was asked, gave no marking."""
    opinion: Opinion | None = None
    noise: list[str] = []
    """The reply's fields that are known to differ from call to call."""
    slowed: bool = False
    """The candidate took clearly longer than the baseline."""
    repeats: tuple[list[float], list[float]] | None = None
    """With `--noisy`, every mark that the candidate gave, and the baseline."""


def same_mark(first: float, second: float) -> bool:
    """Whether two marks are equal but for the way that they were stored."""
    return math.isclose(first, second, rel_tol=_SINGLE_PRECISION, abs_tol=1e-9)


def digest(words: Any) -> str:
    """Stands for a grader's words where they may not be kept. A digest's digest is itself."""
    text = words if isinstance(words, str) else jsontext.canonical(words)
    if is_digest(text):
        return text
    return f"sha256-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:15]}"


def is_digest(words: Any) -> bool:
    return isinstance(words, str) and _DIGEST.fullmatch(words) is not None


def mark_in_words(mark: float) -> str:
    if same_mark(mark, 1):
        return "correct"
    return "incorrect" if same_mark(mark, 0) else f"{mark:.10g}"


def _error_words(message: Any, detail: Any) -> str:
    if not detail:
        return _words(message)
    if isinstance(detail, dict) and detail.keys() == {"error"}:
        # How the base layer wraps, on muEd, what is the plain detail of a legacy reply.
        detail = detail["error"]
    if isinstance(detail, str) or _is_error(detail):
        return _words(detail)
    # Data alone, such as {"line": 1}, could be shared by two different exceptions.
    return f"{_words(message)} {jsontext.as_text(detail)}"


def _words(error: Any) -> str:
    """The message inside a structured error, which muEd sends as JSON text."""
    if isinstance(error, str):
        error = _SHIMMY_PREFIX.sub("", error)
        if error.startswith("{"):
            with suppress(ValueError):
                error = jsontext.parse(error)
    if _is_error(error):
        return _error_words(error["message"], error.get("detail"))
    return jsontext.as_text(error) if error else ""


def _is_error(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("message"), str)


# Each record of a request asks for this again, and an exception's words can be long.
@lru_cache(maxsize=8)
def _masked_digest(words: str) -> str:
    return digest(_masked(words))


def _masked(words: str) -> str:
    lines = words.strip().splitlines()
    if lines and lines[0].startswith("Traceback (most recent call last)"):
        # The frames are indented, and their paths and line numbers move with any edit.
        lines = [line for line in lines[1:] if not line.startswith(" ")]
    return _VARIES.sub("#", "\n".join(lines))
