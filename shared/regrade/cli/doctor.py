"""Check the set-up that `regrade run` would use, given the same flags, without changing it."""

import argparse
import sys
from contextlib import redirect_stdout

from regrade.app.doctor.checkup import SUITE, doctor
from regrade.cli.gated import add_run_flags
from regrade.cli.options import flags_of
from regrade.cli.output import print_json
from regrade.reports.data import FORMAT_VERSION


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_flags(parser, SUITE)


def main(args: argparse.Namespace) -> int:
    flags = flags_of(args, [*args.suite_flags, "cloud", "use_ceiling"])
    # A source or a grader from another package may print, which must not spoil --json.
    with redirect_stdout(sys.stderr):
        checkup = doctor(**flags)
    if args.json:
        found = {"failed": checkup.failed, "checks": checkup.checks}
        print_json({"format_version": FORMAT_VERSION, **found})
    else:
        print(checkup)
    return checkup.exit_code
