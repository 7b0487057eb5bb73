"""Continue a run that was interrupted, killed or stopped early. Finished work is not repeated."""

import argparse

from regrade import wiring
from regrade.backends.embedded.runner import Runner
from regrade.cli.execute import add_output_flags, locally, reporting
from regrade.cli.options import add_endpoint_flags, read_endpoints
from regrade.engine.access import Access, Endpoint
from regrade.engine.run import Run
from regrade.engine.start import get_run
from regrade.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_id", nargs="?", help="default: the latest unfinished run")
    add_endpoint_flags(parser, "--base_url", "--url")
    parser.add_argument(
        "--allow_new_endpoint",
        action="store_true",
        help="the same version of the target is now at another URL",
    )
    add_output_flags(parser)


def main(args: argparse.Namespace) -> int:
    with reporting():
        runner = wiring.local()
        run = get_run(runner.services, args.run_id) if args.run_id else _latest_unfinished(runner)
        access = runner.services.suite_of(run).access(read_endpoints(args))
        access = _only_what_it_had(run, access)
        moved = args.allow_new_endpoint
        return locally(runner, lambda watch: runner.resume(run.id, access, watch, moved), args)


def _only_what_it_had(run: Run, access: Access) -> Access:
    """The environment may hold another target's endpoint and keys."""
    kept = {}
    for role in access.keys() & run.endpoints.keys():
        names = {name.lower() for name in run.endpoints[role].header_names}
        headers = {k: v for k, v in access[role].headers.items() if k.lower() in names}
        kept[role] = Endpoint(access[role].url, headers)
    return kept


def _latest_unfinished(runner: Runner) -> Run:
    for run in runner.services.store.runs():
        if run.status != "completed" and run.trigger == "cli" and not runner.is_live(run.id):
            return run
    raise UsageError("There is no unfinished run to resume.")
