"""What every gated command does around a run: progress, report_data.json, summary, exit code."""

import argparse
import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from regrade import wiring
from regrade.backends.embedded.files import write_whole
from regrade.backends.embedded.runner import Runner, Watcher
from regrade.cli.options import add_json_flag
from regrade.cli.progress import ProgressDisplay
from regrade.engine.access import Access
from regrade.engine.model import CATEGORIES
from regrade.engine.settings import AUTO_CEILING
from regrade.engine.suite import Suite
from regrade.engine.view import RunView
from regrade.errors import RegradeError, UsageError
from regrade.reports import REPORTS, console, data, findings

Data = dict[str, Any]

MAX_LISTED_FINDINGS = 10_000

log = logging.getLogger("regrade")


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    parser.add_argument(
        "--report_dir", type=Path, metavar="DIR", help="also copy the run's reports here"
    )


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    add_output_flags(parser)
    add_cloud_flag(parser)
    parser.add_argument(
        "--use_ceiling",
        action="store_true",
        help=f"with --cloud, which cannot adapt, let --max_concurrency auto mean {AUTO_CEILING}",
    )


def add_cloud_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cloud", metavar="URL", help="use a deployed system: the URL of its start function"
    )


@contextmanager
def reporting() -> Iterator[None]:
    """Wrap a whole command, so that an earlier run's green report can never outlive it."""
    _save(data.failure_data("The run did not finish."))
    try:
        yield
    except RegradeError as error:
        _save(data.failure_data(str(error), error.exit_code))
        raise


def clear_reports(folder: Path) -> None:
    """An earlier run's green copies must not stand for a run that ends without reports."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in REPORTS:
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"report_dir: cannot use {folder} as a folder: {error.strerror}") from None


def execute(
    suite: Suite[Any], access: Access, args: argparse.Namespace, run_id: str | None = None
) -> int:
    """Run a suite where the flags say, inside `reporting`, and return the gate's exit code."""
    access = suite.access(access)
    if getattr(args, "cloud", None):
        from regrade.cli.cloud import run_in_cloud

        return conclude(run_in_cloud(suite, access, args, run_id), args)
    runner = wiring.local()
    return locally(runner, lambda watch: runner.run(suite, access, watch, run_id), args)


def locally(runner: Runner, drive: Callable[[Watcher], RunView], args: argparse.Namespace) -> int:
    # Users' models and judges may print, which must not spoil --json.
    with ProgressDisplay() as progress, redirect_stdout(sys.stderr):
        view = drive(progress)
    files = runner.services.files
    links = {name: files.link(f"{view.run.folder}/{name}") for name in view.run.reports}
    if args.report_dir:
        _copy(links, args.report_dir)
    report = {**data.report_data(view), "reports": links}
    if copy_of := getattr(runner.services.store, "report_fields", None):
        report |= copy_of(view.run)
    if failure := report.get("firestore_error"):
        applied = "were" if report["exclusions_applied"] else "were not"
        log.warning("The run is saved only here; exclusions %s applied. %s", applied, failure)
        report |= _finding_arrays(view)
        if report["status"] == "success":
            report["status"] = "completed_local_only"
    return conclude(report, args)


def _finding_arrays(view: RunView) -> Data:
    """What Firestore's subcollections would have shown. The local store has every finding."""
    arrays: Data = {category: [] for category in CATEGORIES}
    for result, outcome in view.outcomes():
        for finding in outcome.findings:
            if len(listed := arrays.setdefault(finding.category, [])) < MAX_LISTED_FINDINGS:
                listed.append(findings.document(view.suite, result, outcome, finding))
    return arrays


def conclude(report: Data, args: argparse.Namespace) -> int:
    _save(report)
    if args.json:
        print_json(report)
    else:
        print(console.summary(report))
    exit_code: int = report["exit_code"]
    return exit_code


def print_json(value: Any) -> None:
    sys.stdout.write(data.encode(value).decode())


def _save(report: Data) -> None:
    with write_whole(Path(data.FILE_NAME)) as stream:
        stream.write(data.encode(report))


def _copy(links: dict[str, str], folder: Path) -> None:
    for name, source in links.items():
        if Path(source).is_dir():
            shutil.copytree(source, folder / name, dirs_exist_ok=True)
        else:
            shutil.copyfile(source, folder / name)
