"""What `analyze`, `accept` and `exclusions` share: choosing a run, and reading ids."""

import argparse
import logging
from pathlib import Path
from typing import Any, NamedTuple

from regrade.cli.execute import print_json
from regrade.engine.aggregate import open_view
from regrade.engine.ports import Ledger
from regrade.engine.services import Services
from regrade.engine.start import get_run
from regrade.engine.view import RunView
from regrade.errors import UsageError
from regrade.inputs.jsontext import as_text
from regrade.inputs.tables import read_rows
from regrade.reports import csvtext
from regrade.reports.console import printable

RECENT_RUNS = 200

log = logging.getLogger("regrade")


class Given(NamedTuple):
    ids: dict[str, str]
    """Each id, and where it was given."""
    runs: set[str]
    """The runs that a CSV names, as the page's does."""


def replay_view(services: Services, run_id: str | None, function: str | None) -> RunView:
    """That run, or the latest replay that has ended."""
    if run_id:
        run = get_run(services, run_id)
        if run.suite != "replay":
            raise UsageError(f"Run {run.id} is a {run.suite} run, not a replay; see its report.")
        if function and run.subject != function:
            raise UsageError(f"Run {run.id} tested {run.subject!r}, not {function!r}.")
        return open_view(services, run)
    for run in services.store.runs(subject=function, limit=RECENT_RUNS):
        if run.suite == "replay" and run.closing:
            return open_view(services, run)
        if run.suite == "replay":
            log.warning("Passing over run %s, which has not ended.", printable(run.id))
    of = f" of {function!r}" if function else ""
    raise UsageError(f"There is no finished replay{of}; `regrade runs` lists the runs.")


def add_id_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ids",
        nargs="+",
        action="extend",
        metavar="ID",
        help="submission ids, separated by spaces or commas",
    )
    parser.add_argument(
        "--from_csv",
        type=Path,
        metavar="PATH",
        help="a file with a submission_id column, from `regrade analyze` or the report",
    )


def read_ids(args: argparse.Namespace) -> Given:
    typed = (each.strip() for word in args.ids or () for each in word.split(","))
    given = Given(dict.fromkeys(filter(None, typed), "--ids"), set())
    rows = read_rows(args.from_csv, ["submission_id"], ["run_id"]) if args.from_csv else ()
    for where, values in rows:
        submission, run = (_cell(values.get(name)) for name in ("submission_id", "run_id"))
        if submission:
            given.ids.setdefault(submission, where)
            given.runs.update(filter(None, [run.removeprefix("run ")]))
    if not given.ids:
        raise UsageError(f"{args.from_csv or '--ids'} holds no submission id.")
    return given


def print_ledger(name: str, entries: list[dict[str, Any]], ledger: Ledger) -> None:
    print_json({name: entries, "updated_at": ledger.updated_at and ledger.updated_at.isoformat()})


def _cell(value: object) -> str:
    return "" if value is None else csvtext.as_written(as_text(value).strip())
