"""What analysing and settling a replay share: choosing the run, and reading submissions' ids."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from regrade.app.orders import refuse_empty
from regrade.app.project import MAIN_SUITE, find_project
from regrade.app.workspace import Workspace
from regrade.engine.aggregate import open_view
from regrade.engine.start import get_run
from regrade.engine.view import RunView
from regrade.errors import UsageError
from regrade.inputs.jsontext import as_text
from regrade.inputs.tables import read_rows
from regrade.reports import csvtext
from regrade.reports.console import printable

RECENT_RUNS = 200

Ids = str | Iterable[str] | None
"""Several may stand in one text, with commas between."""

log = logging.getLogger("regrade")


class GivenIds(NamedTuple):
    ids: dict[str, str]
    """Each id, and where it was given."""
    runs: set[str]
    """The runs that a CSV names, as the page's does."""


def replay_view(workspace: Workspace, run_id: str | None, function: str | None) -> RunView:
    """Open that replay, or the function's latest that has ended."""
    if run_id is not None:
        run = get_run(workspace, run_id)
        if run.suite != "replay":
            raise UsageError(f"Run {run.id} is a {run.suite} run, not a replay; see its report.")
        if function and run.subject != function:
            raise UsageError(f"Run {run.id} tested {run.subject!r}, not {function!r}.")
        return open_view(workspace.services, run)
    for run in workspace.runs(subject=function, limit=RECENT_RUNS):
        if run.suite == "replay" and run.conclusion:
            return open_view(workspace.services, run)
        if run.suite == "replay":
            log.warning("Passing over run %s, which has not ended.", printable(run.id))
    of = f" of {function!r}" if function else ""
    raise UsageError(f"There is no finished replay{of}; `regrade runs` lists the runs.")


def function_named(given: str | None) -> str:
    """The grader's name: as given, or else regrade.toml's."""
    name = (
        given if given is not None else find_project().table(MAIN_SUITE).get("eval_function_name")
    )
    if not isinstance(name, str):
        raise UsageError("--eval_function_name is required")
    refuse_empty("eval_function_name", name)
    return name


def history_named(given: str | None) -> str:
    """The function whose history is meant: as given, or else the one that regrade.toml replays."""
    if given is None:
        given = find_project().table(MAIN_SUITE).get("source_eval_function_name")
    return function_named(given)


def listed(given: Ids) -> list[str]:
    """The names in one text or several."""
    texts = [given] if isinstance(given, str) else given or ()
    return [name.strip() for text in texts for name in str(text).split(",") if name.strip()]


def read_ids(ids: Ids, from_csv: str | Path | None) -> GivenIds:
    """The ids that were typed, and those in a file's `submission_id` column."""
    given = GivenIds(dict.fromkeys(listed(ids), "--ids"), set())
    if from_csv:
        rows = read_rows(Path(from_csv), ["submission_id"], ["run_id"], ids_only=True)
        for where, values in rows:
            submission, run = _cell(values.get("submission_id")), _cell(values.get("run_id"))
            if submission:
                given.ids.setdefault(submission, where)
            if submission and run:
                given.runs.add(run.removeprefix("run "))
    if not given.ids:
        raise UsageError(f"{from_csv or '--ids'} holds no submission id.")
    return given


def _cell(value: object) -> str:
    return "" if value is None else csvtext.as_written(as_text(value).strip())
