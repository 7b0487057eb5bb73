"""What is known of a submission before the candidate is asked."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from regrade.inputs.jsontext import as_text
from regrade.suites.replay.marking import Marking, digest


class Accepted(Struct, omit_defaults=True):
    """A marking that someone has declared right. An entry of the ledger has these fields."""

    grade: float
    feedback: str | None = None
    error: dict[str, Any] | None = None

    @classmethod
    def of(cls, marking: Marking) -> "Accepted":
        if marking.points is None:
            return cls(0.0, error={"message": marking.message, "detail": marking.detail})
        return cls(marking.points, None if marking.feedback is None else as_text(marking.feedback))

    @property
    def marking(self) -> Marking:
        return _marking(self.grade, self.feedback, self.error)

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

    @property
    def recorded(self) -> Marking | None:
        """What history says, if it says anything."""
        if self.grade is not None:
            return _marking(self.grade, self.feedback, self.error)
        if self.was_correct is not None:
            return _marking(float(self.was_correct), self.feedback, None)
        return _marking(0.0, None, self.error) if self.error else None


def _marking(grade: float, feedback: str | None, error: dict[str, Any] | None) -> Marking:
    if error and grade == 0:
        return Marking.exception(as_text(error.get("message") or ""), error.get("detail"))
    return Marking("verdict", grade, feedback=feedback)
