"""Cloud runs on the local rig: the deployed bundles, with two worker processes."""

import json
import re
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measure import REGRADE, grader, interleaved, timed
from tests.cloud.system import cloud_system
from tests.support.needs import ROOT
from tests.support.postgres import postgres

RECORDS = 100_000
# Every request is distinct, which is the most work, and one recorded grade in twenty is wrong.
ONE_IN_TWENTY_FAILS = f"""
SELECT md5(i::text)::uuid AS id, 'x + ' || i AS response, 'x' AS answer, (i % 20 = 0)::int AS grade,
       (i % 700)::text AS area, '{{"rtol": 0.01, "strict_syntax": false}}'::jsonb AS grade_params
FROM generate_series(1, {RECORDS}) i"""


def run(url, limit, *flags):
    command = [*REGRADE, "run", "--endpoint", url, "--eval_function_name", "compareExpressions"]
    command += ["--sql_limit", limit, "--seed", 0.5, "--max_error_threshold", "1.0", "--json"]
    return partial(timed, [*command, *flags], url)


def uneven(system):
    if not (replies := ROOT.parent / "shared/data/graders/replies.jsonl").exists():
        return
    with grader(json.loads(line)["ms"] for line in replies.read_text().splitlines()) as url:
        figures = interleaved(1, cloud=run(url, 500, "--cloud", system.url)).cloud
    assert figures.passed == 500
    least = figures.busy / 5
    ratio = figures.wall / least
    yield f"Cloud, uneven latency, 500 records: {ratio:.2f}x the floor of {least:.1f} s"


def large(system):
    system.firestore.reset()
    with grader() as url, tempfile.NamedTemporaryFile("w", suffix=".sql") as query:
        query.write(ONE_IN_TWENTY_FAILS)
        query.flush()
        began = time.monotonic()
        figures = run(url, "all", "--query_file", query.name, "--cloud", system.url)()
    assert (figures["failed"], figures["sampled"]) == (RECORDS // 20, RECORDS)
    bill = system.firestore.billed()
    seconds = system.logs("start", event="run_started")[-1]["seconds"]
    yield f"Cloud, {RECORDS:,} records, 5% failing: {time.monotonic() - began:.0f} s in all"
    yield f"  start answered in {seconds:.1f} s of its 1,800"
    yield "  peak memory: " + ", ".join(f"{f.name} {peak_mb(f):.0f} MB" for f in system.functions)
    yield f"  Firestore: {sum(bill.values()) / RECORDS:.3f} operations a record, {bill}"


def peak_mb(function):
    """Of the process that serves requests, which is the child of gunicorn's."""
    master = function.process.pid
    [child] = Path(f"/proc/{master}/task/{master}/children").read_text().split()
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child}/status").read_text())[1]) / 1024


def main():
    with postgres() as server:
        env = {"DATABASE_URL": server.url(server.history(5000))}
        with cloud_system(env=env) as system:
            for scenario in (uneven, large):
                for line in scenario(system):
                    print(line, flush=True)


if __name__ == "__main__":
    main()
