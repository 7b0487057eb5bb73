import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest

import regrade

EQUAL = "def grade(response, answer, params):\n    return response == answer\n"
SPEC = "python:grader.py:grade"


class Repo:
    """A grader's repository, which is also the working folder."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *words):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        command = ["git", *who, "-c", "protocol.file.allow=always", *words]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=True)
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(textwrap.dedent(text))

    def commit(self, files, message="Change the grader"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    made = Repo(tmp_path / "repo")
    made.write({".gitignore": "report_data.json\n.regrade\n"})
    monkeypatch.chdir(made.folder)
    return made


def rows(*responses, answer="x", **more):
    return [
        {"id": f"s{n}", "response": each, "answer": answer, "grade": None, **more}
        for n, each in enumerate(responses)
    ]


@pytest.fixture
def history(tmp_path):
    def write(submissions):
        path = tmp_path / "history.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in submissions))
        return path

    return write


@pytest.fixture
def run(history):
    """Replays rows against the grader in the working folder."""

    def start(submissions, grader=SPEC, **flags):
        source = {"from_file": history(submissions), "sql_limit": "all"}
        return regrade.run("replay", grader=grader, eval_function_name="f", **source, **flags)

    return start


def statuses(result):
    return {record.id: record.status for record in result.records}


def files_under(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
