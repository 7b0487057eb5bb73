"""Find the grading function in this folder, and write regrade.toml."""

import argparse

from regrade.app.init import Initialised, init
from regrade.cli.options import add_json_flag
from regrade.cli.output import print_json
from regrade.reports import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--grader", metavar="SPEC", help="python:FILE.py:NAME or serve:COMMAND (default: found)"
    )
    parser.add_argument(
        "--eval_function_name",
        "--eval-function-name",
        metavar="NAME",
        help="its name in the history (default: from config.json, or else the folder's)",
    )
    add_json_flag(parser)


def main(args: argparse.Namespace) -> int:
    done = init(grader=args.grader, eval_function_name=args.eval_function_name)
    if args.json:
        print_json(done._asdict() | {"path": str(done.path)})
    else:
        console.show(_what_next(done))
    return 0


def _what_next(done: Initialised) -> list[str]:
    lines = [
        f"Wrote {done.path.name}, for {done.eval_function_name}: {done.grader}. Commit it.",
        "In a git repository, .gitignore now names .env, history.csv and the like, and reports.",
        "",
        "regrade needs past submissions, or at least questions. Give one of these:",
        "  DATABASE_URL        the platform's database; put it in .env",
        "  --from_file FILE    CSV or JSON Lines with id, response, answer and grade;",
        "                      `regrade export` makes one from the database",
        "  --from_file FILE    or only questions: a row for each, with its answer and params",
        "",
        "Next:",
        "  regrade run    holds the grader to the recorded grades, and its probes to the referee",
    ]
    if done.baseline_ref:
        lines.append(
            f"  regrade run --baseline_ref {done.baseline_ref}    after an edit, shows which"
            " marks it changes"
        )
    return lines
