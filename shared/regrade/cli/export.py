"""Save a sample of history as JSON Lines, so that `run --from_file` needs no database access."""

import argparse
import shlex
from pathlib import Path
from typing import NoReturn

from regrade import wiring
from regrade.backends.embedded.files import write_whole
from regrade.cli.execute import print_json
from regrade.cli.options import add_json_flag
from regrade.cli.replay_options import add_replay_flags, read_replay_settings
from regrade.engine.settings import Settings
from regrade.engine.suite import Sampling
from regrade.errors import RegradeError, UsageError
from regrade.inputs.tables import is_json_lines
from regrade.suites.replay.history.export import lines
from regrade.suites.replay.sample import requests

_NOT_ABOUT_SAMPLING = (*Settings.__struct_fields__, "api_mode", "no_dedupe", "no_recheck")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("history.jsonl"),
        metavar="FILE",
        help="default: history.jsonl",
    )
    add_replay_flags(parser, omit=_NOT_ABOUT_SAMPLING)
    add_json_flag(parser)


def main(args: argparse.Namespace) -> int:
    if not is_json_lines(args.output):
        raise UsageError("output: the name must end in .jsonl")
    settings = read_replay_settings(args)
    if settings.from_file and Path(settings.from_file).resolve() == args.output.resolve():
        raise UsageError(f"output: {args.output} is the history being read; name another file")
    sampling = Sampling(wiring.local().services.store, {}, _no_http)
    count = 0
    with write_whole(args.output) as stream:
        for _, groups in requests(settings, sampling):
            for line in lines(groups):
                stream.write(line)
                count += 1
        if not count:
            raise RegradeError("Nothing was sampled, so nothing was saved.")
    if args.json:
        print_json({"output": str(args.output), "count": count, "seed": settings.seed})
    else:
        print(f"Saved {count:,} submissions to {args.output} (seed {settings.seed}).")
        print("The file holds students' work; share it with care.")
        print(
            f"Next:    regrade run --from_file {shlex.quote(str(args.output))} --sql_limit all"
            f" --eval_function_name {shlex.quote(settings.eval_function_name)} --endpoint URL"
        )
    return 0


def _no_http() -> NoReturn:
    raise AssertionError("sampling history makes no HTTP request")
