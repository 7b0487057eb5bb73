"""Test a language model: on a dataset, with no code, or with a test written in Python."""

import argparse
from pathlib import Path

from regrade.cli.gated import add_run_flags, run_suite
from regrade.cli.output import print_json
from regrade.host.python import load_file
from regrade.reports import console
from regrade.suites.models import registry

_HEADINGS = {"tests": "Tests:", "suts": "SUTs:", "annotators": "Annotators:"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--list", action="store_true", help="list the tests, SUTs and annotators")
    add_run_flags(parser, "models")


def main(args: argparse.Namespace) -> int:
    return _list(args) if args.list else run_suite(args)


def _list(args: argparse.Namespace) -> int:
    for path in args.plugin or ():
        for file in registry.python_files(Path(path)):
            load_file(file)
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
        rows += [("", ""), (_HEADINGS[title], "")]
        rows += [(f"  {key}", about) for key, about in entries.items()]
    print(console.table(rows[1:]))
    return 0
