"""Turn the workflow's inputs, JSON in $INPUTS, into regrade commands. No shell sees them."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from regrade.reports import data

# -P: a file in the working directory must not shadow a module.
REGRADE = [sys.executable, "-P", "-m", "regrade"]

# GitHub cancels a job after 360 minutes. The rest is for installing, and for the reports.
MAX_WAIT_MINUTES = 340

# Passed even when empty, so that regrade refuses them instead of using some other default.
REQUIRED = ("eval_function", "sql_limit", "pass_threshold")
OPTIONAL = (
    "api_mode",
    "cloud_url",
    "grade_params_json",
    "max_concurrency",
    "max_error_threshold",
    "max_retry_attempts",
    "request_delay",
    "rerun",
    "sampling",
    "seed",
    "since",
    "source_eval_function",
    "timeout",
)
ONE_A_LINE = ("eval_function_param", "exclude_grade_param")
CALLERS_FILES = ("from_file", "mued_schema_path", "query_file")
SWITCHES = ("no_dedupe", "no_recheck", "use_ceiling")
RENAMED = {
    "cloud_url": "cloud",
    "eval_function": "eval_function_name",
    "source_eval_function": "source_eval_function_name",
}


def text(inputs: dict[str, Any], name: str) -> str:
    value = inputs.get(name)
    return "" if value is None else str(value).strip()


def flags(inputs: dict[str, Any]) -> Iterator[str]:
    """Each is one word, `--flag=value`, so that a value can never be read as another flag."""
    for name in (*REQUIRED, *OPTIONAL):
        if text(inputs, name) or name in REQUIRED:
            yield f"--{RENAMED.get(name, name)}={text(inputs, name)}"
    for name in ONE_A_LINE:
        lines = map(str.strip, text(inputs, name).splitlines())
        yield from (f"--{name}={line}" for line in lines if line)
    for name in CALLERS_FILES:
        if text(inputs, name):
            yield f"--{name}=caller/{text(inputs, name)}"
    yield from (f"--{name}" for name in SWITCHES if inputs.get(name))


def exclude(inputs: dict[str, Any]) -> None:
    ids = [id_ for part in text(inputs, "ids_to_exclude").split(",") if (id_ := part.strip())]
    if not ids:
        return
    if any(each.startswith("-") for each in ids):
        stop("ids_to_exclude: expected submission ids, separated by commas", 2)
    if text(inputs, "cloud_url") and not os.environ.get("GCP_PROJECT_ID"):
        stop("ids_to_exclude: set the GCP_PROJECT_ID secret, or the deployment cannot see them", 2)
    source = text(inputs, "source_eval_function") or text(inputs, "eval_function")
    command = [*REGRADE, "exclusions", f"--eval_function_name={source}", "add", "--ids", *ids]
    if exit_code := subprocess.call(command):
        stop("ids_to_exclude could not be added, so nothing was replayed", exit_code)


def stop(message: str, exit_code: int) -> NoReturn:
    Path(data.FILE_NAME).write_bytes(data.encode(data.failure_data(message, exit_code)))
    print(f"::error::{message}")
    sys.exit(exit_code)


def wait_minutes(inputs: dict[str, Any]) -> float:
    try:
        minutes = float(text(inputs, "wait_minutes") or MAX_WAIT_MINUTES)
    except ValueError:
        minutes = 0
    if not 0 < minutes <= MAX_WAIT_MINUTES:
        stop(f"wait_minutes: expected a number above 0, up to {MAX_WAIT_MINUTES}", 2)
    return minutes


def replay(inputs: dict[str, Any], minutes: float) -> int:
    """Run regrade for at most so long, and return its exit code."""
    # The closing summary quotes reference answers. Progress and errors go to stderr.
    stdout = None if os.environ["PUBLISH_REPORTS"] == "true" else subprocess.DEVNULL
    command = [*REGRADE, "run", "--report_dir=reports", *flags(inputs)]
    with subprocess.Popen(command, stdout=stdout) as process:
        # Cancelling the job signals this process alone.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: process.send_signal(received))
        try:
            return process.wait(minutes * 60)
        except subprocess.TimeoutExpired:
            late = f"No verdict after {minutes:g} minutes (wait_minutes)."
        if text(inputs, "cloud_url"):
            # Interrupted, regrade would cancel the run.
            process.kill()
            process.wait()
            stop(f"{late} The run goes on in the cloud; `regrade runs` will show its verdict.", 3)
        print(f"::error::{late} The run is stopped, and its reports say what was checked.")
        process.terminate()
        return process.wait()


def main() -> None:
    inputs = json.loads(os.environ["INPUTS"])
    minutes = wait_minutes(inputs)
    exclude(inputs)
    sys.exit(replay(inputs, minutes))


if __name__ == "__main__":
    main()
