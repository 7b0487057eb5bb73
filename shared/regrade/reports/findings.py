"""A finding as one flat document, with the old tool's field names."""

from typing import Any

from regrade.engine.model import Finding, Outcome, Result
from regrade.engine.suite import Suite


def document(
    suite: Suite[Any], result: Result, outcome: Outcome, finding: Finding
) -> dict[str, Any]:
    type_field = "warning_type" if finding.category.endswith("warnings") else "error_type"
    return {
        "submission_id": outcome.id,
        type_field: finding.type,
        "message": finding.message,
        **suite.finding_fields(result, outcome),
        **finding.details,
    }
