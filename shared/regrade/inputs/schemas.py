"""JSON Schema validation that never fetches anything."""

from collections.abc import Callable
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, exceptions, validators
from referencing import Registry


def checker(
    schema: dict[str, Any], formats: FormatChecker | None = None
) -> Callable[[Any], str | None]:
    """A function that gives the main reason why a value does not fit, or None."""
    kind = validators.validator_for(schema, Draft202012Validator)
    # With the default registry, a $ref could read a local file or call a server.
    validator = kind(schema, registry=Registry(), format_checker=formats)

    def problem(value: Any) -> str | None:
        if validator.is_valid(value):
            return None
        error = exceptions.best_match(validator.iter_errors(value))
        return f"{error.json_path}: {error.message[:300]}"

    return problem
