"""report.html: one file that needs no network. Its text, style and script are in assets/."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from regrade.engine import gate
from regrade.engine.run import Conclusion, Run
from regrade.engine.view import RateCounter, Rates, RunView
from regrade.inputs.jsontext import as_text
from regrade.reports import causes, console, page_rows, records
from regrade.reports.data import report_data
from regrade.version import __version__

if TYPE_CHECKING:
    from jinja2 import Template

FILE_NAME = "report.html"
TREND_RUNS = 30
MAX_TABLE_ROWS = 2_000

_ASSETS = Path(__file__).with_name("assets")
# Each follows those that it imports.
_SCRIPTS = (
    "text diff rows decisions command csv address search details table causes finish records start"
)
_MODULE_SYNTAX = re.compile(r"^import [^;]*;\n|^export ", re.MULTILINE)


class Point(NamedTuple):
    run: Run
    conclusion: Conclusion
    rate: float | None
    """Among the records that were run; None if none of them was judged."""


def write(view: RunView, stream: IO[bytes]) -> None:
    summary, data = view.summary, report_data(view)
    chunks = _template().generate(
        run=view.run,
        data=data,
        sections=causes.sections(summary.causes, data["cause_count_by_call"]),
        script_data=_script_data(view),
        summary=summary,
        rates=[each for each in summary.panels if isinstance(each, Rates)] or _own_rates(view),
        panels=[each for each in summary.panels if not isinstance(each, Rates)],
        rows=page_rows.Rows(view),
        trend=_trend(view),
        settings=_settings(view),
    )
    for chunk in chunks:
        stream.write(chunk.encode(errors="backslashreplace"))


def _script_data(view: RunView) -> dict[str, Any]:
    """What assets/script/rows.js calls `run`."""
    summary = view.summary
    gated = {cause.id for cause in summary.causes}
    groups = [
        {
            "id": cause.id,
            "title": f"{cause.title} ({cause.origin.title})" if cause.origin else cause.title,
            "records": cause.records,
            "isCause": cause.id in gated,
            "hasCommand": bool(cause.command),
            "runWide": cause.id in summary.run_wide_groups,
        }
        for cause in (*summary.causes, *summary.other_changes)
    ]
    return {
        "id": view.run.id,
        "attempt": view.run.attempt,
        "sourceName": summary.source_name,
        "diffNames": summary.diff_names,
        "acceptCommand": summary.settle_command,
        "groups": groups,
    }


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
    return [Point(run, totals, _rate_of_checked(run, totals)) for run, totals in reversed(closed)]


def _rate_of_checked(run: Run, totals: Conclusion) -> float | None:
    tally = totals.tally
    if not tally.passed + tally.failed:
        return None
    return gate.pass_rate(tally.passed, totals.denominator - totals.not_run, run.threshold)


def _settings(view: RunView) -> dict[str, str]:
    run = view.run
    given: dict[str, Any] = {f"{role} endpoint": note.url for role, note in run.endpoints.items()}
    given |= {k: v for k, v in run.settings.items() if v not in (None, "", [], {})}
    if not view.suite.gated:
        given.pop("pass_threshold", None)
    return {name: records.cut(as_text(value), 300) for name, value in given.items()}


def _script() -> str:
    """The modules as one script, since a page that is one file cannot import."""
    sources = [(_ASSETS / "script" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS.split()]
    return _MODULE_SYNTAX.sub("", "\n".join(sources))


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
    script = _script()
    constants = {
        "style": (_ASSETS / "page.css").read_text("utf-8"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "version": __version__,
        "verdict_words": console.VERDICT_WORDS,
        "rate": console.rate,
        "counted": console.counted,
        "causes": causes,
        "notes_heading": console.NOTES_HEADING,
        "outcomes": console.OUTCOMES,
        "max_table_rows": MAX_TABLE_ROWS,
        "trouble_room": page_rows.TROUBLE_ROOM,
        "other_room": page_rows.OTHER_ROOM,
    }
    return environment.get_template("page.html", globals=constants)
