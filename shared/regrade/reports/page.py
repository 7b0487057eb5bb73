"""report.html: one file that needs no network. Its text, style and script are in assets/."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from regrade.engine import gate
from regrade.engine.run import Conclusion, Run
from regrade.engine.view import RateCounter, Rates, RunView
from regrade.inputs.jsontext import as_text
from regrade.reports import console, page_rows, records
from regrade.reports.data import report_data
from regrade.version import __version__

if TYPE_CHECKING:
    from jinja2 import Template

FILE_NAME = "report.html"
TREND_RUNS = 30
MAX_TABLE_ROWS = 2_000

_ASSETS = Path(__file__).with_name("assets")


class Point(NamedTuple):
    run: Run
    conclusion: Conclusion
    rate: float


def write(view: RunView, stream: IO[bytes]) -> None:
    summary = view.summary
    chunks = _template().generate(
        run=view.run,
        data=report_data(view),
        summary=summary,
        rates=[each for each in summary.panels if isinstance(each, Rates)] or _own_rates(view),
        panels=[each for each in summary.panels if not isinstance(each, Rates)],
        rows=page_rows.Rows(view),
        trend=_trend(view),
        settings=_settings(view),
    )
    for chunk in chunks:
        stream.write(chunk.encode(errors="backslashreplace"))


def _own_rates(view: RunView) -> list[Rates]:
    tally, counter = view.conclusion.tally, RateCounter()
    if not tally.failed + tally.errored:
        return []
    for _, outcome in view.shared_outcomes():
        counter.add(outcome.source, outcome.status, outcome.records)
    panel = counter.panel(f"By {view.summary.source_name.lower()}")
    return [panel] if any(source for source, _, _ in panel.rows) else []


def _trend(view: RunView) -> list[Point]:
    """Oldest first, ending with this run."""
    this = view.run
    closed = [(this, view.conclusion)] + [
        (run, run.conclusion)
        for run in view.store.runs(subject=this.subject, limit=TREND_RUNS)
        if run.finished
        and run.conclusion
        and run.suite == this.suite
        and run.created_at < this.created_at
    ]
    return [
        Point(run, totals, gate.pass_rate(totals.tally.passed, totals.denominator, run.threshold))
        for run, totals in reversed(closed)
    ]


def _settings(view: RunView) -> dict[str, str]:
    run = view.run
    given: dict[str, Any] = {f"{role} endpoint": note.url for role, note in run.endpoints.items()}
    given |= {k: v for k, v in run.settings.items() if v not in (None, "", [], {})}
    if not view.suite.gated:
        given.pop("pass_threshold", None)
    return {name: records.cut(as_text(value), 300) for name, value in given.items()}


@cache
def _template() -> "Template":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        n="{:,}".format, percent=gate.percent, cut=records.cut, amount=console.amount
    )
    script = (_ASSETS / "page.js").read_text("utf-8")
    constants = {
        "style": (_ASSETS / "page.css").read_text("utf-8"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "version": __version__,
        "verdict_words": console.VERDICT_WORDS,
        "rate": console.rate,
        "outcomes": console.OUTCOMES,
        "max_table_rows": MAX_TABLE_ROWS,
        "trouble_room": page_rows.TROUBLE_ROOM,
        "other_room": page_rows.OTHER_ROOM,
    }
    return environment.get_template("page.html", globals=constants)
