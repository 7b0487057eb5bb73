"""Outcomes as reports show them: described by their suite, and counted by where they came from."""

from typing import Any

from regrade.engine.model import Outcome, Result
from regrade.engine.suite import Suite
from regrade.engine.view import Cell, Detail


def detail(suite: Suite[Any], result: Result, outcome: Outcome) -> Detail:
    if result.request is None and result.reply is None:
        return Detail()
    try:
        return suite.describe(result, outcome)
    except Exception as error:
        # One record that cannot be shown must not cost the run its reports.
        return Detail({"Not shown": f"{type(error).__name__}: {error}"})


def message(outcome: Outcome) -> str:
    return outcome.findings[0].message if outcome.findings else outcome.reason


def cell_text(cell: str | Cell) -> str:
    return cell.text if isinstance(cell, Cell) else cell


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}... [{len(text) - most:,} more characters]"
