"""List what newly fails, is fixed and still fails between two runs, and what marks changed."""

import argparse
from collections.abc import Iterator
from itertools import islice
from typing import Any

import regrade
from regrade.cli.options import add_json_flag
from regrade.cli.output import print_json
from regrade.reports import comparison, console

_ALWAYS_SHOWN = ("newly_failing", "fixed", "still_failing")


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
    parser.add_argument(
        "--gate",
        type=float,
        metavar="POINTS",
        help="exit 0 only if B's pass rate is shown to be at most this much lower",
    )
    add_json_flag(parser)


def main(args: argparse.Namespace) -> int:
    report = regrade.compare(args.run_a, args.run_b, top_n=args.top_n, gate=args.gate)
    if args.json:
        print_json(report)
    else:
        console.show(_lines(report, args.top_n))
    return int(report["gate"]["exit_code"]) if "gate" in report else 0


def _lines(report: dict[str, Any], top: int) -> Iterator[str]:
    for name in "ab":
        yield f"{name.upper()}: {report[name]['run_id']}  {console.headline(report[name])}"
    yield (
        f"{console.counted(report['in_both'], 'record')} in both runs,"
        f" {report['only_in_a']:,} only in A, {report['only_in_b']:,} only in B."
    )
    yield from report["caveats"]
    yield from _sizes(report)
    for name, heading in comparison.HEADINGS.items():
        entries = report[name]
        if entries or name in _ALWAYS_SHOWN:
            yield ""
            yield f"{heading}: {len(entries):,}"
            yield from (f"  {entry.id}  {_about(entry)}" for entry in entries[:top])
            if top and len(entries) > top:
                yield f"  ... and {len(entries) - top:,} more"
    if "gate" in report:
        verdict = report["gate"]["verdict"].replace("_", " ").upper()
        yield from ("", f"{verdict}  {report['gate']['reason']}")


def _sizes(report: dict[str, Any]) -> Iterator[str]:
    sizes = {"Pass rate, in points": report["pass_rate"], **report["measurements"]}
    for name, size in sizes.items():
        if size:
            low, high = size["interval"]
            interval = f"95% interval {low:+.3g} to {high:+.3g}"
            yield f"{name}: {size['difference']:+.3g} in B ({interval})."
    if report["latency"]:
        yield f"Latency: B is {report['latency']['words']}."
        for record, in_a, in_b in report["latency"]["slowed_most"]:
            yield f"  {record}  {console.amount(in_a, 'ms')} -> {console.amount(in_b, 'ms')}"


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
