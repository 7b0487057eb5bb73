"""What `-d` means: a milestone from dates.toml, named or picked from a menu, or a plain date."""

import argparse
import re
import sys
from collections.abc import Sequence

from regrade.errors import UsageError
from regrade.reports.console import printable
from regrade.suites.classroom.config import Config
from regrade.suites.classroom.milestones import Milestone, read_milestones
from regrade.suites.classroom.roster import Repository, students


def milestone(args: argparse.Namespace, config: Config) -> Milestone | None:
    """The milestone that `-d` names, or that the user picks when it stands alone."""
    if args.date is None:
        return None
    try:
        known = read_milestones(config.test, args.project)
    except UsageError:
        if not _is_date(args):
            raise
        known = []
    suffixes = [each.suffix for each in known]
    if not args.date:
        labels = [f"{each.suffix} {each.date}" for each in known]
        return known[pick(labels, f"date: name one with -d: {', '.join(suffixes)}")]
    if args.date in suffixes:
        return known[suffixes.index(args.date)]
    if _is_date(args):
        return Milestone("", args.date, 1.0)
    raise UsageError(f"date: expected one of {', '.join(suffixes)}, got {args.date!r}")


def repositories(
    args: argparse.Namespace, config: Config, chosen: Milestone | None
) -> list[Repository]:
    """The chosen students' repositories, at this milestone."""
    suffix = chosen.suffix if chosen else ""
    return [Repository(args.project, name, suffix) for name in students(config, args.students)]


def pick(labels: Sequence[str], without_terminal: str) -> int:
    """Show a menu, and return the index of the user's choice."""
    if not sys.stdin.isatty():
        raise UsageError(without_terminal)
    for number, label in enumerate(labels, 1):
        print(f"{number}. {printable(label)}", file=sys.stderr)
    print("Which? ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip()
    if answer not in map(str, range(1, len(labels) + 1)):
        raise UsageError(f"expected a number from 1 to {len(labels)}")
    return int(answer) - 1


def _is_date(args: argparse.Namespace) -> bool:
    return args.action == "clone" and bool(re.search(r"\d{4}|\d[/.]\d", args.date))
