"""The names under which Database-Testing, the tool that regrade replaces, reported a run.

Its users' scripts and saved Firestore queries read them, so every run's report has them.
"""

from typing import Any

from regrade.engine.model import Finding, Outcome, Result, Tally
from regrade.engine.suite import Suite

CATEGORIES = ("errors", "network_errors", "feedback_warnings", "parsing_warnings")


def totals(tally: Tally, sampled: int) -> dict[str, int]:
    """A run's counts."""
    return {
        "pass_count": tally.passed,
        "total_count": sampled,
        "tested_count": tally.records - tally.skipped,
        **{f"number_of_{name}": tally.counts.get(name, 0) for name in CATEGORIES},
    }


def finding_document(
    suite: Suite[Any], result: Result, outcome: Outcome, finding: Finding
) -> dict[str, Any]:
    """A finding as one flat document. The result has the suite's own types."""
    type_field = "warning_type" if finding.category.endswith("warnings") else "error_type"
    return {
        "submission_id": outcome.id,
        type_field: finding.type,
        "message": finding.message,
        **suite.finding_fields(result, outcome, finding),
        **finding.details,
    }
