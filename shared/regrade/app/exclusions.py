"""The submissions that runs leave out."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from regrade.app.choosing import RECENT_RUNS, Ids, read_ids
from regrade.app.orders import refuse_empty
from regrade.app.workspace import Workspace
from regrade.engine.ports import Ledger, Reader
from regrade.engine.run import now
from regrade.errors import UsageError

MAX_ID = 200
SEARCHED_RUNS = 10

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class Excluded(NamedTuple):
    added: list[str]
    already_listed: int
    total: int


class Included(NamedTuple):
    removed: list[str]
    not_listed: list[str]
    total: int


def exclude(
    eval_function_name: str,
    *,
    ids: Ids = None,
    from_csv: str | Path | None = None,
    reason: str | None = None,
    any_id: bool = False,
) -> Excluded:
    """Leave submissions out of every later run of this function's history."""
    refuse_empty("eval_function_name", eval_function_name)
    workspace = Workspace()
    ledger = workspace.ledgers.read("exclusions", eval_function_name)
    given = {each.lower(): where for each, where in read_ids(ids, from_csv).ids.items()}
    listed = {key.strip().lower() for key in ledger.entries}
    new = {each: where for each, where in given.items() if each not in listed}
    for each, where in new.items():
        if len(each) > MAX_ID or not each.isprintable():
            raise UsageError(f"{where}: an id is one line of at most {MAX_ID} characters")
    if not any_id:
        _refuse_unknown(workspace, eval_function_name, new)
    entry = {"when": now().isoformat(timespec="seconds"), "why": reason or ""}
    # Adding one again must not erase why it was added, unless it brings a reason of its own.
    put = dict.fromkeys(given if reason else new, entry)
    if put:
        workspace.ledgers.amend("exclusions", eval_function_name, put)
    return Excluded(list(new), len(given) - len(new), len(listed) + len(new))


def include(
    eval_function_name: str, *, ids: Ids = None, from_csv: str | Path | None = None
) -> Included:
    """Take submissions off the exclusion list."""
    ledgers = Workspace().ledgers
    ledger = ledgers.read("exclusions", eval_function_name)
    given = {each.lower() for each in read_ids(ids, from_csv).ids}
    # Database-Testing stored ids as they were typed.
    keys = [key for key in ledger.entries if key.strip().lower() in given]
    missing = sorted(given - {key.strip().lower() for key in keys})
    if keys:
        ledgers.amend("exclusions", eval_function_name, {}, keys)
    return Included(keys, missing, len(ledger.entries) - len(keys))


def exclusions(eval_function_name: str) -> Ledger:
    """The exclusion list, by submission id."""
    return Workspace().ledgers.read("exclusions", eval_function_name)


def _refuse_unknown(store: Reader, function: str, ids: Mapping[str, str]) -> None:
    """A mistyped id would exclude nothing, and nobody would notice."""
    unknown = {each for each in ids if not _UUID.fullmatch(each)}
    if not unknown:
        return
    recent = store.runs(limit=RECENT_RUNS)
    runs = [run for run in recent if run.settings.get("source_eval_function_name") == function]
    for run in runs[:SEARCHED_RUNS]:
        for commit in store.commits(run.id):
            outcomes = (outcome for result in commit.results for outcome in result.outcomes)
            unknown -= {each.lower() for outcome in outcomes for each in outcome.ids}
            if not unknown:
                return
    first = next(each for each in ids if each in unknown)
    raise UsageError(
        f"{ids[first]}: {first!r} is not a UUID, and no recent run of {function!r} sampled it, so"
        " nothing was added. If the id is right, add --any_id."
    )
