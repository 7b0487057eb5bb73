"""Outcomes as reports show them: described by their suite, and counted by where they came from."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from regrade.engine.model import Outcome, Result
from regrade.engine.suite import Suite
from regrade.engine.view import Cell, Detail

TROUBLE = ("failed", "errored")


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


def alike(outcomes: Iterable[Outcome]) -> Iterable[tuple[Outcome, list[str]]]:
    """Neighbours that differ only in their ids, as the first of them and all the ids."""
    merged: list[tuple[Outcome, list[str]]] = []
    previous = None
    for each in outcomes:
        same = (each.status, each.source, each.expected, each.labels, each.findings)
        if same != previous:
            previous = same
            merged.append((each, []))
        merged[-1][1].append(each.id)
    return merged


def rates_by_source(results: Iterable[Result]) -> list[tuple[str, int, int]]:
    """Rows for `Rates`, most trouble first."""
    bad: Counter[str] = Counter()
    judged: Counter[str] = Counter()
    for result in results:
        for outcome in result.outcomes:
            judged[outcome.source] += outcome.status != "skipped"
            bad[outcome.source] += outcome.status in TROUBLE
    return [(source, count, judged[source]) for source, count in bad.most_common() if count]
