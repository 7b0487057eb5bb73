"""Manage the submissions that runs leave out. To keep one under test, `regrade accept` it."""

import argparse
import re
from collections.abc import Mapping

from regrade import wiring
from regrade.cli.decisions import RECENT_RUNS, add_id_flags, print_ledger, read_ids
from regrade.cli.execute import print_json
from regrade.cli.options import add_json_flag
from regrade.engine.ports import Ledger, Store
from regrade.engine.run import now
from regrade.errors import UsageError
from regrade.reports import console
from regrade.reports.console import counted

MAX_ID = 200
SEARCHED_RUNS = 10

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=_ACTIONS)
    parser.add_argument(
        "--eval_function_name",
        required=True,
        metavar="NAME",
        help="the function whose history they are in: the source, in a cross-function run",
    )
    add_id_flags(parser)
    parser.add_argument("--reason", "--why", help="with add: why they are left out")
    parser.add_argument(
        "--any_id",
        action="store_true",
        help="with add: take ids that are not UUIDs and that no recent run has sampled",
    )
    add_json_flag(parser)


def main(args: argparse.Namespace) -> int:
    if not args.eval_function_name.strip():
        raise UsageError("eval_function_name: expected a name")
    if (args.action == "list") == bool(args.ids or args.from_csv):
        needs = "takes neither --ids nor" if args.action == "list" else "needs --ids or"
        raise UsageError(f"{args.action} {needs} --from_csv")
    store = wiring.local().services.store
    _ACTIONS[args.action](store, store.ledger("exclusions", args.eval_function_name), args)
    return 0


def _add(store: Store, ledger: Ledger, args: argparse.Namespace) -> None:
    given = {each.lower(): where for each, where in read_ids(args).ids.items()}
    listed = {key.strip().lower() for key in ledger.entries}
    new = {each: where for each, where in given.items() if each not in listed}
    _check(store, new, args)
    entry = {"when": now().isoformat(timespec="seconds"), "why": args.reason or ""}
    # Adding one again must not erase why it was added, unless it brings a reason of its own.
    put = dict.fromkeys(given if args.reason else new, entry)
    if put:
        store.amend_ledger("exclusions", args.eval_function_name, put)
    total = len(listed) + len(new)
    if args.json:
        print_json({"added": list(new), "already_listed": len(given) - len(new), "total": total})
    else:
        again = f" ({len(given) - len(new):,} already listed)" * (len(new) < len(given))
        console.show([f"Added {counted(len(new), 'id')}{again}. {_total(total, args)}"])


def _check(store: Store, ids: Mapping[str, str], args: argparse.Namespace) -> None:
    """A mistyped id would exclude nothing, and nobody would notice."""
    for each, where in ids.items():
        if len(each) > MAX_ID or not each.isprintable():
            raise UsageError(f"{where}: an id is one line of at most {MAX_ID} characters")
    unknown = set() if args.any_id else {each for each in ids if not _UUID.fullmatch(each)}
    runs = [
        run
        for run in (store.runs(limit=RECENT_RUNS) if unknown else ())
        if run.settings.get("source_eval_function_name") == args.eval_function_name
    ]
    for commit in (commit for run in runs[:SEARCHED_RUNS] for commit in store.commits(run.id)):
        unknown -= {each.id.lower() for result in commit.results for each in result.outcomes}
        if not unknown:
            break
    if first := next((each for each in ids if each in unknown), None):
        raise UsageError(
            f"{ids[first]}: {first!r} is not a UUID, and no recent run of"
            f" {args.eval_function_name!r} sampled it, so nothing was added."
            " If the id is right, add --any_id."
        )


def _remove(store: Store, ledger: Ledger, args: argparse.Namespace) -> None:
    given = {each.lower() for each in read_ids(args).ids}
    # The old tool stored ids as they were typed.
    keys = [key for key in ledger.entries if key.strip().lower() in given]
    missing = sorted(given - {key.strip().lower() for key in keys})
    if keys:
        store.amend_ledger("exclusions", args.eval_function_name, {}, keys)
    total = len(ledger.entries) - len(keys)
    if args.json:
        print_json({"removed": keys, "not_listed": missing, "total": total})
    else:
        absent = f" ({len(missing):,} not listed, such as {missing[0]})" if missing else ""
        console.show([f"Removed {counted(len(keys), 'id')}{absent}. {_total(total, args)}"])


def _list(store: Store, ledger: Ledger, args: argparse.Namespace) -> None:
    entries = [
        {"id": key, "when": entry.get("when"), "why": entry.get("why") or None}
        for key, entry in sorted(ledger.entries.items())
    ]
    if args.json:
        print_ledger("exclusions", entries, ledger)
        return
    updated = f" Last updated {ledger.updated_at:%Y-%m-%d %H:%M} UTC." if ledger.updated_at else ""
    console.show([_total(len(entries), args) + updated])
    if entries:
        rows = [[e["id"] or "", (e["when"] or "")[:10], e["why"] or ""] for e in entries]
        print(console.table([["ID", "ADDED", "WHY"], *rows]))


def _total(count: int, args: argparse.Namespace) -> str:
    return f"Runs of {args.eval_function_name} leave out {counted(count, 'submission')}."


_ACTIONS = {"add": _add, "remove": _remove, "list": _list}
