"""Run a suite that another package registers under the entry point `regrade.suites`."""

import argparse

from regrade import wiring
from regrade.cli import options
from regrade.cli.execute import add_run_flags, execute, reporting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the suite")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="its flags; try --help")


def main(args: argparse.Namespace) -> int:
    kind = wiring.suite_type(args.name)
    settings_type = kind.settings_type
    parser = options.Parser(prog=f"regrade suite {args.name}", description=kind.__doc__)
    options.add_settings(parser, settings_type)
    options.add_endpoint_flags(parser)
    add_run_flags(parser)
    flags = parser.parse_args(args.flags)
    with reporting():
        suite = kind(options.read_settings(flags, settings_type))
        return execute(suite, options.read_endpoints(flags), flags)
