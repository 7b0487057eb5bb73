"""List runs, newest first, or delete runs with all the students' work that they hold."""

import argparse
from typing import Any

from regrade.app import stored
from regrade.cli.gated import add_cloud_flag
from regrade.cli.options import add_json_flag
from regrade.cli.output import print_json
from regrade.errors import UsageError
from regrade.reports import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--subject", "--eval_function_name", metavar="NAME", help="only its runs")
    parser.add_argument("--limit", type=int, default=20, help="how many (default: 20)")
    parser.add_argument("--delete", nargs="+", metavar="RUN_ID", help="delete these for good")
    parser.add_argument("--cancel", nargs="+", metavar="RUN_ID", help="stop these cloud runs")
    add_cloud_flag(parser)
    add_json_flag(parser)


def main(args: argparse.Namespace) -> int:
    if args.cancel and not args.cloud:
        raise UsageError("cancel: give --cloud URL; Ctrl-C stops a run on this machine")
    if args.cancel or args.delete:
        _cancel_and_delete(args)
        return 0
    if args.cloud:
        raise UsageError("cloud: it goes with --cancel or --delete; GCP_PROJECT_ID lists all runs")
    rows = stored.runs(subject=args.subject, limit=args.limit)
    if args.json:
        print_json(rows)
    elif rows:
        header = ["RUN", "STARTED (UTC)", "SUITE", "SUBJECT", "STATUS", "VERDICT", "PASS RATE"]
        print(console.table([header, *map(_cells, rows)]))
    else:
        print("No runs yet. Try `regrade demo`.")
    return 0


def _cancel_and_delete(args: argparse.Namespace) -> None:
    was_running = stored.cancel(args.cancel, args.cloud) if args.cancel else {}
    cancelled = [run_id for run_id, running in was_running.items() if running]
    already_ended = [run_id for run_id, running in was_running.items() if not running]
    deleted = args.delete or []
    stored.delete(*deleted, cloud=args.cloud)
    if args.json:
        print_json({"cancelled": cancelled, "already_ended": already_ended, "deleted": deleted})
        return
    lines = [f"Cancelled run {run_id}." for run_id in cancelled]
    lines += [f"Run {run_id} had already ended." for run_id in already_ended]
    console.show([*lines, *(f"Deleted run {run_id}." for run_id in deleted)])


def _cells(row: dict[str, Any]) -> list[str]:
    return [
        row["run_id"],
        f"{row['created_at']:%Y-%m-%d %H:%M}",
        row["suite"],
        row["subject"],
        row["status"],
        (row["verdict"] or "-").replace("_", " "),
        console.rate(row),
    ]
