"""report_data.json: the run's result for programs, and the source of the console summary."""

from typing import IO, Any

import msgspec

from regrade.engine import gate
from regrade.engine.run import FORMAT_VERSION
from regrade.engine.view import RunView, Table
from regrade.reports.records import cell_text

FILE_NAME = "report_data.json"
MAX_CAUSES = 10


def report_data(view: RunView) -> dict[str, Any]:
    run, closing = view.run, view.closing
    tally = closing.tally
    threshold = view.suite.settings.pass_threshold
    undecided = closing.verdict == "no_verdict"
    return {
        **view.summary.data,
        "format_version": FORMAT_VERSION,
        "status": "failed" if undecided else "success",
        **({"error": closing.reason} if undecided else {}),
        "run_id": run.id,
        "suite": run.suite,
        "subject": run.subject,
        "verdict": closing.verdict,
        "reason": closing.reason,
        "exit_code": gate.EXIT_CODES[closing.verdict],
        "complete": run.status == "completed",
        "pass_rate": gate.pass_rate(tally.passed, closing.denominator, threshold),
        "pass_threshold": threshold if view.suite.gated else None,
        "denominator": closing.denominator,
        "sampled": closing.sampled,
        "passed": tally.passed,
        "failed": tally.failed,
        "errored": tally.errored,
        "skipped": tally.skipped,
        "not_run": closing.not_run,
        "requests": tally.jobs,
        "counts": tally.counts,
        "pass_count": tally.passed,
        "total_count": closing.sampled,
        "tested_count": tally.passed + tally.failed + tally.errored,
        "number_of_errors": tally.counts.get("errors", 0),
        "number_of_network_errors": tally.counts.get("network_errors", 0),
        "number_of_feedback_warnings": tally.counts.get("feedback_warnings", 0),
        "number_of_parsing_warnings": tally.counts.get("parsing_warnings", 0),
        "endpoints": {role: note.url for role, note in run.endpoints.items()},
        "firestore_doc_id": None,
        "firestore_link": None,
        "caveats": run.caveats,
        "summary": view.summary.lines,
        "tables": [
            [panel.columns, *([cell_text(cell) for cell in row] for row in panel.rows)]
            for panel in view.summary.panels
            if isinstance(panel, Table) and panel.on_console
        ],
        "causes": msgspec.to_builtins(view.summary.causes[:MAX_CAUSES]),
        "cause_count": len(view.summary.causes),
        "doubts": msgspec.to_builtins(view.summary.doubts),
        "next_command": _next_command(view),
    }


def failure_data(error: str, exit_code: int = 3) -> dict[str, Any]:
    """The report of a run that never got as far as totals."""
    return {
        "format_version": FORMAT_VERSION,
        "status": "failed",
        "error": error,
        "verdict": "no_verdict",
        "exit_code": exit_code,
    }


def encode(data: dict[str, Any]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(data)) + b"\n"


def write(view: RunView, stream: IO[bytes]) -> None:
    stream.write(encode(report_data(view)))


def _next_command(view: RunView) -> str:
    if view.run.status == "completed":
        return view.summary.next_command
    words = ["regrade resume", view.run.id]
    for role, flag in (("target", "--endpoint"), ("baseline", "--baseline_endpoint")):
        if role in view.run.endpoints:
            words.append(f"{flag} URL")
    return " ".join(words)
