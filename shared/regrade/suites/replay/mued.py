"""The part of muEd that a replay uses, as schemas of our own or from an official bundle."""

import json
from pathlib import Path
from typing import Any

from regrade.errors import UsageError
from regrade.inputs import openapi
from regrade.inputs.text import read_text
from regrade.suites.replay import wire

REQUEST, FEEDBACK = "EvaluateRequest", "Feedback"
MAX_BUNDLE_BYTES = 5_000_000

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


def read_bundle(path: Path) -> dict[str, Any]:
    """The schemas in an official OpenAPI file, refused if our requests no longer fit them."""
    components = openapi.read_components(read_text(path, MAX_BUNDLE_BYTES), str(path))
    schemas = openapi.reachable(components, [REQUEST, FEEDBACK], str(path))
    # Through JSON, because YAML reads example dates as objects that a run cannot store.
    stored: dict[str, Any] = json.loads(json.dumps(schemas, default=str))
    probe = json.loads(wire.body("mued", '"x"', '"x"', '{"symbols":{},"cases":[]}'))
    if problem := openapi.checker(stored, REQUEST)(probe):
        raise UsageError(f"{path} has drifted from the muEd requests that regrade sends: {problem}")
    return stored


class Checks:
    def __init__(self, official: dict[str, Any] | None) -> None:
        schemas = official or OWN_SCHEMAS
        self.request = openapi.checker(schemas, REQUEST)
        self.feedback = openapi.checker(schemas, FEEDBACK)
