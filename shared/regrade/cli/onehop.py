"""Test that knowledge services find edges they are known to hold, asked in seven ways."""

import argparse

from regrade.cli.gated import add_run_flags, run_suite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_flags(parser, "onehop")


def main(args: argparse.Namespace) -> int:
    return run_suite(args)
