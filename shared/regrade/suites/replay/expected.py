"""What is known of a submission before the candidate is asked."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from regrade.inputs.jsontext import as_text
from regrade.suites.replay.marking import Marking, digest

LATENCY_KEY = "latency"
"""An accepted slowdown stands in the ledger under this, beside the requests' keys."""


class Accepted(Struct, omit_defaults=True):
    """A marking that someone has declared right. An entry of the ledger has these fields."""

    grade: float
    feedback: str | None = None
    error: dict[str, Any] | None = None
    fields: dict[str, str] = {}
    """A digest of each other field of the reply."""
    ms: float | None = None
    """For an accepted slowdown: the time that a request typically took."""

    @classmethod
    def of(cls, marking: Marking) -> "Accepted":
        if marking.points is None:
            return cls(0.0, error={"message": marking.message, "detail": marking.detail})
        fields = {name: digest(each) for name, each in marking.fields.items() if each is not None}
        return cls(marking.points, as_text(marking.feedback or ""), fields=fields)

    @property
    def marking(self) -> Marking:
        return _marking(self.grade, self.feedback, self.error, self.fields)

    def without_words(self) -> "Accepted":
        """The same acceptance, with a digest for each text that could quote a student."""
        error = {"message": self.marking.error_digest} if self.error else None
        return replace(self, feedback=self.feedback and digest(self.feedback), error=error)


class Expected(Struct, array_like=True, omit_defaults=True, gc=False):
    """Stored as a JSON array in each record, so new fields go at the end."""

    grade: float | None = None
    """The recorded grade, if there is one."""
    feedback: str | None = None
    error: dict[str, Any] | None = None
    """`message` and `detail`, if the grader raised an exception at the time."""
    accepted: Accepted | None = None
    was_correct: bool | None = None
    """The recorded reply's own verdict, which a platform may have scaled into the grade."""
    decimals: int | None = None
    """The grade was rounded to this many places when it was stored."""
    title: str = ""
    """The question's, where the source has one."""
    edited: bool = False
    """The question has been edited since the submission was made."""
    kept: list[list[str]] = []
    """For each of the record's ids, in order, its cells in the `--keep_column` columns."""
    probe: str = ""
    """The kind of probe, if no student sent this."""
    fields: dict[str, Any] = {}
    """The recorded reply's other fields, where the source has them."""
    accepted_under: str = ""
    """The key of `accepted`, if that is not the request's own."""

    @property
    def recorded(self) -> Marking | None:
        """What history says, if it says anything."""
        if self.grade is not None:
            return _marking(self.grade, self.feedback, self.error, self.fields)
        if self.was_correct is not None:
            return _marking(float(self.was_correct), self.feedback, None, self.fields)
        return _marking(0.0, None, self.error, {}) if self.error else None


def _marking(
    grade: float, feedback: str | None, error: dict[str, Any] | None, fields: dict[str, Any]
) -> Marking:
    if error and grade == 0:
        return Marking.exception(as_text(error.get("message") or ""), error.get("detail"))
    return Marking("verdict", grade, feedback=feedback, fields=fields)
