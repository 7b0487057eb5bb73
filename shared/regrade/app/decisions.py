"""Accepts changed verdicts as the expected ones, lists acceptances and revokes them."""

from pathlib import Path
from typing import Any

from regrade.app.choosing import Ids, function_named, listed, read_ids, replay_view
from regrade.app.loops import blocking
from regrade.app.project import find_project
from regrade.app.workspace import Workspace
from regrade.engine.ports import Ledger
from regrade.engine.view import RunView
from regrade.errors import UsageError
from regrade.suites.replay import accepted_file
from regrade.suites.replay.analysis import acceptance
from regrade.suites.replay.analysis.acceptance import Choice, Decision


@blocking
def accept(
    eval_function_name: str | None = None,
    *,
    ids: Ids = None,
    from_csv: str | Path | None = None,
    group: Ids = None,
    run_id: str | None = None,
    reason: str | None = None,
) -> Decision:
    """Record a run's changed verdicts as the expected ones. They stay under test."""
    if _ways(ids or from_csv, group) != 1:
        raise UsageError("say what to accept with --from_csv, --ids or --group, and only one")
    function, workspace = function_named(eval_function_name), Workspace()
    if group:
        view = replay_view(workspace, run_id, function)
        chosen = acceptance.by_groups(view, [each.lower() for each in listed(group)])
    else:
        view, chosen = _by_ids(workspace, function, ids, from_csv, run_id)
    decision = acceptance.decide(view, chosen, reason)
    if decision.entries:
        decision.saved_in = _save(workspace, function, decision.entries)
    return decision


def acceptances(eval_function_name: str | None = None) -> Ledger:
    """The acceptances in force, by request key."""
    return _in_force(Workspace(), function_named(eval_function_name))


@blocking
def revoke(
    eval_function_name: str | None = None,
    *,
    keys: Ids = None,
    ids: Ids = None,
    from_csv: str | Path | None = None,
    group: Ids = None,
    run_id: str | None = None,
) -> list[str]:
    """Take acceptances back, and return their keys. `run_id` alone takes back all of a run's."""
    ways = _ways(ids or from_csv, group, keys)
    if ways > 1 or not (ways or run_id):
        raise UsageError("say what to revoke with --keys, --from_csv, --ids, --group or --run_id")
    function, workspace = function_named(eval_function_name), Workspace()
    entries = _in_force(workspace, function).entries
    if keys:
        found = {_whole_key(start.lower(), entries) for start in listed(keys)}
    elif ids or from_csv:
        _, chosen = _by_ids(workspace, function, ids, from_csv, run_id)
        found = {seen.result.key for seen, _ in chosen} & entries.keys()
    else:
        groups = [each.lower() for each in listed(group)]
        found = {key for key, entry in entries.items() if _came_from(entry, run_id, groups)}
    if not found:
        raise UsageError(f"Nothing like that has been accepted for {function!r}.")
    workspace.ledgers.amend("acceptances", function, {}, found)
    folder = find_project().folder
    if folder:
        accepted_file.amend(folder, function, {}, found)
    return sorted(found)


def move(eval_function_name: str | None = None) -> list[str]:
    """Move every stored acceptance to where new ones go, and return their keys."""
    function, workspace = function_named(eval_function_name), Workspace()
    stored = workspace.ledgers.read("acceptances", function).entries
    in_force = _in_force(workspace, function).entries
    if stored and _save(workspace, function, {key: in_force[key] for key in stored}):
        # Only once the file has them. Left in the store, they would apply to every branch.
        workspace.ledgers.amend("acceptances", function, {}, stored)
    return sorted(stored)


def _in_force(workspace: Workspace, function: str) -> Ledger:
    ledger = workspace.ledgers.read("acceptances", function)
    folder = find_project().folder
    if folder:
        ledger.entries |= accepted_file.read(folder, function)
    return ledger


def _save(workspace: Workspace, function: str, entries: accepted_file.Entries) -> Path | None:
    """Write to accepted.jsonl where there is a regrade.toml, and return it; else to the store."""
    folder = find_project().folder
    if folder is None:
        workspace.ledgers.amend("acceptances", function, entries)
        return None
    accepted_file.amend(folder, function, entries)
    return folder / accepted_file.FILE_NAME


def _ways(*choices: object) -> int:
    return len([choice for choice in choices if choice])


def _by_ids(
    workspace: Workspace, function: str, ids: Ids, from_csv: str | Path | None, run_id: str | None
) -> tuple[RunView, list[Choice]]:
    given = read_ids(ids, from_csv)
    # The verdicts that were reviewed are those of the run that the rows came from.
    if len(given.runs) > 1 and not run_id:
        raise UsageError(f"{from_csv} has rows of several runs; choose one with --run_id.")
    view = replay_view(workspace, run_id or min(given.runs, default=None), function)
    return view, acceptance.by_ids(view, given.ids)


def _came_from(entry: dict[str, Any], run_id: str | None, groups: list[str]) -> bool:
    return run_id in (None, entry.get("run")) and (not groups or entry.get("group") in groups)


def _whole_key(start: str, entries: dict[str, Any]) -> str:
    matches = [start] if start in entries else [key for key in entries if key.startswith(start)]
    if len(matches) != 1:
        raise UsageError(f"keys: {len(matches):,} acceptances have a key that starts {start!r}")
    return matches[0]
