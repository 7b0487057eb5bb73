"""What commands print for programs, and how much they log."""

import logging
import os
import sys
from typing import Any

from regrade.engine.ports import Ledger
from regrade.errors import UsageError
from regrade.reports import data


def print_json(value: Any) -> None:
    sys.stdout.write(data.encode(value).decode())


def print_ledger(name: str, entries: list[dict[str, Any]], ledger: Ledger) -> None:
    """Print exclusions or acceptances as JSON, with the time of the last change."""
    print_json({name: entries, "updated_at": ledger.updated_at and ledger.updated_at.isoformat()})


def start_logging() -> None:
    """Send regrade's log to stderr, at `LOG_LEVEL`."""
    level = os.environ.get("LOG_LEVEL", "").strip().upper() or "INFO"
    if level not in logging.getLevelNamesMapping():
        raise UsageError(f"LOG_LEVEL: expected DEBUG, INFO, WARNING or ERROR, got {level!r}")
    # Only our own logger: the libraries' debug output holds URLs and query parameters.
    logging.basicConfig(format="%(message)s")
    logging.getLogger("regrade").setLevel(level)
