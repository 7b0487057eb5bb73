"""Compares what a grader says now with what was recorded. No I/O."""

import re
from typing import Any, NamedTuple

from regrade.engine.model import Finding, Outcome
from regrade.inputs.jsontext import as_text
from regrade.suites.replay.answers import Answer, Exchange, same_grade

GRADE_MISMATCH = "**Grade Mismatch**"
GRADER_EXCEPTION = "Grader Exception"
PARTIAL_MARK = "the recorded grade is a partial mark, and the reply can only be true or false"

# A broken deployment or program, which no student's typing causes.
_CRASH = re.compile(
    r"No module named|cannot import name|ImportError|ModuleNotFoundError|NameError"
    r"|is not defined|has no attribute|object is not (?:callable|subscriptable|iterable)"
    r"|referenced before assignment|cannot access local variable|positional argument"
    r"|unexpected keyword argument|MemoryError|[Oo]ut of memory|Task timed out"
    r"|No such file or directory|Permission denied|Connection refused"
)


class Expected(NamedTuple):
    """Stored as a JSON array in each record."""

    grade: float
    feedback: str | None = None
    error: dict[str, Any] | None = None
    """`message` and `detail`, if the grader raised an exception at the time."""
    accepted: dict[str, Any] | None = None
    """`grade`, `feedback` and `error` from an acceptance, which replace the recorded ones."""

    @property
    def standard(self) -> "Expected":
        if (accepted := self.accepted) is None:
            return self
        return Expected(
            accepted["grade"], accepted.get("feedback"), accepted.get("error"), accepted
        )


def acceptance_of(answer: Answer) -> dict[str, Any]:
    """The fields of a ledger entry that make this verdict or exception the expected one."""
    if answer.kind == "exception":
        error = {"message": answer.message, "detail": answer.detail}
        return {"grade": 0.0, "feedback": None, "error": error}
    feedback = None if answer.feedback is None else as_text(answer.feedback)
    return {"grade": answer.points, "feedback": feedback, "error": None}


def judge(expected: Expected, exchange: Exchange) -> Outcome:
    answer = exchange.answer
    outcome = compare(expected.standard, answer)
    if expected.accepted:
        outcome.labels = ("accepted",)
    if outcome.status != "failed":
        return outcome
    if exchange.again and not answer.agrees_with(exchange.again):
        outcome.labels += ("flaky",)
    # Production has not been given an accepted change yet, so it cannot excuse losing one.
    elif not expected.accepted and _shared(answer, exchange.baseline):
        return Outcome("passed", labels=("stale",))
    return outcome


def compare(expected: Expected, answer: Answer) -> Outcome:
    if answer.points is None:
        if answer.kind == "exception":
            return _exception(expected, answer)
        return Outcome("failed", (Finding("errors", answer.problem, answer.message),))
    if answer.true_or_false and expected.grade not in (0, 1):
        return Outcome("skipped", reason=PARTIAL_MARK)
    warnings = _feedback_warnings(expected, answer)
    if expected.accepted and expected.error:
        message = f"An exception was accepted; the grader now says {grade_text(answer.points)}."
    elif not same_grade(expected.grade, answer.points):
        was = "Accepted as" if expected.accepted else "Recorded as"
        message = f"{was} {grade_text(expected.grade)}, now {grade_text(answer.points)}."
    else:
        return Outcome("passed", warnings)
    return Outcome("failed", (Finding("errors", GRADE_MISMATCH, message), *warnings))


def grade_text(grade: float) -> str:
    return {0.0: "incorrect", 1.0: "correct"}.get(grade, f"{grade:.10g}")


def _exception(expected: Expected, answer: Answer) -> Outcome:
    error = expected.error
    if error is None or expected.grade != 0 or _is_new_crash(answer, error):
        finding = Finding("errors", GRADER_EXCEPTION, answer.message, {"detail": answer.detail})
        return Outcome("failed", (finding,))
    details = {
        "detail": answer.detail,
        "historical_error_message": error.get("message"),
        "historical_error_detail": error.get("detail"),
    }
    warning = Finding("parsing_warnings", "Parsing Error", answer.message, details)
    return Outcome("passed", (warning,))


def _is_new_crash(answer: Answer, error: dict[str, Any]) -> bool:
    before = f"{error.get('message')} {error.get('detail')}"
    return any(sign not in before for sign in _CRASH.findall(f"{answer.message} {answer.detail}"))


def _shared(answer: Answer, baseline: Answer | None) -> bool:
    if baseline is None or answer.kind == "malformed" or not answer.agrees_with(baseline):
        return False
    # Two broken deployments, such as two that have lost one service, say nothing about history.
    return answer.error_text == baseline.error_text and not _is_new_crash(answer, {})


def _feedback_warnings(expected: Expected, answer: Answer) -> tuple[Finding, ...]:
    if expected.feedback is None or answer.feedback is None:
        return ()
    if expected.feedback == as_text(answer.feedback):
        return ()
    details = {"db_feedback": expected.feedback, "api_feedback": answer.feedback}
    return (Finding("feedback_warnings", "Feedback Mismatch", "The feedback differs.", details),)


def original_grade(grade: float) -> bool | float:
    return bool(grade) if grade in (0, 1) else grade
