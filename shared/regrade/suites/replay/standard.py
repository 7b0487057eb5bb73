"""Chooses what a record's new marking is held to, and judges it. No I/O."""

from typing import Literal, NamedTuple

from regrade.engine.model import Finding, Outcome
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.marking import Marking, Markings, digest, same_mark

GRADE_MISMATCH = "**Grade Mismatch**"
GRADER_EXCEPTION = "Grader Exception"
PARSING_ERROR = "Parsing Error"
FEEDBACK_MISMATCH = "Feedback Mismatch"
MAX_MESSAGE_CHARS = 4000

# Labels.
ACCEPTED = "accepted"
FLAKY = "flaky"
STALE = "stale"
NO_BASELINE = "no_baseline"
UNMARKED = "unmarked"
UNEXPLAINED = "unexplained"
EXCUSES = (STALE, NO_BASELINE, UNMARKED, UNEXPLAINED)
"""A record with one of these was judged, but shows less than it should. None has two."""

PARTIAL_MARK_REASON = "the recorded grade is neither 0 nor 1, and the reply says only true or false"
NO_STANDARD_REASON = "there is no recorded grade, and no baseline's reply, to hold it to"

Basis = Literal["accepted", "baseline", "recorded"]
Comparison = Literal["same", "changed", "incomparable"]

_WAS: dict[Basis, str] = {
    "accepted": "Accepted as",
    "baseline": "The baseline says",
    "recorded": "Recorded as",
}


class Standard(NamedTuple):
    basis: Basis
    marking: Marking
    decimals: int | None = None
    """The places that its mark was rounded to."""


def standard_for(expected: Expected, markings: Markings | None) -> Standard | None:
    """The accepted marking; else the baseline's; else the recorded one."""
    if expected.accepted:
        return Standard("accepted", expected.accepted.marking)
    if markings and markings.baseline and markings.baseline.kind != "malformed":
        return Standard("baseline", markings.baseline)
    return _recorded_standard(expected, markings.candidate if markings else None)


def compare(standard: Standard, new: Marking) -> Comparison:
    """Whether the new marking gives the standard's mark."""
    old = standard.marking
    if new.points is None:
        return "same" if new.kind == "exception" and new.agrees_with(old) else "changed"
    if old.points is None:
        # An exception earned nothing. But one that was accepted is what the grader must now do.
        still_nothing = same_mark(new.points, 0) and standard.basis != "accepted"
        return "same" if still_nothing else "changed"
    if same_mark(old.points, new.points) or _rounds_to(new.points, old.points, standard.decimals):
        return "same"
    if new.true_or_false and standard.basis == "recorded":
        # True may stand for any mark above zero, but false for none of them.
        earned = old.points > 0 and not same_mark(old.points, 0)
        if earned == bool(new.points):
            return "incomparable"
    return "changed"


def judge(expected: Expected, markings: Markings) -> Outcome:
    """The outcome of a record, given what the graders said of its request."""
    new = markings.candidate
    if new.kind == "malformed":
        return Outcome("failed", (Finding("errors", new.problem, new.message),))
    standard = standard_for(expected, markings)
    if standard is None:
        return Outcome("skipped", reason=NO_STANDARD_REASON)
    comparison = compare(standard, new)
    if comparison == "incomparable":
        return Outcome("skipped", reason=PARTIAL_MARK_REASON)
    labels = _labels(expected, markings, standard)
    warnings = _warnings(standard, new, comparison)
    if comparison == "same":
        if new.unexplained and not any(label in EXCUSES for label in labels):
            labels += (UNEXPLAINED,)
        return Outcome("passed", warnings, labels=labels)
    if markings.again and not new.agrees_with(markings.again):
        labels += (FLAKY,)
    return Outcome("failed", (_error(standard, new), *warnings), labels=labels)


def original_grade(mark: float) -> bool | float:
    """A mark as Database-Testing's findings show it."""
    return bool(mark) if mark in (0, 1) else mark


def _recorded_standard(expected: Expected, new: Marking | None) -> Standard | None:
    recorded = expected.recorded
    if recorded is None:
        return None
    if new and new.true_or_false and expected.was_correct is not None:
        verdict = Marking("verdict", float(expected.was_correct), feedback=expected.feedback)
        return Standard("recorded", verdict)
    return Standard("recorded", recorded, expected.decimals)


def _rounds_to(new: float, stored: float, decimals: int | None) -> bool:
    # No rounding turns some marks into none, or none into some.
    if decimals is None or same_mark(new, 0) or same_mark(stored, 0):
        return False
    return abs(new - stored) <= 0.5 / float(10**decimals) + 1e-12


def _labels(expected: Expected, markings: Markings, standard: Standard) -> tuple[str, ...]:
    if standard.basis == "accepted":
        return (ACCEPTED,)
    if standard.basis == "recorded":
        return (NO_BASELINE,) if markings.baseline_fault else ()
    history = _recorded_standard(expected, standard.marking)
    if history:
        return (STALE,) if compare(history, standard.marking) == "changed" else ()
    # With no history to confirm it, two versions that both raise may share a broken service.
    both_raise = standard.marking.kind == markings.candidate.kind == "exception"
    return (UNMARKED,) if both_raise else ()


def _error(standard: Standard, new: Marking) -> Finding:
    if new.kind == "exception":
        return Finding("errors", GRADER_EXCEPTION, new.message[:MAX_MESSAGE_CHARS])
    was = f"{_WAS[standard.basis]} {standard.marking.in_words()}"
    return Finding("errors", GRADE_MISMATCH, f"{was}, now {new.in_words()}.")


def _warnings(standard: Standard, new: Marking, comparison: Comparison) -> tuple[Finding, ...]:
    """Their texts stay in the reply and the expectation, which many records share."""
    old = standard.marking
    if new.kind == "exception" and comparison == "same":
        return (Finding("parsing_warnings", PARSING_ERROR, new.message[:MAX_MESSAGE_CHARS]),)
    if old.feedback is None or new.feedback is None:
        return ()
    if old.feedback == new.feedback or digest(old.feedback) == digest(new.feedback):
        return ()
    return (Finding("feedback_warnings", FEEDBACK_MISMATCH, "The feedback differs."),)
