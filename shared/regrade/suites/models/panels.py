"""The tables that put a run's variants side by side."""

from typing import Any

from regrade.engine import gate
from regrade.engine.view import Cell, Table
from regrade.inputs.jsontext import as_text
from regrade.suites.models.conditions import flattened
from regrade.suites.models.scores import Scores, Usage

MAX_DISAGREEMENTS = 200

Figures = dict[str, dict[str, Any]]
"""`Score.figures`, by variant."""


def side_by_side(figures: Figures, has_rate: bool) -> Table:
    """A column for each variant, and a row for each thing that is known of any."""
    columns = [_column(each, has_rate) for each in figures.values()]
    names = dict.fromkeys(name for column in columns for name in column)
    rows: list[list[str | Cell]] = [
        [name, *(column.get(name) or "-" for column in columns)]
        for name in names
        if any(column.get(name) for column in columns)
    ]
    return Table("Results", ["SUT", *figures], rows, on_console=True)


def disagreements(scores: Scores) -> Table:
    """The prompts that the variants did not pass equally often."""
    rows: list[list[str | Cell]] = []
    for content, prompt in scores.prompts.items():
        counts = [(s.passes[content], s.tries[content]) for s in scores.by_variant.values()]
        if len(set(counts)) > 1:
            rows.append([prompt, *(_cell(passes, tries) for passes, tries in counts)])
    title = "Where the SUTs differ"
    if len(rows) > MAX_DISAGREEMENTS:
        title += f" (first {MAX_DISAGREEMENTS} of {len(rows):,})"
    return Table(title, ["Prompt", *scores.by_variant], rows[:MAX_DISAGREEMENTS])


def _column(figures: dict[str, Any], has_rate: bool) -> dict[str, str | Cell]:
    column: dict[str, str | Cell] = dict.fromkeys(("Passed", "95% interval", "Errored"), "")
    if has_rate:
        rate = gate.percent(figures["pass_rate"])
        column["Passed"] = Cell(
            f"{rate} ({figures['passed']:,} of {figures['denominator']:,})",
            "passed" if figures["meets_threshold"] else "failed",
        )
    if has_rate and figures["interval"]:
        column["95% interval"] = "{:.1f}% to {:.1f}%".format(*figures["interval"])
    if figures["errored"]:
        column["Errored"] = f"{figures['errored']:,}"
    usage = Usage(**figures["usage"])
    reused = f" (+{usage.cached:,} cached)" if usage.cached else ""
    column["Calls"] = f"{usage.calls:,}{reused}"
    column["Tokens"] = usage.tokens()
    partial = figures.get("partial_results")
    note = f" (only {figures['measured']:,} of {figures['sampled']:,} measured)" if partial else ""
    for name, value in flattened(figures.get("results") or partial or {}):
        # The space keeps a result called Passed or Calls from replacing that row.
        column[f"{name} " if name in column else name] = _value(value) + note
    return column


def _value(value: Any) -> str:
    if not isinstance(value, float):
        return as_text(value)[:200]
    short = f"{value:.6g}"
    # 0.9999999 must not read as 1.
    if float(short).is_integer() and float(short) != value:
        return repr(value)
    return short


def _cell(passes: int, tries: int) -> Cell:
    if not tries:
        return Cell("0 of 0")
    return Cell(f"{passes} of {tries}", "passed" if passes == tries else "failed")
