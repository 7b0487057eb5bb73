"""What a muEd request and a feedback item must look like: by our schemas, or an official bundle."""

from collections.abc import Callable
from typing import Any

import jsonschema_rs

from regrade.errors import UsageError

REQUEST, FEEDBACK = "EvaluateRequest", "Feedback"

Check = Callable[[Any], str | None]
"""Gives the first reason why a value does not fit, or None."""

_TEXT_OR_NULL = {"type": ["string", "null"]}
_OBJECT_OR_NULL = {"type": ["object", "null"]}
OWN_SCHEMAS: dict[str, Any] = {
    REQUEST: {
        "type": "object",
        "required": ["submission"],
        "properties": {
            "submission": {
                "type": "object",
                "required": ["type", "content"],
                "properties": {
                    "type": {"enum": ["TEXT", "CODE", "MODEL", "MATH", "OTHER"]},
                    "content": {"type": "object"},
                },
            },
            "task": {
                "type": "object",
                "properties": {"title": {"type": "string"}, "referenceSolution": _OBJECT_OR_NULL},
            },
            "configuration": _OBJECT_OR_NULL,
        },
    },
    FEEDBACK: {
        "type": "object",
        "properties": {
            "feedbackId": {"type": "string"},
            "title": _TEXT_OR_NULL,
            "message": _TEXT_OR_NULL,
            "suggestedAction": _TEXT_OR_NULL,
            "awardedPoints": {"type": ["number", "null"]},
        },
    },
}


def checker(schemas: dict[str, Any], root: str) -> Check:
    """Compile one of the schemas, since it is applied to every request or reply of a run."""
    schema = {**schemas[root], "components": {"schemas": schemas}}
    try:
        validator = jsonschema_rs.Draft202012Validator(schema, validate_formats=False, offline=True)
    except ValueError as error:
        first_line = str(error).partition("\n")[0]
        raise UsageError(f"mued_schema_path: {root} is no JSON Schema: {first_line}") from None

    def problem(value: Any) -> str | None:
        if validator.is_valid(value):
            return None
        error = next(validator.iter_errors(value))
        path = ".".join(["$", *map(str, error.instance_path)])
        return f"{path}: {error.message[:300]}"

    return problem
