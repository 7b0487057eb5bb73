import json
from pathlib import Path

import pytest

from tests.support.graders import following

FUNCTION = ("--eval_function_name", "f")


def submission(name, response, grade, answer="right", **columns):
    return {"id": name, "response": response, "answer": answer, "grade": grade, **columns}


def says(*correct):
    """A rule under which these responses are correct, and one that starts with ! raises."""

    def rule(response, answer, params):
        if str(response).startswith("!"):
            raise ValueError(f"Cannot parse `{response}`")
        return response in correct, ""

    return rule


@pytest.fixture
def replay(cli, serve):
    """Replays all these submissions against a rule, or against `answer=` for `serve`."""

    def run(rows, rule=None, *flags, answer=None):
        Path("history.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return cli(
            *("run", *FUNCTION, "--endpoint", serve(answer or following(rule)).url),
            *("--from_file", "history.jsonl", "--sql_limit", "all"),
            *("--max_error_threshold", "1.0", *flags),
        )

    return run
