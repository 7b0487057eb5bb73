"""Continue a run that was interrupted, killed or stopped early. Finished work is not repeated."""

import argparse

from regrade import wiring
from regrade.backends.embedded.runner import Runner
from regrade.cli.execute import add_cloud_flag, add_output_flags, conclude, locally, reporting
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
    add_cloud_flag(parser)


def main(args: argparse.Namespace) -> int:
    with reporting():
        if args.cloud:
            return _in_cloud(args)
        runner = wiring.local()
        run = get_run(runner.services, args.run_id) if args.run_id else _latest_unfinished(runner)
        access = _access(run, args)
        moved = args.allow_new_endpoint
        return locally(runner, lambda watch: runner.resume(run.id, access, watch, moved), args)


def _in_cloud(args: argparse.Namespace) -> int:
    from regrade.cli.cloud import Cloud, resume_in_cloud

    if not args.run_id:
        raise UsageError("run_id: with --cloud, name the run to resume")
    cloud = Cloud(args.cloud)
    run = cloud.stored(args.run_id)
    return conclude(resume_in_cloud(cloud, run.id, _access(run, args), args), args)


def _access(run: Run, args: argparse.Namespace) -> Access:
    """Only what the run had: the environment may hold another target's endpoint and keys."""
    access = wiring.suite_of(run).access(read_endpoints(args))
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
