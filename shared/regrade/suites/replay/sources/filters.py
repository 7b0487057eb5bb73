"""`--grade_params_json` and `--exclude_grade_param`, the same for every source."""

import json
from collections.abc import Callable
from typing import Any

from regrade.inputs.jsontext import as_text
from regrade.suites.replay.sources.settings import SourceSettings


def area_filter(settings: SourceSettings) -> Callable[[dict[str, Any] | None], bool]:
    """Whether a response area with these gradeParams is eligible."""
    only = settings.grade_params_json
    wanted = json.loads(only) if only else None

    def eligible(params: dict[str, Any] | None) -> bool:
        if only and not equal(params, wanted):
            return False
        return not params or not any(
            params.get(key) is not None and as_text(params[key]) in values
            for key, values in settings.exclude_grade_params.items()
        )

    return eligible


def equal(first: Any, second: Any) -> bool:
    """As jsonb compares: 1 equals 1.0, but not true."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(equal(first[k], second[k]) for k in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(equal, first, second))
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)
