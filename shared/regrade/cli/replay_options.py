"""The flags that choose a sample of history, for every command that draws one."""

import argparse
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from regrade.cli.options import add_settings, json_or_text, pairs, read_settings
from regrade.errors import UsageError
from regrade.inputs.paths import absolute
from regrade.inputs.text import read_text
from regrade.suites.replay import mued
from regrade.suites.replay.settings import ReplaySettings

MAX_QUERY_BYTES = 100_000


def add_replay_flags(parser: argparse.ArgumentParser, omit: Collection[str] = ()) -> None:
    add_settings(parser, ReplaySettings, omit)
    parser.add_argument(
        "--exclude_grade_param",
        action="append",
        metavar="KEY=VALUE",
        help="leave out response areas whose gradeParams have this value; repeatable",
    )
    parser.add_argument(
        "--eval_function_param",
        action="append",
        metavar="KEY=VALUE",
        help="send this parameter with every request, as JSON or else as text; repeatable",
    )
    parser.add_argument(
        "--query_file", type=Path, metavar="FILE", help="read history with your own SQL"
    )
    if "api_mode" not in omit:
        parser.add_argument(
            "--mued_schema_path",
            metavar="FILE",
            help="validate against this official muEd bundle (default: $MUED_SCHEMA_PATH)",
        )


def read_replay_settings(
    args: argparse.Namespace, defaults: Mapping[str, Any] | None = None
) -> ReplaySettings:
    if not args.eval_function_name and not defaults:
        raise UsageError("--eval_function_name is required")
    extra: dict[str, Any] = {}
    for key, value in pairs(args.exclude_grade_param, "exclude_grade_param"):
        extra.setdefault("exclude_grade_params", {}).setdefault(key, []).append(value)
    for key, value in pairs(args.eval_function_param, "eval_function_param"):
        extra.setdefault("eval_function_params", {})[key] = json_or_text(value)
    if args.query_file:
        extra["query"] = read_text(args.query_file, MAX_QUERY_BYTES)
        if not extra["query"].strip():
            raise UsageError(f"query_file: {args.query_file} is empty")
    if args.from_file:
        # Resuming may happen in another folder.
        extra["from_file"] = str(absolute(args.from_file))
    settings = read_settings(args, ReplaySettings, extra, defaults)
    if settings.api_mode == "mued" and (
        bundle := args.mued_schema_path or os.environ.get("MUED_SCHEMA_PATH")
    ):
        settings.mued_schemas = mued.read_bundle(Path(bundle))
    return settings
