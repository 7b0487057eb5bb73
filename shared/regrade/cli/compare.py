"""List what newly fails, is fixed and still fails between two runs, and what marks changed."""

import argparse
from collections.abc import Iterator
from itertools import islice
from typing import Any

from regrade import wiring
from regrade.cli.execute import print_json
from regrade.cli.options import add_json_flag
from regrade.engine.run import FORMAT_VERSION
from regrade.engine.services import Services
from regrade.engine.start import get_run
from regrade.engine.view import RunView
from regrade.errors import UsageError
from regrade.reports import comparison, console
from regrade.reports.data import report_data

_ALWAYS_SHOWN = ("newly_failing", "fixed", "still_failing")
_ABOUT_A_RUN = ("run_id", "subject", "verdict", "pass_rate", "passed", "denominator")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_a", metavar="RUN_A", help="the earlier run")
    parser.add_argument("run_b", metavar="RUN_B", help="the later run")
    parser.add_argument(
        "--top_n",
        type=int,
        default=10,
        metavar="N",
        help="records shown in each list; --json lists them all (default: 10)",
    )
    add_json_flag(parser)


def main(args: argparse.Namespace) -> int:
    if args.top_n < 0:
        raise UsageError("top_n: expected a whole number from 0")
    services = wiring.local().services
    first, second = _outcomes_of(services, args.run_a), _outcomes_of(services, args.run_b)
    report: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for name, data in (("a", report_data(first)), ("b", report_data(second))):
        report[name] = {key: data[key] for key in _ABOUT_A_RUN}
    report |= comparison.compare(first, second, args.top_n)
    if args.json:
        print_json(report)
    else:
        console.show(_lines(report, args.top_n))
    return 0


def _outcomes_of(services: Services, run_id: str) -> RunView:
    """Without the suite's summary, which would cost more than the comparison does."""
    run = get_run(services, run_id)
    if not (run.finished and run.closing):
        raise UsageError(f"Run {run.id} has not finished, so it cannot be compared yet.")
    return RunView(run, run.closing, services.suite_of(run), services.store)


def _lines(report: dict[str, Any], top: int) -> Iterator[str]:
    for name in "ab":
        yield f"{name.upper()}: {report[name]['run_id']}  {console.headline(report[name])}"
    yield (
        f"{console.counted(report['in_both'], 'record')} in both runs,"
        f" {report['only_in_a']:,} only in A, {report['only_in_b']:,} only in B."
    )
    yield from report["caveats"]
    for name, heading in comparison.HEADINGS.items():
        entries = report[name]
        if entries or name in _ALWAYS_SHOWN:
            yield ""
            yield f"{heading}: {len(entries):,}"
            yield from (f"  {entry.id}  {_about(entry)}" for entry in entries[:top])
            if top and len(entries) > top:
                yield f"  ... and {len(entries) - top:,} more"


def _about(entry: comparison.Entry) -> str:
    if entry.measurements:
        return ", ".join(
            f"{name} {' -> '.join('none' if each is None else f'{each:.10g}' for each in pair)}"
            for name, pair in entry.measurements.items()
        )
    fields = islice((entry.fields or {}).items(), 2)
    shown = [f"{name}: {console.printable(text, 40)}" for name, text in fields if text]
    words = "  ".join([*shown, console.printable(entry.message, 100)])
    return f"(in A) {words}" if entry.about_a else words
