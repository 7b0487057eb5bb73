"""Run a suite that another package registers under the entry point `regrade.suites`."""

import argparse

from regrade import wiring
from regrade.cli import options
from regrade.cli.execute import add_run_flags, clear_reports, execute, reporting
from regrade.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the suite")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="its flags; try --help")


def main(args: argparse.Namespace) -> int:
    try:
        kind = wiring.suite_type(args.name)
        parser = options.Parser(prog=f"regrade suite {args.name}", description=kind.__doc__)
        options.add_settings(parser, kind.settings_type)
        options.add_endpoint_flags(parser)
        add_run_flags(parser)
        flags = parser.parse_args(args.flags)
    except UsageError:
        # Not around the parsing, because --help must leave the last report alone.
        with reporting():
            raise
    with reporting():
        if flags.report_dir:
            clear_reports(flags.report_dir)
        suite = kind(options.read_settings(flags, kind.settings_type))
        return execute(suite, options.read_endpoints(flags), flags)
