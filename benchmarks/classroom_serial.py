"""The baseline for `grade class`: one student after another, in place, with no sandbox.

Like the old tool, it gives a program that times out SIGTERM and then pauses. It starts faster.
"""

import json
import os
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path


def capture(words, folder, timeout, pause):
    with subprocess.Popen(
        words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    ) as process:
        deadline = time.monotonic() + timeout
        # Without a timeout argument, waiting does not poll, which would slow the baseline.
        signal.signal(signal.SIGALRM, lambda *_: os.killpg(process.pid, signal.SIGTERM))
        signal.setitimer(signal.ITIMER_REAL, timeout)
        output = process.communicate()[0].decode()
        signal.setitimer(signal.ITIMER_REAL, 0)
    if time.monotonic() >= deadline:
        time.sleep(pause)
    return output


def lines(text):
    return [line.strip() for line in text.rstrip().lower().split("\n")]


def main(test_file, pause):
    project = Path(test_file).stem
    suite = tomllib.loads(Path(test_file).read_text())
    results = []
    for folder in sorted(Path().glob(f"{project}-*")):
        capture(["make"], folder, 30, pause)
        score = 0
        for test in suite["tests"]:
            words = [word.replace("$project", project) for word in test["input"]]
            output = capture(words, folder, suite["project"]["timeout"], pause)
            score += test["rubric"] * (lines(output) == lines(test["expected"]))
        commit = capture(["git", "rev-parse", "--short", "HEAD"], folder, 60, pause)
        student = folder.name.partition("-")[2]
        results.append({"student": student, "score": score, "comment": commit})
    Path(f"{project}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
