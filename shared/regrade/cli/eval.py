"""Test a language model: on a dataset, with no code, or with a test written in Python."""

import argparse
from pathlib import Path
from typing import Any

from regrade import wiring
from regrade.cli import options
from regrade.cli.execute import add_run_flags, execute, print_json, reporting
from regrade.engine.access import Endpoint, check_endpoint, parse_headers
from regrade.errors import UsageError
from regrade.inputs.paths import absolute
from regrade.reports import console
from regrade.suites.models import dataset, registry, suts
from regrade.suites.models.settings import ModelSettings
from regrade.suites.models.suite import ModelSuite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--list", action="store_true", help="list the tests, SUTs and annotators")
    parser.add_argument(
        "--plugin",
        "--plugin_dir",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="a Python file, or a folder of them, that registers tests, SUTs or annotators",
    )
    parser.add_argument(
        "--base_url",
        metavar="URL",
        help="the server for openai:MODEL (default: $OPENAI_BASE_URL); its key is $OPENAI_API_KEY",
    )
    # Not the shared flag, which also reads $REGRADE_HEADERS: those hold a grader's secrets.
    parser.add_argument(
        "--header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="send this header to that server; repeatable",
    )
    parser.add_argument(
        "--param",
        action="append",
        metavar="KEY=VALUE",
        help="a completion parameter, as JSON or else as text; null leaves it out; repeatable",
    )
    options.add_settings(parser, ModelSettings)
    add_run_flags(parser)


def main(args: argparse.Namespace) -> int:
    if args.list:
        return _list(args)
    with reporting():
        settings = options.read_settings(args, ModelSettings, _more_settings(args))
        if args.cloud and settings.dataset:
            settings.rows = dataset.portable_rows(settings)
            settings.dataset = Path(settings.dataset).name
        suite = ModelSuite(settings)
        if args.cloud:
            suite.check_for_cloud()
        server = Endpoint((args.base_url or "").strip(), parse_headers(args.header))
        if server.url:
            check_endpoint(server, "base_url")
        return execute(suite, {"target": server}, args)


def _more_settings(args: argparse.Namespace) -> dict[str, Any]:
    named = [*args.plugin, *filter(None, map(suts.file_of, args.sut or ()))]
    files = [file for path in named for file in registry.python_files(path)]
    params = options.pairs(args.param, "param")
    more = {
        "plugins": {str(file): registry.file_hash(file) for file in files},
        "params": {key: options.json_or_text(value) for key, value in params},
    }
    if args.cloud:
        if args.cache_version:
            raise UsageError("cache_version: the cache is for local runs only")
        return more
    # Resuming may happen in another folder.
    return more | {
        "folder": str(Path.cwd()),
        "data_dir": str(absolute(args.data_dir or wiring.home() / "models")),
        "dataset": args.dataset and str(absolute(args.dataset)),
    }


def _list(args: argparse.Namespace) -> int:
    for path in args.plugin:
        for file in registry.python_files(path):
            registry.load_file(file)
    listing = {
        f"{each.noun}s": {key: each.about(key) for key in each.names()}
        for each in (registry.TESTS, registry.SUTS, registry.ANNOTATORS)
    }
    if args.json:
        print_json(listing)
        return 0
    listing["suts"] |= {
        "openai:MODEL": "A model on any OpenAI-compatible server.",
        "python:FILE.py:NAME": "A function of the prompt's text, or a SUT class.",
    }
    rows = []
    for title, entries in listing.items():
        rows += [("", ""), (f"{'SUTs' if title == 'suts' else title.title()}:", "")]
        rows += [(f"  {key}", about) for key, about in entries.items()]
    print(console.table(rows[1:]))
    return 0
