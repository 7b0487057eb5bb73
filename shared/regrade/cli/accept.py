"""Record changed verdicts as the expected ones; they stay under test. Also list and revoke."""

import argparse
import shlex
from collections.abc import Iterator
from typing import Any

from regrade import wiring
from regrade.cli.decisions import add_id_flags, print_ledger, read_ids, replay_view
from regrade.cli.execute import print_json
from regrade.cli.options import add_json_flag
from regrade.engine.services import Services
from regrade.engine.view import RunView
from regrade.errors import UsageError
from regrade.reports import console
from regrade.reports.console import counted
from regrade.suites.replay.analysis import acceptance
from regrade.suites.replay.judge import grade_text

SHORT_KEY = 12
SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=_ACTIONS, default="add", help="default: add")
    parser.add_argument("--eval_function_name", required=True, metavar="NAME", help="the grader")
    add_id_flags(parser)
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "type": str.lower}
    parser.add_argument("--group", metavar="G", help="groups from `regrade analyze`", **many)
    parser.add_argument(
        "--run_id",
        metavar="ID",
        help="the run whose verdicts to accept (default: the one that the CSV names, or the"
        " latest); alone with revoke, all that was accepted from it",
    )
    parser.add_argument("--reason", "--why", help="why they are right (default: their group)")
    parser.add_argument("--keys", metavar="KEY", help="with revoke: keys from list", **many)
    add_json_flag(parser)


def main(args: argparse.Namespace) -> int:
    ways = sum(map(bool, (args.ids or args.from_csv, args.group, args.keys)))
    if args.action == "add" and (ways != 1 or args.keys):
        raise UsageError("say what to accept with --from_csv, --ids or --group, and only one")
    if args.action == "revoke" and (ways > 1 or not (ways or args.run_id)):
        raise UsageError("say what to revoke with --keys, --from_csv, --ids, --group or --run_id")
    if args.action == "list" and (ways or args.run_id):
        raise UsageError("list takes only --eval_function_name")
    return _ACTIONS[args.action](wiring.local().services, args)


def _add(services: Services, args: argparse.Namespace) -> int:
    view, chosen = _chosen(services, args)
    decision = acceptance.decide(view, chosen, args.reason)
    if decision.entries:
        services.store.amend_ledger("acceptances", args.eval_function_name, decision.entries)
    if args.json:
        print_json(
            {
                "run_id": view.run.id,
                "accepted": list(decision.entries),
                "submissions": decision.changes.total(),
                "not_failing": decision.unchanged,
                "refused": dict(decision.refused),
                "doubts": decision.doubts,
            }
        )
    else:
        console.show(_decision_lines(view, decision))
    return 1 if decision.refused else 0


def _chosen(services: Services, args: argparse.Namespace) -> tuple[RunView, acceptance.Chosen]:
    if args.group:
        view = replay_view(services, args.run_id, args.eval_function_name)
        return view, acceptance.by_groups(view, args.group)
    ids, runs = read_ids(args)
    # The verdicts that were reviewed are those of the run that the rows came from.
    if len(runs) > 1 and not args.run_id:
        raise UsageError(f"{args.from_csv} has rows of several runs; choose one with --run_id.")
    view = replay_view(services, args.run_id or min(runs, default=None), args.eval_function_name)
    return view, acceptance.by_ids(view, ids)


def _decision_lines(view: RunView, decision: acceptance.Decision) -> Iterator[str]:
    yield (
        f"Accepted {counted(len(decision.entries), 'request')} from run {view.run.id},"
        f" which settles {counted(decision.changes.total(), 'failed submission')}."
    )
    yield from (f"  {count:,} {change}" for change, count in decision.changes.most_common())
    if decision.unchanged:
        yield f"Left alone, since they did not fail: {counted(decision.unchanged, 'submission')}."
    for why, ids in decision.refused.items():
        yield f"Not accepted: {counted(len(ids), 'submission')}, {why}."
        yield f"  {' '.join(ids[:SHOWN])}{' ...' * (len(ids) > SHOWN)}"
    if decision.doubts:
        yield f"Accepted, but worth another look ({len(decision.doubts):,}):"
        yield from (f"  {doubt}" for doubt in decision.doubts[:SHOWN])
    if decision.entries:
        name = shlex.quote(view.run.subject)
        yield f"To undo one: regrade accept --eval_function_name {name} revoke --ids ID"


def _list(services: Services, args: argparse.Namespace) -> int:
    ledger = services.store.ledger("acceptances", args.eval_function_name)
    entries = sorted(
        ({"key": key, **entry} for key, entry in ledger.entries.items()),
        key=lambda entry: (entry.get("when", ""), entry.get("group", ""), entry["key"]),
    )
    if args.json:
        print_ledger("acceptances", entries, ledger)
    elif entries:
        header = ["KEY", "WHEN (UTC)", "RUN", "GROUP", "EXPECTS", "REQUEST", "WHY"]
        print(console.table([header, *map(_cells, entries)]))
    else:
        console.show([f"Nothing has been accepted for {args.eval_function_name}."])
    return 0


def _cells(entry: dict[str, Any]) -> list[str]:
    return [
        entry["key"][:SHORT_KEY],
        entry.get("when", "")[:16].replace("T", " "),
        *(entry.get(name, "") for name in ("run", "group")),
        "an exception" if entry.get("error") else grade_text(entry["grade"]),
        *(entry.get(name, "") for name in ("request", "why")),
    ]


def _revoke(services: Services, args: argparse.Namespace) -> int:
    entries = services.store.ledger("acceptances", args.eval_function_name).entries
    if args.keys:
        keys = {_whole_key(start, entries) for start in args.keys}
    elif args.ids or args.from_csv:
        keys = {seen.result.key for seen, _ in _chosen(services, args)[1]} & entries.keys()
    else:
        keys = {
            key
            for key, entry in entries.items()
            if args.run_id in (None, entry.get("run"))
            and (not args.group or entry.get("group") in args.group)
        }
    if not keys:
        raise UsageError(f"Nothing like that has been accepted for {args.eval_function_name!r}.")
    services.store.amend_ledger("acceptances", args.eval_function_name, {}, keys)
    if args.json:
        print_json({"revoked": sorted(keys)})
    else:
        print(f"Revoked {counted(len(keys), 'acceptance')}; the recorded grades apply again.")
    return 0


def _whole_key(start: str, entries: dict[str, Any]) -> str:
    matches = [start] if start in entries else [k for k in entries if start and k.startswith(start)]
    if len(matches) != 1:
        raise UsageError(f"keys: {len(matches):,} acceptances have a key that starts {start!r}")
    return matches[0]


_ACTIONS = {"add": _add, "list": _list, "revoke": _revoke}
