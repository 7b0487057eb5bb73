"""Replay a sample of past submissions against a grader, and gate the release on the result."""

import argparse

from regrade.cli.gated import add_run_flags, run_suite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_flags(parser, "replay")


def main(args: argparse.Namespace) -> int:
    return run_suite(args)
