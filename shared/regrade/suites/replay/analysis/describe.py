"""One submission, as a person reads it."""

import shlex

from regrade.engine.view import Detail
from regrade.inputs.jsontext import as_text
from regrade.suites.replay.analysis.doubts import doubt
from regrade.suites.replay.analysis.evidence import Evidence, now_text, text, was_text
from regrade.suites.replay.settings import ApiMode

_CURL = {
    "legacy": 'curl -sS "$ENDPOINT"',
    "mued": 'url="${ENDPOINT%%[?]*}"; base="${url%/}";'
    ' curl -sS "${base%/evaluate}/evaluate${ENDPOINT#"$url"}"',
}


def describe(mode: ApiMode, seen: Evidence) -> Detail:
    response, reference, _ = seen.parts
    expected, exchange = seen.expected, seen.exchange
    answer = exchange and exchange.answer
    fields = {
        "Response": text(response),
        "Answer": text(reference),
        "Was": was_text(expected) + " (accepted)" * bool(expected.accepted) if expected else "",
        "Now": now_text(answer) if answer else "no answer",
        "Parameters": seen.param_set,
    }
    if expected and expected.error:
        error = expected.error
        fields["Earlier exception"] = as_text(error.get("detail") or error.get("message"))
    if answer and answer.kind == "exception":
        fields["Exception"] = answer.error_text
    if exchange and exchange.again and not exchange.answer.agrees_with(exchange.again):
        fields["Asked again"] = now_text(exchange.again)
    if exchange and exchange.baseline:
        fields["Production says"] = now_text(exchange.baseline)
    if exchange and exchange.answer.kind == "malformed":
        fields["Reply"] = exchange.body
    for finding in seen.outcome.findings:
        if reply := finding.details.get("response_text"):
            fields["Reply"] = as_text(reply)
    feedback = (
        (expected and expected.feedback) or "",
        as_text(answer.feedback) if answer and answer.feedback is not None else "",
    )
    found = doubt(seen)
    return Detail(
        fields,
        feedback if any(feedback) else None,
        f"{_CURL[mode]} -H 'Content-Type: application/json'"
        f" --data-raw {shlex.quote(seen.result.request or '')}",
        found[1] if found else "",
    )
