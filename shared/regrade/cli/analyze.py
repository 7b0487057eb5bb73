"""Explain a replay's failures: their causes here, and every finding in a JSON and a CSV file."""

import argparse
import codecs
import csv
import re
import shutil
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from regrade import wiring
from regrade.backends.embedded.files import write_whole
from regrade.cli.decisions import replay_view
from regrade.cli.execute import print_json
from regrade.cli.options import add_json_flag
from regrade.engine.model import CATEGORIES
from regrade.engine.ports import Files
from regrade.engine.view import Rates, RunView
from regrade.errors import StorageError, UsageError
from regrade.reports import console, csvtext, data, findings, page
from regrade.suites.replay.analysis.breakdown import COLUMNS, Breakdown

SHOWN_RATES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run_id", metavar="ID", help="default: the latest replay")
    parser.add_argument("--eval_function_name", metavar="NAME", help="take its latest replay")
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="the JSON report (default: analysis_<run_id>.json); the CSV goes beside it",
    )
    parser.add_argument(
        "--top_n",
        type=int,
        default=5,
        metavar="N",
        help="examples of each kind in the JSON report; the CSV has every one (default: 5)",
    )
    parser.add_argument(
        "--analyze_feedback", action="store_true", help="include changes of feedback"
    )
    add_json_flag(parser)


def main(args: argparse.Namespace) -> int:
    if args.top_n < 0:
        raise UsageError("top_n: expected a whole number from 0")
    if args.output and (args.output.is_dir() or args.output.suffix.lower() == ".csv"):
        raise UsageError("output: name the JSON report, such as analysis.json")
    services = wiring.local().services
    view = replay_view(services, args.run_id, None if args.run_id else args.eval_function_name)
    run = view.run
    output = args.output or Path(f"analysis_{re.sub(r'[^A-Za-z0-9_-]', '_', run.id)}.json")
    table = output.with_suffix(".csv")
    document = partial(findings.document, view.suite)
    breakdown = Breakdown(view, args.top_n, args.analyze_feedback, document)
    _write_csv(breakdown, table)
    totals = data.report_data(view)
    report = breakdown.report(totals)
    with write_whole(output) as stream:
        stream.write(data.encode(report))
    if args.json:
        print_json(report)
        return 0
    places = {"Run": run.id, "Report": _page(services.files, view)}
    places |= {"JSON": str(output), "CSV": str(table)}
    if command := next((cause.command for cause in view.summary.causes if cause.command), None):
        places["Next"] = f"{command.rpartition(' ')[0]} GROUP  # if its changes are right"
    totals["causes"] = msgspec.to_builtins(view.summary.causes)
    console.show([*console.findings(totals, top=None), *_rates(view, report)])
    console.show(console.places(places))
    return 0


def _page(files: Files, view: RunView) -> str:
    """A run from the cloud, a colleague or the old tool has no page here yet."""
    name = f"{view.run.folder}/{page.FILE_NAME}"
    try:
        with files.read(name):
            pass
    except StorageError:
        with files.write(name) as stream:
            page.write(view, stream)
    return files.link(name)


def _write_csv(breakdown: Breakdown, path: Path) -> None:
    """Rows come by category, so each category waits in a file of its own."""
    with ExitStack() as stack:
        parts = {name: stack.enter_context(tempfile.TemporaryFile()) for name in CATEGORIES}
        writers = {
            name: csv.writer(codecs.getwriter("utf-8")(part)) for name, part in parts.items()
        }
        writers[CATEGORIES[0]].writerow(COLUMNS)
        breakdown.read(lambda name, cells: writers[name].writerow(map(csvtext.inert, cells)))
        with write_whole(path) as stream:
            for part in parts.values():
                part.seek(0)
                shutil.copyfileobj(part, stream)


def _rates(view: RunView, report: dict[str, Any]) -> list[str]:
    if "caveat" in report:
        return ["", report["caveat"]]
    lines = []
    for panel in view.summary.panels:
        if isinstance(panel, Rates):
            rows = [
                [f"{bad:,} of {total:,}", f"{bad / total:.1%}", console.printable(label, 100)]
                for label, bad, total in panel.rows[:SHOWN_RATES]
            ]
            lines += ["", f"{panel.title} ({len(panel.rows):,} with failures):"]
            lines += [f"  {line}" for line in console.table(rows).split("\n")]
    return lines
