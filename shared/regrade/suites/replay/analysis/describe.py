"""One submission, as a person reads it."""

import json
import shlex
from typing import Any

from regrade.engine.model import Finding
from regrade.engine.view import Detail
from regrade.inputs.jsontext import as_text
from regrade.probes import KINDS
from regrade.suites.replay.analysis.evidence import Evidence
from regrade.suites.replay.judge import (
    FEEDBACK_MISMATCH,
    GRADER_EXCEPTION,
    PARSING_ERROR,
    original_grade,
)
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import text
from regrade.suites.replay.wires import Wire

_CURL = 'curl -sS "$ENDPOINT"'
_CURL_MUED = (
    'url="${ENDPOINT%%[?]*}"; base="${url%/}";'
    ' curl -sS "${base%/evaluate}/evaluate${ENDPOINT#"$url"}"'
)
_BASIS = {"accepted": " (accepted)", "baseline": " (baseline)", "referee": " (referee)"}


def detail(api_mode: str, wire: Wire, seen: Evidence) -> Detail:
    """The fields of one outcome, and a command that repeats its request."""
    feedback = (_feedback(seen.old), _feedback(seen.new))
    command = ""
    if seen.result.request:
        headers = (f"-H {shlex.quote(f'{name}: {value}')}" for name, value in wire.headers.items())
        body = f"--data-raw {shlex.quote(wire.body(seen.result.request))}"
        command = " ".join([_CURL_MUED if api_mode == "mued" else _CURL, *headers, body])
    return Detail(_fields(seen), feedback if any(feedback) else None, command, seen.objection)


def finding_fields(wire: Wire, seen: Evidence, finding: Finding) -> dict[str, Any]:
    """The fields that Database-Testing's findings have."""
    request, old, new = seen.result.request, seen.old, seen.new
    fields: dict[str, Any] = {
        # A number too big for a float stays text, which every store can hold.
        "request_payload": request and json.loads(wire.body(request), parse_float=_finite),
        "original_grade": old and original_grade(old.points or 0),
    }
    if new and finding.type in (GRADER_EXCEPTION, PARSING_ERROR):
        fields["detail"] = new.detail
    if old and finding.type == PARSING_ERROR:
        fields["historical_error_message"] = old.message
        fields["historical_error_detail"] = old.detail or None
    if old and new and finding.type == FEEDBACK_MISMATCH:
        fields |= {"db_feedback": old.feedback, "api_feedback": new.feedback}
    return fields


def _finite(spelling: str) -> float | str:
    number = float(spelling)
    return number if abs(number) != float("inf") else spelling


def _fields(seen: Evidence) -> dict[str, str]:
    response, answer, _ = seen.values
    standard, markings = seen.standard, seen.result.reply
    fields = {
        "Response": text(response),
        "Answer": text(answer),
        "Was": standard.marking.in_words() + _BASIS.get(standard.basis, "") if standard else "",
        "Now": markings.candidate.in_words() if markings else "no answer",
        "Parameters": seen.param_set,
    }
    if standard and standard.marking.kind == "exception":
        fields["Earlier exception"] = standard.marking.error_text
    if seen.outcome.expected and seen.outcome.expected.probe:
        fields["Probe"] = KINDS.get(seen.outcome.expected.probe, seen.outcome.expected.probe)
    recorded = seen.outcome.expected and seen.outcome.expected.recorded
    if recorded and standard and standard.basis != "recorded":
        fields["Recorded as"] = recorded.in_words()
    for finding in seen.outcome.findings:
        if finding.details.get("response_text"):
            fields["Reply"] = as_text(finding.details["response_text"])
    if markings is None:
        return fields
    if markings.candidate.kind == "exception":
        fields["Exception"] = markings.candidate.error_text
    if markings.candidate.kind == "malformed":
        fields["Reply"] = markings.body
    if markings.again and not markings.candidate.agrees_with(markings.again):
        fields["Asked again"] = markings.again.in_words()
    if markings.baseline and standard and standard.basis != "baseline":
        fields["The baseline says"] = markings.baseline.in_words()
    if markings.opinion:
        said = {True: "right", False: "wrong", None: "no opinion"}[markings.opinion.correct]
        fields["The referee"] = f"{said}: {markings.opinion.reason}"
    if markings.repeats:
        for name, marks in zip(
            ("Candidate's marks", "Baseline's marks"), markings.repeats, strict=True
        ):
            fields[name] = ", ".join(f"{mark:g}" for mark in marks)
    for change in seen.other_changes:
        if change.kind == "fields":
            before, after = map(as_text, seen.texts_of(change))
            fields[f"Field {change.signature}"] = f"{before} became {after}"
    if markings.baseline_fault:
        fields["The baseline failed"] = markings.baseline_fault
    return fields


def _feedback(marking: Marking | None) -> str:
    return as_text(marking.feedback) if marking and marking.feedback is not None else ""
