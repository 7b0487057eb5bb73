"""Replay a made-up history against the new version of a small grader, and catch its bug."""

import argparse
import logging

import msgspec
from aiohttp import web

from regrade import wiring
from regrade.backends.embedded.files import write_whole
from regrade.cli.execute import add_output_flags, locally, reporting
from regrade.demo import grader, history
from regrade.demo.server import serving
from regrade.engine.access import Endpoint
from regrade.suites.replay.settings import ReplaySettings
from regrade.suites.replay.suite import ReplaySuite

SUBMISSIONS = 1000

log = logging.getLogger("regrade")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_flags(parser)


def main(args: argparse.Namespace) -> int:
    log.info(
        "Version 1 of a physics grader marked %s made-up submissions. Is version 2 safe to deploy?",
        f"{SUBMISSIONS:,}",
    )
    runner = wiring.local(wiring.home())
    path = wiring.home() / "demo-history.jsonl"
    with reporting(), serving(_version_2) as url:
        with write_whole(path) as stream:
            stream.write(msgspec.json.Encoder().encode_lines(history.submissions(SUBMISSIONS)))
        settings = ReplaySettings(
            eval_function_name="demoQuantities",
            from_file=str(path),
            sql_limit="all",
            seed=0.5,
            max_error_threshold=1.0,
        )
        access = {"target": Endpoint(url)}
        exit_code = locally(runner, lambda w: runner.run(ReplaySuite(settings), access, w), args)
    if exit_code:
        log.info("\nIn CI, `regrade run` would exit %s here and hold the release.", exit_code)
    else:
        log.info(
            "\nEvery change has been accepted or excluded, so in CI `regrade run` would exit 0 and"
            " let the release through.\nTo see them again, run the demo in another folder, or with"
            " another REGRADE_HOME."
        )
    # Catching the regression is the demo's success.
    return 0 if exit_code == 1 else exit_code


async def _version_2(request: web.BaseRequest) -> web.Response:
    return web.json_response(grader.version_2(await request.json()))
