"""Settings are declared once, as typed fields. Flags and HTTP keys are derived from them."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, inspect

from regrade.errors import UsageError

AUTO_CEILING = 128
MAX_CONCURRENCY = 1024


def about(text: str, *, env: str = "", expects: str = "") -> Meta:
    """Describe a field: its help, the variable that gives its default, and its valid values."""
    return Meta(description=text, extra={"env": env, "expects": expects})


Concurrency = Annotated[
    Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)] | Literal["auto"],
    about(
        f"most requests in flight; auto finds the target's capacity, up to {AUTO_CEILING}",
        env="MAX_CONCURRENCY",
        expects=f"a whole number from 1 to {MAX_CONCURRENCY}, or auto",
    ),
]
ErrorThreshold = Annotated[
    Annotated[int, Meta(ge=1)] | Annotated[float, Meta(ge=0, le=1)],
    about(
        "stop once this many records have failed, or errored; a value with a decimal point is a"
        " fraction of the sample, so 1.0 never stops early",
        expects="a whole number from 1, or a fraction from 0.0 to 1.0",
    ),
]
Timeout = Annotated[
    float,
    Meta(gt=0, le=3600),
    about("seconds allowed for each attempt", expects="seconds, above 0 and up to 3600"),
]


class Settings(Struct, kw_only=True, forbid_unknown_fields=True):
    """What every suite has. Settings are stored with the run, so they hold no secret."""

    pass_threshold: Annotated[
        float,
        Meta(ge=0, le=100),
        about("lowest pass rate, in percent, that passes", expects="a number from 0 to 100"),
    ] = 100.0
    max_concurrency: Concurrency = 5
    request_delay: Annotated[
        float,
        Meta(ge=0, le=3600),
        about("seconds between requests", env="REQUEST_DELAY", expects="seconds, from 0 to 3600"),
    ] = 0.0
    max_error_threshold: ErrorThreshold = 1.0
    timeout: Timeout = 60.0
    max_retry_attempts: Annotated[
        int,
        Meta(ge=0, le=20),
        about(
            "retries after throttling or a connection fault",
            env="MAX_RETRY_ATTEMPTS",
            expects="a whole number from 0 to 20",
        ),
    ] = 3

    @property
    def lanes(self) -> int:
        return AUTO_CEILING if self.max_concurrency == "auto" else self.max_concurrency

    def error_limit(self, sampled: int) -> int:
        threshold = self.max_error_threshold
        if isinstance(threshold, int):
            return threshold
        return max(1, math.ceil(Decimal(repr(threshold)) * sampled))


S = TypeVar("S", bound=Struct)


def field_help(annotation: Any) -> dict[str, str]:
    """What `about` said of a field: `description`, `env` and `expects`."""
    for meta in getattr(annotation, "__metadata__", ()):
        if isinstance(meta, Meta) and meta.description:
            return {"description": meta.description, **(meta.extra or {})}
    return {}


def validate(values: Mapping[str, Any], kind: type[S]) -> S:
    """Build settings from JSON-like values, or raise a `UsageError` that names the field."""
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    for name in values:
        if name not in fields:
            raise UsageError(f"{name}: no such setting{did_you_mean(name, list(fields))}")
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        if not path:
            raise UsageError(problem) from None
        name = re.split(r"[`.\[]", path)[0]
        expects = field_help(fields[name].type).get("expects")
        detail = f"expected {expects}, got {values[name]!r:.80}" if expects else problem
        raise UsageError(f"{name}: {detail}") from None


def typed(value: Any, annotation: Any) -> Any:
    """Text as a number, for a field that takes no text. `1` and `1.0` stay different."""
    if isinstance(value, str) and not _takes_text(inspect.type_info(annotation)):
        for number in (int, float):
            try:
                return number(value)
            except ValueError:
                continue
    return value


def _takes_text(kind: inspect.Type) -> bool:
    if isinstance(kind, inspect.Metadata):
        return _takes_text(kind.type)
    if isinstance(kind, inspect.UnionType):
        return any(map(_takes_text, kind.types))
    return isinstance(kind, inspect.StrType)


def did_you_mean(name: str, known: list[str]) -> str:
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = [by_folded[match] for match in get_close_matches(name.casefold(), by_folded)]
    return f"; did you mean {' or '.join(nearest)}?" if nearest else ""
