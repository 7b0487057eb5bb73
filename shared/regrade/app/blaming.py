"""Names the commit behind each change of a replay, and stores that with the run."""

import asyncio
import logging
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from regrade.app import ranges
from regrade.app import report_dir as copies
from regrade.app.loops import blocking
from regrade.app.workspace import OTHER_MACHINE, Workspace
from regrade.backends.google import CLOUD_TRIGGERS
from regrade.engine.aggregate import open_view, write_reports
from regrade.engine.run import Run
from regrade.engine.view import RunView
from regrade.errors import RegradeError, UsageError
from regrade.host.files import private_folder
from regrade.inputs.paths import absolute
from regrade.reports import page
from regrade.suites.replay.blame import blaming, result
from regrade.suites.replay.blame.result import Blame
from regrade.suites.replay.summary import analysis_of

log = logging.getLogger("regrade")


class Blamed(NamedTuple):
    blame: Blame
    page: str
    """Where the run's report.html is. Its other reports lie beside it."""
    view: RunView
    """Its summary has the causes, by commit, in the order in which to read them."""


@blocking
def blame(
    range: str | None = None,
    *,
    run_id: str | None = None,
    eval_function_name: str | None = None,
    report_dir: str | Path | None = None,
    **flags: Any,
) -> Blamed:
    """Bisect a replay's changes, by default the latest's, and rewrite its reports by commit.

    A run with no `baseline_ref` needs a range, OLD..NEW. One made over HTTP also needs the
    keywords that name a checkout's grader, as for `run`, or regrade.toml.
    """
    given, workspace = ranges.checked_flags(flags), Workspace()
    view = ranges.changed_run(workspace, run_id, eval_function_name)
    if view.run.trigger not in ("cli", OTHER_MACHINE, *CLOUD_TRIGGERS):
        raise UsageError(f"Run {view.run.id} is Database-Testing's; replay it first with --rerun.")
    history = ranges.history_of(workspace, view, range, given)
    found, culprits = asyncio.run(blaming.blame(view, analysis_of(view), history))
    services = workspace.services
    run = replace(view.run, analysis=result.save(services.files, view.run, found, culprits))
    _store(workspace, run)
    view = open_view(services, run)
    names = write_reports(services, view)
    if report_dir:
        folder, source = private_folder(absolute(report_dir)), view.suite.settings.from_file
        copies.prepare(folder, view.suite.report_headers, [Path(source)] if source else [])
        for name in names:
            copies.copy(Path(services.files.link(f"{run.folder}/{name}")), folder / name)
    return Blamed(found, services.files.link(f"{run.folder}/{page.FILE_NAME}"), view)


def _store(workspace: Workspace, blamed: Run) -> None:
    def with_blame(run: Run) -> Run | None:
        # It may have been resumed meanwhile, or be someone else's run of the same name.
        if (run.created_at, run.attempt) != (blamed.created_at, blamed.attempt):
            return None
        return replace(run, analysis=blamed.analysis)

    is_here = workspace.local.update_run(blamed.id, with_blame) is not None
    if workspace.remote is None or blamed.stays_local:
        return
    try:
        workspace.remote.update_run(blamed.id, with_blame)
    except RegradeError as error:
        if not is_here:
            raise
        log.warning("The blame is saved only here. %s", error)
