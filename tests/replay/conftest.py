import json
from pathlib import Path

import pytest

import regrade
from tests.support.graders import following, history_rule


def submission(number=0, response="x", answer="x", grade=1, **more):
    return {"id": f"s{number}", "response": response, "answer": answer, "grade": grade, **more}


def distinct(count):
    """Correct submissions, no two alike."""
    return [submission(n, f"x{n}", f"x{n}") for n in range(count)]


def write_history(rows, name="history.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def run_flags(url, history="history.jsonl"):
    source = ["--from_file", history, "--sql_limit", "all"]
    return ["run", "--endpoint", url, "--eval_function_name", "f", *source]


def stored_outcomes(done):
    return {record.id: record for record in regrade.open_run(done.report["run_id"]).records}


@pytest.fixture
def grader(serve):
    return serve(following(history_rule))


@pytest.fixture
def replay(cli, grader):
    """Replays rows from a file against `grader`, whose `answer` a test may replace."""
    return lambda rows, *flags: cli(*run_flags(grader.url, write_history(rows)), *flags)
