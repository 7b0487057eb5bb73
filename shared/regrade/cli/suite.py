"""Run a suite that another package registers under the entry point `regrade.suites`."""

import argparse

from regrade import wiring
from regrade.cli.gated import add_run_flags, reporting, run_suite
from regrade.cli.options import Parser
from regrade.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the suite")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="its flags; try --help")


def main(args: argparse.Namespace) -> int:
    try:
        description = wiring.suite_type(args.name).__doc__
        parser = Parser(prog=f"regrade suite {args.name}", description=description)
        add_run_flags(parser, args.name)
        flags = parser.parse_args(args.flags)
    except UsageError:
        # Not around the parsing, because --help must leave the last report alone.
        with reporting():
            raise
    return run_suite(flags)
