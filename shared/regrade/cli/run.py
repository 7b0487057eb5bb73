"""Replay a sample of past submissions against a grader, and gate the release on the result."""

import argparse
from typing import Any

from regrade import wiring
from regrade.cli.execute import add_run_flags, execute, reporting
from regrade.cli.options import add_endpoint_flags, read_endpoints
from regrade.cli.replay_options import add_replay_flags, read_replay_settings
from regrade.engine.start import get_run
from regrade.suites.replay.suite import ReplaySuite

# What makes a rerun send the same requests to the same kind of grader.
_INHERITED = ("eval_function_name", "source_eval_function_name", "api_mode", "mued_schemas")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_endpoint_flags(parser)
    add_replay_flags(parser)
    add_run_flags(parser)


def main(args: argparse.Namespace) -> int:
    with reporting():
        settings = read_replay_settings(args, _inherited(args))
        return execute(ReplaySuite(settings), read_endpoints(args), args)


def _inherited(args: argparse.Namespace) -> dict[str, Any]:
    if not args.rerun:
        return {}
    if args.cloud:
        from regrade.cli.cloud import Cloud

        earlier = Cloud(args.cloud).stored(args.rerun).settings
    else:
        earlier = get_run(wiring.local().services, args.rerun).settings
    # Everything in a rerun failed before, so stopping after a few failures would tell nothing.
    return {"max_error_threshold": 1.0} | {k: earlier[k] for k in _INHERITED if k in earlier}
