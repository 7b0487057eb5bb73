"""`grade class`, sandboxed, beside a serial baseline: 40 C repositories with 20 tests each."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import REGRADE, interleaved, stopwatch
from tests.classroom.conftest import git, toml, write

STUDENTS, TESTS, TIMEOUT = 40, 20, 2
SERIAL = [sys.executable, str(Path(__file__).with_name("classroom_serial.py"))]
PROGRAM = """#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int count, char **words) {
    int n = atoi(words[1]);
    while (n == 7 && HANGS) { WAIT; }
    printf("%d\\n", n * n);
}
"""


def make_class(root, wait=None):
    """Given `wait`, the body of a loop, every tenth student's program hangs on one test."""
    tests = "".join(
        "[[tests]]\n" + toml({"input": ["./$project", f"{n}"], "expected": f"{n * n}", "rubric": 5})
        for n in range(TESTS)
    )
    students = [f"s{number:02}" for number in range(STUDENTS)]
    config = f"[Test]\n{toml({'tests_path': str(root / 'tests')})}[Git]\norg = 'cs1'\n"
    files = {"config.toml": f"{config}[Config]\n{toml({'students': students})}"}
    write(root, files | {"tests/lab/lab.toml": f"[project]\ntimeout = {TIMEOUT}\n{tests}"})
    for number, student in enumerate(students):
        hangs = wait is not None and number % 10 == 5
        source = PROGRAM.replace("HANGS", f"{hangs:d}").replace("WAIT", wait or "")
        folder = root / "class" / f"lab-{student}"
        write(folder, {"lab.c": source, "Makefile": "lab: lab.c\n\tgcc -o lab lab.c\n"})
        git(folder, "init", "-q")
        git(folder, "add", ".")
        git(folder, "commit", "-qm", "Work")


def clean_run(root, command):
    folder = root / "class"
    for binary in folder.glob("*/lab"):
        binary.unlink()
    shutil.rmtree(folder / ".regrade", ignore_errors=True)
    # An installed package has its byte code.
    env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    env |= {"GRADE_CONFIG_DIR": str(root), "REGRADE_HOME": str(folder / ".regrade")}
    run = partial(subprocess.run, command, cwd=folder, env=env, capture_output=True, check=True)
    figures = stopwatch(run)
    marks = json.loads((folder / "lab.json").read_text())
    return figures | {"points": sum(student["score"] for student in marks)}


def compare(title, rounds, wait=None):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        make_class(root, wait)
        serial = [*SERIAL, root / "tests/lab/lab.toml"]
        medians = interleaved(
            rounds,
            old=partial(clean_run, root, [*serial, "polling"]),
            least=partial(clean_run, root, [*serial, "blocking"]),
            ours=partial(clean_run, root, [*REGRADE, "grade", "class", "-p", "lab"]),
        )
    old, least, ours = medians.old, medians.least, medians.ours
    assert old.points == least.points == ours.points, medians
    print(
        f"{title}: grade {ours.wall:.2f} s;"
        f" serial as the old tool {old.wall:.2f} s ({old.wall / ours.wall:.2f}x);"
        f" leanest serial {least.wall:.2f} s ({least.wall / ours.wall:.2f}x)",
        flush=True,
    )


def main():
    compare("All correct", 7)
    compare("A tenth spin", 1, "")
    compare("A tenth block", 1, "pause()")


if __name__ == "__main__":
    main()
