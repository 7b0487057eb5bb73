"""Test that knowledge services find edges they are known to hold, asked in seven ways."""

import argparse
import os
from pathlib import Path
from typing import Any

from regrade.cli import options
from regrade.cli.execute import add_run_flags, execute, reporting
from regrade.engine.access import Access, Endpoint
from regrade.engine.run import checked_run_id
from regrade.errors import UsageError
from regrade.inputs.paths import absolute
from regrade.inputs.text import read_text
from regrade.suites.onehop import data, fetch, registry, schema
from regrade.suites.onehop.settings import OneHopSettings, is_url
from regrade.suites.onehop.suite import OneHopSuite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_test_flags(parser)
    add_run_flags(parser)


def add_test_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that the pytest plugin has too."""
    parser.add_argument(
        "--url", "--endpoint", help="the service that --test_data is for ($REGRADE_ENDPOINT)"
    )
    options.add_header_flag(parser)
    options.add_settings(parser, OneHopSettings)
    parser.add_argument(
        "--trapi_schema",
        action="append",
        default=[],
        metavar="FILE",
        help="a TranslatorReasonerAPI.yaml, instead of fetching it; repeatable",
    )
    parser.add_argument("--test_run_id", metavar="ID", help="names the run and its result folder")


def main(args: argparse.Namespace) -> int:
    with reporting():
        settings = read_settings(args)
        return execute(OneHopSuite(settings), read_access(args), args, read_run_id(args))


def read_settings(args: argparse.Namespace) -> OneHopSettings:
    """Files are read here, so that their content reaches a cloud run or a resumed one."""
    extra: dict[str, Any] = {
        "test_data": [_test_data(source) for source in args.test_data or ()],
        "trapi_schemas": dict(map(_schema, args.trapi_schema)),
    }
    if args.x_maturity:
        extra["x_maturity"] = args.x_maturity.lower()
    if args.biolink_model:
        extra["biolink_model"] = str(absolute(args.biolink_model))
    if os.environ.get("FULL_VALIDATION"):
        extra["full_validation"] = True
    if args.registry_url and args.test_data:
        raise UsageError("test_data: it takes the place of the registry; give only one of them")
    if args.registry_url and not is_url(args.registry_url):
        text = read_text(Path(args.registry_url), registry.MAX_BYTES)
        extra["registry"] = registry.read_hits(text, args.registry_url)[0]
        args = argparse.Namespace(**{**vars(args), "registry_url": None})
    return options.read_settings(args, OneHopSettings, extra)


def read_access(args: argparse.Namespace) -> Access:
    # The environment's endpoint and headers are not for the registry's services.
    url = args.url or (args.test_data and os.environ.get("REGRADE_ENDPOINT"))
    if args.header and not url:
        raise UsageError("header: it is sent only to --url")
    return {"target": Endpoint(url.strip(), options.read_headers(args))} if url else {}


def read_run_id(args: argparse.Namespace) -> str | None:
    run_id: str | None = args.test_run_id and checked_run_id(args.test_run_id)
    if run_id and Path("test_results", run_id).exists():
        raise UsageError(f"test_run_id: test_results/{run_id} holds an earlier run's results")
    return run_id


def _test_data(source: str) -> str | dict[str, Any]:
    if is_url(source):
        return source
    content = data.parse_object(read_text(Path(source), fetch.MAX_FILE_BYTES), source)
    return {**content, "location": source}


def _schema(path: str) -> tuple[str, dict[str, Any]]:
    text = read_text(Path(path), fetch.MAX_FILE_BYTES)
    components = schema.read(text, path)
    return schema.version_of(text, path), components
