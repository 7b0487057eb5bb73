"""A run as a document. regrade reads `run`; the rest is for people, queries and the old tool."""

import zlib
from typing import Any, TypeVar

import msgspec

from regrade.backends.google.firestore.database import MAX_VALUE_BYTES
from regrade.backends.google.firestore.values import storable
from regrade.engine import gate
from regrade.engine.model import Tally
from regrade.engine.run import FORMAT_VERSION, Run
from regrade.errors import StorageError, UsageError
from regrade.reports import old_tool

T = TypeVar("T")

OLD_SETTINGS = (
    "source_eval_function_name",
    "sql_limit",
    "request_delay",
    "max_concurrency",
    "grade_params_json",
    "api_mode",
    "seed",
)


def fields_of(run: Run) -> dict[str, Any]:
    body = zlib.compress(msgspec.json.encode(run))
    if len(body) > MAX_VALUE_BYTES:
        raise UsageError(f"settings: over Firestore's {MAX_VALUE_BYTES:,} bytes, when compressed")
    shown = {name: run.settings[name] for name in OLD_SETTINGS if name in run.settings}
    shown["endpoints"] = {role: note.url for role, note in run.endpoints.items()}
    return {
        **storable(shown),
        **_totals(run),
        "format_version": run.format_version,
        "run": body,
        "suite": run.suite,
        "eval_function_name": run.subject,
        "timestamp": run.created_at,
        "created_at": run.created_at.replace(tzinfo=None).isoformat(),
        "updated_at": run.updated_at,
        "trigger": run.trigger,
        "status": run.status,
        "finished": run.finished,
        **expiry(run),
    }


def expiry(run: Run) -> dict[str, Any]:
    """The field by which a deployment's TTL policies delete each of a run's documents."""
    return {"regrade_expire_at": run.expires_at} if run.expires_at else {}


def run_from(fields: dict[str, Any]) -> Run:
    if fields["format_version"] > FORMAT_VERSION:
        raise StorageError("Firestore holds a run from a newer regrade; upgrade to open it.")
    return unpacked(fields.get("run"), Run)


def unpacked(body: Any, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(zlib.decompress(body), type=kind)
    except (TypeError, zlib.error, msgspec.DecodeError) as error:
        raise StorageError(f"Firestore holds a damaged {kind.__name__.lower()}.") from error


def _totals(run: Run) -> dict[str, Any]:
    """Null until the run is closed, and again when it is resumed."""
    totals = dict.fromkeys(("verdict", "reason", "pass_rate", *old_tool.totals(Tally(), 0)))
    if run.finished and run.conclusion:
        conclusion, tally = run.conclusion, run.conclusion.tally
        totals = {
            "verdict": conclusion.verdict,
            "reason": conclusion.reason[:1000],
            "pass_rate": gate.pass_rate(tally.passed, conclusion.denominator, run.threshold),
            **old_tool.totals(tally, conclusion.sampled),
        }
    return {**totals, "total_count": run.plan and run.plan.records, "pass_threshold": run.threshold}
