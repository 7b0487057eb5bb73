"""The settings that choose a wire."""

import os
from pathlib import Path
from typing import Annotated, Any

from regrade.engine.settings import about
from regrade.engine.suite import Order
from regrade.suites.replay.sources.settings import SourceFlags, SourceSettings


class WireSettings(SourceSettings, kw_only=True):
    api_mode: Annotated[
        str, about("the grader's format: legacy or mued", expects="legacy or mued")
    ] = "legacy"
    mued_schemas: dict[str, Any] | None = None
    """What `--mued_schema_path` held, so that any worker validates alike."""


class WireFlags(SourceFlags, kw_only=True):
    mued_schema_path: Annotated[
        str | None,
        about(
            "validate against this official muEd bundle (default: $MUED_SCHEMA_PATH)",
            metavar="FILE",
        ),
    ] = None


def read_wire_flags(order: Order) -> dict[str, Any]:
    """The settings that `WireFlags` stand for."""
    flags: WireFlags = order.flags
    bundle = flags.mued_schema_path or os.environ.get("MUED_SCHEMA_PATH")
    if order.values.get("api_mode") != "mued" or not bundle:
        return {}
    from regrade.suites.replay.wires.mued import read_bundle

    return {"mued_schemas": read_bundle(Path(bundle))}
