"""The baselines for `grade class`: one student after another, in place, with no sandbox.

`polling` waits for a program as the old tool does, and pauses as it does after a timeout.
`blocking` does neither, and so is about the least that any serial grader can take.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

PAUSE_SECONDS = 3


def start(words, folder):
    return subprocess.Popen(
        words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    )


def polling(words, folder, timeout):
    deadline, output = time.monotonic() + timeout, b""
    with start(words, folder) as process:
        while True:
            ended = process.poll() is not None
            if not ended and time.monotonic() > deadline:
                os.killpg(process.pid, signal.SIGTERM)
                time.sleep(PAUSE_SECONDS)
                return ""
            if select.select([process.stdout], [], [], 1)[0]:
                output += process.stdout.read1()
            if ended:
                return output.decode()


def blocking(words, folder, timeout):
    with start(words, folder) as process:
        signal.signal(signal.SIGALRM, lambda *_: os.killpg(process.pid, signal.SIGKILL))
        signal.setitimer(signal.ITIMER_REAL, timeout)
        output = process.communicate()[0]
        signal.setitimer(signal.ITIMER_REAL, 0)
    return output.decode()


def lines(text):
    return [line.strip() for line in text.rstrip().lower().split("\n")]


def main(test_file, capture):
    project = Path(test_file).stem
    suite = tomllib.loads(Path(test_file).read_text())
    results = []
    for folder in sorted(Path().glob(f"{project}-*")):
        capture(["make"], folder, 30)
        score = 0
        for test in suite["tests"]:
            words = [word.replace("$project", project) for word in test["input"]]
            output = capture(words, folder, suite["project"]["timeout"])
            if lines(output) == lines(test["expected"]):
                score += test["rubric"]
        commit = capture(["git", "rev-parse", "--short", "HEAD"], folder, 60)
        student = folder.name.partition("-")[2]
        results.append({"student": student, "score": score, "comment": commit})
    Path(f"{project}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1], {"polling": polling, "blocking": blocking}[sys.argv[2]])
