"""Test that knowledge services find edges they are known to hold, asked in seven ways."""

import argparse
import shlex

from regrade.app.onehop_template import DEFAULT_OUTPUT, onehop_template
from regrade.cli.gated import add_run_flags, reporting, run_suite
from regrade.cli.output import print_json
from regrade.errors import UsageError
from regrade.reports.console import counted

_TEMPLATE_FLAGS = ("kp_id", "header")
_RUN_OPTIONS = ("cloud", "use_ceiling", "report_dir")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_flags(parser, "onehop")
    parser.add_argument(
        "--template",
        metavar="URL",
        help="test nothing, but write starting test data from this service's meta knowledge graph",
    )
    parser.add_argument(
        "--output", metavar="FILE", help=f"the new file for --template (default: {DEFAULT_OUTPUT})"
    )


def main(args: argparse.Namespace) -> int:
    if args.template:
        return _write_template(args)
    if args.output:
        with reporting():
            raise UsageError("output: it names the file that --template writes; see --report_dir")
    return run_suite(args)


def _write_template(args: argparse.Namespace) -> int:
    for name in [*args.suite_flags, *_RUN_OPTIONS]:
        if name not in _TEMPLATE_FLAGS and getattr(args, name) is not None:
            raise UsageError(f"{name}: --template tests nothing, so it has no use for this flag")
    written = onehop_template(
        args.template,
        args.output or DEFAULT_OUTPUT,
        kp_id=args.kp_id or "",
        header=args.header or (),
    )
    if args.json:
        print_json({"output": str(written.output), "edges": written.edges})
        return 0
    print(f"Wrote {counted(written.edges, 'kind')} of edge to {written.output}.")
    print("Give a few of them the subject_id and object_id of a real edge, and delete the rest.")
    print(f"Next:    regrade onehop --test_data {shlex.quote(str(written.output))} --url URL")
    return 0
