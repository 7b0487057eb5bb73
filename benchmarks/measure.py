"""Runs whole commands in turn and takes their medians."""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from tests.support.needs import ROOT

REGRADE = [str(Path(sys.executable).with_name("regrade"))]
# A child's peak memory starts at its parent's size, so a small process stands between.
_LAUNCH = """
import os, sys, time
began = time.monotonic()
_, _, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
cpu = usage.ru_utime + usage.ru_stime
print(began, time.monotonic() - began, cpu, usage.ru_maxrss / 1024, file=sys.stderr)"""


def module(name):
    return [sys.executable, "-m", f"benchmarks.{name}"]


def timed(command, grader=None):
    """One run in an empty folder: wall and CPU seconds, peak MB, and what the grader saw."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCH, *map(str, command)],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
            check=True,
        )
    if "Traceback" in done.stderr or "error:" in done.stderr:
        raise RuntimeError(done.stderr)
    began, wall, cpu, mb = map(float, done.stderr.splitlines()[-1].split())
    figures = {"wall": wall, "cpu": cpu, "mb": mb}
    if done.stdout.startswith("{"):
        printed = json.loads(done.stdout)
        figures |= {k: v for k, v in printed.items() if isinstance(v, int | float)}
    if grader:
        with urllib.request.urlopen(grader) as reply:
            seen = json.load(reply)
        figures |= {"asked": seen["requests"], "busy": seen["seconds"]}
        figures["first_request"] = seen["first"] - began
    return figures


def interleaved(rounds, **contenders):
    """Each contender is a function that returns figures."""
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            results[name].append(contender())
    return SimpleNamespace(
        **{
            name: SimpleNamespace(**{key: median(run[key] for run in runs) for key in runs[0]})
            for name, runs in results.items()
        }
    )


def stopwatch(action):
    began = time.perf_counter()
    action()
    return {"wall": time.perf_counter() - began}


@contextmanager
def grader(latencies=(0,), *flags):
    command = [*module("grader"), "--latencies", json.dumps(list(latencies)), *map(str, flags)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/evaluate"
        finally:
            process.terminate()
