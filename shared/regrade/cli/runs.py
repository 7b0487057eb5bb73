"""List runs, newest first, or delete runs with all the students' work that they hold."""

import argparse
import sys
from typing import Any

from regrade import wiring
from regrade.backends.embedded.runner import Runner
from regrade.cli.execute import add_cloud_flag, print_json
from regrade.cli.options import add_json_flag
from regrade.engine import gate
from regrade.engine.run import Run
from regrade.engine.start import delete, get_run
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
    if args.cloud or args.cancel:
        return _in_cloud(args)
    runner = wiring.local()
    if args.delete:
        return _delete(runner, args.delete)
    if args.limit < 1:
        raise UsageError("limit: expected a whole number from 1")
    runs = runner.services.store.runs(subject=args.subject, limit=min(args.limit, sys.maxsize))
    rows = [_describe(runner, run) for run in runs]
    if args.json:
        print_json(rows)
    elif rows:
        header = ["RUN", "STARTED (UTC)", "SUITE", "SUBJECT", "STATUS", "VERDICT", "PASS RATE"]
        print(console.table([header, *map(_cells, rows)]))
    else:
        print("No runs yet. Try `regrade demo`.")
    return 0


def _in_cloud(args: argparse.Namespace) -> int:
    from regrade.cli.cloud import Cloud

    if not args.cloud:
        raise UsageError("cancel: give --cloud URL; Ctrl-C stops a run on this machine")
    if not (args.cancel or args.delete):
        raise UsageError("cloud: it goes with --cancel or --delete; GCP_PROJECT_ID lists all runs")
    cloud = Cloud(args.cloud)
    for run_id in args.cancel or ():
        ended = cloud.cancel(run_id).finished
        print(f"Run {run_id} had already ended." if ended else f"Cancelled run {run_id}.")
    for run_id in args.delete or ():
        cloud.delete(run_id)
        print(f"Deleted run {run_id}.")
    return 0


def _delete(runner: Runner, run_ids: list[str]) -> int:
    runs = [get_run(runner.services, run_id) for run_id in run_ids]
    for run in runs:
        if runner.is_live(run.id):
            raise UsageError(f"Run {run.id} is still running; stop it first.")
    for run in runs:
        delete(runner.services, run)
        print(f"Deleted run {run.id}.")
    return 0


def _describe(runner: Runner, run: Run) -> dict[str, Any]:
    closing = run.closing
    tally = closing.tally if closing else runner.services.store.progress(run.id).tally
    sampled = closing.sampled if closing else run.plan.records if run.plan else 0
    denominator = sampled - tally.skipped
    killed = not run.finished and run.trigger == "cli" and not runner.is_live(run.id)
    return {
        "run_id": run.id,
        "created_at": run.created_at,
        "suite": run.suite,
        "subject": run.subject,
        "status": "interrupted" if killed else run.status,
        "verdict": closing.verdict if closing and run.finished else None,
        "pass_rate": gate.pass_rate(
            tally.passed, denominator, run.settings.get("pass_threshold", 100.0)
        ),
        "passed": tally.passed,
        "denominator": denominator,
        "sampled": sampled,
    }


def _cells(row: dict[str, Any]) -> list[str]:
    return [
        row["run_id"],
        f"{row['created_at']:%Y-%m-%d %H:%M}",
        row["suite"],
        row["subject"],
        row["status"],
        (row["verdict"] or "-").replace("_", " "),
        f"{gate.percent(row['pass_rate'])} ({row['passed']:,} of {row['denominator']:,})",
    ]
